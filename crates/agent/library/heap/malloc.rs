//! Stands in front of the `malloc` family. The program's own allocator still does the work.

#![allow(clippy::missing_safety_doc, reason = "each function has the contract of its namesake in C")]

use super::Account;
use super::sizes::{self, Block};
use crate::channel::{self, Thread, with_thread};
use crate::shared::layout::kind;
use crate::{next, sys};

/// False when the executable defines `malloc` itself, so that calls never come here.
pub fn is_in_use() -> bool {
    const FIRST: isize = 0;
    // SAFETY: Every program has these two functions, with these types.
    unsafe {
        let allocate: unsafe extern "C" fn(usize) -> usize =
            core::mem::transmute(sys::dlsym(FIRST, c"malloc".as_ptr()));
        let release: unsafe extern "C" fn(usize) = core::mem::transmute(sys::dlsym(FIRST, c"free".as_ptr()));
        let mut block = 0;
        let is_ours = channel::comes_back(|| block = allocate(1));
        release(block);
        is_ours
    }
}

#[inline(always)]
fn count(thread: &mut Thread, address: usize, size: usize) -> Option<()> {
    let (account, size) = (Account::get().filter(|_| address != 0)?, size as u64);
    let is_sampled = account
        .pick(thread, size)
        .is_some_and(|weight| account.send_stack(thread, kind::ALLOCATED, address, size, weight));
    sizes::insert(address, Block { size, is_sampled })?;
    account.add(size);
    Some(())
}

#[inline(always)]
fn discount(thread: &mut Thread, address: usize) -> Option<(Account, u64)> {
    let (block, account) = (sizes::remove(address)?, Account::get()?);
    if block.is_sampled {
        account.send_release(thread, kind::FREED, address, block.size);
    }
    account.subtract(block.size);
    Some((account, block.size))
}

/// What the allocator does meanwhile, such as mapping memory, is its own affair and is not counted.
#[inline(always)]
fn counted(size: usize, allocate: impl Fn() -> usize) -> usize {
    let counting = |thread: &mut Thread| {
        let address = allocate();
        count(thread, address, size);
        address
    };
    with_thread(counting).unwrap_or_else(&allocate)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn malloc(size: usize) -> usize {
    counted(size, || next!(c"malloc"(size: usize) -> usize, 0))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn calloc(count: usize, size: usize) -> usize {
    counted(count.wrapping_mul(size), || next!(c"calloc"(count: usize, size: usize) -> usize, 0))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn memalign(alignment: usize, size: usize) -> usize {
    counted(size, || next!(c"memalign"(alignment: usize, size: usize) -> usize, 0))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn aligned_alloc(alignment: usize, size: usize) -> usize {
    counted(size, || next!(c"aligned_alloc"(alignment: usize, size: usize) -> usize, 0))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn valloc(size: usize) -> usize {
    counted(size, || next!(c"valloc"(size: usize) -> usize, 0))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pvalloc(size: usize) -> usize {
    counted(size, || next!(c"pvalloc"(size: usize) -> usize, 0))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn posix_memalign(place: *mut usize, alignment: usize, size: usize) -> i32 {
    const NO_MEMORY: i32 = 12;
    let error = core::cell::Cell::new(0);
    counted(size, || {
        error.set(next!(c"posix_memalign"(place: *mut usize, alignment: usize, size: usize) -> i32, NO_MEMORY));
        // SAFETY: The call has just written there.
        if error.get() == 0 { unsafe { *place } } else { 0 }
    });
    error.get()
}

/// glibc's `reallocarray` comes through here too.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn realloc(old: usize, size: usize) -> usize {
    let resize = || next!(c"realloc"(old: usize, size: usize) -> usize, 0);
    let counting = |thread: &mut Thread| {
        let before = discount(thread, old);
        let new = resize();
        count(thread, new, size);
        // After a failure the old block lives on, though its stack is forgotten.
        if let Some((account, size)) = before.filter(|_| new == 0 && size != 0) {
            sizes::insert(old, Block { size, is_sampled: false });
            account.hold(size);
        }
        new
    };
    with_thread(counting).unwrap_or_else(resize)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn free(address: usize) {
    let release = || next!(c"free"(address: usize) -> (), ());
    let counting = |thread: &mut Thread| {
        discount(thread, address);
        release();
    };
    with_thread(counting).unwrap_or_else(release);
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn free_sized(address: usize, _size: usize) {
    // SAFETY: C allows `free` for the same blocks.
    unsafe { free(address) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn free_aligned_sized(address: usize, _alignment: usize, _size: usize) {
    // SAFETY: C allows `free` for the same blocks.
    unsafe { free(address) }
}
