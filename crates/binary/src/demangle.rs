//! C++ and Rust symbols as their authors wrote them.

use cpp_demangle::DemangleOptions;

/// Deep templates can expand without bound; a name beyond this helps nobody.
const MAX_NAME_BYTES: usize = 4096;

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

pub fn rust(symbol: &str) -> Option<String> {
    // The older Rust scheme is valid C++ too; its trailing hash tells them apart.
    let hash = symbol.strip_suffix('E').and_then(|rest| rest.get(rest.len().checked_sub(19)?..)?.strip_prefix("17h"));
    let is_rust =
        symbol.starts_with("_R") || hash.is_some_and(|hash| hash.bytes().all(|byte| byte.is_ascii_hexdigit()));
    let demangled = rustc_demangle::try_demangle(symbol).ok().filter(|_| is_rust)?;
    let mut name = Bounded::default();
    let _ = std::fmt::write(&mut name, format_args!("{demangled:#}"));
    Some(name.0)
}

/// Qualified, with template arguments, without parameters or return type.
pub fn cpp(symbol: &str) -> Option<String> {
    const MOST_TRIES: usize = 64;
    if !symbol.starts_with("_Z") {
        return None;
    }
    // A return type can be beyond the demangler. It follows the name, which ends in `E` and is a symbol by itself.
    let starts = symbol.match_indices('E').take(MOST_TRIES).map(|(end, _)| &symbol[..=end]);
    [symbol].into_iter().chain(starts).find_map(whole_cpp)
}

fn whole_cpp(symbol: &str) -> Option<String> {
    let parsed = cpp_demangle::Symbol::new(symbol).ok()?;
    let mut name = Bounded::default();
    let result = parsed.structured_demangle(
        &mut name,
        &DemangleOptions::new().no_params().no_return_type().hide_expression_literal_types(),
    );
    let is_usable = result.is_ok() || name.0.len() > MAX_NAME_BYTES;
    // A method's qualifiers belong to its parameters. A conversion operator's belong to its name.
    for qualifier in [" &&", " &", " volatile", " const"].into_iter().filter(|_| !symbol.contains("cv")) {
        name.0.truncate(name.0.strip_suffix(qualifier).map_or(name.0.len(), str::len));
    }
    is_usable.then_some(name.0)
}

#[derive(Default)]
struct Bounded(String);

impl std::fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        if self.0.len() > MAX_NAME_BYTES {
            self.0.push('…');
            return Err(std::fmt::Error);
        }
        self.0.push_str(text);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cpp_names_lose_only_their_parameters() {
        assert_eq!(cpp("_ZN4shop3runEv").unwrap(), "shop::run");
        assert_eq!(cpp("_ZN4shop5innerILi3EEEvv").unwrap(), "shop::inner<3>");
        assert_eq!(cpp("_ZNK3VecplERKS_").unwrap(), "Vec::operator+");
        assert_eq!(cpp("_ZZ4mainENKUlvE_clEv").unwrap(), "main::{lambda()#1}::operator()");
        let returns_enable_if = "_ZN1a4hashIKjEENSt9enable_ifIXsrNS_7is_dataIT_EE5valueENS_4codeEE4typeEPS4_S9_";
        assert_eq!(cpp(returns_enable_if).unwrap(), "a::hash<unsigned int const>");
        assert_eq!(cpp("f"), None);
    }

    #[test]
    fn rust_names_lose_their_hash() {
        assert_eq!(rust("_ZN4core3fmt5write17h0123456789abcdefE").unwrap(), "core::fmt::write");
        assert_eq!(rust("_RNvCs1234_3app4main").unwrap(), "app::main");
        assert_eq!(rust("_ZN4shop3runE"), None);
    }

    #[test]
    fn clones_share_their_function_name() {
        assert_eq!(without_clone_suffix("fill.constprop.0.isra.1"), "fill");
        assert_eq!(without_clone_suffix("fill.cold"), "fill");
        assert_eq!(without_clone_suffix("main.partition"), "main.partition");
    }
}
