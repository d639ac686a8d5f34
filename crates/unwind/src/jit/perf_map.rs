//! Perf map files: one `START SIZE NAME` line, in hexadecimal, for each piece of code.

use super::{Change, Changes, Description, Symbol, code_range};

/// Reads the whole lines of `pending`, and leaves the rest for when more has been written.
pub fn read(pending: &mut Vec<u8>, changes: &mut Changes) {
    let whole = pending.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1);
    for line in pending[..whole].split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).filter(|line| !line.is_empty()) {
        match parse(line) {
            Some(change) => changes.list.push(change),
            None => changes.damaged += 1,
        }
    }
    pending.drain(..whole);
}

fn parse(mut line: &[u8]) -> Option<Change> {
    let mut number = || {
        let (digits, rest) = line.split_at(line.iter().position(u8::is_ascii_whitespace)?);
        line = rest.trim_ascii_start();
        u64::from_str_radix(std::str::from_utf8(digits).ok()?.trim_start_matches("0x"), 16).ok()
    };
    let range = code_range(number()?, number()?)?;
    Some(Change {
        time_ns: None,
        range,
        code: Some(Description::Symbol(Symbol { name: line.to_vec(), lines: Vec::new() }.into())),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_line_is_counted_and_a_half_written_one_waits() {
        let (mut pending, mut changes) = (b"0x10 8 JS:*a b\r\nnonsense\n20 4 ha".to_vec(), Changes::default());
        read(&mut pending, &mut changes);
        assert_eq!((changes.list.len(), changes.list[0].range.clone(), changes.damaged), (1, 0x10..0x18, 1));
        assert_eq!(pending, b"20 4 ha");
    }
}
