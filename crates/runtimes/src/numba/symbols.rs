//! Numba's symbols: a function's dotted name, mangled as in C++, with tags for its version and its options.

use crate::counted;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Function,
    /// The body of a `prange`, or of an array expression that runs in parallel.
    Loop,
    /// It calls a loop's body, which may have been inlined into it.
    LoopEntry,
    /// It converts arguments, and passes the call on.
    Wrapper,
}

#[derive(Debug, PartialEq)]
pub struct Function {
    /// The first part of its module's name.
    pub module: String,
    pub name: String,
    pub kind: Kind,
}

pub fn decode(symbol: &str) -> Option<Function> {
    let wrapped = ["cfunc.", "__gufunc__.", "__ufunc__."].iter().find_map(|prefix| symbol.strip_prefix(prefix));
    let mut rest = wrapped.unwrap_or(symbol).strip_prefix("_ZN")?;
    let mut parts = Vec::new();
    while let Some((part, after)) = counted::split(rest) {
        parts.push(part.replace("_3clocals_3e", "<locals>").replace("_3clambda_3e", "<lambda>"));
        rest = after;
    }
    let (version, _) = counted::split(rest.strip_prefix('B')?)?;
    version.strip_prefix('v')?.parse::<u64>().ok()?;
    let is_for_python = parts.len() > 2 && parts[0] == "cpython";
    let (module, within) = parts[usize::from(is_for_python)..].split_first()?;
    let (name, kind) = match within.last()? {
        last if last.starts_with("__numba_parfor_gufunc") => ("[parallel loop]".to_owned(), Kind::Loop),
        // Nothing tells where a package's name ends, and a function's begins.
        _ if module == "__main__" => (within.join("."), Kind::Function),
        _ => (format!("{module}.{}", within.join(".")), Kind::Function),
    };
    let kind = match kind {
        Kind::Loop if wrapped.is_some() => Kind::LoopEntry,
        _ if is_for_python || wrapped.is_some() => Kind::Wrapper,
        kind => kind,
    };
    Some(Function { module: module.clone(), name, kind })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tags_and_arguments_are_dropped() {
        let decoded = |symbol| decode(symbol).map(|function| (function.name, function.kind));
        assert_eq!(decoded("_ZN8__main__5heavyB2v1B4c8tJEx"), Some(("heavy".into(), Kind::Function)));
        assert_eq!(decoded("_ZN7cpython1a1b1fB3v12B4c8tJEx"), Some(("a.b.f".into(), Kind::Wrapper)));
        assert_eq!(decoded("_ZN4shop4nameB5cxx11Ev"), None);
    }
}
