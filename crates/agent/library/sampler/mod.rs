//! Lets each thread take samples of itself, in a signal handler that the program cannot notice.
//!
//! Two clocks send the signal, and both raise it only while the thread is in user code or on its way back there, so
//! no system call is ever cut short. One is a perf event that scoville opens for the thread. The other is a CPU timer,
//! which fires at the scheduler's tick, and so also finds the lines that spend their time in the kernel.
//!
//! The signal is one that glibc keeps for itself, so the program's handlers and masks never meet it. The handler runs
//! on an alternate stack, so the program's own stack is not touched, however small it is.

#[cfg(heap)]
mod allocation;
mod clocks;
#[cfg(heap)]
mod guest;
mod handler;
mod limits;
mod scripts;
mod signal;
mod signal_stack;
mod threads;
mod workspace;

#[cfg(heap)]
pub use allocation::send_allocation;
#[cfg(heap)]
pub use guest::{start_as_guest, stop_as_guest};
pub use limits::is_sandboxed;
#[cfg(heap)]
pub use limits::look_for_a_filter;
#[cfg(heap)]
pub use signal_stack::is_on_any_signal_stack;
pub use signal_stack::is_on_signal_stack;
#[cfg(heap)]
pub use threads::{add_thread, is_guest};

use crate::shared::file::File;
use crate::shared::layout::{CHUNK_BYTES, Channel, Refusal, kind, mode};
use crate::shared::limit;
use crate::shared::status::Status;
use crate::{channel, sys};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

/// Whether new threads get ready to be sampled.
static IS_ACTIVE: AtomicBool = AtomicBool::new(false);

fn is_active() -> bool {
    IS_ACTIVE.load(SeqCst)
}

fn has_mode(channel: &Channel, bit: u32) -> bool {
    channel.settings.mode.load(Relaxed) & bit != 0
}

pub fn start(channel: &'static Channel) {
    channel::own_pid();
    limits::note_seccomp_mode();
    if !has_mode(channel, mode::SAMPLES) {
        return;
    }
    // A tracer may have come since the exec.
    if Status::own().is_none_or(|status| status.sandbox != channel.settings.sandbox.load(Relaxed)) {
        return report(Refusal::Sandboxed);
    }
    if limit::most_timers() == 0 {
        return report(Refusal::Limited);
    }
    if has_mode(channel, mode::TELLS_ALL) {
        channel::with_thread(|thread| {
            let [first, second] = sys::thread_name();
            thread.write(channel, kind::STARTED, &[sys::parent_pid(), first, second], 0, |_| 0);
            let read = |room: &mut [u8]| File::open(c"/proc/self/maps", false).map_or(0, |file| file.read(room));
            thread.write(channel, kind::LAID_OUT, &[], CHUNK_BYTES / 2, read);
        });
    }
    if signal::install() && sys::pthread_atfork(0, 0, after_fork) == 0 {
        IS_ACTIVE.store(true, SeqCst);
        threads::start_main(channel);
    }
}

extern "C" fn after_fork() {
    if is_sandboxed() {
        return;
    }
    channel::own_pid();
    let parent = sys::parent_pid();
    let channel = channel::get().filter(|_| is_active() && parent != 0);
    IS_ACTIVE.store(channel.is_some(), SeqCst);
    if let Some(channel) = channel.filter(|channel| has_mode(channel, mode::TELLS_ALL)) {
        channel::with_thread(|thread| thread.write(channel, kind::FORKED, &[parent], 0, |_| 0));
    }
    threads::after_fork(channel);
}

fn report(refusal: Refusal) {
    if let Some(channel) = channel::get() {
        channel::with_thread(|thread| thread.write(channel, kind::REFUSED, &[sys::pid(), refusal as u64], 0, |_| 0));
    }
}

/// Ends sampling in this process for good. When it returns, no more signals come.
fn retire(refusal: Refusal) {
    if IS_ACTIVE.swap(false, SeqCst) {
        threads::stop_all();
        report(refusal);
    }
}
