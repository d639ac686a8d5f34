//! Nim's procedure names, and the code that its compiler writes.

use crate::counted;

/// Longer words stand before those that they begin with.
const ESCAPES: [(&str, char); 19] = [
    ("dollar", '$'),
    ("percent", '%'),
    ("amp", '&'),
    ("roof", '^'),
    ("emark", '!'),
    ("qmark", '?'),
    ("star", '*'),
    ("plus", '+'),
    ("minus", '-'),
    ("backslash", '\\'),
    ("slash", '/'),
    ("eq", '='),
    ("lt", '<'),
    ("gt", '>'),
    ("tilde", '~'),
    ("colon", ':'),
    ("dot", '.'),
    ("at", '@'),
    ("bar", '|'),
];
const HOOKS: [&str; 8] = ["destroy", "copy", "sink", "trace", "dup", "wasMoved", "deepCopy", "deepcopy"];

/// The name of the procedure behind a C symbol, from Nim 1.6 or 2.x.
pub fn procedure(symbol: &str) -> Option<String> {
    // From 2.2, an instance of a generic has the one style inside the other.
    let name = cpp_style(symbol).map(|name| c_style(name).unwrap_or(name)).or_else(|| c_style(symbol))?;
    Some(name.strip_suffix('_').map_or_else(|| name.to_owned(), unescape))
}

/// `_ZN4mang4userE3int`: the module, the name, then the parameters.
fn cpp_style(symbol: &str) -> Option<&str> {
    let (_module, rest) = counted::split(symbol.strip_prefix("_ZN")?)?;
    counted::split(rest).filter(|(_, rest)| rest.starts_with(['E', 'I'])).map(|(name, _)| name)
}

/// `user__mang_81` or `user__mang_u92`: the name, the module, then a number.
fn c_style(symbol: &str) -> Option<&str> {
    let (name, rest) = symbol.rsplit_once("__")?;
    let (module, number) = rest.rsplit_once('_')?;
    let number = number.strip_prefix('u').unwrap_or(number);
    (!name.is_empty() && !module.is_empty() && number.parse::<u64>().is_ok()).then_some(name)
}

fn hex_escape(text: &str) -> Option<(u8, &str)> {
    let (digits, rest) = text.strip_prefix('X')?.split_at_checked(2)?;
    let byte = u8::from_str_radix(digits, 16)
        .ok()
        .filter(|_| !digits.contains(|c: char| c.is_ascii_lowercase() || c == '+'))?;
    (!byte.is_ascii_alphanumeric()).then_some((byte, rest))
}

/// An escape word is also plain text, so only the shapes that Nim allows in a name are decoded.
fn unescape(name: &str) -> String {
    let word_escape =
        |text| ESCAPES.iter().find_map(|&(word, symbol)| Some((symbol as u8, str::strip_prefix(text, word)?)));
    let mut operator = Vec::new();
    let mut rest = name;
    while let Some((byte, after)) = hex_escape(rest).or_else(|| word_escape(rest)) {
        operator.push(byte);
        rest = after;
    }
    if rest.is_empty() || (operator == b"=" && HOOKS.contains(&rest)) || (operator == b":" && rest == "anonymous") {
        return String::from_utf8_lossy(&operator).into_owned() + rest;
    }
    let mut bytes = Vec::new();
    let mut rest = name;
    while let Some(first) = rest.chars().next() {
        match hex_escape(rest) {
            Some((byte, _)) => bytes.push(byte),
            None => bytes.extend(first.encode_utf8(&mut [0; 4]).bytes()),
        }
        rest = hex_escape(rest).map_or(&rest[first.len_utf8()..], |(_, after)| after);
    }
    let decoded = String::from_utf8_lossy(&bytes);
    decoded.strip_suffix("eq").map_or_else(|| decoded.to_string(), |field| format!("{field}="))
}

/// A symbol that every binary with Nim code has. A library may give it a prefix.
pub fn is_main(symbol: &[u8]) -> bool {
    symbol.ends_with(b"NimMain") || symbol.ends_with(b"NimMainModule")
}

/// Start-up functions that the compiler writes. They inherit whatever line came before them.
pub fn is_start_up(symbol: &str) -> bool {
    ["main", "NimMain", "NimMainInner", "PreMain", "PreMainInner"].contains(&symbol)
}

/// Files that the line table names, and that nobody wrote.
pub fn is_generated(path: &str) -> bool {
    [".nim.c", ".nim.cpp", "generated_not_to_break_here"].iter().any(|ending| path.ends_with(ending))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn symbols_of_every_version_give_the_written_name() {
        let cases = [
            ("user__mang_81", "user"),
            ("user__mang_u92", "user"),
            ("_ZN4mang4userE3int", "user"),
            ("_ZN4mang14user__mang_u39E3int", "user"),
            ("plus___mang_8", "+"),
            ("_ZN4mang5plus_E3int", "+"),
            ("X5BX5Deq___mang_u32", "[]="),
            ("eqdestroy___system_12", "=destroy"),
            ("colonanonymous___a_1", ":anonymous"),
            ("atomeq___a_1", "atom="),
            ("gX72__a_1", "gX72"),
            ("cafXC3XA9___a_1", "café"),
            ("dotProduct__a_1", "dotProduct"),
            ("dotdotlt___a_1", "..<"),
        ];
        for (symbol, name) in cases {
            assert_eq!(procedure(symbol).as_deref(), Some(name));
        }
        assert_eq!(procedure("__libc_start_main"), None);
    }
}
