//! Ctrl-C and its kin. The program shares our console, so it gets its own copy of each.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};
use windows_sys::Win32::System::Console::{CTRL_BREAK_EVENT, CTRL_C_EVENT, SetConsoleCtrlHandler};

static WAS_INTERRUPTED: AtomicBool = AtomicBool::new(false);
static SUSPENSION: Mutex<()> = Mutex::new(());

/// Hold this while a thread is suspended: closing the console then waits for it to be resumed.
pub fn hold_off_exit() -> MutexGuard<'static, ()> {
    SUSPENSION.lock().unwrap_or_else(PoisonError::into_inner)
}

extern "system" fn on_event(event: u32) -> i32 {
    let is_interrupt = [CTRL_C_EVENT, CTRL_BREAK_EVENT].contains(&event);
    if is_interrupt {
        WAS_INTERRUPTED.store(true, Relaxed);
    } else {
        // Windows ends this process as soon as we return.
        std::mem::forget(hold_off_exit());
    }
    is_interrupt.into()
}

pub fn was_interrupted() -> bool {
    WAS_INTERRUPTED.load(Relaxed)
}

pub fn take_over() {
    // SAFETY: The handler is a function of the right type.
    unsafe { SetConsoleCtrlHandler(Some(on_event), 1) };
}

pub fn restore_signals() {
    // SAFETY: The call only compares the pointer.
    unsafe { SetConsoleCtrlHandler(Some(on_event), 0) };
}
