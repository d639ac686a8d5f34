//! What the handler needs while it runs. Threads share a few of these, so an idle thread costs next to nothing.

use crate::channel::Writer;
use crate::sys::PerProcess;
use core::cell::UnsafeCell;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Acquire, Release};

pub const WORKSPACES: usize = 256;
const STACK_BYTES: usize = 64 << 10;

#[repr(C, align(16))]
struct Workspace {
    stack: UnsafeCell<[u8; STACK_BYTES]>,
    is_taken: AtomicBool,
    writer: UnsafeCell<Writer>,
}

// SAFETY: Zeroes are a free workspace, whose writer has no chunk.
static POOL: [PerProcess<Workspace>; WORKSPACES] = [const { unsafe { PerProcess::new() } }; _];

/// Runs `work` on the stack of a free workspace, with its index and its writer. It tries `last` first, and updates it.
pub fn with_one(last: &mut usize, mut work: impl FnMut(usize, &mut Writer)) -> Option<()> {
    for index in [*last % WORKSPACES].into_iter().chain(0..WORKSPACES) {
        let workspace = POOL[index].get()?;
        if workspace.is_taken.swap(true, Acquire) {
            continue;
        }
        // SAFETY: The flag makes the stack and the writer ours alone.
        unsafe {
            let writer = &mut *workspace.writer.get();
            writer.is_shared = true;
            crate::arch::on_stack(workspace.stack.get() as usize + STACK_BYTES, &mut || work(index, writer));
        }
        workspace.is_taken.store(false, Release);
        *last = index;
        return Some(());
    }
    None
}

/// False if some thread has not left its workspace within a second.
#[cfg(heap)]
pub fn wait_until_free() -> bool {
    let is_taken = || POOL.iter().filter_map(PerProcess::if_used).any(|workspace| workspace.is_taken.load(Acquire));
    for _ in 0..1000 {
        if !is_taken() {
            return true;
        }
        crate::sys::nap(1_000_000);
    }
    false
}
