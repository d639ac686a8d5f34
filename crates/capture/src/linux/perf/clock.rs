//! The CPU clock of a program and all its descendants, as one switch.

use super::buffer::Buffer;
use crate::linux::sys::check;
use perf_event_open_sys::ioctls;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

/// Whatever its state, an exec switches it on for the new program.
pub struct Clock(Vec<OwnedFd>);

impl Clock {
    /// Its samples go to the buffer of each CPU, whose own event reports all else.
    pub(super) fn open(buffers: &[Buffer]) -> io::Result<Self> {
        let open = |buffer: &Buffer| {
            let mut attr = super::attr::only_samples(buffer.attr);
            attr.set_enable_on_exec(1);
            buffer.open_event(attr, 0)
        };
        let events = buffers.iter().map(open).collect::<io::Result<_>>()?;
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
