//! The CPU clock of a program and all its descendants, as one switch.

use crate::linux::sys::check;
use perf_event_open_sys::{bindings::perf_event_attr, ioctls};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};

/// Whatever its state, an exec switches it on for the new program.
pub struct Clock(Vec<OwnedFd>);

impl Clock {
    /// Its samples go to the buffer of each CPU, whose own event reports all else.
    pub(super) fn open(mut attr: perf_event_attr, buffers: impl Iterator<Item = (u32, RawFd)>) -> io::Result<Self> {
        attr.set_enable_on_exec(1);
        let open = |(cpu, buffer)| super::open_into(super::only_samples(attr), 0, cpu, buffer);
        let events = buffers.map(open).collect::<io::Result<_>>()?;
        Ok(Self(events))
    }

    pub fn switch(&self, is_on: bool) {
        let (request, word): (unsafe fn(i32, u32) -> i32, _) =
            if is_on { (ioctls::ENABLE, "on") } else { (ioctls::DISABLE, "off") };
        log::debug!("the perf clock is switched {word}");
        for event in &self.0 {
            // SAFETY: The descriptor is an open perf event, and the requests take no pointers.
            if let Err(error) = check(unsafe { request(event.as_raw_fd(), 0) }) {
                log::info!("cannot switch the perf clock: {error}");
            }
        }
    }
}
