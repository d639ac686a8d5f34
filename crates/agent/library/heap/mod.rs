//! Counts every allocation, and sends the stacks of some.

mod account;
mod allocators;
mod blocks;
mod guest;
mod loaded;
mod malloc;
mod mapping;
mod picker;
mod ranges;
mod runtimes;
mod sizes;
mod sparse;

pub use guest::{pause, start_as_guest, stop_as_guest};
pub use loaded::Binary;
pub use picker::Picker;

use crate::next::Next;
use crate::shared::layout::{Channel, Refusal, heap_note, mode};
use crate::{call_next, channel, sampler, sys};
use account::Account;
use core::sync::atomic::Ordering::Relaxed;

static EXIT: Next = Next::new(c"_exit");

/// Call it while the process has one thread.
pub fn start(channel: &Channel) {
    account::note(heap_note::ARRIVED, (!malloc::is_in_use()).into(), b"");
    EXIT.address();
    mapping::MADVISE.address();
    allocators::redirect();
    runtimes::hook(channel.settings.mode.load(Relaxed) & mode::OBJECTS != 0);
}

/// Ends counting in this process for good. From then on, the hooks make no system call.
pub fn stop(refusal: Refusal) {
    mapping::survey();
    Account::close(refusal);
}

/// False if the thread is in a signal handler on a stack of its own, or if that cannot be asked.
pub fn notice_a_jump() -> bool {
    let Some(account) = Account::get().filter(|_| Account::may_call_the_system()) else { return false };
    let has_jumped = !sampler::is_on_any_signal_stack();
    if has_jumped {
        account.note_interruption();
    }
    has_jumped
}

/// Call it before the program's memory goes without its exit handlers.
pub fn before_leaving() {
    if mapping::is_in_use() && Account::may_call_the_system() && channel::is_own_process() {
        mapping::survey();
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
    mapping::survey();
    runtimes::check();
}
