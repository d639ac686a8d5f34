//! What is known of threads and tasks that are not running.

use crate::{InterpreterId, Snapshot, State};
use scoville_profile::{LockKind, WaitReason, WakeSource};
use scoville_vm::RawFrame;

/// Where a blocked thread stands. The thread has not run since `since_ns`.
#[derive(Debug)]
pub struct Wait {
    pub since_ns: u64,
    /// As far as its system call tells.
    pub reason: Option<WaitReason>,
    /// Whether it waits with the system call that event loops use.
    pub is_poll: bool,
    pub lock: Option<AwaitedLock>,
    pub awaited: Awaited,
    pub snapshot: Snapshot,
}

/// What a wait is for, by its system call and its descriptors.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Awaited {
    pub source: WakeSource,
    /// The thread that it joins, or the only process that can end it.
    pub peer: Option<u32>,
    /// From the wait's start.
    pub timeout_ns: Option<u64>,
    /// A file's path, or a port.
    pub target: Option<String>,
}

/// A lock that has a holder, and that a thread waits for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AwaitedLock {
    pub kind: LockKind,
    /// `None` while it changes hands, or if its holder is not proved or is no known thread.
    pub holder: Option<u32>,
}

/// Every task of one interpreter, at one moment.
#[derive(Debug)]
pub struct Tasks {
    pub interpreter: InterpreterId,
    pub tasks: Vec<Task>,
}

#[derive(Debug)]
pub struct Task {
    pub address: u64,
    /// The task that waits for this one.
    pub parent: Option<u64>,
    /// The thread that runs its loop.
    pub tid: Option<u32>,
    pub is_running: bool,
    /// Whether its loop runs until it is done.
    pub is_main: bool,
    /// Its chain of awaits, innermost first.
    pub frames: Vec<RawFrame>,
}

/// A thread as a dump found it.
#[derive(Debug)]
pub struct Standing {
    pub pid: u32,
    pub tid: u32,
    pub state: State,
    /// Absent if the thread could not be read. A running thread's has no reason and no lock.
    pub wait: Option<Wait>,
    pub holds_interpreter_lock: Option<bool>,
    /// Whether it had not run, and waited for the same holder, at a second reading.
    pub is_stuck: bool,
}
