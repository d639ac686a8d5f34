//! Stands in front of the `mmap` family.

#![allow(clippy::missing_safety_doc, reason = "each function has the contract of its namesake in C")]

use super::runtimes;
use super::tracker::{Tracker, is_in_use, tracking};
use crate::next::{MADVISE, MMAP, MMAP64, MREMAP, MUNMAP, Next};
use crate::{call_next, sampler};

const FAILED: usize = usize::MAX;
const PROT_WRITE: i32 = 2;
const MAP_FIXED: i32 = 0x10;
const MAP_ANONYMOUS: i32 = 0x20;
const MREMAP_FIXED: i32 = 2;

pub static FAMILY: [&Next; 4] = [&MMAP, &MMAP64, &MUNMAP, &MREMAP];

#[inline(always)]
fn map(call: impl Fn() -> usize, hint: usize, length: usize, access: i32, flags: i32) -> usize {
    let is_counted = flags & MAP_ANONYMOUS != 0 && access & PROT_WRITE != 0 && !runtimes::takes_next_mapping();
    if !is_counted && flags & MAP_FIXED == 0 {
        return call();
    }
    sampler::probe_the_stack();
    let noting = |tracker: &mut Tracker| {
        if flags & MAP_FIXED != 0 {
            tracker.measure(hint, length);
        }
        let start = call();
        if start != FAILED {
            tracker.remove(start, length);
            if is_counted {
                tracker.add(start, length, false);
            }
        }
        start
    };
    tracking(noting).unwrap_or_else(&call)
}

macro_rules! mapping_with {
    ($($name:ident $next:ident),*) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name(hint: usize, length: usize, access: i32, flags: i32, fd: i32, offset: i64) -> usize {
            let call = || call_next!(
                $next, (hint: usize, length: usize, access: i32, flags: i32, fd: i32, offset: i64) -> usize, FAILED
            );
            map(call, hint, length, access, flags)
        }
    )*};
}

mapping_with!(mmap MMAP, mmap64 MMAP64);

#[unsafe(no_mangle)]
pub unsafe extern "C" fn munmap(start: usize, length: usize) -> i32 {
    let call = || call_next!(MUNMAP, (start: usize, length: usize) -> i32, -1);
    let noting = |tracker: &mut Tracker| {
        tracker.measure(start, length);
        let error = call();
        if error == 0 {
            tracker.remove(start, length);
        }
        error
    };
    tracking(noting).unwrap_or_else(call)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn madvise(start: usize, length: usize, advice: i32) -> i32 {
    /// `MADV_DONTNEED`, `MADV_FREE` and `MADV_REMOVE`.
    const GIVING_BACK: [i32; 3] = [4, 8, 9];
    if GIVING_BACK.contains(&advice) && is_in_use() {
        tracking(|tracker| tracker.discard(start, length));
    }
    call_next!(MADVISE, (start: usize, length: usize, advice: i32) -> i32, -1)
}

/// In C the last argument is optional, which changes nothing about how integers are passed on Linux.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn mremap(old: usize, old_length: usize, length: usize, flags: i32, wanted: usize) -> usize {
    let call = || call_next!(MREMAP, (old: usize, old_length: usize, length: usize, flags: i32, wanted: usize) -> usize, FAILED);
    sampler::probe_the_stack();
    let noting = |tracker: &mut Tracker| {
        tracker.measure(old, old_length);
        if flags & MREMAP_FIXED != 0 {
            tracker.measure(wanted, length);
        }
        let start = call();
        if start != FAILED {
            let was_counted = tracker.remove(old, old_length);
            tracker.remove(start, length);
            if was_counted {
                tracker.add(start, length, true);
            }
        }
        start
    };
    tracking(noting).unwrap_or_else(call)
}
