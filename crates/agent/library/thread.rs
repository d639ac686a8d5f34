//! What each thread keeps for the library's hooks. The signal handler never looks here.

use crate::shared::layout::{Channel, Refusal, kind};
use crate::writer::Writer;
use crate::{arch, channel, sys};
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicUsize, compiler_fence};

pub struct Thread {
    pub writer: Writer,
    #[cfg(heap)]
    pub picker: crate::picker::Picker,
    #[cfg(heap)]
    pub memo: crate::workspace::Memo,
    #[cfg(heap)]
    pub share: crate::account::Share,
    pub has_lost_marks: bool,
}

#[repr(C)]
struct Storage {
    /// The stack pointer with which the thread entered the library, or 0 outside it.
    entered_at: AtomicUsize,
    was_reentered: AtomicBool,
    signal_stack: AtomicUsize,
    thread: Thread,
}

const _: () = assert!(size_of::<Storage>() <= arch::THREAD_BYTES);

fn storage() -> *mut Storage {
    arch::thread_storage().1 as *mut Storage
}

/// Where the signal stack that the library has given this thread begins, or 0.
pub fn signal_stack() -> &'static AtomicUsize {
    // SAFETY: The storage is this thread's, zeroes are valid for it, and only the atomic is borrowed.
    unsafe { &(*storage()).signal_stack }
}

/// Runs `work`, unless this thread is inside the library already, through an allocator or a signal.
#[inline(always)]
pub fn with_thread<T>(work: impl FnOnce(&mut Thread) -> T) -> Option<T> {
    let storage = storage();
    // SAFETY: The storage is this thread's, zeroes are valid for it, and `entered_at` keeps the borrow unique.
    unsafe {
        let (entered_at, here) = ((*storage).entered_at.load(Relaxed), arch::stack_pointer());
        if entered_at != 0 && (here <= entered_at || !was_jumped_out_of()) {
            (*storage).was_reentered.store(true, Relaxed);
            return None;
        }
        (*storage).entered_at.store(here, Relaxed);
        compiler_fence(SeqCst);
        let result = work(&mut (*storage).thread);
        compiler_fence(SeqCst);
        (*storage).entered_at.store(0, Relaxed);
        Some(result)
    }
}

/// For a call from above the one that is under way: that one was left by a `longjmp`, unless a handler's stack is in use.
#[cold]
fn was_jumped_out_of() -> bool {
    #[cfg(heap)]
    if let Some(account) = crate::account::Account::get()
        && crate::account::Account::may_call_the_system()
        && sys::swap_signal_stack(None).flags & sys::SS_ONSTACK == 0
    {
        account.note_interruption();
        return true;
    }
    false
}

/// Whether `work` calls back into this library. What it does there is not counted.
#[cfg(heap)]
pub fn comes_back(work: impl FnOnce()) -> bool {
    // SAFETY: As in `signal_stack`.
    let flag = unsafe { &(*storage()).was_reentered };
    flag.store(false, Relaxed);
    with_thread(|_| work());
    flag.load(Relaxed)
}

/// Tells scoville why the library does not sample a process.
pub fn report(pid: u64, refusal: Refusal) {
    if let Some(channel) = channel::get() {
        with_thread(|thread| thread.write(channel, kind::REFUSED, &[pid, refusal as u64], 0, |_| 0));
    }
}

impl Thread {
    #[inline(always)]
    pub fn write(
        &mut self,
        channel: &Channel,
        kind: u32,
        words: &[u64],
        room: usize,
        fill: impl FnOnce(&mut [u8]) -> usize,
    ) -> bool {
        self.writer.write(channel, (kind, sys::now_ns), words, room, fill)
    }
}
