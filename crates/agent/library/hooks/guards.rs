//! Stops the library before the program makes a call after which it would do harm.

use crate::next::{self, Next};
use crate::shared::layout::Refusal;
use crate::shared::limit::{self, RLIMIT_MEMLOCK};
use crate::shared::number;
use crate::{call_next, channel, jump_to_chosen, sampler, sandbox, sys};
use core::ffi::{CStr, c_char};

fn withdraw(refusal: Refusal) {
    #[cfg(heap)]
    crate::heap::stop(refusal);
    sampler::retire(refusal);
}

fn before_a_sandbox() {
    if !sandbox::is_entered() && channel::is_own_process() {
        withdraw(Refusal::Sandboxed);
        sandbox::note_entry();
    }
}

fn before_prctl(option: i32) {
    const PR_SET_SECCOMP: i32 = 22;
    /// An ordinary user must set this before any seccomp filter.
    const PR_SET_NO_NEW_PRIVS: i32 = 38;
    const PR_SET_SYSCALL_USER_DISPATCH: i32 = 59;
    if [PR_SET_SECCOMP, PR_SET_NO_NEW_PRIVS, PR_SET_SYSCALL_USER_DISPATCH].contains(&option) {
        before_a_sandbox();
    }
}

/// Past glibc, a program can reset the library's signals, block them, and wait for them. `signals` is a mask.
fn before_using(signals: impl FnOnce() -> u64) {
    if sampler::is_active() && signals() & sampler::MASK != 0 && channel::is_own_process() {
        sampler::retire(Refusal::RawSignals);
    }
}

fn mask_at(address: usize) -> u64 {
    // SAFETY: The kernel has just read both of its ends.
    let read = || unsafe { (address as *const u64).read_unaligned() };
    if sys::is_readable(address) && sys::is_readable(address.wrapping_add(7)) { read() } else { 0 }
}

extern "C" fn on_prctl(option: i32, first: usize, second: usize, third: usize, fourth: usize) -> i32 {
    before_prctl(option);
    call_next!(next::PRCTL, (option: i32, first: usize, second: usize, third: usize, fourth: usize) -> i32, -1)
}

/// In C the later arguments are optional, which changes nothing about how integers are passed on Linux.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn prctl(option: i32, first: usize, second: usize, third: usize, fourth: usize) -> i32 {
    on_prctl(option, first, second, third, fourth)
}

extern "C" fn choose_syscall(number: usize, first: usize, second: usize) -> usize {
    const SECCOMP_SET_MODE_FILTER: u32 = 1;
    const SIG_BLOCK: u32 = 0;
    const SIG_SETMASK: u32 = 2;
    match number {
        number::SECCOMP if first as u32 <= SECCOMP_SET_MODE_FILTER => before_a_sandbox(),
        number::PRCTL => before_prctl(first as i32),
        number::RT_SIGACTION if second != 0 => {
            before_using(|| 1u64.checked_shl((first as u32).wrapping_sub(1)).unwrap_or(0));
        }
        number::RT_SIGPROCMASK if [SIG_BLOCK, SIG_SETMASK].contains(&(first as u32)) => {
            before_using(|| mask_at(second));
        }
        _ => {}
    }
    next::SYSCALL.address()
}

jump_to_chosen!(
    #[unsafe(no_mangle)]
    syscall,
    choose_syscall
);
jump_to_chosen!(on_syscall, choose_syscall);

/// From here on, each stack and buffer of ours might count against the program's limit.
extern "C" fn on_mlockall(flags: i32) -> i32 {
    if !sandbox::is_entered() && sys::geteuid() != 0 && limit::of(RLIMIT_MEMLOCK) < limit::AMPLE_MEMORY {
        const MCL_FUTURE: i32 = 2;
        if flags & MCL_FUTURE != 0 { withdraw(Refusal::Limited) } else { sampler::retire(Refusal::Limited) }
    }
    call_next!(next::MLOCKALL, (flags: i32) -> i32, -1)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn mlockall(flags: i32) -> i32 {
    on_mlockall(flags)
}

fn guards() -> [(&'static Next, *const ()); 3] {
    [(&next::PRCTL, on_prctl as _), (&next::SYSCALL, on_syscall as _), (&next::MLOCKALL, on_mlockall as _)]
}

/// A foreign function interface looks in the C library itself, and would pass the guards by.
extern "C" fn look_up_in(library: isize, name: *const c_char) -> usize {
    let found = call_next!(next::DLSYM, (library: isize, name: *const c_char) -> usize, 0);
    let guard = guards().into_iter().find(|(real, _)| found != 0 && real.found().address() == found);
    guard.map_or(found, |(_, hook)| hook as usize)
}

unsafe extern "C" fn choose_dlsym(library: isize, name: *const c_char) -> usize {
    // `RTLD_DEFAULT` and `RTLD_NEXT` depend on who calls.
    // SAFETY: The program passed the name as a C string.
    if library > 0 && guards().iter().any(|(real, _)| real.name == unsafe { CStr::from_ptr(name) }) {
        return look_up_in as *const () as usize;
    }
    next::DLSYM.address()
}

jump_to_chosen!(
    #[unsafe(no_mangle)]
    dlsym,
    choose_dlsym
);
