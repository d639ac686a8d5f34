//! The library that runs inside the profiled program: it counts allocations and notes spans.
//!
//! It never allocates, never waits for scoville and leaves `errno` alone. When anything is
//! missing or full it drops the record, and the program goes on.

#![no_std]

mod arch;
mod channel;
mod heap;
#[path = "../src/layout.rs"]
mod layout;
mod malloc;
mod mapping;
mod number;
mod sizes;
mod spans;
mod sys;

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    sys::abort()
}

// The compiled `core` names this function. Nothing here unwinds, so it is never called.
core::arch::global_asm!(".globl rust_eh_personality", ".hidden rust_eh_personality", "rust_eh_personality: ret");

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = on_load;

extern "C" fn on_load() {
    channel::with_thread(|_| channel::get());
    let has_own_malloc = channel::get().is_some_and(heap::is_wanted) && !malloc::is_in_use();
    channel::with_thread(|thread| heap::announce(thread, has_own_malloc));
}
