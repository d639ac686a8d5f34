//! Cython's symbols, such as `__pyx_pw_5hotcy_8_kernels_3Acc_1add`.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Body,
    /// Parses arguments or picks a fused variant, then calls the body. The body is often inlined into it.
    Entry,
    /// A generator's body, whose symbol does not hold its name.
    Generator,
}

#[derive(Debug, PartialEq)]
pub struct Decoded {
    /// Within its module, as `Acc.add`.
    pub name: String,
    pub kind: Kind,
}

/// Splits off `<length><name>_`.
fn scope(text: &str) -> Option<(&str, &str)> {
    let (name, rest) = crate::counted::split(text)?;
    Some((name, rest.strip_prefix('_').filter(|rest| !rest.is_empty() && !name.is_empty())?))
}

fn without_variant(mut symbol: &str) -> &str {
    while let Some(rest) = symbol.strip_prefix("__pyx_fuse_") {
        symbol = rest.trim_start_matches(|c: char| c.is_ascii_digit() || c == '_');
        symbol = &rest[(rest.len() - symbol.len()).saturating_sub(if symbol.starts_with("pyx_") { 2 } else { 0 })..];
    }
    symbol
}

/// `module` is the last part of the module's name. The number before a `def`'s name is a counter that
/// can read as a scope's length; `is_known` tells which dotted names the binary mentions.
pub fn decode(symbol: &str, module: &str, is_known: impl Fn(&str) -> bool) -> Option<Decoded> {
    let prefixes = [
        ("f_", Kind::Body),
        ("pf_", Kind::Body),
        ("pw_", Kind::Entry),
        ("gb_", Kind::Generator),
        ("lambda_funcdef_", Kind::Body),
    ];
    let symbol = without_variant(symbol).strip_prefix("__pyx_")?;
    let (prefix, kind) = prefixes.into_iter().find(|(prefix, _)| symbol.starts_with(prefix))?;
    let mut rest = &symbol[prefix.len()..];
    let mut scopes = Vec::new();
    while let Some((name, after)) = scope(rest) {
        scopes.push((name, rest));
        rest = after;
    }
    // A function from another module's .pxd keeps that module's name; only its last scope is sure.
    let first = scopes.iter().rposition(|&(name, _)| name == module).map_or(scopes.len(), |position| position + 1);
    let reading = |depth: usize| {
        let function =
            scopes.get(depth).map_or(rest, |&(_, from)| from).trim_start_matches(|c: char| c.is_ascii_digit());
        scopes[first..depth]
            .iter()
            .map(|&(name, _)| name)
            .chain([without_variant(function)])
            .collect::<Vec<_>>()
            .join(".")
    };
    let readings: Vec<String> = (first..=scopes.len()).rev().map(reading).collect();
    let is_ambiguous = prefix != "f_" && readings.len() > 1;
    let name = readings.iter().find(|name| is_ambiguous && is_known(name)).or(readings.first())?.clone();
    (!name.is_empty() && !symbol.contains("View_dot_MemoryView")).then_some(Decoded { name, kind })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn name(symbol: &str) -> Option<String> {
        decode(symbol, "_kernels", |name| name == "ab_c_inner").map(|decoded| decoded.name)
    }

    #[test]
    fn symbols_give_the_written_name() {
        let cases = [
            ("__pyx_pw_5hotcy_8_kernels_3Acc_1add", "Acc.add"),
            ("__pyx_f_5hotcy_8_kernels_from_pxi", "from_pxi"),
            ("__pyx_fuse_0_1__pyx_pw_5hotcy_8_kernels_12smooth", "smooth"),
            ("__pyx_fuse_9__pyx_pw_5hotcy_8_kernels_21_local_maxima", "_local_maxima"),
            ("__pyx_f_5hotcy_6_mathx_halve", "halve"),
            ("__pyx_pf_8_kernels_4ab_c_inner", "ab_c_inner"),
            ("__pyx_pf_8_kernels_4ab_c_other", "ab_c.other"),
        ];
        for (symbol, written) in cases {
            assert_eq!(name(symbol).as_deref(), Some(written));
        }
        assert_eq!([name("__Pyx_AddTraceback"), name("__pyx_pf_15View_dot_MemoryView_5array___get__")], [None, None]);
    }
}
