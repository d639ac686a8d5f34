//! Fits plain text into a number of a terminal's columns.

use crate::Name;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

pub fn width(text: &str) -> usize {
    text.width()
}

fn take(characters: impl Iterator<Item = char>, columns: usize) -> impl Iterator<Item = char> {
    let mut used = 0;
    characters.take_while(move |c| {
        used += c.width().unwrap_or(0);
        used <= columns
    })
}

/// Cuts the end off.
pub fn start(text: &str, columns: usize) -> String {
    if width(text) <= columns {
        return text.to_owned();
    }
    take(text.chars(), columns.saturating_sub(1)).chain(['…']).collect()
}

/// Cuts the beginning off.
pub fn end(text: &str, columns: usize) -> String {
    if width(text) <= columns {
        return text.to_owned();
    }
    let kept: Vec<char> = take(text.chars().rev(), columns.saturating_sub(1)).collect();
    ['…'].into_iter().chain(kept.into_iter().rev()).collect()
}

/// Leaves out the outer folders.
pub fn path(path: &str, columns: usize) -> String {
    if width(path) <= columns {
        return path.to_owned();
    }
    let mut endings = path.match_indices(['/', '\\']).map(|(slash, _)| &path[slash..]);
    endings.find(|ending| width(ending) < columns).map_or_else(|| end(path, columns), |ending| format!("…{ending}"))
}

/// Leaves out a function's template arguments, then its outer scopes, and only then any of its own name.
pub fn function(whole: &str, columns: usize) -> String {
    if width(whole) <= columns {
        return whole.to_owned();
    }
    let Name { scopes, own } = Name::of(whole);
    let from = |first: usize| format!("{}{}{own}", if first > 0 { "…" } else { "" }, scopes[first..].concat());
    match (0..=scopes.len()).map(from).find(|name| width(name) <= columns) {
        Some(name) => name,
        None if own.contains("+0x") => end(&own, columns),
        None => start(&own, columns),
    }
}

/// Breaks lines at spaces, though not inside `backticks` that fit on one. Lines after the first begin with `indent`.
pub fn paragraph(text: &str, columns: usize, indent: &str) -> Vec<String> {
    if width(text) <= columns {
        return vec![text.to_owned()];
    }
    let (room, mut is_quoted) = (columns.saturating_sub(indent.len()).max(2), false);
    let units = text.split(|c| {
        is_quoted ^= c == '`';
        c == ' ' && !is_quoted
    });
    let mut lines = vec![String::new()];
    for word in units.flat_map(|unit| unit.split(move |c| c == ' ' && width(unit) > room)) {
        let word = end(word, room);
        match lines.last_mut() {
            Some(line) if line.is_empty() => *line = word,
            Some(line) if width(line) + 1 + width(&word) <= columns => *line += &format!(" {word}"),
            _ => lines.push(format!("{indent}{word}")),
        }
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wide_characters_take_two_columns() {
        assert_eq!((start("漢字漢字", 6), end("漢字漢字", 6)), ("漢字…".to_owned(), "…漢字".to_owned()));
    }

    #[test]
    fn the_telling_end_of_a_path_or_a_name_stays() {
        assert_eq!(path("/rustc/5980/library/core/src/iter.rs", 20), "…/core/src/iter.rs");
        assert_eq!(function("std::sort<std::vector<int>, less>", 20), "std::sort");
        assert_eq!(function("core::slice::sort::stable::quicksort", 18), "…stable::quicksort");
        assert_eq!(function("__memset_avx2_unaligned_erms", 12), "__memset_av…");
        assert_eq!(function("pandas._libs.AxisProperty.__get__", 14), "AxisProperty.…");
    }

    #[test]
    fn a_command_stays_on_one_line() {
        assert_eq!(paragraph("so run `a b c` now", 10, "  "), ["so run", "  `a b c`", "  now"]);
    }
}
