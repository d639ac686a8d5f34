//! Beside perf events: has a thread sample itself if it runs an interpreter, or if perf's copy of its stack is too small.
//!
//! Such a thread gets a perf clock of its own, which sends it the agent's signal. From its first signal on it is
//! served: its own samples stand for its time, and those of the program's perf clock become bare ticks. That clock
//! costs as much as a sample, so it is switched off while every thread is served.

use super::clocks::{Armed, RETRY_NS};
use super::kernel_stacks::KernelStacks;
use super::setup::Abilities;
use super::threads::Threads;
use crate::linux::perf::Clock;
use crate::linux::sys::{self, MILLISECOND};
use crate::{Options, Sampler};
use rustc_hash::FxHashMap;
use scoville_events::{Command, Event, EventKind, Origin, Sample, State};

/// The program's clock stays on for this long after it was last needed.
const LINGER_NS: u64 = 50 * MILLISECOND;
/// A served thread that runs for this much longer than a period with no sample has lost its signal.
const SILENCE_NS: u64 = 80 * MILLISECOND;
/// With more threads than this that are not served, the program's clock stays on.
const MOST_IDLE_TRIGGERS: usize = 64;
/// A thread that needs the agent and has none is reported after this many samples.
const SAMPLES_TO_REPORT: u32 = 20;

#[derive(Default)]
struct Thread {
    is_insisted: bool,
    armed: Option<Armed>,
    retry_ns: u64,
    unserved_samples: u32,
    running_since_ns: Option<u64>,
    /// Since its last sample of its own: how long it has run, and how much of that perf saw in user code.
    silent_ns: u64,
    unanswered_ns: u64,
    kernel_stacks: KernelStacks,
}

pub struct Takeover {
    period_ns: u64,
    options: Options,
    has_triggers: bool,
    sees_kernel: bool,
    threads: FxHashMap<u32, Thread>,
    clock: Clock,
    /// `None` after an exec, which switches it on for one process.
    is_clock_on: Option<bool>,
    clock_needed_ns: u64,
    /// The agent's samples of the kernel, less a tenth of all its others. It rises where the kernel takes more.
    kernel_excess_ns: u64,
}

impl Takeover {
    pub fn new(options: Options, abilities: Abilities, clock: Clock, sees_kernel: bool) -> Self {
        Self {
            period_ns: options.period_ns(),
            options,
            has_triggers: abilities.has_triggers,
            sees_kernel,
            threads: FxHashMap::default(),
            clock,
            is_clock_on: Some(true),
            clock_needed_ns: sys::now_ns(),
            kernel_excess_ns: 0,
        }
    }

    fn wants(&self, pid: u32, tid: u32, threads: &Threads) -> bool {
        self.options.sampler == Sampler::Agent
            || threads.has_interpreter(pid)
            || self.threads.get(&tid).is_some_and(|thread| thread.is_insisted)
    }

    fn arm(&mut self, pid: u32, tid: u32, threads: &Threads) {
        let (thread, now_ns) = (self.threads.entry(tid).or_default(), sys::now_ns());
        if thread.armed.is_some() || now_ns < thread.retry_ns {
            return;
        }
        let Some(ready) = threads.ask_to_serve(pid, tid).filter(|_| self.has_triggers) else { return };
        thread.retry_ns = now_ns + RETRY_NS;
        thread.armed = Armed::new(tid, ready, self.options);
    }

    pub fn obey(&mut self, command: &Command, threads: &Threads) {
        match *command {
            Command::ReadScripts { pid, .. } => self.arm(pid, pid, threads),
            Command::TakeOver { pid, tid } if threads.all().any(|thread| thread == (pid, tid)) => {
                self.threads.entry(tid).or_default().is_insisted = true;
                self.arm(pid, tid, threads);
            }
            _ => {}
        }
    }

    pub fn observe(&mut self, event: &mut Event, threads: &mut Threads, out: &mut Vec<Event>) {
        let Event { time_ns, pid, tid, .. } = *event;
        match &mut event.kind {
            EventKind::Sample(sample) => match sample.snapshot.origin {
                Origin::Clock { cpu } => {
                    if self.on_perf_sample(sample, (time_ns, pid, tid), threads, out) {
                        event.kind = EventKind::Tick { cpu };
                    }
                }
                _ => self.on_own_sample(sample, (time_ns, pid, tid), threads, out),
            },
            EventKind::Touch(touch)
                if touch.snapshot.as_ref().is_some_and(|snapshot| snapshot.origin == Origin::Fault) =>
            {
                let armed = self.threads.get(&tid).and_then(|thread| thread.armed.as_ref());
                if armed.is_some_and(Armed::counts_faults) {
                    touch.snapshot = None;
                } else if self.wants(pid, tid, threads) {
                    self.arm(pid, tid, threads);
                }
            }
            EventKind::Switch { cpu: Some(_), state } if let Some(thread) = self.threads.get_mut(&tid) => {
                let since_ns =
                    std::mem::replace(&mut thread.running_since_ns, (*state == State::Running).then_some(time_ns));
                thread.silent_ns += since_ns.map_or(0, |since_ns| time_ns.saturating_sub(since_ns));
            }
            EventKind::Start { .. } if !threads.entry(pid, tid).is_some_and(|thread| thread.is_served(u64::MAX)) => {
                self.clock_needed_ns = time_ns;
            }
            EventKind::Exec => {
                self.threads.remove(&tid);
                self.is_clock_on = self.is_clock_on.filter(|&is_on| is_on);
                self.clock_needed_ns = time_ns;
            }
            EventKind::Exit => _ = self.threads.remove(&tid),
            _ => {}
        }
    }

    /// Returns whether the thread's own samples stand in for this one.
    fn on_perf_sample(
        &mut self,
        sample: &Sample,
        (time_ns, pid, tid): (u64, u32, u32),
        threads: &Threads,
        out: &mut Vec<Event>,
    ) -> bool {
        let (ready, is_in_kernel) = (threads.entry(pid, tid), !sample.snapshot.kernel.is_empty());
        if self.wants(pid, tid, threads) {
            self.arm(pid, tid, threads);
        }
        let longest_silence_ns = SILENCE_NS + 4 * self.period_ns;
        if let Some(ready) = ready.filter(|ready| ready.is_served(time_ns)) {
            let thread = self.threads.entry(tid).or_default();
            if is_in_kernel && ready.is_timed(time_ns) {
                thread.kernel_stacks.keep(&sample.snapshot);
                return true;
            }
            if !is_in_kernel {
                thread.unanswered_ns += sample.weight;
                if thread.unanswered_ns < longest_silence_ns {
                    return true;
                }
            }
        }
        self.clock_needed_ns = time_ns;
        if let Some(thread) = self.threads.get_mut(&tid).filter(|_| ready.is_none() && !is_in_kernel) {
            thread.unserved_samples = thread.unserved_samples.saturating_add(1);
            if thread.unserved_samples == SAMPLES_TO_REPORT {
                let loss = if threads.has_interpreter(pid) {
                    "its script frames are missing"
                } else {
                    "its stacks are only as deep as perf copies them"
                };
                out.push(threads.unavailable(pid, loss));
            }
        }
        false
    }

    fn on_own_sample(
        &mut self,
        sample: &mut Sample,
        at @ (time_ns, pid, tid): (u64, u32, u32),
        threads: &Threads,
        out: &mut Vec<Event>,
    ) {
        /// Up to this much is forgiven, so that a stray tick in the kernel does not switch the clock on.
        const KERNEL_SLACK_NS: u64 = 30 * MILLISECOND;
        if !threads.entry(pid, tid).is_some_and(|thread| thread.is_served(time_ns)) {
            return;
        }
        self.arm(pid, tid, threads);
        let thread = self.threads.entry(tid).or_default();
        (thread.silent_ns, thread.unanswered_ns, thread.running_since_ns) = (0, 0, Some(time_ns));
        if sample.snapshot.is_in_kernel {
            self.kernel_excess_ns = (self.kernel_excess_ns + sample.weight).min(2 * KERNEL_SLACK_NS);
        } else {
            self.kernel_excess_ns = self.kernel_excess_ns.saturating_sub(sample.weight / 10);
        }
        // Only the program's clock can tell the kernel's functions.
        if self.sees_kernel && self.kernel_excess_ns > KERNEL_SLACK_NS {
            self.clock_needed_ns = time_ns;
        }
        thread.kernel_stacks.share(sample, at, out);
    }

    /// Tops up each clock's allowance, and switches the program's clock.
    pub fn maintain(&mut self, threads: &Threads) {
        let now_ns = sys::now_ns();
        for thread in self.threads.values_mut() {
            let running_ns = thread.running_since_ns.map_or(0, |since_ns| now_ns.saturating_sub(since_ns));
            if thread.silent_ns + running_ns > SILENCE_NS + 4 * self.period_ns {
                // perf's samples count from the first that comes.
                thread.unanswered_ns = thread.unanswered_ns.max(thread.silent_ns + running_ns);
                (self.clock_needed_ns, thread.silent_ns) = (now_ns, 0);
            }
            if thread.armed.take_if(|armed| !armed.top_up()).is_some() {
                self.clock_needed_ns = now_ns;
            }
        }
        let mut is_needed = now_ns < self.clock_needed_ns + LINGER_NS + 2 * self.period_ns;
        if !is_needed && self.is_clock_on != Some(false) && !self.serve_the_rest(threads) {
            (is_needed, self.clock_needed_ns) = (true, now_ns);
        }
        if self.is_clock_on.replace(is_needed) != Some(is_needed) {
            self.clock.switch(is_needed);
        }
    }

    /// Gives the idle threads clocks of their own, so that none wakes unseen. False if that cannot be done, or is not
    /// worth doing.
    fn serve_the_rest(&mut self, threads: &Threads) -> bool {
        if !self.threads.values().any(|thread| thread.armed.is_some()) {
            return false;
        }
        let is_served = |pid, tid| {
            threads.entry(pid, tid).is_some_and(|thread| thread.is_served(u64::MAX) && thread.is_timed(u64::MAX))
        };
        let rest: Vec<_> = threads.all().filter(|&(pid, tid)| !is_served(pid, tid)).collect();
        if rest.len() > MOST_IDLE_TRIGGERS || rest.iter().any(|&(pid, tid)| threads.entry(pid, tid).is_none()) {
            return false;
        }
        rest.into_iter().all(|(pid, tid)| {
            self.arm(pid, tid, threads);
            self.threads.get(&tid).is_some_and(|thread| thread.armed.is_some())
        })
    }
}
