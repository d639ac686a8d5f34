//! Linux: the program is our child, and we stand in for it towards its shell.

mod signals;
mod spawn;
mod supervisor;

pub use signals::{Received, Signals, die_of_an_interrupt, restore_signals, survive_the_file_size_limit};
pub use spawn::{Inherited, locate, spawn};
pub use supervisor::Supervisor;

use std::io;

/// Turns the C convention of -1 and `errno` into a result.
pub fn check_call<T: PartialEq + From<i8>>(result: T) -> io::Result<T> {
    if result == T::from(-1) { Err(io::Error::last_os_error()) } else { Ok(result) }
}

fn pid(id: u32) -> Option<rustix::process::Pid> {
    rustix::process::Pid::from_raw(i32::try_from(id).ok()?)
}

/// Goes on in a process that is no child of our parent, and gets none of its terminal's signals.
/// Call it before this process has other threads.
pub fn leave_parent() -> io::Result<()> {
    // SAFETY: There is only this thread, and the first process ends without running anything more.
    unsafe {
        if check_call(libc::fork())? != 0 {
            libc::_exit(0);
        }
        check_call(libc::setsid()).map(drop)
    }
}
