//! Walks an interpreter's frames, and finds the bytes that will name them.
//!
//! This crate has no dependencies, never allocates and makes no system calls, so a signal handler
//! inside the program can run it as well as the recorder can. It reads only through [`Memory`].
//!
//! Walking is not naming. [`Walker::walk`] gives [`RawFrame`]s, which hold addresses and a fingerprint.
//! When its caller meets a code object for the first time, [`Walker::describe`] says where that
//! object's name, file and line table lie. The `runtimes` crate decodes copies of those later.
//!
//! Internal to scoville: this API may change in any release.

#![no_std]

mod code;
mod error;
mod fingerprint;
mod frame;
mod go;
mod inspect;
mod list;
mod memory;
mod prefetch;
pub mod python;
pub mod route;
pub mod ruby;

pub use code::{Code, Span, Text};
pub use error::WalkError;
pub use frame::{Anchor, FrameKind, Frames, RawFrame, Thread, VmState};
pub use go::{ServedTask, served_task};
pub use inspect::{Allowance, Inspector, Lock, Owner, Task};
pub use memory::{Fault, Memory, ReadError, Split};
pub use prefetch::{Gather, Prefetch};

/// Of a deeper stack, only so many of the innermost frames are read.
pub const MOST_FRAMES: usize = 32_768;

/// Reads the stacks of one interpreter in one process. It is plain numbers, so a copy serves a forked child.
#[derive(Clone, Copy, Debug)]
pub enum Walker {
    Python(python::Walker),
    Ruby(ruby::Walker),
}

impl Walker {
    /// Searches the process for what a walk needs and the binary does not tell. Call it before each
    /// walk: it returns at once when all is found, and until then it is too slow for a signal handler.
    pub fn attach(&mut self, thread: &Thread, memory: &dyn Memory) -> Result<(), WalkError> {
        match self {
            Self::Python(_) => Ok(()),
            Self::Ruby(walker) => walker.attach(thread, memory),
        }
    }

    /// Appends the frames of a thread that is not running. A thread that runs no script has none.
    pub fn walk(&self, thread: &mut Thread, memory: &dyn Memory, frames: &mut Frames) -> Result<VmState, WalkError> {
        match self {
            Self::Python(walker) => walker.walk(thread, memory, frames),
            Self::Ruby(walker) => walker.walk(thread, memory, frames),
        }
    }

    /// What the kernel must copy at a sample for [`Walker::walk_copy`]. It may change with [`Walker::attach`].
    pub fn route(&self) -> route::Route {
        match self {
            Self::Python(walker) => walker.route(),
            Self::Ruby(walker) => walker.route(),
        }
    }

    /// Appends the frames of a thread that has run on since its route was followed.
    pub fn walk_copy(
        &self,
        thread: &Thread,
        roots: &[u64],
        memory: Split,
        frames: &mut Frames,
    ) -> Result<VmState, WalkError> {
        match self {
            Self::Python(walker) => walker.walk_copy(thread, roots, memory, frames),
            Self::Ruby(walker) => walker.walk_context(roots.first().copied().unwrap_or(0), memory, frames),
        }
    }

    /// Finds the parts of a frame's code object. They must be copied before the thread runs on.
    pub fn describe(&self, frame: &RawFrame, memory: &dyn Memory) -> Result<Code<Span>, WalkError> {
        match self {
            Self::Python(walker) => walker.describe(frame, memory),
            Self::Ruby(walker) => walker.describe(frame, memory),
        }
    }
}
