//! A source file as lines, whichever way it was saved.

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use std::borrow::Cow;
use std::ops::RangeInclusive;

#[derive(Debug, Default)]
pub struct SourceText {
    text: String,
    /// Where each line starts.
    starts: Vec<usize>,
}

/// The one way from a text file's bytes to its text.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(bytes, true);
    detector.guess(None, Utf8Detection::Allow).decode(bytes).0
}

impl SourceText {
    pub fn decode(bytes: &[u8]) -> Self {
        let text = decode(bytes).into_owned();
        let ending = if text.contains('\n') { b'\n' } else { b'\r' };
        let after_endings = memchr::memchr_iter(ending, text.as_bytes()).map(|position| position + 1);
        let starts = [0].into_iter().chain(after_endings).filter(|&start| start < text.len()).collect();
        Self { text, starts }
    }

    pub fn line_count(&self) -> u32 {
        self.starts.len() as u32
    }

    /// Counted from 1, without its ending or trailing space.
    pub fn line(&self, number: u32) -> Option<&str> {
        let start = *self.starts.get((number as usize).checked_sub(1)?)?;
        let end = self.starts.get(number as usize).copied().unwrap_or(self.text.len());
        Some(self.text[start..end].trim_end())
    }

    /// `None` for a blank line or a comment.
    pub fn indent(&self, number: u32) -> Option<usize> {
        let line = self.line(number)?;
        let code = line.trim_start();
        (!code.is_empty() && !code.starts_with('#')).then(|| line.len() - code.len())
    }

    /// A line and those indented under it.
    pub fn block(&self, first: u32) -> RangeInclusive<u32> {
        let depth = self.indent(first).unwrap_or(0);
        let following =
            (first.saturating_add(1)..=self.line_count()).filter_map(|number| Some((number, self.indent(number)?)));
        first..=following.take_while(|&(_, indent)| indent > depth).last().map_or(first, |(number, _)| number)
    }

    /// The lines of the function that starts at `first` and is known to reach `reached`, judged by layout.
    pub fn function(&self, first: u32, reached: u32) -> RangeInclusive<u32> {
        const LONGEST_REST: u32 = 200;
        let depth = self.indent(first).unwrap_or(0);
        let mut last = reached.max(first);
        for number in last.saturating_add(1)..=self.line_count().min(last.saturating_add(LONGEST_REST)) {
            let (Some(indent), Some(code)) = (self.indent(number), self.line(number).map(str::trim_start)) else {
                continue;
            };
            let closes = code.starts_with('}') || code == "end";
            if indent > depth || closes || code.starts_with(['{', ')']) {
                last = number;
            }
            if indent <= depth && (closes || last != number) {
                break;
            }
        }
        first..=last
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_of_saving_gives_the_same_lines() {
        let saved: [&[u8]; 5] = [
            b"a\ncaf\xc3\xa9\n",
            b"\xef\xbb\xbfa\r\ncaf\xc3\xa9",
            b"a\r\ncaf\xe9\r\n",
            b"a\rcaf\xe9\r",
            b"\xff\xfea\0\n\0c\0a\0f\0\xe9\0",
        ];
        for bytes in saved {
            let text = SourceText::decode(bytes);
            assert_eq!([text.line(0), text.line(1), text.line(2), text.line(3)], [None, Some("a"), Some("café"), None]);
        }
    }

    #[test]
    fn a_function_ends_at_its_brace_or_its_last_indented_line() {
        assert_eq!(SourceText::decode(b"int f()\n{\n  a;\n\n  b;\n}\nint g;").function(1, 3), 1..=6);
        assert_eq!(SourceText::decode(b"def f():\n  a\n  b\n\nf()").function(1, 2), 1..=3);
    }
}
