//! A CPU clock, or a counter of page faults or of another software event, that signals its own thread.
//! It fires only in user code, so it never breaks a system call.

use super::{counted, faults};
use crate::linux::procfs;
use crate::linux::sys::check;
use crate::{Counter, Options};
use perf_event_open_sys::bindings::perf_event_attr;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};

const F_SETSIG: i32 = 10;
const F_SETOWN_EX: i32 = 15;
const F_OWNER_TID: i32 = 0;

/// It stops with its descriptor, so a killed profiler leaves no clock behind.
pub struct Trigger(OwnedFd);

impl Trigger {
    pub fn start(tid: u32, period_ns: u64, signal: i32) -> io::Result<Self> {
        Self::open(super::attr::cpu_clock(period_ns), tid, signal)
    }

    pub fn start_at_faults(tid: u32, signal: i32) -> io::Result<Self> {
        Self::open(faults::counter(super::attr::cpu_clock(0), faults::PERIOD), tid, signal)
    }

    /// It sends nothing until it is given an allowance, and an exec removes it. That needs Linux 5.13.
    pub fn until_exec(tid: u32, period_ns: u64, signal: i32) -> io::Result<Self> {
        Self::open_until_exec(super::attr::cpu_clock(period_ns), tid, signal)
    }

    /// The same for page faults.
    pub fn at_faults_until_exec(tid: u32, signal: i32) -> io::Result<Self> {
        Self::open_until_exec(faults::counter(super::attr::cpu_clock(0), faults::PERIOD), tid, signal)
    }

    /// The same for a counter that [may signal](counted::may_signal).
    pub fn at_overflows_until_exec(tid: u32, counter: &Counter, options: Options, signal: i32) -> io::Result<Self> {
        Self::open_until_exec(counted::counter(super::attr::cpu_clock(0), counter, options), tid, signal)
    }

    fn open_until_exec(mut attr: perf_event_attr, tid: u32, signal: i32) -> io::Result<Self> {
        attr.set_disabled(1);
        attr.set_remove_on_exec(1);
        Self::open(attr, tid, signal)
    }

    /// Lets it send so many more signals.
    pub fn allow(&self, signals: u32) -> io::Result<()> {
        // SAFETY: The descriptor is an open perf event, and the request takes no pointers.
        check(unsafe { perf_event_open_sys::ioctls::REFRESH(self.fd(), signals as _) }).map(drop)
    }

    fn open(mut attr: perf_event_attr, tid: u32, signal: i32) -> io::Result<Self> {
        attr.set_exclude_kernel(1);
        let event = super::attr::open_event(attr, tid, None)?;
        if !procfs::has_spare_descriptors(&event) {
            return Err(io::Error::from_raw_os_error(libc::EMFILE));
        }
        let (fd, owner) = (event.as_raw_fd(), [F_OWNER_TID, tid as i32]);
        // SAFETY: `owner` has the layout of `struct f_owner_ex`, and the other requests take integers.
        unsafe {
            check(libc::fcntl(fd, F_SETSIG, signal))?;
            check(libc::fcntl(fd, F_SETOWN_EX, owner.as_ptr()))?;
            check(libc::fcntl(fd, libc::F_SETFL, libc::O_ASYNC))?;
        }
        Ok(Self(event))
    }

    /// The signal carries this number.
    pub fn fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}
