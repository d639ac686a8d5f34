//! What taking a sample needs. Threads share a few of these, so an idle thread costs next to nothing.

use crate::shared::layout::WALKERS_IN_A_PROCESS;
use crate::sys::{self, PerProcess};
use crate::writer::Writer;
use core::cell::UnsafeCell;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicUsize};

pub const WORKSPACES: usize = 256;
const STACK_BYTES: usize = 64 << 10;

struct Workspace {
    is_taken: AtomicBool,
    writer: UnsafeCell<Writer>,
}

/// What a thread's samples tell its next ones. All zeroes is that of a thread that has taken none.
#[derive(Default)]
pub struct Memo {
    pub workspace: usize,
    /// For each interpreter, [`scoville_vm::Thread::hint`].
    pub hints: [u64; WALKERS_IN_A_PROCESS],
    pub shallow_until_ns: u64,
}

// SAFETY: Zeroes are free workspaces, whose writers have no chunk.
static POOL: PerProcess<[Workspace; WORKSPACES]> = unsafe { PerProcess::new() };
/// Each belongs to the workspace with its index. A forked child keeps them.
static STACKS: [AtomicUsize; WORKSPACES] = [const { AtomicUsize::new(0) }; _];

/// Runs `work` on the stack of a free workspace, which `memo` then names, and with its writer.
pub fn with_one(memo: &mut Memo, mut work: impl FnMut(&mut Memo, &mut Writer)) -> Option<()> {
    let pool = POOL.get()?;
    let mut order = [memo.workspace % WORKSPACES].into_iter().chain(0..WORKSPACES);
    memo.workspace = order.find(|&index| !pool[index].is_taken.swap(true, Acquire))?;
    let (workspace, place) = (&pool[memo.workspace], &STACKS[memo.workspace]);
    let stack = Some(place.load(Relaxed)).filter(|&start| start != 0).or_else(|| sys::map_stack(STACK_BYTES));
    if let Some(start) = stack {
        place.store(start, Relaxed);
        // SAFETY: The flag makes the stack and the writer ours alone.
        unsafe {
            let writer = &mut *workspace.writer.get();
            writer.is_shared = true;
            crate::arch::on_stack(start + STACK_BYTES, &mut || work(memo, writer));
        }
    }
    workspace.is_taken.store(false, Release);
    stack.map(drop)
}

/// False if some thread has not left its workspace within a second.
#[cfg(heap)]
pub fn wait_until_free() -> bool {
    let is_taken = || POOL.if_used().into_iter().flatten().any(|workspace| workspace.is_taken.load(Acquire));
    for _ in 0..1000 {
        if !is_taken() {
            return true;
        }
        sys::nap(1_000_000);
    }
    false
}
