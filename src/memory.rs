//! Ends scoville with one clear line when memory runs out. Rust's own answer is an abort.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::io::Write;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

const MESSAGE: &[u8] = b"scoville: out of memory; raise the limit, or use a shorter recording\n";

/// A command that starts a program has another code for its own failures.
pub static EXIT_CODE: AtomicI32 = AtomicI32::new(1);

struct OrExit;

#[global_allocator]
static ALLOCATOR: OrExit = OrExit;

fn or_exit(block: *mut u8) -> *mut u8 {
    if block.is_null() {
        let _ = std::io::stderr().write_all(MESSAGE);
        std::process::exit(EXIT_CODE.load(Relaxed));
    }
    block
}

// SAFETY: Each call goes to the system's allocator with its arguments unchanged, and none unwinds.
unsafe impl GlobalAlloc for OrExit {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: The caller keeps this trait's contract.
        or_exit(unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: The caller keeps this trait's contract.
        or_exit(unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: The caller keeps this trait's contract.
        or_exit(unsafe { System.realloc(block, layout, size) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: The caller keeps this trait's contract.
        unsafe { System.dealloc(block, layout) }
    }
}
