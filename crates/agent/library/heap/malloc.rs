//! Stands in front of the `malloc` family. The program's own allocator still does the work.

#![allow(clippy::missing_safety_doc, reason = "each function has the contract of its namesake in C")]

use super::blocks::{allocating, releasing, resizing};
use crate::next::*;
use crate::{call_next, sys, thread};

pub static FAMILY: [&Next; 9] =
    [&MALLOC, &CALLOC, &MEMALIGN, &ALIGNED_ALLOC, &VALLOC, &PVALLOC, &POSIX_MEMALIGN, &REALLOC, &FREE];

/// False when the executable defines `malloc` itself, so that calls never come here.
pub fn is_in_use() -> bool {
    const FIRST: isize = 0;
    // SAFETY: Every program has these two functions, with these types.
    unsafe {
        let allocate: unsafe extern "C" fn(usize) -> usize =
            core::mem::transmute(sys::dlsym(FIRST, c"malloc".as_ptr()));
        let release: unsafe extern "C" fn(usize) = core::mem::transmute(sys::dlsym(FIRST, c"free".as_ptr()));
        let mut block = 0;
        let is_ours = thread::comes_back(|| block = allocate(1));
        release(block);
        is_ours
    }
}

#[inline(always)]
pub fn allocate(size: usize) -> usize {
    allocating(size, || call_next!(MALLOC, (size: usize) -> usize, 0))
}

#[inline(always)]
pub fn release(address: usize) {
    releasing(address, || call_next!(FREE, (address: usize) -> (), ()));
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn malloc(size: usize) -> usize {
    allocate(size)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn calloc(count: usize, size: usize) -> usize {
    allocating(count.wrapping_mul(size), || call_next!(CALLOC, (count: usize, size: usize) -> usize, 0))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn memalign(alignment: usize, size: usize) -> usize {
    allocating(size, || call_next!(MEMALIGN, (alignment: usize, size: usize) -> usize, 0))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn aligned_alloc(alignment: usize, size: usize) -> usize {
    allocating(size, || call_next!(ALIGNED_ALLOC, (alignment: usize, size: usize) -> usize, 0))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn valloc(size: usize) -> usize {
    allocating(size, || call_next!(VALLOC, (size: usize) -> usize, 0))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pvalloc(size: usize) -> usize {
    allocating(size, || call_next!(PVALLOC, (size: usize) -> usize, 0))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn posix_memalign(place: *mut usize, alignment: usize, size: usize) -> i32 {
    const NO_MEMORY: i32 = 12;
    let call = || call_next!(POSIX_MEMALIGN, (place: *mut usize, alignment: usize, size: usize) -> i32, NO_MEMORY);
    if super::runtimes::is_for_page(alignment, size) {
        return thread::with_thread(|_| call()).unwrap_or_else(call);
    }
    let error = core::cell::Cell::new(0);
    allocating(size, || {
        error.set(call());
        // SAFETY: The call has just written there.
        if error.get() == 0 { unsafe { *place } } else { 0 }
    });
    error.get()
}

/// glibc's `reallocarray` comes through here too.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn realloc(old: usize, size: usize) -> usize {
    resizing(old, size, || call_next!(REALLOC, (old: usize, size: usize) -> usize, 0))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn free(address: usize) {
    release(address);
}

/// Where the allocator lacks these two, C allows `free` for the same blocks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn free_sized(address: usize, size: usize) {
    let plain = || call_next!(FREE, (address: usize) -> (), ());
    releasing(address, || call_next!(FREE_SIZED.beside(&FREE), (address: usize, size: usize) -> (), plain()));
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn free_aligned_sized(address: usize, alignment: usize, size: usize) {
    let (plain, real) = (|| call_next!(FREE, (address: usize) -> (), ()), FREE_ALIGNED_SIZED.beside(&FREE));
    releasing(address, || call_next!(real, (address: usize, alignment: usize, size: usize) -> (), plain()));
}
