//! C, with the toolchain, the build systems and the C library that other native languages share.

mod advice;
mod openmp;

use crate::advice::Advice;
use crate::phase::{self, LOADING};
use crate::{Binary, Building, Check, Colour, Goal, Language, Naming, Recipe, Recording, Runtime, Symbolizer, rust};
use std::path::Path;

pub struct C;

static LANGUAGE: [Language; 1] = [Language {
    dwarf_names: &["C"],
    extensions: &["c"],
    split_at_returns: &["c", "h", "inc"],
    colour: Some(Colour { fill: "#f4b860", firefox: "yellow" }),
    ..Language::named("c")
}];

const INSTRUMENTS: [(&str, &str); 5] = [
    ("__asan_init", "AddressSanitizer"),
    ("__tsan_init", "ThreadSanitizer"),
    ("__msan_init", "MemorySanitizer"),
    ("__ubsan_handle_", "UndefinedBehaviorSanitizer"),
    ("__gcov_init", "coverage counters"),
];

/// For a binary with no build system in sight.
pub(crate) fn by_hand() -> Recipe {
    Recipe {
        lines: "Compile with `-g`, and keep your optimisation flags.".into(),
        no_assertions: "Compile with `-DNDEBUG`, unless you ship it with assertions.".into(),
        ..Recipe::by("Compile with `-O2 -g`.")
    }
}

impl Runtime for C {
    fn advice(&self) -> Option<&'static Advice> {
        Some(&advice::ADVICE)
    }

    fn languages(&self) -> &'static [Language] {
        &LANGUAGE
    }
}

impl Recording for C {}

impl Naming for C {
    fn symbolizer(&self, binary: &Binary) -> Option<Box<dyn Symbolizer>> {
        binary.links("GOMP_").then(|| Box::new(openmp::ParallelRegions) as _)
    }

    fn phase(&self, function: &str, language: &str) -> Option<&'static str> {
        phase::marked(&[(LOADING, &["_dl_start", "_dl_init", "dl_open_worker"])], function)
            .filter(|_| phase::is_native(language))
    }

    fn installed_paths(&self) -> &'static [&'static str] {
        &["/lib/gcc/", "/lib/clang/", "/sysroot/usr/", "/mingw-w64-crt/", "/.conan2/", "/vcpkg_installed/", "/_deps/"]
    }

    fn library_sources(&self) -> &'static [&'static str] {
        &["/sysdeps/", "/libgcc/"]
    }
}

impl Building for C {
    fn recipe_in(&self, folder: &Path) -> Option<Recipe> {
        if folder.join("CMakeCache.txt").exists() {
            return Some(Recipe::run_in(folder, "cmake -DCMAKE_BUILD_TYPE=RelWithDebInfo . && cmake --build ."));
        }
        if !folder.join("meson-private").exists() {
            return None;
        }
        let options = "-Dbuildtype=debugoptimized -Db_ndebug=true -Db_sanitize=none -Db_coverage=false";
        let recipe = Recipe::run_in(folder, &format!("meson configure {options} && meson compile"));
        Some(Recipe { no_instruments: recipe.speed.clone(), ..recipe })
    }

    fn checks(&self, binary: &Binary) -> Vec<Check> {
        let mut checks = Vec::new();
        // A sanitizer's own library defines these names, and no flag of the user's changes it.
        let is_sanitizer = binary.name.starts_with("lib") && binary.name.contains("san.so");
        let is_used = |(symbol, _): &(&str, &str)| binary.links(symbol) || binary.has_function_with_prefix(symbol);
        // Only the first counts: every sanitizer's run-time that clang links in holds the undefined-behaviour handlers.
        if !is_sanitizer && let Some((symbol, what)) = INSTRUMENTS.into_iter().find(is_used) {
            checks.push(Check::by_symbol(symbol, what, Goal::NoInstruments));
        }
        // In a static program the C library calls this itself, and in a Rust one some dependency's C does.
        const ASSERT: &str = "__assert_fail";
        if binary.links(ASSERT) && !binary.has_function_with_prefix(ASSERT) && !rust::built(binary) {
            checks.push(Check::by_symbol(ASSERT, "C assertions", Goal::NoAssertions));
        }
        checks
    }
}
