//! What one module's addresses mean, before it is interned into the profile's tables.

use scoville_profile::{Finding, FrameId, ModuleId};
use scoville_runtimes::{Line, Resolved};
use std::sync::Arc;

#[derive(Default)]
pub struct Named {
    /// The real function first, then each one inlined into it. Never empty.
    pub places: Vec<Resolved>,
    pub instruction: Option<String>,
    /// For code that several functions share: by the address of a call, the places of the one that it means.
    pub by_caller: Vec<(u64, Vec<Resolved>)>,
    pub makes_no_system_call: bool,
    pub hot: Option<scoville_profile::HotInstruction>,
}

impl Named {
    pub fn plain(name: impl Into<Arc<str>>, language: &'static str) -> Self {
        Self { places: vec![Resolved::plain(name, language)], ..Self::default() }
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
    /// For each frame that a wait in the system's library follows: the function that it calls in another binary, or
    /// `None` if it calls through a pointer.
    pub callees: Vec<(FrameId, Option<String>)>,
    pub listings: Vec<Disassembly>,
    pub findings: Vec<Finding>,
}
