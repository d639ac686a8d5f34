//! Counts every allocation, and sends the stacks of some.

mod account;
mod allocators;
mod blocks;
mod loaded;
mod malloc;
mod mapping;
mod picker;
mod ranges;
mod runtimes;
mod sizes;
mod sparse;

pub use picker::Picker;

use crate::shared::layout::{Channel, Refusal, heap_note, mode};
use account::Account;
use core::sync::atomic::Ordering::Relaxed;

/// Call it while the process has one thread.
pub fn start(channel: &Channel) {
    account::note(heap_note::ARRIVED, (!malloc::is_in_use()).into(), b"");
    allocators::redirect();
    runtimes::hook(channel.settings.mode.load(Relaxed) & mode::OBJECTS != 0);
}

/// Ends counting in this process for good. From then on, the hooks make no system call.
pub fn stop(refusal: Refusal) {
    mapping::survey();
    Account::close(refusal);
}

#[used]
#[unsafe(link_section = ".fini_array")]
static ON_EXIT: extern "C" fn() = on_exit;

extern "C" fn on_exit() {
    mapping::survey();
    runtimes::check();
}
