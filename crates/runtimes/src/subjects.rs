//! Native frames of a runtime that work on a piece of the program, which their variables name.

use scoville_events::{Memory, Registers};
use scoville_profile::ScriptFunction;
use std::ops::Range;

/// One such frame at the time of a sample.
pub struct Working<'a> {
    /// As the binary counts.
    pub address: u64,
    pub cfa: u64,
    pub registers: Registers,
    /// As it was then.
    pub stack: &'a dyn Memory,
    /// As it is now, a little later.
    pub process: &'a dyn Memory,
    /// If that is such a frame too, of the same binary.
    pub caller: Option<&'a Working<'a>>,
    /// Whether its callee, or that one's, is the program's own compiled or interpreted code.
    pub runs_code: bool,
}

pub trait Subjects {
    /// The code of those frames, as the binary counts.
    fn functions(&self) -> Vec<Range<u64>>;

    /// What the frame works on, with the line that it has reached, or 0.
    fn read(&self, frame: &Working) -> Option<(ScriptFunction, u32)>;
}
