//! Turns a copied stack into frames. It makes no system calls of its own.
//!
//! Internal to scoville: this API may change in any release.

mod code;
mod frame_pointer;
pub mod jit;
mod merge;
mod rule;
pub mod runtimes;
mod space;
mod unwind;

pub use code::Code;
pub use merge::{Merged, merge};
pub use space::AddressSpace;
pub use unwind::{NativeFrame, Walk, unwind};
