//! What the library does as it is loaded.

use crate::thread::with_thread;
use crate::{channel, environment, hidden_option, next, sampler, sys};
use core::ffi::{CStr, c_char};
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: unsafe extern "C" fn(i32, *const *const c_char) = on_load;

/// Returns whether the library stands in front of the program's calls. A hook calls it too, since another library's
/// constructor may run before ours. The process has one thread at the first call.
pub fn once() -> bool {
    static WAS_CALLED: AtomicBool = AtomicBool::new(false);
    static IS_PRELOADED: AtomicBool = AtomicBool::new(false);
    if !WAS_CALLED.load(Relaxed) && !WAS_CALLED.swap(true, Relaxed) {
        sys::keeping_errno(|| {
            let channel = with_thread(|_| channel::get()).flatten();
            // A program that marks spans may load the library itself, and then none of its calls come here.
            if environment::leave() {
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
    if !once() {
        return;
    }
    sys::keeping_errno(|| {
        if let Some(channel) = channel::get() {
            // SAFETY: There are that many C strings.
            let argument = |index| unsafe { CStr::from_ptr(*arguments.add(index)) }.to_bytes();
            hidden_option::give(channel, (0..count.max(0) as usize).map(argument));
            #[cfg(heap)]
            crate::heap::start(channel);
        }
    });
}
