//! Stands in front of `mmap`, and counts anonymous memory that is mapped writable.

#![allow(clippy::missing_safety_doc, reason = "each function has the contract of its namesake in C")]

use crate::channel::{Thread, with_thread};
use crate::heap::Account;
use crate::next;
use crate::shared::layout::kind;
use crate::sys::{self, PerProcess};
use core::cell::UnsafeCell;
use core::sync::atomic::{AtomicBool, Ordering};

const FAILED: usize = usize::MAX;
const WRITABLE: i32 = 2;
const FIXED: i32 = 0x10;
const ANONYMOUS: i32 = 0x20;
const MOST_RANGES: usize = 1 << 18;

/// The counted ranges, by address. Any part of one may be unmapped.
struct Ranges {
    count: usize,
    entries: [(usize, usize); MOST_RANGES],
}

struct Locked(AtomicBool, UnsafeCell<Ranges>);

// SAFETY: Zeroes are an open lock and no ranges.
static RANGES: PerProcess<Locked> = unsafe { PerProcess::new() };

struct Tracker<'a> {
    ranges: &'a mut Ranges,
    account: Account,
    thread: &'a mut Thread,
}

impl Tracker<'_> {
    fn end_of(start: usize, length: usize) -> usize {
        start + length.next_multiple_of(sys::getpagesize() as usize)
    }

    fn insert(&mut self, start: usize, end: usize) -> bool {
        let Ranges { count, entries } = self.ranges;
        let Some(used) = entries.get_mut(..=*count) else { return false };
        let place = used[..*count].partition_point(|entry| entry.0 < start);
        used.copy_within(place..*count, place + 1);
        used[place] = (start, end);
        *count += 1;
        true
    }

    fn add(&mut self, start: usize, length: usize) {
        let end = Self::end_of(start, length);
        if self.insert(start, end) {
            let size = (end - start) as u64;
            self.account.send_stack(self.thread, kind::MAPPED, start, size, size);
            self.account.add(size);
        }
    }

    /// Whether any of it was counted.
    fn remove(&mut self, start: usize, length: usize) -> bool {
        let end = Self::end_of(start, length);
        let used = &mut self.ranges.entries[..self.ranges.count];
        let hit = used.partition_point(|entry| entry.1 <= start)..used.partition_point(|entry| entry.0 < end);
        if hit.is_empty() || length == 0 {
            return false;
        }
        let size: usize = used[hit.clone()].iter().map(|entry| entry.1.min(end) - entry.0.max(start)).sum();
        let rests = [(used[hit.start].0, start), (end, used[hit.end - 1].1)];
        used.copy_within(hit.end.., hit.start);
        self.ranges.count -= hit.len();
        for (start, end) in rests.into_iter().filter(|rest| rest.0 < rest.1) {
            self.insert(start, end);
        }
        self.account.send_release(self.thread, kind::UNMAPPED, start, (end - start) as u64);
        self.account.subtract(size as u64);
        true
    }
}

/// Makes the call and notes its success under one lock, so that no thread gets the addresses in between.
fn noted(call: impl Fn() -> usize, note: impl FnOnce(&mut Tracker, usize)) -> usize {
    let noting = |thread: &mut Thread| {
        let (account, Locked(lock, ranges)) = (Account::get()?, RANGES.get()?);
        while lock.swap(true, Ordering::Acquire) {
            sys::nap(20_000);
        }
        let result = call();
        if result != FAILED {
            // SAFETY: The lock is held.
            note(&mut Tracker { ranges: unsafe { &mut *ranges.get() }, account, thread }, result);
        }
        lock.store(false, Ordering::Release);
        Some(result)
    };
    with_thread(noting).flatten().unwrap_or_else(&call)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn mmap(hint: usize, length: usize, access: i32, flags: i32, fd: i32, offset: i64) -> usize {
    let call =
        || next!(c"mmap"(hint: usize, length: usize, access: i32, flags: i32, fd: i32, offset: i64) -> usize, FAILED);
    let is_counted = flags & ANONYMOUS != 0 && access & WRITABLE != 0;
    if !is_counted && flags & FIXED == 0 {
        return call();
    }
    noted(call, |tracker, start| {
        tracker.remove(start, length);
        if is_counted {
            tracker.add(start, length);
        }
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn mmap64(hint: usize, length: usize, access: i32, flags: i32, fd: i32, offset: i64) -> usize {
    // SAFETY: On a 64-bit system the two are one function.
    unsafe { mmap(hint, length, access, flags, fd, offset) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn munmap(start: usize, length: usize) -> i32 {
    let call = || next!(c"munmap"(start: usize, length: usize) -> i32, -1) as usize;
    noted(call, |tracker, _| _ = tracker.remove(start, length)) as i32
}

/// In C the last argument is optional, which changes nothing about how integers are passed on Linux.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mremap(old: usize, old_length: usize, length: usize, flags: i32, wanted: usize) -> usize {
    let call =
        || next!(c"mremap"(old: usize, old_length: usize, length: usize, flags: i32, wanted: usize) -> usize, FAILED);
    noted(call, |tracker, start| {
        let was_counted = tracker.remove(old, old_length);
        tracker.remove(start, length);
        if was_counted {
            tracker.add(start, length);
        }
    })
}
