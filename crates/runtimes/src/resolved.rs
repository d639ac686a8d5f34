//! A function and a line, before they are interned into a profile's tables.

use scoville_profile::Role;
use scoville_source::Located;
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
}

impl Resolved {
    pub fn plain(name: impl Into<Arc<str>>, language: &'static str) -> Self {
        Self { name: name.into(), language, defined: None, line: None, role: Role::Code, is_own: false }
    }
}
