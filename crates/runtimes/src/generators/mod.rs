//! Pythran and mypyc, which compile Python to C++ and to C. Their code is named after the functions that it was made from.

use crate::{Binary, Building, Naming, Recording, Resolved, Runtime, Symbolizer, python};
use rustc_hash::FxHashMap;
use scoville_binary::SourceFrame;
use scoville_profile::Role;

pub struct Generators;

/// Pythran makes each function a type in the module's namespace. mypyc writes a dot as three underscores, and gives
/// each function an entry that unpacks Python's arguments.
fn written(name: &str) -> Option<(String, Role)> {
    for (start, role) in [("CPyDef_", Role::Code), ("CPyPy_", Role::Adapter)] {
        if let Some(rest) = name.strip_prefix(start) {
            let parts: Vec<String> = rest.split("___3_").map(|part| part.replace("___", ".")).collect();
            return Some((parts.join("___"), role));
        }
    }
    let mut scopes = name.trim_start_matches("(anonymous namespace)::").strip_prefix("__pythran_")?.split("::");
    let (function, call) = (scopes.nth(1)?, scopes.next()?);
    call.starts_with("operator()").then(|| (function.to_owned(), Role::Code))
}

impl Runtime for Generators {}

impl Recording for Generators {}

impl Naming for Generators {
    fn has_generated(&self, binary: &Binary) -> bool {
        let has_mark = || ["\0__pythran__\0", "__mypyc"].iter().any(|mark| binary.mentions(".rodata", mark));
        binary.links("PyInit_") && (binary.has_function_with_prefix("CPyDef_") || has_mark())
    }

    fn generated_openings(&self) -> &'static [&'static str] {
        &["#include <pythonic/core.hpp>"]
    }

    fn installed_paths(&self) -> &'static [&'static str] {
        &["/__native.c", "/__native_"]
    }

    fn symbolizer(&self, binary: &Binary) -> Option<Box<dyn Symbolizer>> {
        self.has_generated(binary).then(|| Box::new(Entries(python::method_names(binary.image))) as _)
    }
}

impl Building for Generators {}

/// The names by which Python calls into the module. They are all that a stripped one has.
struct Entries(FxHashMap<u64, Option<String>>);

impl Symbolizer for Entries {
    fn refine(&self, binary: &Binary, address: u64, _: &[SourceFrame], places: &mut Vec<Resolved>) {
        let entry = binary.function_range(address).and_then(|function| self.0.get(&function.start)?.clone());
        for (depth, place) in places.iter_mut().enumerate() {
            let as_entry = || entry.clone().filter(|_| depth == 0).map(|name| (name, Role::Adapter));
            if let Some((name, role)) = written(&place.name).or_else(as_entry) {
                (place.name, place.role) = (name.into(), role);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::written;

    #[test]
    fn generated_names_read_as_written() {
        for (name, expected) in [
            ("CPyDef_shop___Cart_____init__", Some("shop.Cart.__init__")),
            ("CPyPy_a___3_b", Some("a___b")),
            ("(anonymous namespace)::__pythran_kern::smooth::operator()<double>", Some("smooth")),
            ("__pythran_wrap_smooth0", None),
        ] {
            assert_eq!(written(name).map(|(name, _)| name).as_deref(), expected);
        }
    }
}
