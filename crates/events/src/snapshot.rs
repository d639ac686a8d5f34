//! One thread at one moment: all that is needed to build its stack.

use crate::{Region, Registers, StackCopy};
use scoville_vm::{RawFrame, VmState, WalkError};

#[derive(Clone, Debug)]
pub struct Snapshot {
    pub origin: Origin,
    pub user: UserStack,
    /// The kernel's own stack, innermost first.
    pub kernel: Vec<u64>,
    /// The thread has just come back from the kernel, and the sample stands for its time there.
    pub is_in_kernel: bool,
    /// The thread was in the kernel, and the frames by which it came there were not recorded.
    pub lacks_kernel_callers: bool,
    /// A timer interrupted the thread, so its address is that of the instruction after the one that took the time.
    pub is_late: bool,
    /// One for each interpreter of the process that was walked.
    pub scripts: Vec<ScriptWalk>,
    /// Set where the script frames were read later than the native stack, while the thread ran on.
    pub later: Option<Box<Later>>,
}

/// What shows whether a thread stood in the same place at a perf sample and at a later [`Reading`].
#[derive(Clone, Debug)]
pub struct Later {
    /// Its native stack at the reading.
    pub stack: Region,
    /// How many readings in a row before the sample had the very same script frames.
    pub steady: u32,
    /// The CPU time that the reading stands for.
    pub weight_ns: u64,
}

/// A running thread's script frames, read from outside.
#[derive(Debug, Default)]
pub struct Reading {
    /// Its CPU time since its last reading.
    pub weight_ns: u64,
    /// Empty if the frames did not hold still.
    pub walks: Vec<ScriptWalk>,
    /// A part of its native stack at that moment.
    pub stack: Region,
}

impl Reading {
    /// False only where it shows that the thread runs no script.
    pub fn is_of_a_script(&self) -> bool {
        let is_empty = |walk: &ScriptWalk| walk.result.as_ref().is_ok_and(|stack| stack.frames.is_empty());
        self.walks.is_empty() || !self.walks.iter().all(is_empty)
    }
}

impl Snapshot {
    pub fn new(origin: Origin, user: UserStack) -> Self {
        Self {
            origin,
            user,
            kernel: Vec::new(),
            is_in_kernel: false,
            lacks_kernel_callers: false,
            is_late: false,
            scripts: Vec::new(),
            later: None,
        }
    }

    /// The registers and the stack, if they were copied.
    pub fn copy(&self) -> Option<(&Registers, &StackCopy)> {
        match &self.user {
            UserStack::Copied { registers, stack } => Some((registers, stack)),
            _ => None,
        }
    }
}

/// How a snapshot was taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// By the kernel, at a tick of this CPU's perf clock. The thread ran on, so only BPF can give it script frames.
    Clock { cpu: u32 },
    /// By the kernel, at a page fault or another counted event. Script frames may have been joined to it.
    Overflow { has_agents_scripts: bool },
    /// By the agent, in its signal handler.
    Signal,
    /// From outside, while the thread ran. Any native stack is that of an earlier perf sample.
    Outside,
    /// While the thread was paused.
    Pause,
    /// While the thread was blocked.
    Blocked,
    /// By the agent, inside an allocation. The innermost frames are the agent's own.
    Allocation,
    /// By another profiler.
    File,
}

impl Origin {
    pub const OVERFLOW: Self = Self::Overflow { has_agents_scripts: false };

    /// Whether the agent read the script frames.
    pub fn is_agent(self) -> bool {
        matches!(self, Self::Signal | Self::Allocation | Self::Overflow { has_agents_scripts: true })
    }
}

#[derive(Clone, Debug)]
#[allow(clippy::large_enum_variant, reason = "nearly every snapshot is a copy, and is boxed as a whole")]
pub enum UserStack {
    /// The thread has no user-space registers, or is not 64-bit.
    Absent,
    Copied {
        registers: Registers,
        stack: StackCopy,
    },
    /// Already unwound by frame pointers: the program counter, then each return address.
    Chain(Vec<u64>),
    /// No callers were recorded. A sample inside the kernel has no program counter here either.
    Leaf(Option<u64>),
}

/// Names one loaded interpreter. A forked child keeps its parent's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct InterpreterId(pub u32);

#[derive(Clone, Debug, PartialEq)]
pub struct ScriptWalk {
    pub interpreter: InterpreterId,
    pub result: Result<ScriptStack, WalkError>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ScriptStack {
    /// Innermost first. Empty for a thread that runs no script.
    pub frames: Vec<RawFrame>,
    pub state: VmState,
    /// The stack was too deep, and these are its innermost frames.
    pub is_cut: bool,
}
