//! The CPU clock of a program and all its descendants, as one switch.

use super::attr::{self, Stream};
use super::buffer::Buffer;
use super::crowd::Crowd;
use super::pace::{Events, Pace, SharedPacer};
use crate::linux::sys::MILLISECOND;
use rustc_hash::FxHashSet;
use scoville_events::{Event, EventKind, Origin};
use std::io;

const LARGEST_SLOW_COPY: u32 = 12 << 10;
/// The slow clock should take this long to fill a ring, within these many periods.
const SLOW_RING_NS: u64 = 1000 * MILLISECOND;
const SLOWER_BY: (u64, u64) = (4, 16);
/// A busy thread's turn on a CPU, with some room.
const TURN_NS: u64 = 5 * MILLISECOND;
const SMALLEST_CROWD: u64 = 8;

pub struct Clock {
    pacer: SharedPacer,
    slow_period_ns: u64,
    /// An exec switches the full clock on for the new program, whatever the pace. These have had one since it was set.
    restarted: FxHashSet<u32>,
}

impl Clock {
    /// Its samples go to the buffer of each CPU, whose own event reports all else. There is at least one.
    pub(super) fn open(buffers: &mut [Buffer]) -> io::Result<Self> {
        let (mut full, mut slow) = (attr::only_samples(buffers[0].attr), attr::only_samples(buffers[0].attr));
        let (period_ns, ring_size) = (full.sample_period, buffers[0].size as u64);
        let ring_ns = |copy: u32| ring_size / u64::from(copy) * period_ns;
        full.set_enable_on_exec(1);
        slow.sample_stack_user = slow.sample_stack_user.min(LARGEST_SLOW_COPY);
        let slow_period_ns =
            period_ns * SLOW_RING_NS.div_ceil(ring_ns(slow.sample_stack_user)).clamp(SLOWER_BY.0, SLOWER_BY.1);
        slow.sample_period = slow_period_ns;
        let least = (ring_ns(full.sample_stack_user) / TURN_NS).max(SMALLEST_CROWD);
        let open_slow = |buffer: &mut Buffer| {
            let event = buffer.open_event(slow, 0)?;
            buffer.note_stream(&event, Stream::Slow { period_ns: slow_period_ns }).map(|()| event)
        };
        let slow =
            Events { fds: buffers.iter_mut().map(open_slow).collect::<io::Result<_>>()?, period_ns: slow_period_ns };
        let fds = buffers.iter().map(|buffer| buffer.open_event(full, 0)).collect::<io::Result<_>>()?;
        let pacer = SharedPacer::new(Events { fds, period_ns }, slow, buffers.iter().map(|buffer| buffer.cpu));
        for buffer in buffers {
            buffer.inbox.lock().pacing = Some((Crowd::new(least as usize), pacer.clone()));
        }
        Ok(Self { pacer, slow_period_ns, restarted: FxHashSet::default() })
    }

    /// Whether it is off for every process.
    pub fn is_off(&self) -> bool {
        self.restarted.is_empty() && self.pacer.lock().pace == Pace::Off
    }

    pub fn observe(&mut self, event: &mut Event) {
        match &event.kind {
            EventKind::Exec => {
                let pacer = self.pacer.lock();
                self.restarted.extend((pacer.pace != Pace::Full && pacer.set_ns <= event.time_ns).then_some(event.pid));
            }
            EventKind::Start { parent_pid, .. } if self.restarted.contains(parent_pid) => {
                self.restarted.insert(event.pid);
            }
            // The full clock's samples stand for that time.
            EventKind::Sample(sample)
                if sample.weight == self.slow_period_ns && self.restarted.contains(&event.pid) =>
            {
                if let Origin::Clock { cpu } = sample.snapshot.origin {
                    event.kind = EventKind::Tick { cpu };
                }
            }
            _ => {}
        }
    }

    /// Call it after each round of events.
    pub fn keep(&mut self, is_on: bool, out: &mut Vec<Event>) {
        let mut pacer = self.pacer.lock();
        let pace = if is_on { pacer.fitting_pace() } else { Pace::Off };
        if pace != pacer.pace || !self.restarted.is_empty() {
            self.restarted.clear();
            pacer.set(pace, out);
        }
    }
}
