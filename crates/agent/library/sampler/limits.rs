//! Keeps the agent from using up what the program may need, and from making a call that its sandbox may forbid.

#![allow(clippy::missing_safety_doc, reason = "each function has the contract of its namesake in C")]

use super::retire;
use crate::shared::layout::Refusal;
use crate::shared::limit::{self, RLIMIT_MEMLOCK};
use crate::shared::number;
use crate::shared::syscall::syscall as system_call;
use crate::{call_next, channel, jump_to_chosen, next, sys};
use core::ffi::{CStr, c_char};
use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

const PR_GET_SECCOMP: usize = 21;
const PR_SET_SECCOMP: usize = 22;
/// An ordinary user must set this before any seccomp filter.
const PR_SET_NO_NEW_PRIVS: usize = 38;

static IS_SANDBOXED: AtomicBool = AtomicBool::new(false);
static FIRST_SECCOMP_MODE: AtomicUsize = AtomicUsize::new(NOT_NOTED);
const NOT_NOTED: usize = usize::MAX;

/// Whether the program has begun to restrict its own system calls, so that one of ours might kill it.
pub fn is_sandboxed() -> bool {
    IS_SANDBOXED.load(Relaxed)
}

fn seccomp_mode() -> usize {
    // SAFETY: It takes no pointers.
    unsafe { system_call(number::PRCTL, [PR_GET_SECCOMP]) }.unwrap_or(0)
}

pub fn note_seccomp_mode() {
    FIRST_SECCOMP_MODE.store(seccomp_mode(), Relaxed);
}

/// Finds a first filter that was installed past every hook.
pub fn look_for_a_filter() {
    let first_mode = FIRST_SECCOMP_MODE.load(Relaxed);
    if first_mode != NOT_NOTED && seccomp_mode() != first_mode {
        leave_the_sandbox_alone();
    }
}

fn leave_the_sandbox_alone() {
    if !is_sandboxed() && channel::is_own_process() {
        withdraw(Refusal::Sandboxed);
        IS_SANDBOXED.store(true, Relaxed);
    }
}

fn withdraw(refusal: Refusal) {
    #[cfg(heap)]
    crate::heap::stop(refusal);
    retire(refusal);
}

extern "C" fn on_prctl(option: i32, first: usize, second: usize, third: usize, fourth: usize) -> i32 {
    if [PR_SET_SECCOMP, PR_SET_NO_NEW_PRIVS].contains(&(option as usize)) {
        leave_the_sandbox_alone();
    }
    call_next!(next::PRCTL, (option: i32, first: usize, second: usize, third: usize, fourth: usize) -> i32, -1)
}

/// In C the later arguments are optional, which changes nothing about how integers are passed on Linux.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn prctl(option: i32, first: usize, second: usize, third: usize, fourth: usize) -> i32 {
    on_prctl(option, first, second, third, fourth)
}

extern "C" fn choose_syscall(number: usize, first: usize) -> usize {
    extern "C" fn fail() -> isize {
        -1
    }
    const SECCOMP_SET_MODE_FILTER: u32 = 1;
    if (number == number::SECCOMP && first as u32 <= SECCOMP_SET_MODE_FILTER)
        || (number == number::PRCTL && [PR_SET_SECCOMP, PR_SET_NO_NEW_PRIVS].contains(&(first as u32 as usize)))
    {
        leave_the_sandbox_alone();
    }
    match next::SYSCALL.address() {
        0 => fail as *const () as usize,
        real => real,
    }
}

jump_to_chosen!(
    #[unsafe(no_mangle)]
    syscall,
    choose_syscall
);
jump_to_chosen!(on_syscall, choose_syscall);

/// A foreign function interface looks in the C library itself, and would pass our hooks by.
extern "C" fn look_up_in(library: isize, name: *const c_char) -> usize {
    // SAFETY: `dlsym` has this type, and gets the arguments that the program meant for it.
    let found = unsafe { core::mem::transmute::<usize, extern "C" fn(isize, *const c_char) -> usize>(next::dlsym()) }(
        library, name,
    );
    let hooks = [(&next::PRCTL, on_prctl as *const ()), (&next::SYSCALL, on_syscall as *const ())];
    hooks.into_iter().find(|(real, _)| found != 0 && real.is_at(found)).map_or(found, |(_, hook)| hook as usize)
}

unsafe extern "C" fn choose_dlsym(library: isize, name: *const c_char) -> usize {
    // `RTLD_DEFAULT` and `RTLD_NEXT` depend on who calls.
    // SAFETY: The program passed the name as a C string.
    if library > 0 && [c"prctl", c"syscall"].contains(&unsafe { CStr::from_ptr(name) }) {
        return look_up_in as *const () as usize;
    }
    next::dlsym()
}

jump_to_chosen!(
    #[unsafe(no_mangle)]
    dlsym,
    choose_dlsym
);

/// From here on, each stack and buffer of ours might count against the program's limit.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mlockall(flags: i32) -> i32 {
    if sys::geteuid() != 0 && limit::of(RLIMIT_MEMLOCK) < limit::AMPLE_MEMORY {
        const MCL_FUTURE: i32 = 2;
        if flags & MCL_FUTURE != 0 { withdraw(Refusal::Limited) } else { retire(Refusal::Limited) }
    }
    call_next!(next::MLOCKALL, (flags: i32) -> i32, -1)
}
