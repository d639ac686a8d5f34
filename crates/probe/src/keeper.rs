//! A process that holds the library for as long as the program may start others.
//!
//! `LD_PRELOAD` names the library by a descriptor in /proc. Were that scoville's own, then after an early
//! stop or a kill, every program started from the profiled one would begin with a complaint from the loader.

use crate::layout::Channel;
use std::io::{self, PipeWriter, Read, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// Between an exec and the loading of the library, a program holds no lock.
const LONGEST_EXEC: Duration = Duration::from_secs(2);

pub struct Keeper {
    pub pid: u32,
    /// Closes when scoville ends, however it ends.
    lifeline: PipeWriter,
}

impl Keeper {
    /// Call it before this process has other threads.
    pub fn start(channel: &Channel, channel_fd: RawFd, library_fd: RawFd) -> io::Result<Self> {
        let ((mut watched, lifeline), (mut answer, mut reply)) = (io::pipe()?, io::pipe()?);
        // SAFETY: There are no other threads, so the children may do anything. They leave through `_exit`.
        unsafe {
            match libc::fork() {
                -1 => return Err(io::Error::last_os_error()),
                0 => {
                    // Forked twice, so that it is not taken for a part of the program.
                    if libc::fork() == 0 {
                        libc::setsid();
                        libc::prctl(libc::PR_SET_NAME, c"scoville-keeper".as_ptr());
                        let _ = std::env::set_current_dir("/");
                        let _ = reply.write_all(&std::process::id().to_ne_bytes());
                        close_all_but(&[watched.as_raw_fd(), channel_fd, library_fd]);
                        if watched.read_exact(&mut [0]).is_err() {
                            outlive_the_program(channel, channel_fd);
                        }
                    }
                    libc::_exit(0)
                }
                child => libc::waitpid(child, std::ptr::null_mut(), 0),
            };
        }
        drop(reply);
        let mut pid = [0; 4];
        answer.read_exact(&mut pid)?;
        Ok(Self { pid: u32::from_ne_bytes(pid), lifeline })
    }

    /// Ends the keeper now, for when the program has ended.
    pub fn dismiss(&mut self) {
        let _ = self.lifeline.write_all(&[0]);
    }
}

/// # Safety
/// The other descriptors must never be used or dropped again.
unsafe fn close_all_but(kept: &[RawFd]) {
    let entries = std::fs::read_dir("/proc/self/fd").into_iter().flatten();
    let open: Vec<RawFd> = entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect();
    for fd in open.into_iter().filter(|fd| !kept.contains(fd)) {
        // SAFETY: The caller has given it up.
        unsafe { libc::close(fd) };
    }
}

/// Each process that has the channel mapped holds a shared lock on it.
fn outlive_the_program(channel: &Channel, fd: RawFd) {
    channel.is_closed.store(1, Relaxed);
    loop {
        // SAFETY: The calls take no pointers.
        let arrivals = unsafe {
            libc::flock(fd, libc::LOCK_EX);
            let arrivals = channel.arrivals.load(Relaxed);
            libc::flock(fd, libc::LOCK_UN);
            arrivals
        };
        std::thread::sleep(LONGEST_EXEC);
        if channel.arrivals.load(Relaxed) == arrivals {
            return;
        }
    }
}
