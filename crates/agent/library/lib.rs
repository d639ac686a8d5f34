//! The library that runs inside the profiled program. It takes samples, follows execs, notes spans, and in its
//! larger build counts allocations.
//!
//! It allocates only for a hidden option, keeps no descriptor and leaves `errno` alone. When anything is missing or
//! full it drops the record, and the program goes on.
//!
//! Imports run one way: from `guest`, `hooks` and `start`, through `heap` and `sampler`, to the rest.

#![no_std]

#[cfg(heap)]
mod account;
mod arch;
mod channel;
mod environment;
mod exports;
#[cfg(heap)]
mod guest;
#[cfg(heap)]
mod heap;
mod hidden_option;
mod hooks;
mod loaded;
mod next;
#[cfg(heap)]
mod picker;
mod sampler;
mod sandbox;
#[path = "../shared/mod.rs"]
mod shared;
mod spans;
mod start;
mod sys;
mod thread;
mod workspace;
mod writer;

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    sys::abort()
}

// The compiled `core` names this function. Nothing here unwinds, so it is never called.
core::arch::global_asm!(".globl rust_eh_personality", ".hidden rust_eh_personality", "rust_eh_personality: ret");
