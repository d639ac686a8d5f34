//! A process that holds the library's file.
//!
//! `LD_PRELOAD` names the library by a descriptor in /proc. Were that scoville's own, a program that was in the middle
//! of an exec when scoville ended would begin with a complaint from the loader.

use crate::shared::layout::Channel;
use rustix::fs::{Mode, OFlags, RawDir};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, WaitOptions, chdir, kill_process, waitid, waitpid};
use std::fs::File;
use std::io::{self, PipeReader, PipeWriter};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

const LONGEST_EXEC: Duration = Duration::from_secs(2);

pub struct Holder {
    pub pid: u32,
    /// Closes when scoville ends, however it ends.
    _lifeline: PipeWriter,
}

impl Holder {
    pub fn start(channel: &Channel, channel_file: &File, library: &File) -> io::Result<Self> {
        let (watched, lifeline) = io::pipe()?;
        // SAFETY: This is fork with no exit signal, which hides the child from `wait`. The child makes only system
        // calls, so it does not matter what other threads were doing, and it leaves through `_exit`.
        unsafe {
            match libc::syscall(libc::SYS_clone, 0, 0, 0, 0, 0) {
                -1 => Err(io::Error::last_os_error()),
                0 => {
                    hold(channel, channel_file, library, &watched);
                    libc::_exit(0)
                }
                pid => Ok(Self { pid: pid as u32, _lifeline: lifeline }),
            }
        }
    }
}

impl Drop for Holder {
    /// While the program runs on, the holder stays a little, and then ends by itself.
    fn drop(&mut self) {
        let any_child = waitid(WaitId::All, WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT);
        if let (Err(Errno::CHILD), Some(pid)) = (any_child, Pid::from_raw(self.pid as i32)) {
            let _ = kill_process(pid, Signal::KILL);
            let _ = waitpid(Some(pid), WaitOptions::from_bits_retain(libc::__WALL as u32));
        }
    }
}

/// # Safety
/// It closes every other descriptor, so the process must end without using or dropping any.
unsafe fn hold(channel: &Channel, channel_file: &File, library: &File, watched: &PipeReader) {
    // SAFETY: It takes no arguments. rustix would panic at the result that gVisor gives.
    unsafe { libc::setsid() };
    let _ = rustix::thread::set_name(c"scoville-holder");
    let _ = chdir(c"/");
    // SAFETY: The caller has given them up.
    unsafe { close_all_but(&[watched.as_raw_fd(), channel_file.as_raw_fd(), library.as_raw_fd()]) };
    let _ = rustix::io::retry_on_intr(|| rustix::io::read(watched, &mut [0]));
    channel.is_closed.store(1, SeqCst);
    std::thread::sleep(LONGEST_EXEC);
}

/// # Safety
/// The other descriptors must never be used or dropped again.
unsafe fn close_all_but(kept: &[RawFd]) {
    let Ok(folder) = rustix::fs::open(c"/proc/self/fd", OFlags::RDONLY | OFlags::DIRECTORY, Mode::empty()) else {
        return;
    };
    let mut room = [MaybeUninit::uninit(); 1024];
    let mut entries = RawDir::new(&folder, &mut room);
    while let Some(Ok(entry)) = entries.next() {
        let Ok(Ok(fd)) = entry.file_name().to_str().map(str::parse::<RawFd>) else { continue };
        if fd != folder.as_raw_fd() && !kept.contains(&fd) {
            // SAFETY: The caller has given it up.
            unsafe { rustix::io::close(fd) };
        }
    }
}
