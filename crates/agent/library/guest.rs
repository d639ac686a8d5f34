//! Records a program that is running already, and that loads the library itself.
//!
//! Nothing stands in front of its calls then, so the few that matter are redirected while it is recorded. The library
//! is loaded once, and serves one recording after another. The caller lets only one thread at a time in here.

use crate::next::{self, Next};
use crate::shared::layout::{Channel, mode};
use crate::{channel, heap, sampler, sys};
use core::ffi::{CStr, c_char};

static HOOKED: [&Next; 5] = [&next::PTHREAD_CREATE, &next::PRCTL, &next::SYSCALL, &next::MLOCKALL, &next::THRD_CREATE];

fn start(path: &CStr, has_interpreter: bool) -> Option<()> {
    heap::pause();
    let channel: &Channel = channel::replace(path)?;
    sampler::start_as_guest(channel, has_interpreter)?;
    // A C library may lack the last.
    let [needed @ .., last] = HOOKED;
    needed.into_iter().try_for_each(Next::hook)?;
    last.hook();
    if channel.has_mode(mode::HEAP) {
        heap::start_as_guest()?;
    }
    Some(())
}

/// Begins to record the calling thread, and the threads that start from now on. False if that cannot be done.
///
/// # Safety
/// `path` is a C string that names a channel. The caller holds any interpreter's lock.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn scoville_guest_start(path: *const c_char) -> bool {
    // SAFETY: The caller vouches for it.
    sys::keeping_errno(|| start(unsafe { CStr::from_ptr(path) }, true).is_some())
}

/// The same for compiled code, which need not wait to be told how to read an interpreter's frames.
///
/// # Safety
/// `path` is a C string that names a channel.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn scoville_guest_start_compiled(path: *const c_char) -> bool {
    // SAFETY: The caller vouches for it.
    sys::keeping_errno(|| start(unsafe { CStr::from_ptr(path) }, false).is_some())
}

/// Records a thread that was there before.
#[unsafe(no_mangle)]
pub extern "C" fn scoville_guest_add_thread(tid: u32) {
    sampler::add_thread(tid.into());
}

/// Puts back all that was changed. It also clears up after a start that failed.
#[unsafe(no_mangle)]
pub extern "C" fn scoville_guest_stop() {
    sys::keeping_errno(|| {
        heap::stop_as_guest();
        HOOKED.iter().for_each(|next| _ = next.unhook());
        sampler::stop_as_guest();
    });
}
