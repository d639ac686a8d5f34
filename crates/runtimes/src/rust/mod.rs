//! Rust, and Cargo.

mod advice;
mod merged;

use crate::advice::Advice;
use crate::bounded::Bounded;
use crate::{
    AsCallee, Binary, Building, Colour, Language, Membership, Naming, Recipe, Recording, Runtime, Symbolizer, Twin,
};

pub struct Rust;

const NAME: &str = "rust";
static LANGUAGE: [Language; 1] = [Language {
    dwarf_names: &["Rust"],
    extensions: &["rs"],
    has_scopes: true,
    colour: Some(Colour { fill: "#e8a9cb", firefox: "brown" }),
    ..Language::named(NAME)
}];

pub(crate) fn built(binary: &Binary) -> bool {
    binary.mentions(".comment", "rustc")
}

pub fn demangle(symbol: &str) -> Option<String> {
    // The older Rust scheme is valid C++ too; its trailing hash tells them apart.
    let hash = symbol.strip_suffix('E').and_then(|rest| rest.get(rest.len().checked_sub(19)?..)?.strip_prefix("17h"));
    let is_rust =
        symbol.starts_with("_R") || hash.is_some_and(|hash| hash.bytes().all(|byte| byte.is_ascii_hexdigit()));
    let demangled = rustc_demangle::try_demangle(symbol).ok().filter(|_| is_rust)?;
    let mut name = Bounded::default();
    let _ = std::fmt::write(&mut name, format_args!("{demangled:#}"));
    Some(name.0)
}

impl Runtime for Rust {
    fn advice(&self) -> Option<&'static Advice> {
        Some(&advice::ADVICE)
    }

    fn languages(&self) -> &'static [Language] {
        &LANGUAGE
    }
}

impl Recording for Rust {}

impl Naming for Rust {
    /// Without debug info a crate cannot be told from the user's, unless it is known.
    fn membership<'a>(&self, function: &'a str, language: &str, file: Option<&'a str>) -> Option<Membership<'a>> {
        let by_file = file.and_then(|file| file.split_once("/registry/src/")?.1.split('/').nth(1));
        let by_name = function.trim_start_matches('<').split("::").next().filter(|_| language == NAME);
        match (by_file.map(crate::pools::without_version), by_name) {
            (Some("rayon-core"), _) | (None, Some("rayon" | "rayon_core")) => Some(Membership::Package("rayon")),
            (Some(name), _) => Some(Membership::Package(name)),
            (None, Some("std" | "core" | "alloc")) => Some(Membership::Common),
            _ => file
                .filter(|file| file.starts_with("/rustc/") || file.contains("/rustlib/"))
                .map(|_| Membership::Common),
        }
    }

    fn is_system(&self, function: &str) -> bool {
        let path = function.trim_start_matches('<');
        ["std::sys::", "std::sync::", "std::thread::"].iter().any(|module| path.starts_with(module))
    }

    /// PyO3's way from Python to a function.
    fn as_callee(&self, function: &str, language: &str, _: Option<&str>) -> Option<AsCallee> {
        let is_binding = function.starts_with("pyo3::impl_::") || function.ends_with("::trampoline");
        (language == NAME && is_binding).then_some(AsCallee::Wrapper)
    }

    fn symbolizer(&self, _: &Binary) -> Option<Box<dyn Symbolizer>> {
        Some(Box::new(Self))
    }

    /// A loop may have a label before its keyword.
    fn opens_loop(&self, line: &str) -> bool {
        let Some((_, rest)) = line.trim_start().strip_prefix('\'').and_then(|rest| rest.split_once(": ")) else {
            return false;
        };
        ["for ", "while ", "loop "].iter().any(|keyword| rest.starts_with(keyword))
    }

    fn installed_paths(&self) -> &'static [&'static str] {
        &[
            "^/rustc/",
            "^/rust/deps/",
            "/.cargo/registry/",
            "/.cargo/git/",
            "/cargo/registry/",
            "/rustup/toolchains/",
            "/.rustup/",
            "/lib/rustlib/",
        ]
    }
}

impl Building for Rust {
    fn recipe(&self, binary: &Binary) -> Option<Recipe> {
        if !(binary.is_own && built(binary)) {
            return None;
        }
        Some(Recipe {
            lines: "Add `debug = true` under `[profile.release]` in Cargo.toml, or pass `-g` to rustc.".into(),
            ..Recipe::by("Build with `CARGO_PROFILE_RELEASE_DEBUG=true cargo build --release`, and use target/release.")
        })
    }

    fn unoptimized(&self, binary: &Binary) -> Option<String> {
        let mut folders = binary.image.path.ancestors().skip(1).take(2);
        let is_dev = folders.any(|folder| folder.ends_with("debug") && folder.join(".cargo-lock").exists());
        (is_dev && built(binary)).then(|| "it lies in the folder of Cargo's dev profile".to_owned())
    }
}

impl Symbolizer for Rust {
    fn demangle(&self, symbol: &str) -> Option<(String, &'static str)> {
        Some((demangle(symbol)?, NAME))
    }

    fn twin(&self, binary: &Binary, call: u64) -> Option<Twin> {
        merged::twin(binary, call)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rust_names_lose_their_hash() {
        assert_eq!(demangle("_ZN4core3fmt5write17h0123456789abcdefE").unwrap(), "core::fmt::write");
        assert_eq!(demangle("_RNvCs1234_3app4main").unwrap(), "app::main");
        assert_eq!(demangle("_ZN4shop3runE"), None);
    }
}
