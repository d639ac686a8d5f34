//! The suffixes that compilers add to symbols.

/// Drops what an optimiser appends to the copies and parts of a function.
pub fn without_clone_suffix(symbol: &str) -> &str {
    const SUFFIXES: [&str; 12] = [
        "constprop",
        "isra",
        "part",
        "cold",
        "lto_priv",
        "llvm",
        "_omp_fn",
        "localalias",
        "specialized",
        "__uniq",
        "warm",
        "omp_outlined",
    ];
    let starts_suffix = |&(dot, _): &(usize, &str)| {
        dot > 0 && symbol[dot + 1..].split('.').next().is_some_and(|word| SUFFIXES.contains(&word))
    };
    symbol.match_indices('.').find(starts_suffix).map_or(symbol, |(dot, _)| &symbol[..dot])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clones_share_their_function_name() {
        assert_eq!(without_clone_suffix("fill.constprop.0.isra.1"), "fill");
        assert_eq!(without_clone_suffix("fill.cold"), "fill");
        assert_eq!(without_clone_suffix("main.partition"), "main.partition");
    }
}
