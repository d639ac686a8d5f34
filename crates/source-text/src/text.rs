//! A source file as lines, whichever way it was saved.

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::{Encoding, UTF_8};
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
    // The detector would find valid UTF-8 too, a hundred times more slowly.
    if let Some(encoding) = declared_encoding(bytes).or_else(|| str::from_utf8(bytes).is_ok().then_some(UTF_8)) {
        return encoding.decode(bytes).0;
    }
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(bytes, true);
    detector.guess(None, Utf8Detection::Allow).decode(bytes).0
}

/// An interpreter reads a script as a comment such as `# coding: shift_jis` in its first two lines says.
fn declared_encoding(bytes: &[u8]) -> Option<&'static Encoding> {
    let mut comments = bytes.split(|&byte| byte == b'\n').take(2).filter(|line| line.starts_with(b"#"));
    let rest = comments.find_map(|line| str::from_utf8(line).ok()?.split_once("coding")?.1.strip_prefix([':', '=']))?;
    let name = rest.split([' ', ';']).find(|word| !word.is_empty())?;
    // UTF-16 cannot name itself in ASCII.
    Some(Encoding::for_label(name.as_bytes())?.output_encoding())
}

impl SourceText {
    pub fn decode(bytes: &[u8]) -> Self {
        Self::split(bytes, false)
    }

    /// For some compilers a lone carriage return ends a line. In a file with no line feed, it does for all.
    pub(crate) fn split(bytes: &[u8], is_split_at_returns: bool) -> Self {
        let text = decode(bytes).into_owned();
        let (bytes, is_split_at_returns) = (text.as_bytes(), is_split_at_returns || !text.contains('\n'));
        let is_end = |&at: &usize| bytes[at] == b'\n' || (is_split_at_returns && bytes.get(at + 1) != Some(&b'\n'));
        let after_endings = memchr::memchr2_iter(b'\n', b'\r', bytes).filter(is_end).map(|position| position + 1);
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
    fn a_lone_return_ends_a_line_only_where_the_compiler_says_so() {
        let second = |is_split| SourceText::split(b"a\rb\r\nc\n", is_split).line(2).map(str::to_owned);
        assert_eq!([second(true), second(false)], [Some("b".into()), Some("c".into())]);
    }

    #[test]
    fn a_script_is_read_in_the_encoding_that_it_names() {
        for opening in ["# coding: shift_jis\n", "#!/bin/python\r\n# -*- coding: sjis -*-\r\n"] {
            assert!(decode(&[opening.as_bytes(), b"\x93\xfa\x96\x7b"].concat()).ends_with("日本"));
        }
    }

    #[test]
    fn a_function_ends_at_its_brace_or_its_last_indented_line() {
        assert_eq!(SourceText::decode(b"int f()\n{\n  a;\n\n  b;\n}\nint g;").function(1, 3), 1..=6);
        assert_eq!(SourceText::decode(b"def f():\n  a\n  b\n\nf()").function(1, 2), 1..=3);
    }
}
