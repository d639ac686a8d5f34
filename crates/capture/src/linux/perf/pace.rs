//! Switches between a program's two clocks.
//!
//! The kernel cannot change the period of a clock that threads have inherited. So they inherit a slower one too, with
//! shorter copies of the stack, which takes the first one's place while every CPU is crowded.

use crate::feed;
use crate::linux::sys::{self, MILLISECOND, check};
use perf_event_open_sys::ioctls;
use rustc_hash::FxHashMap;
use scoville_events::{Event, EventKind};
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// A crowd has gone once it has not been seen for this long.
const GONE_AFTER_NS: u64 = 300 * MILLISECOND;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pace {
    Off,
    Slow,
    Full,
}

/// One clock, as an event for each CPU.
pub struct Events {
    pub fds: Vec<OwnedFd>,
    pub period_ns: u64,
}

impl Events {
    fn switch(&self, is_on: bool) {
        let request: unsafe fn(i32, u32) -> i32 = if is_on { ioctls::ENABLE } else { ioctls::DISABLE };
        for event in &self.fds {
            // SAFETY: The descriptor is an open perf event, and the requests take no pointers.
            if let Err(error) = check(unsafe { request(event.as_raw_fd(), 0) }) {
                log::info!("cannot switch the perf clock: {error}");
            }
        }
    }
}

pub struct Pacer {
    full: Events,
    slow: Events,
    pub pace: Pace,
    pub set_ns: u64,
    /// By CPU, when it last had a crowd.
    crowded_ns: FxHashMap<u32, u64>,
    was_slow: bool,
}

/// The drainers share it with the sampler, which may be the last to learn of a crowd.
#[derive(Clone)]
pub struct SharedPacer(Arc<Mutex<Pacer>>);

impl SharedPacer {
    pub fn new(full: Events, slow: Events, cpus: impl Iterator<Item = u32>) -> Self {
        let crowded_ns = cpus.map(|cpu| (cpu, 0)).collect();
        Self(Arc::new(Mutex::new(Pacer { full, slow, pace: Pace::Full, set_ns: 0, crowded_ns, was_slow: false })))
    }

    pub fn lock(&self) -> MutexGuard<'_, Pacer> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Pacer {
    pub fn note_crowd(&mut self, cpu: u32, seen_ns: u64, out: &mut Vec<Event>) {
        self.crowded_ns.insert(cpu, seen_ns);
        if self.pace == Pace::Full && self.fitting_pace() == Pace::Slow {
            self.set(Pace::Slow, out);
        }
    }

    /// For a clock that is on.
    pub fn fitting_pace(&self) -> Pace {
        let now_ns = sys::now_ns();
        let is_crowded = self.crowded_ns.values().all(|&seen_ns| seen_ns != 0 && now_ns < seen_ns + GONE_AFTER_NS);
        if is_crowded { Pace::Slow } else { Pace::Full }
    }

    pub fn set(&mut self, pace: Pace, out: &mut Vec<Event>) {
        log::debug!("the perf clock's pace is {pace:?}");
        let before = std::mem::replace(&mut self.pace, pace);
        self.set_ns = sys::now_ns();
        self.full.switch(pace == Pace::Full);
        if (before == Pace::Slow) != (pace == Pace::Slow) {
            self.slow.switch(pace == Pace::Slow);
            let clock = if pace == Pace::Slow { &self.slow } else { &self.full };
            out.push(Event::new(self.set_ns, 0, 0, EventKind::ClockPeriod(clock.period_ns)));
            out.extend((!std::mem::replace(&mut self.was_slow, true)).then(feed::rate_lowered));
        }
    }
}
