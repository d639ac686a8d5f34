//! A function and a line, before they are interned into a profile's tables.

use scoville_profile::{LaunchLine, Role};
use scoville_source_text::Located;
use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct CompiledLine {
    pub text: String,
    pub code: String,
    pub score: u32,
}

/// A file that a compiler generated from the user's sources.
pub trait Translations: std::fmt::Debug + Send + Sync {
    /// For each line of one source that became code: its text then, that code, and its score.
    fn lines_of(&self, source: &Path) -> BTreeMap<u32, CompiledLine>;
}

#[derive(Clone, Debug)]
pub struct Line {
    pub file: Arc<Located>,
    pub number: u32,
    /// The generated code that this line became, which also holds its text.
    pub generated: Option<Arc<dyn Translations>>,
}

impl Line {
    pub fn new(file: Arc<Located>, number: u32) -> Self {
        Self { file, number, generated: None }
    }
}

#[derive(Clone, Debug)]
pub struct Resolved {
    pub name: Arc<str>,
    pub language: &'static str,
    pub defined: Option<Line>,
    pub line: Option<Line>,
    pub role: Role,
    /// Whether it is known to be the user's code, though it has no line.
    pub is_own: bool,
    /// Whether it is a closure or a macro's argument, which may be named after the function that it was written in.
    pub is_nested: bool,
    /// The line of its file that runs it as a task.
    pub launch: Option<LaunchLine>,
}

impl Resolved {
    pub fn plain(name: impl Into<Arc<str>>, language: &'static str) -> Self {
        let (name, role) = (name.into(), Role::Code);
        Self { name, language, defined: None, line: None, role, is_own: false, is_nested: false, launch: None }
    }
}

/// A function that has no code of its own, since the compiler merged it into another.
pub struct Twin {
    /// That of the function which was kept.
    pub code: std::ops::Range<u64>,
    pub function: Resolved,
}
