//! Tells a file that scoville wrote, in any release, from one that it must not replace.

/// The first line of a comparison's Markdown.
pub const MARKDOWN_MARK: &str = "<!-- scoville compare -->";

/// How each format begins, and something else that it has near its start.
const MARKS: [(&[u8], &str); 7] = [
    (MARKDOWN_MARK.as_bytes(), ""),
    (b"<!doctype html>\n<html lang=\"en\">\n", "scoville"),
    (b"<svg xmlns=\"http://www.w3.org/2000/svg\" width=", "'DejaVu Sans Mono'"),
    (b"{\"meta\":{\"version\":", "\"preprocessedProfileVersion\""),
    (b"{\"$schema\":", "\"exporter\":\"scoville@"),
    (b"{\"displayTimeUnit\":\"ms\",\"traceEvents\":[", ""),
    // A gzip header with no name and no time.
    (b"\x1f\x8b\x08\0\0\0\0\0\0\xff", ""),
];

/// `start` is the file's first few thousand bytes.
pub fn is_an_export(start: &[u8]) -> bool {
    let text = String::from_utf8_lossy(start);
    MARKS.iter().any(|(first, other)| start.starts_with(first) && text.contains(other)) || is_folded(&text)
}

/// Each line is a stack and a number. The last may be cut off.
fn is_folded(text: &str) -> bool {
    let (lines, rest) = text.rsplit_once('\n').unwrap_or_default();
    let ends_in_weight = |line: &str| line.rsplit_once(' ').is_some_and(|(_, weight)| weight.parse::<u64>().is_ok());
    if lines.is_empty() {
        return text.matches(';').count() > 20 && !text.contains("; ");
    }
    lines.lines().all(ends_in_weight)
        && (text.contains([';', '[']) || (rest.is_empty() && lines.lines().all(|line| line.matches(' ').count() == 1)))
}
