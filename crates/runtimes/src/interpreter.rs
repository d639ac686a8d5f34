//! What a recording needs to know of an interpreter, beyond walking its frames.

use scoville_binary::{Image, UnwindTables};
use scoville_profile::{ScriptFunction, WaitReason};
use scoville_vm::{Code, FrameKind, Inspector, Walker};
use std::ops::Range;

pub enum Detection {
    Interpreter(Box<dyn Interpreter>),
    /// An interpreter whose layout is not known.
    UnknownVersion {
        name: String,
        fix: &'static str,
    },
    /// A JIT whose code keeps frame pointers.
    Jit,
    /// A JIT that gives unwind tables for its code.
    DescribedJit,
    /// A runtime whose code has names only if it was asked to list them.
    SilentJit {
        name: &'static str,
        fix: &'static str,
    },
}

/// A JIT that compiles an interpreter's bytecode. It stores a frame's position only for a call that may look at it.
#[derive(Clone, Copy)]
pub struct BytecodeJit {
    pub name: &'static str,
    /// Whether only the interpreter's loop enters its code. Otherwise its code may run in place of the loop.
    pub runs_under_loop: bool,
    /// Whether its code leaves the frame pointer alone, or else sets it up as usual.
    pub keeps_frame_pointer: bool,
    pub how_to_switch_off: &'static str,
}

/// The interpreter in one binary. Addresses are the binary's own, unless a `bias` moves them to a process's.
pub trait Interpreter {
    /// Its implementation and its version.
    fn name(&self) -> String;

    /// What to tell a user whose build does not have the layout of its version.
    fn supported_builds(&self) -> &'static str;

    fn walker(&self, bias: u64) -> Walker;

    fn inspector(&self) -> Inspector;

    /// Decodes the copy of a code object. `None` for a helper of the interpreter's own, which is left out.
    fn name_code(&self, kind: FrameKind, code: &Code<Vec<u8>>, bias: u64) -> Option<ScriptCode>;

    /// An address in the function that runs scripts, if the binary names it. Otherwise its bytecode tells.
    fn loop_address(&self) -> Option<u64>;

    /// The JIT that this version may have.
    fn jit(&self) -> Option<BytecodeJit>;

    /// In words, the line that stands for a position that a JIT has not stored. [`Lines`] give it for the offset -1.
    fn stand_in_line(&self) -> Option<&'static str> {
        None
    }

    /// The starts of the functions that scripts call, where those have no script frames of their own.
    fn builtins(&self, _image: &Image) -> Vec<u64> {
        Vec::new()
    }

    /// The functions under which a thread runs without the interpreter's lock.
    fn unlocked(&self) -> &[Range<u64>] {
        &[]
    }

    /// The functions under which a blocked thread is waiting for that lock. Finding them takes a while.
    fn lock_waiters(&self, image: &Image, tables: &UnwindTables) -> Vec<Range<u64>>;

    /// What a script function waits for, where its system call would mislead.
    fn wait_reason(&self, _function: &str) -> Option<WaitReason> {
        None
    }

    /// Whether an event loop runs its callbacks under this script function.
    fn runs_callbacks(&self, _function: &ScriptFunction) -> bool {
        false
    }
}

pub struct ScriptCode {
    pub function: ScriptFunction,
    pub lines: Lines,
}

/// From each offset in the bytecode on, its line. Line 0 is unknown.
#[derive(Debug, Default, PartialEq)]
pub struct Lines(Vec<(i64, u32)>);

impl Lines {
    /// Offsets must not fall.
    pub(crate) fn push(&mut self, offset: i64, line: u32) {
        if self.0.last().is_none_or(|&(_, last)| last != line) {
            self.0.push((offset, line));
        }
    }

    pub(crate) fn mapped(self, to_line: impl Fn(u32) -> u32) -> Self {
        Self(self.0.into_iter().map(|(offset, line)| (offset, to_line(line))).collect())
    }

    pub fn at(&self, offset: i64) -> u32 {
        self.0[..self.0.partition_point(|&(start, _)| start <= offset)].last().map_or(0, |&(_, line)| line)
    }
}
