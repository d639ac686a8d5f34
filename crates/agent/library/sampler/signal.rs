//! Installs the handler, and passes glibc's own uses of the signal on to glibc.
//!
//! glibc replaces the handler once, as it makes the process's first thread. After `pthread_create` the library puts it
//! back at once. But glibc also makes threads for itself, as for `aio_read`. So until that has happened, a sampled
//! thread has a slow second timer that looks for it. Its signal is one that glibc needs only once there are threads.

use super::action::{self, Action, SIG_DFL, SIG_IGN, WATCH_SIGNAL};
use super::handler::{self, Context};
use super::slots::{self, Slot};
use crate::shared::layout::SIGNAL;
use crate::{sandbox, sys};
use core::sync::atomic::{AtomicUsize, Ordering::SeqCst};

/// Values of `si_code`. A perf event sends `POLL_HUP` with the last signal that it has been allowed.
const SI_TIMER: i32 = -2;
const POLL_IN: i32 = 1;
const POLL_HUP: i32 = 6;
const WATCH_EVERY_NS: u64 = 30_000_000;

/// The start of a `siginfo_t`.
#[repr(C)]
struct Info {
    signo: i32,
    errno: i32,
    code: i32,
    band: i64,
    fd: u32,
}

/// The handler that ours has replaced.
static REPLACED: AtomicUsize = AtomicUsize::new(SIG_DFL);
/// The flags, the restorer and the mask that went with it.
static REST_OF_REPLACED: [AtomicUsize; 3] = [const { AtomicUsize::new(0) }; _];

pub fn install() -> bool {
    let Some(old) = action::swap(SIGNAL, None) else { return false };
    let handler = on_signal as *const () as usize;
    if old.handler == handler {
        return true;
    }
    REPLACED.store(old.handler, SeqCst);
    for (place, word) in REST_OF_REPLACED.iter().zip([old.flags as usize, old.restorer, old.mask as usize]) {
        place.store(word, SeqCst);
    }
    action::swap(SIGNAL, Some(&Action::calling(handler))).is_some()
}

/// No clock may send the signal any more.
#[cfg(heap)]
pub fn uninstall() {
    if action::swap(SIGNAL, None).is_some_and(|action| action.handler == on_signal as *const () as usize) {
        let [flags, restorer, mask] = REST_OF_REPLACED.each_ref().map(|word| word.load(SeqCst));
        let handler = REPLACED.load(SeqCst);
        action::swap(SIGNAL, Some(&Action { handler, flags: flags as u64, restorer, mask: mask as u64 }));
    }
}

fn has_replaced_glibcs() -> bool {
    REPLACED.load(SeqCst) > SIG_IGN
}

/// Starts the second timer, if it is needed. It first fires after `first_ns` at the earliest.
pub fn watch_for_glibc(slot: &Slot, first_ns: u64) {
    let handler = on_watch as *const () as usize;
    let is_free = |action: Action| action.handler <= SIG_IGN || action.handler == handler;
    if !has_replaced_glibcs()
        && !slots::is_guest()
        && action::swap(WATCH_SIGNAL, None).is_some_and(is_free)
        && action::swap(WATCH_SIGNAL, Some(&Action::calling(handler))).is_some()
        && slot.watch.create(slot.tid(), WATCH_SIGNAL)
    {
        slots::start(&slot.watch, first_ns + WATCH_EVERY_NS, WATCH_EVERY_NS);
    }
}

/// Someone has sent the signal, and without us it would have ended the process.
fn end_by(signal: i32) {
    action::swap(signal, Some(&Action::default()));
    let _ = sys::signal_thread(sys::pid(), sys::tid(), signal);
}

extern "C" fn on_watch(signal: i32, info: &Info) {
    if info.code != SI_TIMER {
        return end_by(signal);
    }
    if slots::is_active() && !sandbox::look_for_a_filter() && install() && has_replaced_glibcs() {
        slots::own().inspect(|slot| slot.watch.delete());
    }
}

extern "C" fn on_signal(signal: i32, info: &Info, context: &Context) {
    let began = match (info.code, REPLACED.load(SeqCst)) {
        (SI_TIMER, _) => handler::on_clock(None, context),
        (POLL_IN | POLL_HUP, _) => handler::on_clock(Some(info.fd), context),
        (_, SIG_IGN) => return,
        (_, SIG_DFL) => return end_by(signal),
        // SAFETY: It was installed as this signal's handler, and may ignore the later arguments.
        (_, replaced) => unsafe {
            return core::mem::transmute::<usize, extern "C" fn(i32, &Info, &Context)>(replaced)(signal, info, context);
        },
    };
    if let Some(slot) = began {
        watch_for_glibc(slot, 0);
    }
}
