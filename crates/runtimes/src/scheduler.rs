//! A runtime that runs tasks on a pool of threads, each task on a native stack of its own.

use crate::Resolved;
use scoville_binary::Image;
use scoville_events::{Memory, Registers, StackCopy};
use scoville_profile::ScriptFunction;
use std::ops::Range;

/// What a frame of the scheduler's binary says of its stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Landmark {
    /// A task's stack begins here.
    TaskStart,
    /// The stack belongs to no task, or no longer does. Its thread serves the runtime until another task runs.
    NoTask,
    /// The thread looks for another task to run.
    AwaitsWork,
    /// The thread never runs a task, and is idle whenever it is blocked.
    Helper,
}

/// The line that makes tasks of a piece of code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Launch {
    pub line: u32,
    /// Whether the launcher stays on that line until the tasks have ended.
    pub is_joined: bool,
    /// The first and the last line of the function that holds it.
    pub function: Option<(u32, u32)>,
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

    fn landmark(&self, address: u64) -> Option<Landmark>;

    /// `None` where the layout of a task is not known.
    fn reader(&self, bias: u64) -> Option<Box<dyn TaskReader>>;

    /// Whether a file may hold code of the program's that launches tasks.
    fn may_launch(&self, image: &Image) -> bool;

    /// Of the first functions of a task, outermost first, the one whose [`Resolved::launch`] made the task.
    fn launched<'p>(&self, places: &'p [Resolved]) -> Option<&'p Resolved>;

    /// In a stack that waits for the tasks of a line which joins them, the index of the place on that line.
    fn joining(&self, places: &[&Resolved]) -> Option<usize>;

    /// Whether this is code outside any function, whose lines cannot be trusted.
    fn is_top_level(&self, place: &Resolved) -> bool;

    /// Whether its frames only say what the native frame before them works on.
    fn is_subject(&self, function: &ScriptFunction) -> bool;
}
