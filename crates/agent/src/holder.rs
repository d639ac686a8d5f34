//! A process that holds the library for as long as the program may start others.
//!
//! `LD_PRELOAD` names the library by a descriptor in /proc. Were that scoville's own, then after an early
//! stop or a kill, every program started from the profiled one would begin with a complaint from the loader.

use crate::layout::Channel;
use rustix::fs::{FlockOperation, Mode, OFlags, RawDir, flock};
use rustix::process::{Pid, WaitOptions, chdir, getpid, setsid, waitpid};
use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

/// Between an exec and the loading of the library, a program holds no lock.
const LONGEST_EXEC: Duration = Duration::from_secs(2);

pub struct Holder {
    pub pid: u32,
    /// Closes when scoville ends, however it ends.
    lifeline: PipeWriter,
}

impl Holder {
    pub fn start(channel: &Channel, channel_file: &File, library: &File) -> io::Result<Self> {
        let ((watched, lifeline), (mut answer, reply)) = (io::pipe()?, io::pipe()?);
        // SAFETY: The children make only system calls. They neither allocate nor lock, so it does not matter what
        // other threads were doing, and they leave through `_exit`.
        let child = unsafe {
            let child = libc::fork();
            // Forked twice, so that the holder is not taken for a part of the program.
            if child == 0 {
                if libc::fork() == 0 {
                    hold(channel, channel_file, library, &watched, &reply);
                }
                libc::_exit(0)
            }
            child
        };
        if child == -1 {
            return Err(io::Error::last_os_error());
        }
        // It fails only where SIGCHLD is ignored, and then the kernel has reaped the child.
        let _ = waitpid(Pid::from_raw(child), WaitOptions::empty());
        drop(reply);
        let mut pid = [0; 4];
        answer.read_exact(&mut pid)?;
        Ok(Self { pid: u32::from_ne_bytes(pid), lifeline })
    }

    /// Ends the holder now, for when the program has ended.
    pub fn dismiss(&mut self) {
        let _ = self.lifeline.write_all(&[0]);
    }
}

/// # Safety
/// It closes every other descriptor, so the process must end without using or dropping any.
unsafe fn hold(channel: &Channel, channel_file: &File, library: &File, watched: &PipeReader, reply: &PipeWriter) {
    let _ = setsid();
    let _ = rustix::thread::set_name(c"scoville-holder");
    let _ = chdir(c"/");
    let _ = rustix::io::write(reply, &getpid().as_raw_pid().to_ne_bytes());
    // SAFETY: The caller has given them up.
    unsafe { close_all_but(&[watched.as_raw_fd(), channel_file.as_raw_fd(), library.as_raw_fd()]) };
    if rustix::io::retry_on_intr(|| rustix::io::read(watched, &mut [0])) != Ok(1) {
        outlive_the_program(channel, channel_file);
    }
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

/// Each process that has the channel mapped holds a shared lock on it.
fn outlive_the_program(channel: &Channel, file: &File) {
    channel.is_closed.store(1, Relaxed);
    loop {
        let _ = flock(file, FlockOperation::LockExclusive);
        let arrivals = channel.arrivals.load(Relaxed);
        let _ = flock(file, FlockOperation::Unlock);
        std::thread::sleep(LONGEST_EXEC);
        if channel.arrivals.load(Relaxed) == arrivals {
            return;
        }
    }
}
