//! What a sampler sees of a thread: registers, memory, and an interpreter's frames.
//!
//! These are the seams between the code that calls the operating system and the code that walks
//! stacks. Internal to scoville: this API may change in any release.

mod fields;
mod memory;
mod registers;
mod script;

pub use fields::Fields;
pub use memory::{Memory, Region, StackCopy};
pub use registers::{Arch, Registers};
pub use script::{Anchor, Interpreter, ScriptFrame, ScriptStack, Segment, StoppedThread};
