//! Text inside SVG and HTML.

use scoville_profile::text::printable;

/// Safe as an element's content and as a quoted attribute.
pub fn escape(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for c in printable(text).chars() {
        match c {
            '&' => safe.push_str("&amp;"),
            '<' => safe.push_str("&lt;"),
            '>' => safe.push_str("&gt;"),
            '"' => safe.push_str("&quot;"),
            '\'' => safe.push_str("&#39;"),
            // XML has no way to hold these two.
            '\u{fffe}' | '\u{ffff}' => safe.extend(c.escape_unicode()),
            c => safe.push(c),
        }
    }
    safe
}

/// The width of a character in the pictures' 11-pixel monospace font.
pub const CHARACTER_WIDTH: f64 = 6.7;

/// As much of `text` as fits in so many pixels, escaped; nothing if too little does.
pub fn label(text: &str, pixels: f64) -> Option<String> {
    let (text, room) = (printable(text), (pixels / CHARACTER_WIDTH) as usize);
    // Characters from here up are often twice as wide.
    let width = |c: char| if c >= '\u{1100}' { 2 } else { 1 };
    if text.chars().map(width).sum::<usize>() <= room {
        return Some(escape(&text));
    }
    let mut used = 1;
    let fits = |&c: &char| {
        used += width(c);
        used <= room
    };
    (room >= 4).then(|| escape(&text.chars().take_while(fits).chain(['…']).collect::<String>()))
}
