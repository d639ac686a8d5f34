//! Run-time checks that a build left in, known by the functions that they call.

use crate::Build;
use crate::recipe::Goal;

pub struct Check {
    what: &'static str,
    evidence: String,
    pub goal: Goal,
}

impl std::fmt::Display for Check {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{} ({})", self.what, self.evidence)
    }
}

const INSTRUMENTS: [(&str, &str); 5] = [
    ("__asan_init", "AddressSanitizer"),
    ("__tsan_init", "ThreadSanitizer"),
    ("__msan_init", "MemorySanitizer"),
    ("__ubsan_handle_", "UndefinedBehaviorSanitizer"),
    ("__gcov_init", "coverage counters"),
];

const DEBUG_RUNTIMES: [(&str, &str); 2] =
    [("_Py_NegativeRefcount", "the checks of a debug Python"), ("EnableABIBreakingChecks", "LLVM's assertions")];

pub fn of(build: &Build) -> Vec<Check> {
    let links = |symbol| build.mentions(".dynstr", symbol);
    let named = |symbol, what, goal| Check { what, evidence: format!("it names `{symbol}`"), goal };
    let mut checks = Vec::new();
    // A sanitizer's own library defines these names, and no flag of the user's changes it.
    if !(build.name.starts_with("lib") && build.name.contains("san.so")) {
        let used = INSTRUMENTS.into_iter().filter(|(symbol, _)| links(symbol) || build.defines(symbol));
        // Every sanitizer's run-time that clang links in holds the undefined-behaviour handlers too.
        checks.extend(used.take(1).map(|(symbol, what)| named(symbol, what, Goal::NoInstruments)));
    }
    let runtimes = DEBUG_RUNTIMES.into_iter().filter(|(symbol, _)| links(symbol));
    checks.extend(runtimes.map(|(symbol, what)| named(symbol, what, Goal::ReleaseRuntime)));
    if build.is_nim() && build.mentions(".rodata", "call depth limit") {
        let evidence = "it holds the text `call depth limit`".to_owned();
        checks.push(Check { what: "Nim's stack traces", evidence, goal: Goal::Speed });
    }
    // In a static program the C library calls this itself, and in a Rust one some dependency's C does.
    if checks.is_empty() && links("__assert_fail") && !build.defines("__assert_fail") && !build.is_rust() {
        checks.push(named("__assert_fail", "C assertions", Goal::NoAssertions));
    }
    checks
}
