//! What machine code does: which instruction ran before a sampled one, and how the loop around it walks through memory.
//!
//! Only `x86` and `arm64` know an instruction set. Both give an [`Op`], and every rule is written on that.
//! Internal to scoville: this API may change in any release.

mod arm64;
mod code;
mod cycle;
mod emulate;
mod op;
mod predecessors;
mod probe;
mod shape;
mod x86;

pub use code::Code;
pub use cycle::Cycle;
pub use op::{Callee, Flow, Op};
pub use predecessors::Predecessors;
pub use probe::Probe;
pub use shape::describe;
