//! Native frames of a runtime that work on a piece of the program, which their variables name.

use scoville_events::{Memory, Registers};
use scoville_profile::ScriptFunction;
use std::ops::Range;

/// One such frame at the time of a sample.
pub struct Working<'a> {
    /// As the binary counts.
    pub address: u64,
    pub cfa: u64,
    pub registers: &'a Registers,
    /// As it was then.
    pub stack: &'a dyn Memory,
    /// As it is now, a little later.
    pub process: &'a dyn Memory,
}

pub trait Subjects {
    /// The code of those frames, as the binary counts.
    fn functions(&self) -> Vec<Range<u64>>;

    /// What the frame works on, with the line that it has reached, or 0.
    fn read(&self, frame: &Working) -> Option<(ScriptFunction, u32)>;
}
