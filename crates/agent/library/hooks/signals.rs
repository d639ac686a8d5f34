//! Hides the library's signal stack, and keeps its signal off a small stack of the program's.

use crate::sampler::{self, signal_stack};
use crate::shared::layout::Refusal;
use crate::sys::{self, SS_DISABLE, SignalStack};
use crate::{call_next, channel, next, sandbox};

/// The kernel refuses a smaller stack.
const MINSIGSTKSZ: usize = if cfg!(target_arch = "aarch64") { 5120 } else { 2048 };

/// glibc's `struct sigaction`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Action {
    handler: usize,
    mask: [u64; 16],
    flags: i32,
    restorer: usize,
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigaltstack(new: *const SignalStack, old: *mut SignalStack) -> i32 {
    let real = |new| call_next!(next::SIGALTSTACK, (new: *const SignalStack, old: *mut SignalStack) -> i32, -1);
    let ends = [new as usize, (new as usize).wrapping_add(size_of::<SignalStack>() - 1)];
    let is_bad = || !new.is_null() && !sandbox::is_entered() && !ends.into_iter().all(sys::is_readable);
    let Some(ours) = signal_stack::own().filter(|_| !is_bad()) else { return real(new) };
    // SAFETY: The program passed a description, or null.
    let wanted = unsafe { new.as_ref() }.copied();
    if let Some(stack) = wanted.filter(|stack| stack.flags & SS_DISABLE == 0 && stack.size >= MINSIGSTKSZ)
        && sampler::is_active()
        && channel::is_own_process()
        && !signal_stack::make_room_on(stack.size)
    {
        sampler::retire(Refusal::TinySignalStack);
    }
    // Ours replaces the program's in one step, so that the thread is never without one.
    let result = real(match wanted {
        Some(stack) if stack.flags == SS_DISABLE => &raw const ours,
        // The kernel lets a program that has no stack set this one, which changes nothing.
        Some(SignalStack { start: 0, flags: 0, size: 0 }) if sys::swap_signal_stack(None).start == ours.start => {
            &raw const ours
        }
        _ => new,
    });
    if result == 0
        // SAFETY: The kernel has just written there.
        && let Some(old) = unsafe { old.as_mut() }.filter(|old| old.start == ours.start)
    {
        *old = SignalStack { flags: SS_DISABLE, ..SignalStack::default() };
    }
    result
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigaction(signal: i32, new: *const Action, old: *mut Action) -> i32 {
    if !signal_stack::is_any_small() {
        return call_next!(next::SIGACTION, (signal: i32, new: *const Action, old: *mut Action) -> i32, -1);
    }
    // SAFETY: The program passed an action, or null. glibc reads it too.
    let mut changed = unsafe { new.as_ref() }.copied();
    if let Some(action) = changed.as_mut().filter(|action| action.flags as u64 & sampler::SA_ONSTACK != 0) {
        action.mask[0] |= sampler::MASK;
    }
    let new = changed.as_ref();
    let result = call_next!(next::SIGACTION, (signal: i32, new: Option<&Action>, old: *mut Action) -> i32, -1);
    // SAFETY: The C library has just written there.
    if let Some(old) = unsafe { old.as_mut() }.filter(|_| result == 0) {
        old.mask[0] &= !sampler::MASK;
    }
    result
}
