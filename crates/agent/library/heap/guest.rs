//! Counts the heap of a program that is running already. What it allocated before is not seen.

use super::account::{self, Account};
use super::{allocators, malloc, mapping, runtimes, sparse};
use crate::guest::{hook, unhook};
use crate::next::Next;
use crate::shared::layout::heap_note;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

static IS_HOOKED: AtomicBool = AtomicBool::new(false);

fn hooked() -> impl Iterator<Item = &'static Next> {
    malloc::FAMILY.into_iter().chain(mapping::FAMILY).chain([&mapping::MADVISE])
}

/// The program may keep a hook's address for good, so a hook that is not wanted must count nothing.
pub fn pause() {
    Account::set_closed(true);
}

pub fn start_as_guest() -> Option<()> {
    IS_HOOKED.store(true, Relaxed);
    for next in hooked() {
        hook(next)?;
    }
    allocators::redirect_arrow(true);
    sparse::clear();
    Account::forget();
    Account::set_closed(false);
    mapping::clear();
    account::note(heap_note::ARRIVED, 0, b"");
    runtimes::hook_as_guest();
    Some(())
}

pub fn stop_as_guest() {
    if !IS_HOOKED.swap(false, Relaxed) {
        return;
    }
    mapping::survey();
    pause();
    runtimes::unhook();
    allocators::redirect_arrow(false);
    hooked().for_each(|next| _ = unhook(next));
    sparse::clear();
}
