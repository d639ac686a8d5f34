//! The marks of a program's spans, which the agent tells from inside it.

use scoville_profile::Module;
use std::ops::Range;

/// The names share one buffer, since a program can make millions of marks a second.
#[derive(Debug, Default)]
pub struct Marks {
    pub marks: Vec<Mark>,
    pub names: Vec<u8>,
}

#[derive(Debug)]
pub struct Mark {
    pub time_ns: u64,
    pub kind: MarkKind,
    /// Within [`Marks::names`].
    pub name: Range<usize>,
}

#[derive(Clone, Copy, Debug)]
pub enum MarkKind {
    Plain,
    Work,
    Wait,
    Count(i64),
    End,
    /// A coroutine's call of this length has ended.
    Call(u64),
    /// Some marks are missing here.
    Lost,
}

impl Marks {
    pub fn push(&mut self, time_ns: u64, kind: MarkKind, name: &[u8]) {
        let start = self.names.len();
        self.names.extend_from_slice(name);
        self.marks.push(Mark { time_ns, kind, name: start..self.names.len() });
    }
}

/// What a process's list of mappings calls the agent's library.
pub const AGENT_PATH: &str = "/memfd:scoville-agent";

pub fn is_agent(module: &Module) -> bool {
    module.path.starts_with(AGENT_PATH.as_bytes())
}
