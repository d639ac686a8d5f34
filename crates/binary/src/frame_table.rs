//! A runtime's own description of its frames, which it keeps in place of unwind tables.

use crate::UnwindRule;

pub enum WayOut {
    Rule(UnwindRule),
    /// A thread or a coroutine begins here.
    Root,
    /// The function has moved to another stack than its caller's.
    OtherStack,
}

pub trait FrameTable {
    /// `None` for code that is not the runtime's.
    fn way_out(&self, address: u64) -> Option<WayOut>;

    /// For a function that moves to another stack and leaves the frame pointer on its caller's: where it starts, and
    /// whether it has a frame of its own there.
    fn borrower(&self, address: u64) -> Option<(u64, bool)>;
}
