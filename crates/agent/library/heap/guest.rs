//! Counts the heap of a program that is running already. What it allocated before is not seen.

use super::{allocators, changes, malloc, mmap, runtimes, sparse, tracker};
use crate::account::Account;
use crate::next::{MADVISE, Next};
use crate::shared::layout::heap_note;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

static IS_HOOKED: AtomicBool = AtomicBool::new(false);

fn hooked() -> impl Iterator<Item = &'static Next> {
    malloc::FAMILY.into_iter().chain(mmap::FAMILY).chain([&MADVISE])
}

/// The program may keep a hook's address for good, so a hook that is not wanted must count nothing.
pub fn pause() {
    Account::set_closed(true);
}

pub fn start_as_guest() -> Option<()> {
    IS_HOOKED.store(true, Relaxed);
    for next in hooked() {
        next.hook()?;
    }
    allocators::redirect_arrow(true);
    sparse::clear();
    Account::forget();
    Account::set_closed(false);
    tracker::clear();
    changes::note(heap_note::ARRIVED, 0, b"");
    runtimes::hook_as_guest();
    Some(())
}

pub fn stop_as_guest() {
    if !IS_HOOKED.swap(false, Relaxed) {
        return;
    }
    tracker::survey();
    pause();
    runtimes::unhook();
    allocators::redirect_arrow(false);
    hooked().for_each(|next| _ = next.unhook());
    sparse::clear();
}
