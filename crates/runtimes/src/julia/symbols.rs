//! Julia's symbols: `julia_sortNOT._123` is `sort!`.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Body,
    /// Unpacks boxed arguments, then calls the body of the same name.
    Adapter,
    /// A stub between functions, with no name of the user's.
    Stub,
}

/// How a system or package image spells what a linker would not take.
const ESCAPES: [(&str, &str); 26] = [
    ("NOT.", "!"),
    ("DQT.", "\""),
    ("YY.", "#"),
    ("REM.", "%"),
    ("AND.", "&"),
    ("SQT.", "'"),
    ("LPR.", "("),
    ("RPR.", ")"),
    ("MUL.", "*"),
    ("SUM.", "+"),
    ("SUB.", "-"),
    ("DIV.", "/"),
    ("COL.", ":"),
    ("LT.", "<"),
    ("EQ.", "="),
    ("GT.", ">"),
    ("QQ.", "?"),
    ("AT.", "@"),
    ("LBR.", "["),
    ("RDV.", "\\"),
    ("RBR.", "]"),
    ("POW.", "^"),
    ("TIC.", "`"),
    ("OR.", "|"),
    ("TLD.", "~"),
    ("DOT.", "."),
];

fn unescape(mut rest: &str) -> String {
    let mut name = String::new();
    while let Some(first) = rest.chars().next() {
        let escape = ESCAPES.iter().find(|(word, _)| rest.starts_with(word));
        let (used, written) =
            escape.map_or((first.len_utf8(), &rest[..first.len_utf8()]), |(word, symbol)| (word.len(), symbol));
        name.push_str(written);
        rest = &rest[used..];
    }
    name
}

/// A function with keyword arguments has its body in another, `#sort!#23`.
pub fn as_written(name: &str) -> (&str, bool) {
    let name = name.strip_suffix(';').filter(|name| !name.is_empty()).unwrap_or(name);
    let body = name.strip_prefix('#').and_then(|rest| rest.rsplit_once('#')).filter(|(inner, number)| {
        !inner.is_empty()
            && !inner.contains('#')
            && !inner.starts_with(|c: char| c.is_ascii_digit())
            && number.parse::<u64>().is_ok()
    });
    body.map_or((name, false), |(inner, _)| (inner, true))
}

/// From 1.12 on, most closures are named after the function that holds them: `#sort!##0`.
pub fn enclosing(closure: &str) -> Option<&str> {
    let (name, number) = closure.strip_prefix('#')?.split_once("##")?;
    let is_written = !name.contains('#') && name.starts_with(|c: char| !c.is_ascii_digit());
    (is_written && number.parse::<u64>().is_ok()).then_some(name)
}

pub fn symbol(symbol: &str) -> Option<(String, Kind)> {
    let prefixes = [
        ("julia_", Kind::Body),
        ("japi1_", Kind::Body),
        ("japi3_", Kind::Body),
        ("jfptr_", Kind::Adapter),
        ("jlcapi_", Kind::Adapter),
        ("jlplt_", Kind::Stub),
        ("j_", Kind::Stub),
        ("j1_", Kind::Stub),
        ("tojlinvoke", Kind::Stub),
    ];
    let (rest, kind) = prefixes.iter().find_map(|&(prefix, kind)| Some((symbol.strip_prefix(prefix)?, kind)))?;
    if kind == Kind::Stub {
        return Some((symbol.to_owned(), kind));
    }
    // A number makes each specialisation unique. Copies for other processors add `.1`, and 1.12 may add `u123`.
    let (name, number) = rest.rsplit_once('_')?;
    let is_number = number.starts_with(|c: char| c.is_ascii_digit())
        && number.bytes().all(|byte| byte.is_ascii_digit() || b".u".contains(&byte));
    is_number.then(|| (as_written(&unescape(name)).0.to_owned(), kind))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn symbols_give_the_written_name() {
        let cases = [
            ("julia_sortNOT._123", "sort!"),
            ("julia__sort!_109", "_sort!"),
            ("julia_*_6", "*"),
            ("japi1_YY.showYY.12_45.1", "show"),
            ("julia_#3_7", "#3"),
        ];
        for (mangled, name) in cases {
            assert_eq!(symbol(mangled), Some((name.to_owned(), Kind::Body)));
        }
        assert_eq!(symbol("jfptr_heavy_7"), Some(("heavy".to_owned(), Kind::Adapter)));
        assert_eq!(symbol("julia_init"), None);
    }

    #[test]
    fn some_closures_name_their_function() {
        assert_eq!(enclosing("#spawned!##0"), Some("spawned!"));
        assert_eq!(as_written("#spawned#3").0, "spawned");
        for name in ["#4", "#4##0", "###0", "#4#threadsfor_fun#1", "##spawned#3##0", "spawned"] {
            assert_eq!(enclosing(name), None, "{name}");
        }
    }
}
