//! What one module's addresses mean, before it is interned into the profile's tables.

use scoville_profile::{Finding, FrameId, ModuleId};
use scoville_runtimes::{Line, Resolved};
use std::sync::Arc;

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
