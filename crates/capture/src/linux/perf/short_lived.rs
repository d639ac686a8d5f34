//! A new thread's clock starts a whole period, so one that ends sooner is never sampled. While such threads take a
//! real share of the time, whoever starts them gets a second, finer clock, which they inherit.
//!
//! Its samples count for a thread in place of the ordinary ones, until it has run for two periods. The kernel lets a
//! thread trade clocks with those that it starts, so the starter has only the fine samples too.

use rustc_hash::{FxHashMap, FxHashSet};
use scoville_events::{Event, EventKind, Origin, State};

const FINER_BY: u64 = 8;
/// Each sample takes about 10 us from its thread.
const SHORTEST_PERIOD_NS: u64 = 100_000;
const REVIEW_EVERY_NS: u64 = 10_000_000;
/// What a review has seen counts for one part in this many less at each later one.
const MEMORY: u64 = 16;
/// The clock starts when short threads take one part in this many of the time, and stops when they take far less.
const START_AT: u64 = 8;
const STOP_AT: u64 = 32;
/// Fewer periods than this of their time are not worth a clock.
const LEAST_PERIODS: u64 = 4;
const MOST_CREATORS: usize = 16;

#[derive(Default)]
struct Thread {
    pid: u32,
    /// The nearest thread that led to it and has been sampled, or that was there from the start. 0 for one of those.
    creator: u32,
    running_since_ns: Option<u64>,
    ran_ns: u64,
    is_sampled: bool,
    /// Since when it has had the fine clock, and passed it on.
    fine_since_ns: Option<u64>,
    counts_fine_samples: bool,
    owns_fine_clock: bool,
}

pub enum Wish {
    /// For these threads.
    Start(Vec<u32>),
    Stop,
}

pub struct ShortLived {
    period_ns: u64,
    pub fine_period_ns: u64,
    threads: FxHashMap<u32, Thread>,
    /// Processes whose perf samples would lack their script frames.
    pub ignored: FxHashSet<u32>,
    creators: FxHashSet<u32>,
    clocks: usize,
    /// The recent CPU time of all threads, and of the short ones.
    all_ns: u64,
    short_ns: u64,
    review_ns: u64,
}

impl ShortLived {
    /// `None` where the ordinary clock is fine enough.
    pub fn new(period_ns: u64) -> Option<Self> {
        let fine_period_ns = (period_ns / FINER_BY).max(SHORTEST_PERIOD_NS);
        let (threads, ignored, creators, clocks, all_ns, short_ns, review_ns) = Default::default();
        (2 * fine_period_ns <= period_ns).then_some(Self {
            period_ns,
            fine_period_ns,
            threads,
            ignored,
            creators,
            clocks,
            all_ns,
            short_ns,
            review_ns,
        })
    }

    /// Whether its fine samples are sure to be dropped.
    pub fn is_old(&self, tid: u32) -> bool {
        self.threads.get(&tid).is_some_and(|thread| !thread.counts_fine_samples)
    }

    pub fn observe(&mut self, event: &mut Event, out: &mut Vec<Event>) {
        let Event { time_ns, pid, tid, .. } = *event;
        match event.kind {
            EventKind::Start { parent_pid, parent_tid } => {
                self.ignored.extend(self.ignored.contains(&parent_pid).then_some(pid));
                if self.start((pid, tid), parent_tid, time_ns) {
                    out.push(Event::new(time_ns, pid, tid, EventKind::FineClock(Some(self.fine_period_ns))));
                }
            }
            EventKind::Exec => {
                self.ignored.remove(&pid);
                self.threads.entry(tid).or_insert(Thread { pid, ..Thread::default() });
            }
            EventKind::Switch { cpu: Some(_), state } => {
                self.switch(tid, (state == State::Running).then_some(time_ns), time_ns)
            }
            EventKind::Sample(ref sample) if matches!(sample.snapshot.origin, Origin::Clock { .. }) => {
                let thread = self.threads.entry(tid).or_insert(Thread { pid, ..Thread::default() });
                let is_fine = sample.weight == self.fine_period_ns;
                let counts = is_fine == thread.counts_fine_samples;
                let ran_ns =
                    thread.ran_ns + thread.running_since_ns.map_or(0, |since_ns| time_ns.saturating_sub(since_ns));
                if !is_fine && (counts || ran_ns >= 2 * self.period_ns) {
                    (thread.is_sampled, thread.counts_fine_samples) = (true, thread.owns_fine_clock);
                }
                if !counts {
                    event.kind = EventKind::FineClock(thread.counts_fine_samples.then_some(self.fine_period_ns));
                }
            }
            EventKind::Exit => {
                self.switch(tid, None, time_ns);
                if let Some(thread) = self.threads.remove(&tid).filter(|_| !self.ignored.contains(&pid)) {
                    self.end(&thread);
                }
            }
            _ => {}
        }
    }

    /// Returns whether the thread has inherited the fine clock.
    fn start(&mut self, (pid, tid): (u32, u32), parent_tid: u32, time_ns: u64) -> bool {
        if self.threads.contains_key(&tid) {
            return false;
        }
        let parent = self.threads.get(&parent_tid);
        let creator =
            parent.filter(|parent| !parent.is_sampled && parent.creator != 0).map_or(parent_tid, |it| it.creator);
        let fine_since_ns = parent.and_then(|parent| parent.fine_since_ns).filter(|&since_ns| since_ns < time_ns);
        let counts_fine_samples = fine_since_ns.is_some();
        self.threads.insert(tid, Thread { pid, creator, fine_since_ns, counts_fine_samples, ..Thread::default() });
        counts_fine_samples
    }

    fn switch(&mut self, tid: u32, running_since_ns: Option<u64>, time_ns: u64) {
        let Some(thread) = self.threads.get_mut(&tid) else { return };
        let since_ns = std::mem::replace(&mut thread.running_since_ns, running_since_ns);
        let ran_ns = since_ns.map_or(0, |since_ns| time_ns.saturating_sub(since_ns));
        thread.ran_ns += ran_ns;
        self.all_ns += ran_ns;
    }

    fn end(&mut self, thread: &Thread) {
        if thread.creator != 0 && thread.ran_ns < 2 * self.period_ns {
            self.short_ns += thread.ran_ns;
            self.creators.insert(thread.creator);
        }
    }

    /// Call it after each round of events.
    pub fn review(&mut self, now_ns: u64, out: &mut Vec<Event>) -> Option<Wish> {
        if now_ns < self.review_ns {
            return None;
        }
        self.review_ns = now_ns + REVIEW_EVERY_NS;
        let running: Vec<u32> =
            self.threads.iter().filter(|(_, thread)| thread.running_since_ns.is_some()).map(|(&tid, _)| tid).collect();
        running.into_iter().for_each(|tid| self.switch(tid, Some(now_ns), now_ns));
        let (all_ns, short_ns, creators) = (self.all_ns, self.short_ns, std::mem::take(&mut self.creators));
        (self.all_ns, self.short_ns) = (all_ns - all_ns.div_ceil(MEMORY), short_ns - short_ns.div_ceil(MEMORY));
        if self.clocks > 0 && (short_ns * STOP_AT < all_ns || short_ns < self.fine_period_ns) {
            self.clocks = 0;
            for (&tid, thread) in &mut self.threads {
                if std::mem::take(&mut thread.counts_fine_samples) {
                    out.push(Event::new(now_ns, thread.pid, tid, EventKind::FineClock(None)));
                }
                (thread.fine_since_ns, thread.owns_fine_clock) = (None, false);
            }
            return Some(Wish::Stop);
        }
        if short_ns * START_AT < all_ns || short_ns < LEAST_PERIODS * self.period_ns {
            return None;
        }
        let lacks_clock = |tid: &u32| self.threads.get(tid).is_some_and(|thread| thread.fine_since_ns.is_none());
        Some(Wish::Start(creators.into_iter().filter(lacks_clock).take(MOST_CREATORS - self.clocks).collect()))
    }

    pub fn note_clock(&mut self, tid: u32, now_ns: u64, out: &mut Vec<Event>) {
        let Some(thread) = self.threads.get_mut(&tid) else { return };
        thread.fine_since_ns = Some(now_ns);
        if !self.ignored.contains(&thread.pid) {
            (thread.owns_fine_clock, thread.counts_fine_samples) = (true, true);
            out.push(Event::new(now_ns, thread.pid, tid, EventKind::FineClock(Some(self.fine_period_ns))));
        }
        self.clocks += 1;
    }
}
