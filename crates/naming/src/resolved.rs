//! What one module's addresses mean, before it is interned into the profile's tables.

use scoville_profile::{Finding, FrameId, ModuleId, Role};
use scoville_source::Located;
use scoville_source::cython::Generated;
use std::sync::Arc;

#[derive(Clone, Debug)]
pub struct Line {
    pub file: Arc<Located>,
    pub number: u32,
    /// The generated C that this line became, which also holds its text.
    pub generated: Option<Arc<Generated>>,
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
}

impl Resolved {
    pub fn plain(name: impl Into<Arc<str>>, language: &'static str) -> Self {
        Self { name: name.into(), language, defined: None, line: None, role: Role::Code }
    }
}

pub struct Named {
    /// The real function first, then each one inlined into it. Never empty.
    pub places: Vec<Resolved>,
    pub instruction: Option<String>,
}

impl Named {
    pub fn plain(name: impl Into<Arc<str>>, language: &'static str) -> Self {
        Self { places: vec![Resolved::plain(name, language)], instruction: None }
    }
}

pub struct Disassembly {
    pub function: Resolved,
    pub instructions: Vec<(u64, String, Option<Line>)>,
}

#[derive(Default)]
pub struct NamedModule {
    pub id: ModuleId,
    pub is_own: bool,
    pub frames: Vec<(FrameId, Named)>,
    pub listings: Vec<Disassembly>,
    pub findings: Vec<Finding>,
}
