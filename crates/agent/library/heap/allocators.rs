//! The ways to an allocator that pass the preloaded `malloc` by.

#![allow(clippy::missing_safety_doc, reason = "each function has the contract of its namesake in C")]

use super::blocks::{allocating, count, releasing, resizing};
use super::{malloc, mmap};
use crate::loaded::Binary;
use crate::next::{ARROW_FREE, ARROW_MALLOC, ARROW_REALLOC, Found, MALLOC, Next};
use crate::thread::{Thread, with_thread};
use crate::{call_next, sys};
use core::ffi::CStr;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Acquire, Release};

/// Call it while the process has one thread.
pub fn redirect() -> Option<()> {
    let (own, libc) = (Binary::own()?, Binary::exporting(c"gnu_get_libc_version")?);
    // Where another library stands between, a caller that asks for glibc's own must still get that.
    let is_glibcs = |family: &[&Next]| family.iter().all(|next| next.is_glibcs());
    for family in [&malloc::FAMILY[..], &mmap::FAMILY].into_iter().filter(|family| is_glibcs(family)) {
        for next in family {
            libc.export_instead(next.name, own.function(next.name)?);
        }
    }
    if !MALLOC.is_glibcs() {
        redirect_entries(Binary::at(MALLOC.address())?);
    }
    Some(())
}

/// jemalloc, tcmalloc and mimalloc define C++'s operators themselves, and jemalloc has functions of its own.
fn redirect_entries(allocator: Binary) {
    macro_rules! hook {
        ($name:literal, |$real:ident, $($argument:ident),*| $body:expr) => {{
            static $real: Found = Found::new();
            extern "C" fn hook($($argument: usize),*) -> usize {
                $body
            }
            $real.set(allocator.function($name));
            allocator.redirect($name, hook as *const () as usize);
        }};
    }
    // An operator's blocks may differ from `malloc`'s, so each pair goes on to its own. An exception must not pass
    // through a count, so the one that throws is called only once the other has failed.
    macro_rules! new {
        ($($throwing:literal $nothrow:literal),*) => {$({
            static NOTHROW: Found = Found::new();
            NOTHROW.set(allocator.function($nothrow));
            fn attempt(size: usize, second: usize, third: usize) -> Option<usize> {
                new_block(size, || call_next!(NOTHROW, (size: usize, second: usize, third: usize) -> usize, 0))
            }
            hook!($throwing, |REAL, size, second, third| match attempt(size, second, third) {
                None | Some(0) => call_next!(REAL, (size: usize, second: usize, third: usize) -> usize, 0),
                Some(block) => block,
            });
            hook!($nothrow, |REAL, size, second, third| attempt(size, second, third)
                .unwrap_or_else(|| call_next!(REAL, (size: usize, second: usize, third: usize) -> usize, 0)));
        })*};
    }
    macro_rules! delete {
        ($($name:literal),*) => {$(
            hook!($name, |REAL, block, second, third| {
                releasing(block, || call_next!(REAL, (block: usize, second: usize, third: usize) -> (), ()));
                0
            });
        )*};
    }
    NEW_HANDLER.set(Binary::exporting(GET_NEW_HANDLER).and_then(|library| library.function(GET_NEW_HANDLER)));
    new!(c"_Znwm" c"_ZnwmRKSt9nothrow_t", c"_ZnwmSt11align_val_t" c"_ZnwmSt11align_val_tRKSt9nothrow_t");
    new!(c"_Znam" c"_ZnamRKSt9nothrow_t", c"_ZnamSt11align_val_t" c"_ZnamSt11align_val_tRKSt9nothrow_t");
    delete!(c"_ZdlPv", c"_ZdlPvm", c"_ZdlPvRKSt9nothrow_t", c"_ZdlPvSt11align_val_t", c"_ZdlPvmSt11align_val_t");
    delete!(c"_ZdaPv", c"_ZdaPvm", c"_ZdaPvRKSt9nothrow_t", c"_ZdaPvSt11align_val_t", c"_ZdaPvmSt11align_val_t");
    delete!(c"_ZdlPvSt11align_val_tRKSt9nothrow_t", c"_ZdaPvSt11align_val_tRKSt9nothrow_t");
    hook!(c"mallocx", |REAL, size, flags| allocating(
        size,
        || call_next!(REAL, (size: usize, flags: usize) -> usize, 0)
    ));
    hook!(c"rallocx", |REAL, old, size, flags| {
        resizing(old, size, || call_next!(REAL, (old: usize, size: usize, flags: usize) -> usize, 0))
    });
    hook!(c"dallocx", |REAL, block, flags| {
        releasing(block, || call_next!(REAL, (block: usize, flags: usize) -> (), ()));
        0
    });
    hook!(c"sdallocx", |REAL, block, size, flags| {
        releasing(block, || call_next!(REAL, (block: usize, size: usize, flags: usize) -> (), ()));
        0
    });
}

const GET_NEW_HANDLER: &CStr = c"_ZSt15get_new_handlerv";
static NEW_HANDLER: Found = Found::new();

/// `None` if `allocate` was not called.
#[inline(always)]
fn new_block(size: usize, allocate: impl Fn() -> usize) -> Option<usize> {
    let counting = |thread: &mut Thread| {
        // The program's handler must not run for both operators, so a failure is foreseen.
        if call_next!(NEW_HANDLER, () -> usize, 0) != 0 {
            malloc::release(Some(malloc::allocate(size)).filter(|&trial| trial != 0)?);
        }
        let block = allocate();
        count(thread, block, size);
        Some(block)
    };
    with_thread(counting).flatten()
}

static ARROW: [&Next; 3] = [&ARROW_FREE, &ARROW_REALLOC, &ARROW_MALLOC];
static IS_ARROW_KEPT: AtomicBool = AtomicBool::new(false);

/// The first library that has Arrow's functions serves every call, so the blocks of two copies never mix.
#[inline(always)]
fn find_arrow() {
    if !IS_ARROW_KEPT.load(Acquire) {
        sys::keeping_errno(look_for_arrow);
    }
}

/// For a program that has bound its calls to Arrow's own functions already.
pub fn redirect_arrow(is_hooked: bool) -> Option<()> {
    Binary::exporting_besides_own(ARROW_FREE.name)?;
    find_arrow();
    ARROW.into_iter().try_for_each(if is_hooked { Next::hook } else { Next::unhook })
}

#[cold]
fn look_for_arrow() -> Option<()> {
    const RTLD_LAZY_NOLOAD_NODELETE: i32 = 0x1005;
    let arrow = Binary::exporting_besides_own(ARROW_FREE.name)?;
    // SAFETY: The path is a C string. The library is loaded already, and this only keeps it so.
    unsafe { sys::dlopen(arrow.path().as_ptr(), RTLD_LAZY_NOLOAD_NODELETE) };
    for next in ARROW {
        next.found().set(arrow.function(next.name));
    }
    IS_ARROW_KEPT.store(true, Release);
    Some(())
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn arrow_mi_malloc_aligned(size: usize, alignment: usize) -> usize {
    find_arrow();
    allocating(size, || call_next!(ARROW_MALLOC, (size: usize, alignment: usize) -> usize, 0))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn arrow_mi_realloc_aligned(old: usize, size: usize, alignment: usize) -> usize {
    find_arrow();
    resizing(old, size, || call_next!(ARROW_REALLOC, (old: usize, size: usize, alignment: usize) -> usize, 0))
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn arrow_mi_free(block: usize) {
    find_arrow();
    releasing(block, || call_next!(ARROW_FREE, (block: usize) -> (), ()));
}
