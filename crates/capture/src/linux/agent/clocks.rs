//! A perf clock that signals one thread, so that it samples itself.

use crate::Options;
use crate::linux::perf::{Trigger, counted};
use crate::linux::procfs::Status;
use crate::linux::sys::{self, MILLISECOND};
use rustc_hash::FxHashMap;
use scoville_agent::{ReadyThread, SIGNAL};
use scoville_events::{Event, EventKind, SampleType};
use std::sync::LazyLock;

pub const RETRY_NS: u64 = 20 * MILLISECOND;

static OWN_STATUS: LazyLock<Option<Status>> = LazyLock::new(Status::own);

/// Tells the thread that no more signals will come.
struct Promise(ReadyThread);

impl Drop for Promise {
    fn drop(&mut self) {
        self.0.set_has_clock(false);
    }
}

pub struct Armed {
    trigger: Trigger,
    /// The thread's count when the allowance was last topped up.
    answers: u32,
    /// Of page faults and other events, each with the same count.
    counters: Vec<(SampleType, Trigger, u32)>,
    /// See [`Armed::wake`]. It has the time at which to give up.
    waker: Option<(Trigger, u64)>,
    may_wake: bool,
    armed_ns: u64,
    /// How many signals may be sent that have not been answered. It bounds what can queue up.
    allowance: u32,
    /// It comes last, so that it is dropped after the clocks.
    thread: Promise,
}

/// Whether the signal would reach a handler, and find room in the queue. A full queue turns it into SIGIO.
fn can_take_signals(tid: u32, allowance: u32) -> bool {
    let Some(status) = Status::of(tid) else { return false };
    let queue = status.field("SigQ").and_then(|queue| queue.split_once('/'));
    let room = queue.and_then(|(used, most)| most.parse::<u64>().ok()?.checked_sub(used.parse().ok()?));
    // A filter that came by a raw system call may kill the thread for any call of the handler's.
    let has_our_filters = OWN_STATUS.as_ref().is_some_and(|own| {
        ["Seccomp", "Seccomp_filters", "TracerPid"].into_iter().all(|name| own.field(name) == status.field(name))
    });
    has_our_filters
        && status.has_signal("SigCgt", SIGNAL)
        && !status.has_signal("SigBlk", SIGNAL)
        && room.is_some_and(|room| room > 3 * u64::from(allowance))
}

/// Allows as many signals again as have been answered since `earlier`.
fn top_up(trigger: &Trigger, earlier: &mut u32, answers: u32, allowance: u32) {
    let answered = answers.wrapping_sub(*earlier);
    if answered >= allowance / 4 && trigger.allow(answered.min(allowance)).is_ok() {
        *earlier = answers;
    }
}

impl Armed {
    pub fn new(tid: u32, ready: ReadyThread, options: Options) -> Option<Self> {
        let trigger = Trigger::until_exec(tid, options.period_ns(), SIGNAL)
            .inspect_err(|error| log::debug!("thread {tid} can have no clock of its own: {error}"))
            .ok()?;
        let allowance = (options.rate / 4).clamp(64, 1024);
        let mut armed = Self {
            trigger,
            answers: ready.answers(),
            counters: Vec::new(),
            waker: None,
            may_wake: true,
            armed_ns: sys::now_ns(),
            allowance,
            thread: Promise(ready),
        };
        let faults = options.touched.then(|| (SampleType::Touched, Trigger::at_faults_until_exec(tid, SIGNAL)));
        let named = (0..).zip(options.counters).filter(|(_, counter)| counted::may_signal(counter));
        let named =
            named.map(|(id, it)| (SampleType::Event(id), Trigger::at_overflows_until_exec(tid, it, options, SIGNAL)));
        for (counted, trigger) in faults.into_iter().chain(named) {
            armed.counters.extend(trigger.map(|trigger| (counted, trigger, ready.counter_answers(counted))));
        }
        ready.set_counter_fds(|counted| armed.counter(counted).map(Trigger::fd));
        let most_signals = allowance * (armed.counters.len() as u32).max(1);
        // The order matters. An exec from here on removes the clock, one before it has removed the handler, and a
        // process that retires either sees the flag or has withdrawn the thread.
        ready.set_has_clock(true);
        if !(ready.is_still_ready() && can_take_signals(tid, most_signals) && armed.trigger.allow(allowance).is_ok()) {
            return None;
        }
        log::debug!("thread {tid} samples itself, at a clock of its own");
        armed.counters.retain(|(_, trigger, _)| trigger.allow(allowance).is_ok());
        Some(armed)
    }

    /// A clock signals only where it meets user code, which a thread may leave for microseconds at a time. So one that
    /// has not had its first signal gets a much finer clock, for that one signal. Its timer then finds it in the kernel.
    pub fn wake(&mut self, tid: u32) {
        const FINE_PERIOD_NS: u64 = 17_000;
        const LONGEST_NS: u64 = 1000 * MILLISECOND;
        if std::mem::take(&mut self.may_wake) && !self.thread.0.is_served(u64::MAX) {
            let waker = Trigger::until_exec(tid, FINE_PERIOD_NS, SIGNAL).ok();
            // As for the first clock, which an exec since then has removed.
            let may_signal = self.thread.0.is_still_ready() && self.thread.0.was_ready_by(self.armed_ns);
            let waker = waker.filter(|waker| may_signal && can_take_signals(tid, 1) && waker.allow(1).is_ok());
            self.waker = waker.map(|waker| (waker, sys::now_ns() + LONGEST_NS));
        }
    }

    pub fn has_only_a_clock(&self) -> bool {
        self.counters.is_empty()
    }

    pub fn counter(&self, counted: SampleType) -> Option<&Trigger> {
        self.counters.iter().find(|&&(its, ..)| its == counted).map(|(_, trigger, _)| trigger)
    }

    /// False once the thread wants no more signals.
    pub fn top_up(&mut self) -> bool {
        let Promise(thread) = self.thread;
        if !thread.is_still_ready() {
            return false;
        }
        self.waker.take_if(|(_, until_ns)| thread.is_served(u64::MAX) || sys::now_ns() > *until_ns);
        top_up(&self.trigger, &mut self.answers, thread.answers(), self.allowance);
        for (counted, trigger, answers) in &mut self.counters {
            top_up(trigger, answers, thread.counter_answers(*counted), self.allowance);
        }
        true
    }
}

/// With no perf sampler beside the agent: gives each thread a clock at its first sample, which its timer takes.
pub struct OwnClocks {
    options: Options,
    /// Without a clock, the time at which to try again.
    threads: FxHashMap<u32, Result<Armed, u64>>,
}

impl OwnClocks {
    pub fn new(options: Options) -> Self {
        Self { options, threads: FxHashMap::default() }
    }

    pub fn observe(&mut self, &Event { pid, tid, ref kind, .. }: &Event, threads: &super::Threads) {
        match kind {
            EventKind::Sample(_) => self.arm(tid, threads.entry(pid, tid)),
            EventKind::Exit | EventKind::Exec => _ = self.threads.remove(&tid),
            _ => {}
        }
    }

    pub fn arm(&mut self, tid: u32, ready: Option<ReadyThread>) {
        let (clock, now_ns) = (self.threads.entry(tid).or_insert(Err(0)), sys::now_ns());
        if let Some(ready) = ready.filter(|_| matches!(*clock, Err(retry_ns) if now_ns >= retry_ns)) {
            *clock = Armed::new(tid, ready, self.options).ok_or(now_ns + RETRY_NS);
        }
    }

    pub fn maintain(&mut self) {
        self.threads.retain(|_, clock| clock.as_mut().map_or(true, Armed::top_up));
    }
}
