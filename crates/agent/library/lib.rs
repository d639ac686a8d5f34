//! The library that runs inside the profiled program. It takes samples, follows execs, notes spans, and in its
//! larger build counts allocations.
//!
//! It allocates only for a hidden option, keeps no descriptor and leaves `errno` alone. When anything is missing or
//! full it drops the record, and the program goes on.

#![no_std]

mod arch;
mod channel;
mod exec;
#[cfg(heap)]
mod guest;
#[cfg(heap)]
mod heap;
mod hidden_option;
mod next;
mod sampler;
#[path = "../shared/mod.rs"]
mod shared;
mod spans;
mod sys;

use core::ffi::{CStr, c_char};
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    sys::abort()
}

// The compiled `core` names this function. Nothing here unwinds, so it is never called.
core::arch::global_asm!(".globl rust_eh_personality", ".hidden rust_eh_personality", "rust_eh_personality: ret");

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: unsafe extern "C" fn(i32, *const *const c_char) = on_load;

/// Call it while the process has one thread. Returns whether the library stands in front of the program's calls.
fn start_once() -> bool {
    static WAS_CALLED: AtomicBool = AtomicBool::new(false);
    static IS_PRELOADED: AtomicBool = AtomicBool::new(false);
    if !WAS_CALLED.swap(true, Relaxed) {
        sys::keeping_errno(|| {
            let channel = channel::with_thread(|_| channel::get()).flatten();
            // A program that marks spans may load the library itself, and then none of its calls come here.
            if exec::leave_the_environment() {
                IS_PRELOADED.store(true, Relaxed);
                next::find_all();
                if let Some(channel) = channel {
                    sampler::start(channel);
                }
            }
        });
    }
    IS_PRELOADED.load(Relaxed)
}

/// # Safety
/// glibc calls it with the arguments of `main`.
unsafe extern "C" fn on_load(count: i32, arguments: *const *const c_char) {
    if !start_once() {
        return;
    }
    sys::keeping_errno(|| {
        if let Some(channel) = channel::get() {
            // SAFETY: There are that many C strings.
            let argument = |index| unsafe { CStr::from_ptr(*arguments.add(index)) }.to_bytes();
            hidden_option::give(channel, (0..count.max(0) as usize).map(argument));
            #[cfg(heap)]
            heap::start(channel);
        }
    });
}
