//! The parts of a function's name, so that a cut takes the least telling first.

/// A name without its template arguments.
#[derive(Debug, PartialEq)]
pub struct Name {
    /// Outermost first, each with the separator that follows it.
    pub scopes: Vec<String>,
    /// A closure or a special method says nothing alone, so this begins with its owner.
    pub own: String,
}

impl Name {
    pub fn of(whole: &str) -> Self {
        // A label, or an address in a binary.
        if whole.starts_with('[') || whole.contains("+0x") {
            return Self { scopes: Vec::new(), own: whole.to_owned() };
        }
        let mut parts: Vec<String> = split(whole).into_iter().filter(|&part| part != "<locals>.").map(plain).collect();
        let mut own = parts.pop().unwrap_or_default();
        while needs_its_owner(&own)
            && let Some(owner) = parts.pop()
        {
            own = owner + &own;
        }
        Self { scopes: parts, own }
    }
}

fn needs_its_owner(own: &str) -> bool {
    let first = own.split(['.', ':']).next().unwrap_or_default();
    let is_special = first.starts_with("__") && first.ends_with("__");
    is_special || first.starts_with("operator") || !own.starts_with(|c: char| c.is_alphabetic() || c == '_')
}

/// Each character with the depth of the brackets around it. A bracket counts as outside its own pair.
fn depths(text: &str) -> impl Iterator<Item = (usize, char, usize)> {
    let mut depth = 0usize;
    text.char_indices().map(move |(at, c)| {
        let before = &text[..at];
        let is_operator = "<>".contains(c) && before.trim_end_matches(['<', '>', '=', '-', ' ']).ends_with("operator");
        match c {
            _ if is_operator || (c == '>' && before.ends_with('-')) => (at, c, depth),
            '<' | '(' | '{' | '[' => {
                depth += 1;
                (at, c, depth - 1)
            }
            '>' | ')' | '}' | ']' => {
                depth = depth.saturating_sub(1);
                (at, c, depth)
            }
            _ => (at, c, depth),
        }
    })
}

fn begins_with_a_digit(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_digit())
}

/// Splits after each `::`, `.` and `#` that no bracket holds.
fn split(name: &str) -> Vec<&str> {
    let (mut parts, mut start) = (Vec::new(), 0);
    for (at, c, depth) in depths(name) {
        let part = &name[start..at];
        let is_separator = match c {
            ':' => part.len() > 1 && part.ends_with(':'),
            // A compiler's clone, such as `sort.part.0`, is one name.
            '.' => !part.is_empty() && !name[at + 1..].split('.').take(2).any(begins_with_a_digit),
            '#' => !part.is_empty() && !begins_with_a_digit(&name[at + 1..]),
            _ => false,
        };
        if is_separator && depth == 0 && at + 1 < name.len() {
            parts.push(&name[start..=at]);
            start = at + 1;
        }
    }
    parts.push(&name[start..]);
    parts
}

/// One part without its template arguments. Rust's `<impl Trait for Type>` and `<Type as Trait>` go by the type.
fn plain(part: &str) -> String {
    let Some(inner) = part.strip_prefix('<').and_then(|rest| rest.strip_suffix(">::")) else {
        return without_arguments(part);
    };
    let inner = without_arguments(inner);
    let implementer = inner.rsplit(" for ").next().and_then(|rest| rest.split(" as ").next()).unwrap_or_default();
    let implementer = implementer.trim_start_matches("impl ");
    format!("{}::", split(implementer).pop().unwrap_or_default())
}

fn without_arguments(part: &str) -> String {
    let (mut kept, mut opened_at) = (String::new(), None);
    for (_, c, depth) in depths(part) {
        let follows_a_name = kept.ends_with(|last: char| last.is_alphanumeric() || "_)".contains(last));
        match opened_at {
            None if c == '<' && follows_a_name && !kept.ends_with("operator") => opened_at = Some(depth),
            None => kept.push(c),
            Some(outside) if c == '>' && depth == outside => opened_at = None,
            Some(_) => {}
        }
    }
    if opened_at.is_none() { kept } else { part.to_owned() }
}

#[cfg(test)]
mod tests {
    use super::Name;

    #[test]
    fn each_language_keeps_the_part_that_tells() {
        for (whole, scopes, own) in [
            ("std::vector<std::pair<int, a::b>>::push_back<x::y>", "std::vector::", "push_back"),
            ("ns::Grid<float>::operator<<", "ns::", "Grid::operator<<"),
            ("ns::Grid<float>::operator->", "ns::", "Grid::operator->"),
            (
                "(anonymous namespace)::run::{lambda(a::b)#1}::operator()",
                "(anonymous namespace)::",
                "run::{lambda(a::b)#1}::operator()",
            ),
            (
                "core::iter::range::<impl core::iter::Iterator for core::ops::Range<A>>::next",
                "core::iter::range::Range::",
                "next",
            ),
            ("<alloc::vec::Vec<T, F<fn() -> u8>> as core::ops::Drop>::drop", "Vec::", "drop"),
            ("app::load::{{closure}}", "app::", "load::{{closure}}"),
            ("pandas._libs.AxisProperty.__get__", "pandas._libs.", "AxisProperty.__get__"),
            ("deco.<locals>.guarded", "deco.", "guarded"),
            ("Table.rows.<locals>.<listcomp>", "Table.", "rows.<listcomp>"),
            ("block (2 levels) in Shop::Cart#total", "block (2 levels) in Shop::Cart#", "total"),
            ("Shop::Price#<=>", "Shop::", "Price#<=>"),
            ("#solve#12", "", "#solve#12"),
            ("__memset_avx2.part.0", "", "__memset_avx2.part.0"),
            ("libz.so.1+0x3a10", "", "libz.so.1+0x3a10"),
            ("", "", ""),
        ] {
            let name = Name::of(whole);
            assert_eq!((&*name.scopes.concat(), &*name.own), (scopes, own), "{whole}");
        }
    }
}
