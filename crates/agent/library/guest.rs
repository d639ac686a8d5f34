//! Records a program that is running already, and that loads the library itself.
//!
//! Nothing stands in front of its calls then, so the few that matter are redirected while it is recorded. The library
//! is loaded once, and serves one recording after another. The caller lets only one thread at a time in here.

use crate::heap::{self, Binary};
use crate::next::{self, Next};
use crate::shared::layout::{Channel, mode};
use crate::{channel, sampler, sys};
use core::ffi::{CStr, c_char};
use core::sync::atomic::Ordering::Relaxed;

static THREAD_MAKERS: [&Next; 2] = [&next::PTHREAD_CREATE, &next::THRD_CREATE];

/// Leads the program's calls of a function to the library's namesake.
pub fn hook(next: &Next) -> Option<()> {
    let (hook, binary) = (Binary::own()?.function(next.name)?, Binary::exporting_besides_own(next.name)?);
    // `RTLD_NEXT` would pass by whatever the program has put in front of the C library.
    next.set(binary.function(next.name).filter(|&real| real != hook)?);
    binary.redirect_while_running(next.name, hook).then_some(())
}

pub fn unhook(next: &Next) -> Option<()> {
    let (hook, binary) = (Binary::own()?.function(next.name)?, Binary::exporting_besides_own(next.name)?);
    (binary.function(next.name)? == hook && binary.redirect_while_running(next.name, next.address())).then_some(())
}

fn start(path: &CStr) -> Option<()> {
    heap::pause();
    let channel: &Channel = channel::replace(path)?;
    sampler::start_as_guest(channel)?;
    // A C library may lack the second.
    hook(THREAD_MAKERS[0])?;
    hook(THREAD_MAKERS[1]);
    if channel.settings.mode.load(Relaxed) & mode::HEAP != 0 {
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
    sys::keeping_errno(|| start(unsafe { CStr::from_ptr(path) }).is_some())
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
        THREAD_MAKERS.iter().for_each(|next| _ = unhook(next));
        sampler::stop_as_guest();
    });
}
