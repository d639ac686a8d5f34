//! A timer of one thread's CPU time.

use super::clocks::ALL_TIME;
use crate::shared::number;
use crate::shared::syscall::syscall;
use crate::sys;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::SeqCst;

/// It is less than any tick.
pub const EVERY_TICK_NS: u64 = 100_000;

/// `struct sigevent`
#[repr(C)]
struct Notification {
    value: usize,
    signal: i32,
    kind: i32,
    tid: [i32; 12],
}

/// One more than its id, or 0.
pub struct Timer(AtomicU32);

impl Timer {
    pub const fn none() -> Self {
        Self(AtomicU32::new(0))
    }

    /// Returns whether there is one now.
    pub fn create(&self, tid: u64, signal: i32) -> bool {
        const SIGEV_THREAD_ID: i32 = 4;
        if self.0.load(SeqCst) != 0 {
            return true;
        }
        let notification = Notification { value: 0, signal, kind: SIGEV_THREAD_ID, tid: [tid as i32; 12] };
        // Another thread's clock has its id, inverted, above the same three bits.
        let clock = if tid == sys::tid() { ALL_TIME } else { !(tid as i32) << 3 | ALL_TIME & 7 };
        let mut id = 0u32;
        // SAFETY: `timer_create` reads the notification, and writes the id.
        let created = unsafe {
            syscall(number::TIMER_CREATE, [clock as usize, &raw const notification as usize, &raw mut id as usize])
        };
        if created.is_ok() {
            self.0.store(id + 1, SeqCst);
        }
        created.is_ok()
    }

    /// Both times are under a second.
    pub fn set(&self, first_ns: u64, interval_ns: u64) {
        let Some(id) = self.0.load(SeqCst).checked_sub(1) else { return };
        let times = [0, interval_ns, 0, first_ns];
        // SAFETY: `timer_settime` reads an `itimerspec`.
        let _ = unsafe { syscall(number::TIMER_SETTIME, [id as usize, 0, &raw const times as usize]) };
    }

    pub fn delete(&self) {
        if let Some(id) = self.0.swap(0, SeqCst).checked_sub(1) {
            // SAFETY: `timer_delete` takes no pointers, and the timer is ours.
            let _ = unsafe { syscall(number::TIMER_DELETE, [id as usize]) };
        }
    }

    /// A forked child has none of its parent's timers.
    pub fn forget(&self) {
        self.0.store(0, SeqCst);
    }
}
