//! The `<length><name>` parts of mangled symbols.

/// The name that a number at the start of `text` measures, and what follows it.
pub fn split(text: &str) -> Option<(&str, &str)> {
    let (digits, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
    rest.split_at_checked(digits.parse().ok()?)
}
