//! Scoville's own memory. When it runs out, scoville ends with one clear line, where Rust would abort.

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

/// Call it after each window. Otherwise glibc keeps the freed pages between live blocks, and a long recording grows.
pub fn give_back() {
    // SAFETY: Both calls take plain numbers, lock the allocator, and leave live blocks alone.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    unsafe {
        // This is the default, which glibc would raise each time that a larger block is freed.
        libc::mallopt(libc::M_MMAP_THRESHOLD, 128 << 10);
        libc::malloc_trim(0);
    }
}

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
