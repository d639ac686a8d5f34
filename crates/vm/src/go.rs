//! Finds the goroutine that a thread works for while it is on its system stack, as it is in the collector or in C.
//!
//! <https://github.com/golang/go/blob/go1.26.0/src/runtime/runtime2.go>

use crate::Memory;
use crate::memory::field_in;
use core::ops::Range;

const G_STACK_LO: u64 = 0;
const G_STACK_HI: u64 = 8;
const G_M: u64 = 48;
const M_G0: u64 = 0;
/// `m.curg` and `g.sched.bp`. Both moved when `gobuf` lost a field, in Go 1.25.
const LAYOUTS: [(u64, u64); 2] = [(184, 96), (192, 104)];
/// The running `g` is the last word of thread-local storage, unless C code in the program has some too.
const SEARCHED_BYTES: usize = 256;
const LARGEST_COPY: u64 = 64 << 10;

/// A task whose thread has left its stack for a while.
pub struct ServedTask {
    /// The part of its stack that is worth a copy.
    pub stack: Range<u64>,
    /// As it was when the runtime last saved it.
    pub frame_pointer: u64,
}

/// The start of a `g`.
struct G([u8; 112]);

impl G {
    fn at(memory: &dyn Memory, address: u64) -> Option<Self> {
        let mut bytes = [0; _];
        (address != 0 && address.is_multiple_of(8) && memory.read(address, &mut bytes).is_ok()).then_some(Self(bytes))
    }

    fn stack(&self) -> Range<u64> {
        field_in(&self.0, G_STACK_LO)..field_in(&self.0, G_STACK_HI)
    }

    fn m(&self) -> u64 {
        field_in(&self.0, G_M)
    }
}

/// `None` for a thread that is not Go's, is on a goroutine's own stack, or works for none. It knows only x86-64.
pub fn served_task(memory: &dyn Memory, thread_pointer: u64, sp: u64) -> Option<ServedTask> {
    let mut storage = [0; SEARCHED_BYTES];
    memory.read(thread_pointer.checked_sub(SEARCHED_BYTES as u64)?, &mut storage).ok()?;
    let g0 = storage.as_chunks().0.iter().rev().map(|&word| u64::from_le_bytes(word)).find_map(|address| {
        // To read the clock, a goroutine borrows the stack of `g0` and stays the running one.
        let m = G::at(memory, address).filter(|g| !g.stack().is_empty())?.m();
        G::at(memory, memory.field(m, M_G0).ok()?).filter(|g0| g0.m() == m)
    });
    let m = g0.filter(|g0| g0.stack().contains(&sp))?.m();
    LAYOUTS.into_iter().find_map(|(m_curg, g_sched_bp)| {
        let g = G::at(memory, memory.field(m, m_curg).ok()?).filter(|g| g.m() == m)?;
        let (whole, frame_pointer) = (g.stack(), field_in(&g.0, g_sched_bp));
        let is_large = whole.end.saturating_sub(whole.start) > LARGEST_COPY;
        let start = if is_large { frame_pointer.max(whole.start) } else { whole.start };
        Some(ServedTask { stack: start..whole.end.min(start.saturating_add(LARGEST_COPY)), frame_pointer })
    })
}
