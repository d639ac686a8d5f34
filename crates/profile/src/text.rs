//! Text from a process or a file: kept whole, and harmless to show.

use std::borrow::Cow;
use std::fmt::Write;
use std::path::{Path, PathBuf};

pub fn bytes(count: u64) -> String {
    let power = (count.max(1).ilog2() / 10).min(4);
    let unit = ["B", "KiB", "MiB", "GiB", "TiB"][power as usize];
    if power == 0 {
        format!("{count}{unit}")
    } else {
        format!("{:.1}{unit}", count as f64 / 1024f64.powi(power as i32))
    }
}

/// Decodes a name, spelling each byte that is not UTF-8 as `\xNN` so that names stay distinct.
pub fn from_bytes(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        for byte in chunk.invalid() {
            let _ = write!(text, "\\x{byte:02x}");
        }
    }
    text
}

pub fn from_path(path: &Path) -> String {
    from_bytes(path.as_os_str().as_encoded_bytes())
}

/// The message of a panic that was caught.
pub fn from_panic(payload: &(dyn std::any::Any + Send)) -> String {
    let message =
        payload.downcast_ref::<String>().map(String::as_str).or_else(|| payload.downcast_ref::<&str>().copied());
    message.unwrap_or("a panic with no message").to_owned()
}

/// The path that these bytes name on this system.
pub fn to_path(bytes: &[u8]) -> PathBuf {
    #[cfg(unix)]
    return <std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes).into();
    #[cfg(not(unix))]
    return String::from_utf8_lossy(bytes).into_owned().into();
}

/// The last part of a path from any system.
pub fn file_name(path: &str) -> &str {
    let is_windows = path.get(1..3) == Some(":\\") || path.starts_with("\\\\");
    path.rsplit(|c| c == '/' || (is_windows && c == '\\')).next().unwrap_or(path)
}

/// Spells out the characters that would drive a terminal or reorder its text.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_unsafe = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.chars().any(is_unsafe) {
        return Cow::Borrowed(text);
    }
    let mut safe = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        match c {
            '\n' | '\r' | '\t' => safe.extend(c.escape_default()),
            c if c.is_ascii_control() => drop(write!(safe, "\\x{:02x}", c as u32)),
            c if is_unsafe(c) => safe.extend(c.escape_unicode()),
            c => safe.push(c),
        }
    }
    Cow::Owned(safe)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_that_are_not_utf8_stay_distinct() {
        assert_eq!(from_bytes(b"caf\xe9 \xc3\xa9"), "caf\\xe9 é");
    }

    #[test]
    fn escape_codes_are_spelled_out() {
        assert_eq!(printable("a\x1b[2J\n\u{9b}\u{202e}é"), "a\\x1b[2J\\n\\u{9b}\\u{202e}é");
    }

    #[test]
    fn a_backslash_separates_only_windows_paths() {
        assert_eq!(file_name("C:\\bin\\a.exe"), "a.exe");
        assert_eq!(file_name("/bin/caf\\xe9"), "caf\\xe9");
    }
}
