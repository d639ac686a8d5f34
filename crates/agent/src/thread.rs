//! A thread's entry in the channel, as scoville uses it.

use crate::shared::layout::{COUNTERS, ThreadEntry};
use crate::shared::stack::Plan;
use scoville_events::{InterpreterId, MOST_COUNTERS, SampleType};
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};

const _: () = assert!(COUNTERS == 1 + MOST_COUNTERS);

/// What each of a thread's counters counts.
pub fn counted_types() -> impl Iterator<Item = SampleType> {
    [SampleType::Touched].into_iter().chain((0..).map(SampleType::Event)).take(COUNTERS)
}

#[derive(Clone, Copy)]
pub struct ReadyThread {
    entry: &'static ThreadEntry,
    owner: u64,
}

impl ReadyThread {
    pub(crate) fn of(entry: &'static ThreadEntry, pid: u32, tid: u32) -> Option<Self> {
        Some(Self { entry, owner: u64::from(pid) << 32 | u64::from(tid) }).filter(|thread| thread.is_still_ready())
    }

    pub fn is_still_ready(self) -> bool {
        self.entry.owner.load(SeqCst) == self.owner
    }

    /// For a thread that has ended or runs another program. It leaves an entry that was made after `time_ns`.
    pub fn withdraw(self, time_ns: u64) {
        if self.was_ready_by(time_ns) {
            let _ = self.entry.owner.compare_exchange(self.owner, 0, SeqCst, SeqCst);
        }
    }

    pub fn was_ready_by(self, time_ns: u64) -> bool {
        self.entry.ready_ns.load(SeqCst) <= time_ns
    }

    pub fn thread_pointer(self) -> u64 {
        self.entry.thread_pointer.load(Relaxed)
    }

    /// Whether its own samples stand for its time in the kernel at this time.
    pub fn is_timed(self, time_ns: u64) -> bool {
        (1..=time_ns).contains(&self.entry.timed_ns.load(Relaxed))
    }

    /// Whether they stand for its time in user code.
    pub fn is_served(self, time_ns: u64) -> bool {
        (1..=time_ns).contains(&self.entry.served_ns.load(Relaxed))
    }

    /// How many signals of its perf clock it has had. The count starts anywhere, and wraps.
    pub fn answers(self) -> u32 {
        self.entry.answers.load(Relaxed)
    }

    /// The same for one of its counters.
    pub fn counter_answers(self, counted: SampleType) -> u32 {
        let mut answers = counted_types().zip(&self.entry.counter_answers);
        answers.find(|&(its, _)| its == counted).map_or(0, |(_, answers)| answers.load(Relaxed))
    }

    pub fn set_counter_fds(self, fd_of: impl Fn(SampleType) -> Option<i32>) {
        for (counted, fd) in counted_types().zip(&self.entry.counter_fds) {
            fd.store(fd_of(counted).unwrap_or(0) as u32, SeqCst);
        }
    }

    /// A process that retires waits for this to be false.
    pub fn set_has_clock(self, has_clock: bool) {
        self.entry.has_clock.store(has_clock.into(), SeqCst);
    }

    /// From its next signal on, it samples its time in user code, and walks these interpreters.
    pub fn ask_to_serve(self, interpreters: &[InterpreterId]) {
        for (word, id) in self.entry.interpreters.iter().zip(interpreters) {
            word.store(id.0.wrapping_add(1), Release);
        }
        self.entry.should_serve.store(1, Release);
    }

    pub fn set_plan(self, plan: &Plan) {
        self.entry.guess.store(plan.guess as u32, Relaxed);
        self.entry.has_other_stack.store(plan.has_other_stack.into(), Relaxed);
        self.entry.left_out[0].store(plan.left_out.start, Relaxed);
        self.entry.left_out[1].store(plan.left_out.end, Relaxed);
    }
}
