//! What a program allocates, and the memory that it touches.

use crate::Snapshot;
use scoville_profile::{BlockClass, Finding, HEAP_UNAVAILABLE};

pub fn heap_unavailable(reason: &str) -> Finding {
    Finding::new(HEAP_UNAVAILABLE, format!("{reason}. `scoville timeline` still shows resident memory."))
}

#[derive(Debug)]
pub enum HeapEvent {
    /// A program has loaded the agent.
    Arrived {
        has_own_malloc: bool,
    },
    /// From now on the objects of a language's runtime are counted one by one, or no longer are.
    Objects {
        language: String,
        are_counted: bool,
    },
    Allocated(Box<Allocation>),
    Released(Box<HeapChange>),
    /// The change's weight is how much of that part of a mapping is in memory.
    Touched(Box<HeapChange>),
    Totals(Box<HeapTotals>),
}

/// The exact totals of the blocks that are not [`BlockClass::Exact`], whether they were picked or not.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct SmallBlocks {
    pub allocated: u64,
    /// The release of an exact block whose record was lost is taken from here, so it may be negative.
    pub live: i64,
    /// The most that was live since the last change.
    pub most: i64,
}

#[derive(Clone, Copy, Debug)]
pub struct HeapChange {
    /// Tells the programs that run at one time apart.
    pub program: usize,
    /// Just before this change.
    pub small: SmallBlocks,
    pub class: BlockClass,
    pub address: u64,
    pub size: u64,
    /// The bytes that it stands for.
    pub weight: u64,
}

#[derive(Debug)]
pub struct Allocation {
    pub change: HeapChange,
    pub snapshot: Snapshot,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct HeapTotals {
    pub program: usize,
    pub small: SmallBlocks,
    /// The bytes of blocks for which the agent's table had no room.
    pub untracked: u64,
    /// Whether a signal handler has kept a thread from finishing a count.
    pub was_interrupted: bool,
    /// Records that were dropped.
    pub lost: u64,
    /// What the program did that ended the counting.
    pub stopped_by: Option<&'static str>,
    pub has_ended: bool,
}

/// Page faults of one thread at one instruction.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Faults {
    pub pc: u64,
    pub bytes: u64,
    /// They come too seldom, or in the wrong place, for the next sampled fault to stand for them.
    pub are_rare: bool,
}
