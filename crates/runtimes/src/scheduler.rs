//! A runtime that runs tasks on a pool of threads, each task on a native stack of its own.

use scoville_events::{Memory, Registers, StackCopy};
use std::ops::Range;

/// What a function says of a stack that passes through it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TaskRole {
    /// A task's stack begins here.
    Start,
    /// The stack belongs to no task, or no longer does. Its thread serves the runtime until another task runs.
    BetweenTasks,
    /// The thread looks for another task to run.
    AwaitsWork,
    /// The thread never runs a task, and is idle whenever it is blocked.
    Helper,
    /// The runtime's code around the body of a parallel loop.
    AroundLoop,
    /// The part of that code which waits for the loop's tasks.
    JoinsLoop,
    /// Code outside any function, whose lines cannot be trusted.
    TopLevel,
}

pub struct LiveTask {
    /// No other task of the process ever has it.
    pub id: u64,
    pub stack: Range<u64>,
    /// Enough to unwind the frames that it is in, but perhaps not the innermost of them.
    pub frames: Option<(Registers, StackCopy)>,
    pub is_on_a_thread: bool,
    /// The id of a task that waits for it to end.
    pub waiter: Option<u64>,
}

/// All the tasks that have started and not ended.
pub struct Census {
    pub tasks: Vec<LiveTask>,
    /// Whether others may have both started and ended since the last census.
    pub has_missed_some: bool,
}

/// Follows the tasks of one process, which runs on meanwhile.
pub trait TaskReader {
    fn read(&mut self, memory: &dyn Memory) -> Option<Census>;
}

/// Addresses are those of the binary that holds it.
pub trait Scheduler {
    fn name(&self) -> &'static str;

    /// Whether a task's stack begins in the function at this address.
    fn starts_task(&self, address: u64) -> bool;

    /// `None` where the layout of a task is not known.
    fn reader(&self, bias: u64) -> Option<Box<dyn TaskReader>>;
}
