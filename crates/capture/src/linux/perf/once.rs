//! One sample of one running thread.

use super::attr::{open_event, sampling_event};
use super::decode::Decoder;
use super::ring::Ring;
use crate::Options;
use crate::linux::sys::check;
use scoville_events::{EventKind, Snapshot};
use std::io;

/// It holds one copy of the largest size.
const RING_BYTES: usize = 128 << 10;

pub struct OneSample(Ring);

impl OneSample {
    pub fn ask(tid: u32) -> io::Result<Self> {
        let open = |sees_kernel| {
            let options = Options { rate: 5000, ..Options::default() };
            let mut attr = super::attr::only_samples(sampling_event(options, 16 << 20, sees_kernel));
            attr.wakeup_watermark = 1;
            attr.set_inherit(0);
            open_event(attr, tid, None)
        };
        let ring = Ring::map(open(true).or_else(|_| open(false))?, RING_BYTES)?;
        // SAFETY: The descriptor is an open perf event, and the request takes no pointers.
        check(unsafe { perf_event_open_sys::ioctls::REFRESH(ring.fd(), 1) })?;
        Ok(Self(ring))
    }

    /// `None` until the thread has run for a moment.
    pub fn take(&mut self) -> Option<Snapshot> {
        let (mut decoder, mut events) = (Decoder::default(), Vec::new());
        self.0.drain(|bytes| _ = decoder.decode(bytes, &|_| true, &mut events));
        events.into_iter().find_map(|event| match event.kind {
            EventKind::Sample(sample) => Some(Snapshot { kernel: Vec::new(), ..sample.snapshot }),
            _ => None,
        })
    }
}
