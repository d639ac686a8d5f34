//! The events that every sampler produces.

use scoville_machine::{Registers, ScriptStack, StackCopy};
use scoville_profile::Finding;
use std::fs::File;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

#[derive(Debug)]
pub struct Event {
    /// On the monotonic clock.
    pub time_ns: u64,
    pub pid: u32,
    pub tid: u32,
    pub kind: EventKind,
}

#[derive(Debug)]
pub enum EventKind {
    Sample(Box<Snapshot>),
    /// CPU time that no sample stands for.
    Unplaced {
        weight_ns: u64,
        cause: Unplaced,
    },
    /// Only when waits are recorded.
    Switch(State),
    Wait(Box<Wait>),
    /// Executable memory appeared, replacing whatever was there.
    Map(Box<Mapping>),
    /// A new thread; with a `parent_pid` of another process, a fork.
    Start {
        parent_pid: u32,
        parent_tid: u32,
    },
    /// The process now runs another program, and has none of its old mappings.
    Exec,
    Name(Vec<u8>),
    Exit,
    ResidentBytes(u64),
    Lost(u64),
    Finding(Box<Finding>),
    /// A line for the user to read now.
    Notice(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unplaced {
    Kernel,
    Unsampled,
    /// The part of a period between a thread's last sample and its end.
    AfterLastSample,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Running,
    /// It could run, and has no CPU.
    Ready,
    Blocked,
}

/// Where a blocked thread stands. It holds only if the thread has not run since `since_ns`.
#[derive(Debug)]
pub struct Wait {
    pub since_ns: u64,
    pub kind: Option<scoville_profile::WaitReason>,
    pub snapshot: Snapshot,
}

#[derive(Debug, Default)]
pub struct Snapshot {
    pub weight_ns: u64,
    /// The user-space registers. Absent for a thread that has none, or is not 64-bit.
    pub registers: Option<Registers>,
    pub stack: StackCopy,
    /// The kernel's own stack, innermost first.
    pub kernel: Vec<u64>,
    /// Present when the thread was paused and its interpreter could be read.
    pub script: Option<ScriptStack>,
    pub was_paused: bool,
}

#[derive(Debug)]
pub struct Mapping {
    pub range: Range<u64>,
    pub file_offset: u64,
    pub backing: Backing,
}

/// Whether a mapped file is a jitdump, which its writer maps only to announce it.
pub fn is_jit_dump(path: &std::path::Path) -> bool {
    path.file_name()
        .and_then(|name| name.to_str())
        .is_some_and(|name| name.starts_with("jit-") && name.ends_with(".dump"))
}

#[derive(Debug)]
pub enum Backing {
    Anonymous,
    Vdso,
    File {
        /// As the process names it.
        path: PathBuf,
        content: Content,
        /// The process's root folder, when it is not ours.
        root: Option<Arc<File>>,
    },
}

#[derive(Debug)]
pub enum Content {
    /// The very file that is mapped, whatever has become of its name.
    Open(Arc<File>),
    /// Its loaded parts, read from the process, each at its file offset.
    Loaded(Vec<u8>),
    Missing(String),
}
