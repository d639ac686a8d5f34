//! CPython's three encodings of line tables.
//!
//! - 3.9's `co_lnotab` and 3.10's `co_linetable`: <https://github.com/python/cpython/blob/3.10/Objects/lnotab_notes.txt>
//! - from 3.11: <https://github.com/python/cpython/blob/3.12/Objects/locations.md>

use crate::Lines;

struct Decoder {
    lines: Lines,
    offset: i64,
    line: u32,
}

impl Decoder {
    /// The next `length` bytes of bytecode lie `step` lines on. With no step they have no line.
    fn advance(&mut self, length: u32, step: Option<i32>) {
        self.line = self.line.wrapping_add_signed(step.unwrap_or(0));
        self.lines.push(self.offset, if step.is_some() { self.line } else { 0 });
        self.offset += i64::from(length);
    }
}

pub fn decode(minor: u8, table: &[u8], first_line: u32) -> Lines {
    const NO_LINE: i32 = -128;
    let mut decoder = Decoder { lines: Lines::default(), offset: 0, line: first_line };
    // A frame that has not begun stands on its function's first line.
    decoder.lines.push(i64::MIN, first_line);
    let pairs = table.as_chunks::<2>().0.iter().map(|&[length, step]| (u32::from(length), i32::from(step as i8)));
    match minor {
        9 => {
            // Each pair's step comes after its bytes.
            let mut step = 0;
            for (length, next_step) in pairs {
                decoder.advance(length, Some(step));
                step = next_step;
            }
            decoder.advance(0, Some(step));
        }
        10 => {
            for (length, step) in pairs {
                decoder.advance(length, if step == NO_LINE { None } else { Some(step) });
            }
        }
        _ => {
            // Only the first byte of an entry has its top bit set. Its low bits count code units, less one.
            for entry in table.chunk_by(|_, next| next & 0x80 == 0) {
                decoder.advance(u32::from(entry[0] & 7) * 2 + 2, line_step(entry));
            }
        }
    }
    decoder.lines
}

/// By the entry's `_PyCodeLocationInfoKind`: the short forms, the one-line forms, and those with a signed varint.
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
    use super::decode;

    #[test]
    fn each_encoding_gives_the_same_lines() {
        // Line 11 for four bytes, then line 9.
        for (minor, table) in [(9, &[0, 1, 4, 0xfe][..]), (10, &[4, 1, 2, 0xfe]), (11, &[0xd9, 0, 0, 0xe8, 5])] {
            let lines = decode(minor, table, 10);
            assert_eq!([-2, 0, 2, 4].map(|offset| lines.at(offset)), [10, 11, 11, 9], "3.{minor}");
        }
    }
}
