//! The questions that the rest of scoville asks each runtime. A runtime answers only those that concern it.

mod building;
mod naming;
mod recording;

pub use building::{Building, Check};
pub use naming::{Membership, Naming, Symbolizer};
pub use recording::{Objects, Recording};

use crate::Language;
use crate::advice::Advice;

/// A language with its toolchain, its interpreter or its JIT.
pub trait Runtime: Recording + Naming + Building + Sync {
    fn languages(&self) -> &'static [Language] {
        &[]
    }

    fn advice(&self) -> Option<&'static Advice> {
        None
    }
}
