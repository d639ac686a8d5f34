//! Whether the program has restricted its own system calls, so that one of the library's might kill it.

use crate::shared::number;
use crate::shared::syscall::syscall;
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

const NOT_NOTED: usize = usize::MAX;

static IS_SANDBOXED: AtomicBool = AtomicBool::new(false);
static FIRST_SECCOMP_MODE: AtomicUsize = AtomicUsize::new(NOT_NOTED);

pub fn is_entered() -> bool {
    IS_SANDBOXED.load(Relaxed)
}

pub fn note_entry() {
    IS_SANDBOXED.store(true, Relaxed);
}

fn seccomp_mode() -> usize {
    const PR_GET_SECCOMP: usize = 21;
    // SAFETY: It takes no pointers.
    unsafe { syscall(number::PRCTL, [PR_GET_SECCOMP]) }.unwrap_or(0)
}

pub fn note_seccomp_mode() {
    FIRST_SECCOMP_MODE.store(seccomp_mode(), Relaxed);
}

/// As [`is_entered`], but it also finds a first filter that was installed past every hook.
pub fn look_for_a_filter() -> bool {
    let first_mode = FIRST_SECCOMP_MODE.load(Relaxed);
    if !is_entered() && first_mode != NOT_NOTED && seccomp_mode() != first_mode {
        note_entry();
    }
    is_entered()
}
