//! Gives script frames to the samples of the events that the user named.
//!
//! Where a thread's own counter signals it, its next own sample takes the weight of perf's overflows.
//! Any other overflow of a thread that runs a script waits for the frames of that thread's next timer sample.

use super::later::Readings;
use crate::Counter;
use rustc_hash::FxHashMap;
use scoville_events::{Event, EventKind, MOST_COUNTERS, Origin, Overflow, Reading, SampleType, Snapshot};

/// A sample stands for no more periods than this. Beyond that the thread was not answering, and may have been anywhere.
const MOST_PERIODS: u64 = 8;

#[derive(Default)]
struct Thread {
    pid: u32,
    /// For each counter, the weight that no stack has yet.
    unclaimed: [u64; MOST_COUNTERS],
    /// `None` until a sample has script frames.
    readings: Option<Readings>,
}

pub struct Overflows {
    counters: &'static [Counter],
    threads: FxHashMap<u32, Thread>,
}

impl Thread {
    fn overflow(&mut self, overflow: &mut Overflow, index: usize) {
        let unclaimed = &mut self.unclaimed[index];
        if overflow.weight == 0 {
            overflow.weight = std::mem::take(unclaimed);
        } else if overflow.has_twin && *unclaimed / MOST_PERIODS < overflow.weight {
            *unclaimed = unclaimed.saturating_add(std::mem::take(&mut overflow.weight));
        } else if let Some(readings) = &mut self.readings {
            readings.hold(overflow);
        }
    }

    fn sample(&mut self, snapshot: &Snapshot, answer: &mut dyn FnMut(EventKind)) {
        let readings = self.readings.get_or_insert_default();
        let stack = snapshot.copy().filter(|_| readings.is_waiting()).map(|(_, copy)| copy.current.clone());
        let reading = Reading { weight_ns: 0, walks: snapshot.scripts.clone(), stack: stack.unwrap_or_default() };
        readings.take(&reading, snapshot.origin.is_agent(), answer);
    }

    fn end(self, time_ns: u64, tid: u32, emit: &mut impl FnMut(Event)) {
        let mut answer = |kind| emit(Event::new(time_ns, self.pid, tid, kind));
        for (id, weight) in (0..).zip(self.unclaimed).filter(|&(_, weight)| weight > 0) {
            answer(EventKind::overflow(SampleType::Event(id), weight, None));
        }
        self.readings.into_iter().for_each(|readings| readings.end(&mut answer));
    }
}

impl Overflows {
    pub fn new(counters: &'static [Counter]) -> Self {
        Self { counters, threads: FxHashMap::default() }
    }

    fn thread(&mut self, pid: u32, tid: u32) -> &mut Thread {
        self.threads.entry(tid).or_insert_with(|| Thread { pid, ..Thread::default() })
    }

    /// What it emits comes before the event.
    pub fn observe(&mut self, event: &mut Event, emit: &mut impl FnMut(Event)) {
        let Event { time_ns, pid, tid, .. } = *event;
        match &mut event.kind {
            _ if self.counters.is_empty() => {}
            EventKind::Overflow(overflow) if let SampleType::Event(id) = overflow.sample_type => {
                let Some(counter) = self.counters.get(id as usize) else { return };
                overflow.snapshot.iter_mut().for_each(|snapshot| snapshot.is_late = counter.is_clock());
                self.thread(pid, tid).overflow(overflow, id as usize);
            }
            EventKind::Sample(sample)
                if !sample.snapshot.scripts.is_empty() && sample.snapshot.origin != Origin::Outside =>
            {
                self.thread(pid, tid).sample(&sample.snapshot, &mut |kind| emit(Event::new(time_ns, pid, tid, kind)));
            }
            EventKind::Exec | EventKind::Exit => {
                self.threads.remove(&tid).into_iter().for_each(|thread| thread.end(time_ns, tid, emit));
            }
            _ => {}
        }
    }

    pub fn close(&mut self, time_ns: u64, emit: &mut impl FnMut(Event)) {
        for (tid, thread) in self.threads.drain() {
            thread.end(time_ns, tid, emit);
        }
    }
}
