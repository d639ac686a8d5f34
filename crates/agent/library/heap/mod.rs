//! Counts every allocation, and sends the stacks of some.

mod allocators;
mod blocks;
mod changes;
mod guest;
mod malloc;
mod mmap;
mod ranges;
mod runtimes;
mod sizes;
mod sparse;
mod tracker;

pub use guest::{pause, start_as_guest, stop_as_guest};

use crate::account::Account;
use crate::next::EXIT;
use crate::shared::layout::{Channel, Refusal, heap_note, mode};
use crate::{call_next, channel, sys};

/// Call it while the process has one thread.
pub fn start(channel: &Channel) {
    changes::note(heap_note::ARRIVED, (!malloc::is_in_use()).into(), b"");
    allocators::redirect();
    runtimes::hook(channel.has_mode(mode::OBJECTS));
}

/// Ends counting in this process for good. From then on, the hooks make no system call.
pub fn stop(refusal: Refusal) {
    tracker::survey();
    Account::close(refusal);
}

/// Call it before the program's memory goes without its exit handlers.
pub fn before_leaving() {
    if tracker::is_in_use() && Account::may_call_the_system() && channel::is_own_process() {
        tracker::survey();
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn _exit(status: i32) -> ! {
    before_leaving();
    call_next!(EXIT, (status: i32) -> (), ());
    sys::abort()
}

#[used]
#[unsafe(link_section = ".fini_array")]
static ON_EXIT: extern "C" fn() = on_exit;

extern "C" fn on_exit() {
    tracker::survey();
    runtimes::check();
}
