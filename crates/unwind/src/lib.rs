//! Turns a copied stack into frames, and puts script frames among them. It reads a process only through `Memory`.
//!
//! Internal to scoville: this API may change in any release.

mod borrowed;
mod bytecode;
mod chain;
mod code;
mod frame_pointer;
mod generated;
pub mod jit;
mod merge;
mod rule;
mod space;
mod unwind;

pub use borrowed::unwind;
pub use bytecode::BytecodeJit;
pub use chain::{check_chain, leaf};
pub use code::Code;
pub use generated::learn_way_out;
pub use merge::{Interpreted, Merged, merge};
pub use space::AddressSpace;
pub use unwind::{NativeFrame, Unwound};
