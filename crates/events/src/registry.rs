//! The table in which a JIT keeps its object files, for its own backtraces.

use scoville_vm::Memory;
use std::ops::Range;

/// An object file as the compiler wrote it, perhaps compressed, and where the JIT has put its code.
pub struct KeptObject {
    pub bytes: Vec<u8>,
    pub code: Range<u64>,
}

#[derive(Clone, Copy)]
pub struct JitRegistry {
    pub address: u64,
    /// Takes that address, and one in the code. The JIT runs on meanwhile, so it may fail now and succeed later.
    pub find: fn(&dyn Memory, u64, u64) -> Option<KeptObject>,
}
