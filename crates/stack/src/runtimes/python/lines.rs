//! CPython's three encodings of line tables.

/// From each byte offset in the bytecode on, its line; 0 where it has none.
#[derive(Debug, Default, PartialEq)]
pub struct Lines(Vec<(u32, u32)>);

impl Lines {
    pub fn decode(minor: u8, table: &[u8], first_line: u32) -> Self {
        let (mut rows, mut offset, mut line) = (Vec::new(), 0u32, first_line);
        let mut add = |length: u32, step: Option<i32>| {
            line = line.wrapping_add_signed(step.unwrap_or(0));
            let shown = step.map_or(0, |_| line);
            if rows.last().is_none_or(|&(_, last)| last != shown) {
                rows.push((offset, shown));
            }
            offset = offset.saturating_add(length);
        };
        let pairs = table.as_chunks::<2>().0.iter().map(|&[length, step]| (u32::from(length), i32::from(step as i8)));
        match minor {
            9 => {
                let last_step = pairs.fold(0, |step, (length, next_step)| {
                    add(length, Some(step));
                    next_step
                });
                add(0, Some(last_step));
            }
            10 => pairs.for_each(|(length, step)| add(length, (step != -128).then_some(step))),
            // Only the first byte of an entry has its top bit set.
            _ => table
                .chunk_by(|_, next| next & 0x80 == 0)
                .for_each(|entry| add(u32::from(entry[0] & 7) * 2 + 2, line_step(entry))),
        }
        Self(rows)
    }

    /// `None` before the first instruction.
    pub fn at(&self, offset: i64) -> Option<u32> {
        self.0[..self.0.partition_point(|&(start, _)| i64::from(start) <= offset)].last().map(|&(_, line)| line)
    }
}

fn line_step(entry: &[u8]) -> Option<i32> {
    match entry[0] >> 3 & 15 {
        0..=9 => Some(0),
        kind @ 10..=12 => Some(i32::from(kind) - 10),
        13 | 14 => {
            let length = entry[1..].iter().take(5).position(|byte| byte & 0x40 == 0)? + 1;
            let number = entry[1..=length].iter().rev().fold(0, |number, &byte| number << 6 | i32::from(byte & 0x3f));
            Some(if number & 1 == 1 { -(number >> 1) } else { number >> 1 })
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::Lines;

    #[test]
    fn each_encoding_gives_the_same_lines() {
        // Line 11 for four bytes, then line 9.
        for (minor, table) in [(9, &[0, 1, 4, 0xfe][..]), (10, &[4, 1, 2, 0xfe]), (11, &[0xd9, 0, 0, 0xe8, 5])] {
            let lines = Lines::decode(minor, table, 10);
            assert_eq!([-2, 0, 2, 4].map(|offset| lines.at(offset)), [None, Some(11), Some(11), Some(9)], "3.{minor}");
        }
    }
}
