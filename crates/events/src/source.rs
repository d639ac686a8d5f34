//! The one trait behind which every producer of events stands.

use crate::{Event, InterpreterId, ThreadTable};
use scoville_vm::{Inspector, Walker};
use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// Every event up to this time has been given.
    Until(u64),
    /// The recording is over.
    Ended,
}

impl Progress {
    /// From a source that gives each event as it happens, and so holds no other source back.
    pub const UP_TO_DATE: Self = Self::Until(u64::MAX);
}

/// Each method appends new events to `out`, in any order. A [`crate::Sorter`] puts them in order.
pub trait Source {
    fn poll(&mut self, _out: &mut Vec<Event>) -> Progress {
        Progress::UP_TO_DATE
    }

    /// Sees each event of every source, in time order, and may complete or replace it.
    fn observe(&mut self, _event: &mut Event, _out: &mut Vec<Event>) {}

    /// Called when it has observed all the events that there are so far.
    fn caught_up(&mut self, _table: &ThreadTable, _out: &mut Vec<Event>) {}

    fn obey(&mut self, _command: &Command, _out: &mut Vec<Event>) {}

    /// Gives what is left, since the recording is over.
    fn close(&mut self, _out: &mut Vec<Event>) {}
}

/// What the consumer has learnt that a source should act on.
#[derive(Clone, Debug)]
pub enum Command {
    /// Walk this interpreter with every snapshot of the process.
    ReadScripts {
        pid: u32,
        /// When the process mapped it. The process may have gone on to another program since.
        mapped_ns: u64,
        interpreter: InterpreterId,
        walker: Box<Walker>,
        inspector: Box<Inspector>,
    },
    /// This thread's perf samples are of little use, so the agent or a pause should sample it.
    TakeOver {
        pid: u32,
        tid: u32,
    },
    /// A copy of this thread's stack was too small, at this many bytes.
    CopyMore {
        tid: u32,
        copied: usize,
    },
    /// This thread works for goroutines on a stack of its own, so theirs should be copied too.
    CopyOtherStack {
        tid: u32,
    },
    /// This part of a thread's stack lies inside one huge frame, and no unwind rule reads it.
    LeaveOut {
        tid: u32,
        range: Range<u64>,
    },
    Stop,
}
