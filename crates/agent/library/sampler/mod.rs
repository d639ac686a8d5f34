//! Lets a thread take samples of itself, in a signal handler that the program cannot notice.
//!
//! Every thread gets ready for the signal, and few are sent it. scoville arms a thread that needs the library, with a
//! perf event. At its first signal the thread starts a CPU timer too, which fires at the scheduler's tick, and so also
//! finds the lines that spend their time in the kernel. Where no perf event can send a signal, each thread starts that
//! timer itself. Both raise the signal only in user code or on the way back there, so no system call is cut short.
//!
//! The signal is one that glibc keeps for itself, so the program's handlers and masks never meet it. The handler runs
//! on an alternate stack, so the program's own stack is not touched, however small it is.

mod action;
#[cfg(heap)]
mod allocation;
mod clocks;
#[cfg(heap)]
mod guest;
mod handler;
mod records;
mod scripts;
mod signal;
pub mod signal_stack;
mod slots;
mod threads;
mod timers;

pub use action::{MASK, SA_ONSTACK};
#[cfg(heap)]
pub use allocation::{probe_the_stack, send_allocation};
#[cfg(heap)]
pub use guest::{add_thread, start_as_guest, stop_as_guest};
pub use signal_stack::is_on_the_programs_signal_stack;
pub use slots::{Slot, is_active, is_guest};
pub use threads::{give_up, promise_a_slot, publish_again, retire, start, start_thread};
