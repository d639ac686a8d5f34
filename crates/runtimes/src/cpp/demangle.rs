//! C++ symbols as their authors wrote them.

use crate::bounded::{Bounded, MAX_NAME_BYTES};
use cpp_demangle::DemangleOptions;

/// Qualified, with template arguments, without parameters or return type.
pub fn demangle(symbol: &str) -> Option<String> {
    const MOST_TRIES: usize = 64;
    if !symbol.starts_with("_Z") {
        return None;
    }
    // A return type can be beyond the demangler. It follows the name, which ends in `E` and is a symbol by itself.
    let starts = symbol.match_indices('E').take(MOST_TRIES).map(|(end, _)| &symbol[..=end]);
    [symbol].into_iter().chain(starts).find_map(whole)
}

fn whole(symbol: &str) -> Option<String> {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cpp_names_lose_only_their_parameters() {
        assert_eq!(demangle("_ZN4shop3runEv").unwrap(), "shop::run");
        assert_eq!(demangle("_ZN4shop5innerILi3EEEvv").unwrap(), "shop::inner<3>");
        assert_eq!(demangle("_ZNK3VecplERKS_").unwrap(), "Vec::operator+");
        assert_eq!(demangle("_ZZ4mainENKUlvE_clEv").unwrap(), "main::{lambda()#1}::operator()");
        let returns_enable_if = "_ZN1a4hashIKjEENSt9enable_ifIXsrNS_7is_dataIT_EE5valueENS_4codeEE4typeEPS4_S9_";
        assert_eq!(demangle(returns_enable_if).unwrap(), "a::hash<unsigned int const>");
        assert_eq!(demangle("f"), None);
    }
}
