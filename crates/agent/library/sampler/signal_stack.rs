//! Each thread's alternate signal stack: the program's own if it sets one, and otherwise ours, which it never sees.

use super::action::{self, MASK, SA_ONSTACK};
use super::slots::STACK_BYTES;
use crate::sys::{self, SS_DISABLE, SS_ONSTACK, SignalStack};
use crate::thread;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

/// Once it is set, our signals are blocked while any handler runs on an alternate stack.
static IS_ANY_SMALL: AtomicBool = AtomicBool::new(false);

pub fn is_any_small() -> bool {
    IS_ANY_SMALL.load(SeqCst)
}

/// The one that the library has for the calling thread.
pub fn own() -> Option<SignalStack> {
    let start = thread::signal_stack().load(Relaxed);
    (start != 0).then_some(SignalStack { start, flags: 0, size: STACK_BYTES })
}

/// Whether a handler of the program's is running on a stack that the program chose.
pub fn is_on_the_programs_signal_stack() -> bool {
    let stack = sys::swap_signal_stack(None);
    stack.flags & SS_ONSTACK != 0 && Some(stack.start) != own().map(|ours| ours.start)
}

/// Gives the calling thread the stack that begins there, unless it has one. False if it cannot take the signal safely.
pub fn offer(start: usize) -> bool {
    thread::signal_stack().store(start, Relaxed);
    let present = sys::swap_signal_stack(None);
    if present.flags & SS_DISABLE != 0 {
        sys::swap_signal_stack(own().as_ref());
        return sys::swap_signal_stack(None).start == start;
    }
    present.start == start || make_room_on(present.size)
}

/// False if the signal cannot be delivered on a stack of this size.
pub fn make_room_on(size: usize) -> bool {
    const AT_MINSIGSTKSZ: usize = 51;
    /// A frame with AVX-512, and the little that the handler does before it changes stacks. Old kernels tell no size.
    const SMALLEST_USABLE: usize = 6 << 10;
    /// A smaller stack may have no room for our frame on top of a handler of the program's.
    const SMALLEST_SHARED: usize = 32 << 10;
    let frame = sys::keeping_errno(|| sys::getauxval(AT_MINSIGSTKSZ));
    if size < SMALLEST_SHARED.max(4 * frame) && !IS_ANY_SMALL.swap(true, SeqCst) {
        for signal in (1..=64).filter(|signal| MASK >> (signal - 1) & 1 == 0) {
            if let Some(mut action) = action::swap(signal, None).filter(|action| action.flags & SA_ONSTACK != 0) {
                action.mask |= MASK;
                action::swap(signal, Some(&action));
            }
        }
    }
    size >= SMALLEST_USABLE.max(frame)
}
