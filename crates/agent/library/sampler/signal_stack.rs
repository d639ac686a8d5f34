//! Each thread's alternate signal stack: the program's own if it sets one, and otherwise ours, which it never sees.

#![allow(clippy::missing_safety_doc, reason = "each function has the contract of its namesake in C")]

use super::signal::{MASK, SA_ONSTACK, swap_action};
use super::threads;
use crate::shared::layout::{Refusal, SIGNAL};
use crate::shared::number;
use crate::shared::syscall::syscall;
use crate::{call_next, channel, next};
use core::sync::atomic::{AtomicBool, Ordering::SeqCst};

const SS_ONSTACK: i32 = 1;
const SS_DISABLE: i32 = 2;
/// The kernel refuses a smaller stack.
const MINSIGSTKSZ: usize = if cfg!(target_arch = "aarch64") { 5120 } else { 2048 };
/// The kernel's frame for a signal, with room for the little that the handler does before it changes stacks.
const SMALLEST_USABLE: usize = 6 << 10;
/// A smaller stack may have no room for our frame on top of a handler of the program's.
const SMALLEST_SHARED: usize = 32 << 10;

/// Once it is set, the signal is blocked while any handler runs on an alternate stack.
static HAS_SMALL_STACK: AtomicBool = AtomicBool::new(false);

/// `stack_t`
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Stack {
    pub start: usize,
    flags: i32,
    pub size: usize,
}

/// glibc's `struct sigaction`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Action {
    handler: usize,
    mask: [u64; 16],
    flags: i32,
    restorer: usize,
}

/// Returns the stack that there was.
fn swap(new: Option<&Stack>) -> Stack {
    let mut old = Stack::default();
    let new = new.map_or(0, |stack| &raw const *stack as usize);
    // SAFETY: `sigaltstack` reads and writes the two descriptions. Ours is memory that only this thread's signals use.
    let _ = unsafe { syscall(number::SIGALTSTACK, [new, &raw mut old as usize]) };
    old
}

/// Whether a handler of the program's is running on a stack that the program chose.
pub fn is_on_signal_stack() -> bool {
    if super::is_sandboxed() {
        return false;
    }
    let stack = swap(None);
    stack.flags & SS_ONSTACK != 0 && Some(stack.start) != threads::own_stack().map(|ours| ours.start)
}

#[cfg(heap)]
pub fn is_on_any_signal_stack() -> bool {
    swap(None).flags & SS_ONSTACK != 0
}

impl Stack {
    pub fn new(start: usize, size: usize) -> Self {
        Self { start, flags: 0, size }
    }

    /// Makes it the calling thread's, unless that has one. False if the thread cannot take the signal safely.
    pub fn offer(self) -> bool {
        let present = swap(None);
        if present.flags & SS_DISABLE != 0 {
            swap(Some(&self));
            return swap(None).start == self.start;
        }
        make_room_on(present.size)
    }
}

/// False if the signal cannot be delivered on a stack of this size.
fn make_room_on(size: usize) -> bool {
    if size < SMALLEST_SHARED && !HAS_SMALL_STACK.swap(true, SeqCst) {
        for signal in (1..=64).filter(|&signal| signal != SIGNAL) {
            if let Some(mut action) = swap_action(signal, None).filter(|action| action.flags & SA_ONSTACK != 0) {
                action.mask |= MASK;
                swap_action(signal, Some(&action));
            }
        }
    }
    size >= SMALLEST_USABLE
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigaltstack(new: *const Stack, old: *mut Stack) -> i32 {
    let real = || call_next!(next::SIGALTSTACK, (new: *const Stack, old: *mut Stack) -> i32, -1);
    let Some(ours) = threads::own_stack() else { return real() };
    // SAFETY: The program passed a description, or null.
    let wanted = unsafe { new.as_ref() }.copied();
    if let Some(stack) = wanted.filter(|stack| stack.flags & SS_DISABLE == 0 && stack.size >= MINSIGSTKSZ)
        && super::is_active()
        && channel::is_own_process()
        && !make_room_on(stack.size)
    {
        super::retire(Refusal::TinySignalStack);
    }
    // Ours replaces the program's in one step, so that the thread is never without one.
    let new = match wanted {
        Some(stack) if stack.flags == SS_DISABLE => &raw const ours,
        // The kernel lets a program that has no stack set this one, which changes nothing.
        Some(Stack { start: 0, flags: 0, size: 0 }) if swap(None).start == ours.start => &raw const ours,
        _ => new,
    };
    let result = call_next!(next::SIGALTSTACK, (new: *const Stack, old: *mut Stack) -> i32, -1);
    // SAFETY: The kernel has just written there.
    if let Some(old) = unsafe { old.as_mut() }.filter(|old| result == 0 && old.start == ours.start) {
        *old = Stack { flags: SS_DISABLE, ..Stack::default() };
    }
    result
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn sigaction(signal: i32, new: *const Action, old: *mut Action) -> i32 {
    if !HAS_SMALL_STACK.load(SeqCst) {
        return call_next!(next::SIGACTION, (signal: i32, new: *const Action, old: *mut Action) -> i32, -1);
    }
    // SAFETY: The program passed an action, or null.
    let mut changed = unsafe { new.as_ref() }.copied();
    if let Some(action) = changed.as_mut().filter(|action| action.flags as u64 & SA_ONSTACK != 0) {
        action.mask[0] |= MASK;
    }
    let new = changed.as_ref();
    let result = call_next!(next::SIGACTION, (signal: i32, new: Option<&Action>, old: *mut Action) -> i32, -1);
    // SAFETY: The C library has just written there.
    if let Some(old) = unsafe { old.as_mut() }.filter(|_| result == 0) {
        old.mask[0] &= !MASK;
    }
    result
}
