//! One entry of a stack.

use crate::{ModuleId, PoolId, ScriptId};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Frame {
    /// An address as the module's own tables count them. A caller's lies inside its call instruction.
    Native {
        module: ModuleId,
        address: u64,
    },
    /// Line 0 is unknown.
    Script {
        function: ScriptId,
        line: u32,
    },
    Gap(Gap),
    Label(Label),
    /// Work changes hands here. The frames before it are logical: they are those of whoever launched the rest.
    Handover {
        to: PoolId,
        link: Link,
    },
}

/// How the two sides of a [`Frame::Handover`] belong together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, prost::Enumeration)]
#[repr(i32)]
pub enum Link {
    /// Nothing tells who launched the work, and no frame stands before it.
    Unknown = 0,
    Proved = 1,
    /// The launcher was inside the pool's package at that time, and no other line was.
    Inferred = 2,
    /// The worker is blocked until there is work. No frame stands before it.
    Idle = 3,
    /// A task of an event loop waits for the one that follows.
    Task = 4,
    /// A task is suspended, and its event loop, which follows, is blocked on its behalf.
    Suspended = 5,
    /// As [`Link::Inferred`], with the launcher in an ancestor of the worker's process.
    FromAncestor = 6,
    /// A line was waiting for the thread or the process that follows, which has no line of the user's.
    Awaited = 7,
}

impl Link {
    /// The names of what follows a [`Link::Awaited`].
    pub const CHILD: &str = "a child";
    pub const THREAD: &str = "a thread";

    pub fn name(self, pool: &str) -> String {
        match self {
            Self::Unknown => format!("[{pool}, launcher unknown]"),
            Self::Inferred | Self::FromAncestor => format!("[{pool}, inferred]"),
            Self::Awaited => format!("[waiting for {pool}]"),
            Self::Idle => format!("[{pool}, idle]"),
            Self::Proved | Self::Task | Self::Suspended => format!("[{pool}]"),
        }
    }

    /// Whether what follows runs on one of a pool's threads.
    pub fn is_to_worker(self) -> bool {
        !matches!(self, Self::Task | Self::Suspended | Self::Awaited)
    }
}

/// Why frames are missing from a stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, prost::Enumeration)]
#[repr(i32)]
pub enum Gap {
    Unknown = 0,
    StackNotCopied = 1,
    NoUnwindInfo = 2,
    BadUnwindInfo = 3,
    UnmappedCode = 4,
    TooDeep = 5,
    RegisterUnknown = 6,
    ScriptNotRead = 7,
    StackUnreadable = 8,
    NoFramePointer = 9,
    NoCallGraph = 10,
    JitCodeNotRecorded = 11,
    FaultNotSampled = 12,
    OtherStack = 13,
}

impl Gap {
    pub fn name(self) -> String {
        format!("[missing frames: {}]", self.reason())
    }

    pub fn reason(self) -> &'static str {
        match self {
            Self::Unknown => "reason unknown",
            Self::StackNotCopied => "the stack was larger than its copy",
            Self::NoUnwindInfo => "code without unwind tables",
            Self::BadUnwindInfo => "unwind tables that do not fit the stack",
            Self::UnmappedCode => "an address outside any known code",
            Self::TooDeep => "the stack is too deep to keep whole",
            Self::RegisterUnknown => "a register that was not recorded",
            Self::ScriptNotRead => "the interpreter's frames were not read",
            Self::StackUnreadable => "the stack could not be read",
            Self::NoFramePointer => "a function without a frame pointer",
            Self::NoCallGraph => "the recording has no call graph",
            Self::JitCodeNotRecorded => "JIT code whose caller cannot be checked",
            Self::FaultNotSampled => "no stack was sampled at these page faults",
            Self::OtherStack => "the callers are on another stack",
        }
    }
}

/// A frame that stands for no code of the program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, prost::Enumeration)]
#[repr(i32)]
pub enum Label {
    /// Time whose amount is known and whose place is not.
    Unsampled = 0,
    /// Time in the kernel, whose functions are not known.
    Kernel = 1,
    GarbageCollection = 2,
    /// A sampled address outside any known mapping.
    UnknownCode = 3,
    /// Time that a thread could have run, and had no CPU.
    Ready = 4,
    /// Time in the agent's own signal handler.
    Profiler = 5,
    /// The frames after it wait in a busy loop.
    Spinning = 6,
    /// Stands for a thread that held a lock, where nothing tells which.
    UnknownHolder = 7,
    /// What an interpreter's JIT made of the script frames beside it.
    CompiledBytecode = 8,
    /// Elapsed time in which the program had nothing to do.
    Idle = 9,
}

impl Label {
    pub fn name(self) -> &'static str {
        match self {
            Self::Unsampled => "[unsampled]",
            Self::Kernel => "[kernel]",
            Self::GarbageCollection => "[garbage collection]",
            Self::UnknownCode => "[unknown code]",
            Self::Ready => "[ready to run]",
            Self::Profiler => "[scoville]",
            Self::Spinning => "[spinning]",
            Self::UnknownHolder => "[holder unknown]",
            Self::CompiledBytecode => "[compiled bytecode]",
            Self::Idle => "[idle]",
        }
    }
}
