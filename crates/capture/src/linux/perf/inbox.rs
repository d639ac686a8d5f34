//! One CPU's ring, with the events that have been taken out of it and that the sampler has yet to fetch.
//!
//! A sample takes the room of a whole copy in the ring, and only what its stack needs here.

use super::crowd::Crowd;
use super::decode::Decoder;
use super::pace::SharedPacer;
use super::ring::Ring;
use crate::feed::Backlog;
use scoville_events::{Event, EventKind};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub struct Inbox {
    ring: Ring,
    pub decoder: Decoder,
    /// The room that one sample takes in the ring.
    sample_bytes: usize,
    events: Vec<Event>,
    /// Their part of the backlog.
    bytes: usize,
    backlog: Backlog,
    /// Where the clock can be slowed, and the ring may have to wait for its drainer.
    pub pacing: Option<(Crowd, SharedPacer)>,
}

#[derive(Clone)]
pub struct SharedInbox(Arc<Mutex<Inbox>>);

impl SharedInbox {
    pub fn new(ring: Ring, decoder: Decoder, sample_bytes: usize, backlog: Backlog) -> Self {
        let inbox = Inbox { ring, decoder, sample_bytes, events: Vec::new(), bytes: 0, backlog, pacing: None };
        Self(Arc::new(Mutex::new(inbox)))
    }

    pub fn lock(&self) -> MutexGuard<'_, Inbox> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Inbox {
    /// For a drainer, which is woken when half of the ring has been written.
    pub fn fill(&mut self) {
        if self.backlog.is_above(1.0) {
            return;
        }
        let known = self.events.len();
        self.read(&|_| false);
        let bytes = self.events[known..].iter().map(|event| event.kind.size()).sum();
        self.bytes += bytes;
        self.backlog.add(bytes);
    }

    /// For the sampler. `is_old` says of a thread that its fine samples are not needed.
    pub fn empty(&mut self, is_old: &dyn Fn(u32) -> bool, out: &mut Vec<Event>) {
        self.read(is_old);
        self.backlog.remove(std::mem::take(&mut self.bytes));
        out.extend(std::mem::take(&mut self.events));
    }

    fn read(&mut self, is_old: &dyn Fn(u32) -> bool) {
        self.decoder.keep_one_in(1 << self.backlog.strain());
        let (was_full, known, mut malformed) = (self.ring.free() < self.sample_bytes, self.events.len(), 0);
        let is_sound = self.ring.drain(|bytes| {
            malformed += u64::from(self.decoder.decode(bytes, is_old, &mut self.events).is_none());
        });
        malformed += u64::from(!is_sound);
        let cpu = self.decoder.cpu;
        if malformed > 0 {
            log::info!("{malformed} perf records of CPU {cpu} were malformed");
        }
        // The kernel reports a loss only with this CPU's next record. Until then, its last thread would seem to run on.
        if let Some(&Event { time_ns, pid, tid, .. }) = self.events.last().filter(|_| was_full || malformed > 0) {
            self.events.push(Event::new(time_ns, pid, tid, EventKind::Lost { cpu: Some(cpu), records: malformed }));
        }
        if let Some((crowd, pacer)) = &mut self.pacing {
            let before_ns = crowd.seen_ns;
            self.events[known..].iter().for_each(|event| crowd.observe(event));
            if crowd.seen_ns != before_ns {
                pacer.lock().note_crowd(cpu, crowd.seen_ns, &mut self.events);
            }
        }
    }
}

impl Drop for Inbox {
    fn drop(&mut self) {
        self.backlog.remove(self.bytes);
    }
}
