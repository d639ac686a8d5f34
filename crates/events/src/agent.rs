//! What the agent tells from inside a program: its allocations, and the marks of its spans.

use crate::Snapshot;
use scoville_profile::Finding;
use std::ops::Range;

pub fn heap_unavailable(reason: &str) -> Finding {
    Finding::new("heap-unavailable", format!("{reason}. `scoville timeline` still shows resident memory."))
}

#[derive(Debug)]
pub enum HeapEvent {
    /// A program has loaded the agent.
    Arrived {
        has_own_malloc: bool,
    },
    Allocated(Box<Allocation>),
    Released(HeapChange),
    Totals(HeapTotals),
}

#[derive(Clone, Copy, Debug)]
pub struct HeapChange {
    /// Tells the programs that run at one time apart.
    pub program: usize,
    /// The exact peak just before this change.
    pub peak: u64,
    pub address: u64,
    pub size: u64,
    pub is_mapping: bool,
}

#[derive(Debug)]
pub struct Allocation {
    pub change: HeapChange,
    /// The bytes that it stands for. More than its size when it was picked by chance.
    pub weight: u64,
    pub snapshot: Snapshot,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct HeapTotals {
    pub program: usize,
    pub allocated: u64,
    pub live: u64,
    pub peak: u64,
    /// Records that were dropped.
    pub lost: u64,
    pub has_ended: bool,
}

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
