//! Counts the objects that a runtime hands out from pools of its own.

#[cfg(target_arch = "x86_64")]
mod julia;
mod python;
mod ruby;

pub use python::takes_next_mapping;
pub use ruby::is_for_page;

use super::changes::{note_objects, start_coarsely};
use crate::account::Account;
use crate::loaded::Binary;
use crate::thread::with_thread;
use crate::{channel, sys};
use core::sync::atomic::Ordering::Relaxed;

/// `wants_costly` is for the hooks that slow a runtime down a lot.
pub fn hook(wants_costly: bool) {
    let (python, ruby) = (Binary::exporting(c"PyMem_SetAllocator"), Binary::exporting(c"ruby_options"));
    if python.and_then(python::hook).is_some() {
        note_objects("python", true);
    }
    if let Some(ruby) = ruby.filter(|_| wants_costly) {
        ruby::hook(ruby);
    }
    #[cfg(target_arch = "x86_64")]
    if julia::hook().is_some() {
        start_coarsely();
        note_objects("julia", true);
    }
    if python.or(ruby).is_some() {
        start_coarsely();
        wait_for_a_walker();
    }
}

/// Only an interpreter whose hooks can be taken out again is served.
pub fn hook_as_guest() {
    start_coarsely();
    if Binary::exporting(c"PyMem_SetAllocator").and_then(python::hook).is_some() {
        note_objects("python", true);
    }
    #[cfg(target_arch = "x86_64")]
    if julia::hook().is_some() {
        note_objects("julia", true);
    }
}

pub fn unhook() {
    python::unhook();
    #[cfg(target_arch = "x86_64")]
    julia::unhook();
}

/// Call it at the exit.
pub fn check() {
    #[cfg(target_arch = "x86_64")]
    if julia::was_switched_off() {
        note_objects("julia", false);
    }
}

/// A short script would be over before scoville has said how to read its frames.
fn wait_for_a_walker() -> Option<()> {
    const NAP_NS: u64 = 250_000;
    const MOST_NAPS: u32 = 4000;
    let account = Account::get().filter(|account| account.channel.has_waited_in_vain.load(Relaxed) == 0)?;
    with_thread(|thread| account.lay_out(thread));
    for _ in 0..MOST_NAPS {
        if account.totals.interpreters[0].load(Relaxed) != 0 || channel::get().is_none() {
            return Some(());
        }
        sys::nap(NAP_NS);
    }
    account.channel.has_waited_in_vain.store(1, Relaxed);
    None
}
