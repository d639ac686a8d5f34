//! What a language adds to the general causes of slowness: the functions that are signs of one, and its own fixes.

use crate::RUNTIMES;

/// Scripts depend on these: see docs/explain.md.
pub mod code {
    pub const STRIDED_ACCESS: &str = "strided-access";
    pub const POINTER_CHASING: &str = "pointer-chasing";
    pub const BRANCH_MISSES: &str = "branch-misses";
    pub const CACHE_MISSES: &str = "cache-misses";
    pub const FALSE_SHARING: &str = "false-sharing";
    pub const CONTENDED_ATOMIC: &str = "contended-atomic";
    pub const NOT_VECTORIZED: &str = "not-vectorized";
    pub const NARROW_VECTORS: &str = "narrow-vectors";
    pub const DEPENDENCY_CHAIN: &str = "dependency-chain";
    pub const DIVISION: &str = "division";
    pub const MATH_CALL: &str = "math-call";
    pub const RUNTIME_CHECKS: &str = "runtime-checks";
    pub const ALLOCATION: &str = "allocation";
    pub const COPYING: &str = "copying";
    pub const SMALL_IO: &str = "small-io";
    pub const EXCEPTIONS: &str = "exceptions";
    pub const SERIALIZATION: &str = "serialization";
    pub const PAGE_FAULTS: &str = "page-faults";
    pub const KERNEL: &str = "kernel";
    pub const LINEAR_SEARCH: &str = "linear-search";
    pub const ELEMENT_LOOP: &str = "element-loop";
    pub const ROW_LOOP: &str = "row-loop";
    pub const OBJECT_ARRAY: &str = "object-array";
    pub const NO_BLAS: &str = "no-blas";
    pub const GIL_IN_LOOP: &str = "gil-in-loop";
    pub const RUNTIME_CALLS: &str = "python-calls";
    pub const IMPORTS: &str = "imports";
    pub const NO_BYTECODE_CACHE: &str = "no-bytecode-cache";
    pub const COMPILING: &str = "compiling";
    pub const GARBAGE_COLLECTION: &str = "garbage-collection";
    pub const DISPATCH: &str = "dispatch";
    pub const WAITING: &str = "waiting";
    pub const SERIAL: &str = "serial";
    pub const IMBALANCE: &str = "imbalance";
    pub const SPINNING: &str = "spinning";
    pub const LOCK_CONTENTION: &str = "lock-contention";
    pub const BLOCKED_EVENT_LOOP: &str = "blocked-event-loop";
}

/// A name may have a `*` at either end.
pub type Names = &'static [&'static str];

pub struct Advice {
    /// Those that its fixes are for.
    pub languages: Names,
    pub signs: &'static [Sign],
    /// The functions that a failed check of an index or an overflow calls.
    pub failed_checks: Names,
    /// By code.
    pub fixes: &'static [(&'static str, &'static str)],
}

/// Functions whose time has one cause.
pub struct Sign {
    pub code: &'static str,
    pub functions: Names,
    /// A part of the path of their binary or their source file.
    pub within: &'static str,
    pub under: Under,
    pub reach: Reach,
    /// What the time goes to.
    pub what: &'static str,
    /// Without one, the line's language has the fix.
    pub fix: Option<&'static str>,
}

/// The lines under which a function is a sign.
#[derive(Clone, Copy, PartialEq)]
pub enum Under {
    AnyLine,
    /// With no script between the two. An interpreter's own use of the function says nothing.
    CompiledLine,
    LineOf(&'static str),
    AnImport,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    /// The time under the function.
    Itself,
    /// All the time of a line that spends a real part of it there.
    WholeLine,
    /// It calls the user's code back. The time in its own package counts, for the line that called it.
    AroundCallbacks,
}

impl Advice {
    pub(crate) const fn of(languages: Names) -> Self {
        Self { languages, signs: &[], failed_checks: &[], fixes: &[] }
    }
}

impl Sign {
    pub(crate) const fn of(code: &'static str, what: &'static str, functions: Names) -> Self {
        Self { code, functions, within: "", under: Under::AnyLine, reach: Reach::Itself, what, fix: None }
    }
}

pub fn is_among(name: &str, names: &[&str]) -> bool {
    names.iter().any(|pattern| match (pattern.strip_prefix('*'), pattern.strip_suffix('*')) {
        (Some(_), Some(_)) => name.contains(pattern.trim_matches('*')),
        (Some(end), None) => name.ends_with(end),
        (None, Some(start)) => name.starts_with(start),
        (None, None) => name == *pattern,
    })
}

fn all() -> impl Iterator<Item = &'static Advice> {
    RUNTIMES.iter().filter_map(|runtime| runtime.advice())
}

pub fn signs() -> impl Iterator<Item = &'static Sign> {
    all().flat_map(|advice| advice.signs)
}

pub fn reports_a_failed_check(function: &str) -> bool {
    all().any(|advice| is_among(function, advice.failed_checks))
}

pub fn fix(code: &str, language: &str) -> Option<&'static str> {
    let mut fixes = all().filter(|advice| advice.languages.contains(&language)).flat_map(|advice| advice.fixes);
    fixes.find(|&&(known, _)| known == code).map(|&(_, fix)| fix)
}
