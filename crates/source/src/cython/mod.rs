//! Cython: from the generated C and its symbols back to the .pyx.

mod generated;
mod origin;
mod score;
mod symbols;

pub use generated::{CompiledLine, FIRST_WORDS, Function, Generated, Position};
pub use origin::{is_same_line, is_source, locate, search_folders};
pub use symbols::{Decoded, Kind, decode};
