//! Cython: from the generated C and its symbols back to the .pyx.

mod generated;
mod score;
mod symbols;

pub use generated::{CompiledLine, Function, Generated, Position};
pub use symbols::{Decoded, Kind, decode};
