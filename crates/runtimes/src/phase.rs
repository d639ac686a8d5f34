//! The tables that mark phases.

pub use scoville_profile::phase::*;

/// Phases, each with the functions that mark it.
pub type Marks = [(&'static str, &'static [&'static str])];

pub fn marked(marks: &Marks, function: &str) -> Option<&'static str> {
    marks.iter().find(|(_, functions)| functions.contains(&function)).map(|&(phase, _)| phase)
}

/// Whether a runtime's own code can be in this language. A script may have a function of the same name.
pub fn is_native(language: &str) -> bool {
    ["c", "c++", "rust", "native"].contains(&language)
}
