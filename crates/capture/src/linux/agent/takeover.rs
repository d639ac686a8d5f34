//! Beside perf events: has a thread sample itself, once it is known to need the agent and has run for a while.
//!
//! It needs the agent if it runs an interpreter, if perf's copy of its stack is too small, or if it spends much time in
//! the kernel, where an ordinary user gets no perf samples. No other thread is ever sent a signal.
//!
//! Such a thread gets a perf clock of its own, which sends it the agent's signal. From its first signal on it is
//! served: its own samples stand for its time, and those of the program's perf clock become bare ticks. That clock
//! costs as much as a sample, so it is switched off while no other thread runs.
//!
//! A clock that one thread has to itself is set anew at each of its switches, which a virtual machine makes very costly.
//! So in a storm of switches the thread gives its clock up, and its timer alone samples it.

use super::abilities::Abilities;
use super::brief::BriefPrograms;
use super::clocks::{Armed, RETRY_NS};
use super::kernel_stacks::KernelStacks;
use super::threads::Threads;
use crate::linux::perf::Clock;
use crate::linux::procfs;
use crate::linux::sys::{self, MILLISECOND};
use crate::{Options, Sampler};
use rustc_hash::FxHashMap;
use scoville_agent::{QUIET_AFTER_EXEC_NS, QUIET_AFTER_FORK_NS};
use scoville_events::{Command, Event, EventKind, Origin, Sample, State};
use scoville_profile::Finding;

/// The program's clock stays on for this long after it was last needed.
const LINGER_NS: u64 = 50 * MILLISECOND;
/// A served thread that runs for this much longer than a period with no sample has lost its signal.
const SILENCE_NS: u64 = 80 * MILLISECOND;
/// With more threads than this that are not served, the program's clock stays on.
const MOST_IDLE_THREADS: usize = 64;
/// A thread that needs the agent and has none is reported after this many samples.
const SAMPLES_TO_REPORT: u32 = 20;
/// Much time in the kernel is one part in this many of a thread's time, and at least so long.
const KERNEL_SHARE: u64 = 20;
const LEAST_KERNEL_NS: u64 = 10 * MILLISECOND;
/// A storm begins when a thread gets on a CPU this often in a millisecond, and ends at half of that.
const STORM_TURNS: u64 = 16;
const STORM_REVIEW_NS: u64 = 15 * MILLISECOND;

#[derive(Default)]
struct Thread {
    pid: u32,
    /// For its deep stacks, or its time in the kernel.
    needs_agent: bool,
    armed: Option<Armed>,
    retry_ns: u64,
    unserved_samples: u32,
    running_since_ns: Option<u64>,
    /// Since its start, or its exec.
    ran_ns: u64,
    /// How much longer it must run before it may be sent a signal.
    quiet_ns: u64,
    /// It has run while no clock sampled it, so it may do so again.
    was_missed: bool,
    /// Its run time less its samples, as far as that is more than the usual share of the kernel.
    unsampled_ns: u64,
    /// By the kernel's account at the last check: its time in user code, and in the kernel.
    checked_ns: (u64, u64),
    /// Since its last sample of its own: how long it has run, and how much of that perf saw in user code.
    silent_ns: u64,
    unanswered_ns: u64,
    kernel_stacks: KernelStacks,
    /// How often it has got on a CPU since the last review of storms.
    turns: u64,
    /// It is in a storm, and has given its clock up.
    is_on_its_timer: bool,
}

impl Thread {
    fn run_until(&mut self, time_ns: u64) {
        let Some(since_ns) = &mut self.running_since_ns else { return };
        let ran_ns = time_ns.saturating_sub(*since_ns);
        *since_ns += ran_ns;
        self.quiet_ns = self.quiet_ns.saturating_sub(ran_ns);
        self.unsampled_ns += ran_ns;
        self.silent_ns += ran_ns;
        self.ran_ns += ran_ns;
    }

    /// Missing samples may also be time that a virtual machine's host took, so the kernel is asked.
    fn check_kernel_time(&mut self, tid: u32) {
        if self.unsampled_ns < LEAST_KERNEL_NS {
            return;
        }
        let Some((user_ns, kernel_ns)) = procfs::user_and_kernel_ns(tid) else { return };
        let (in_user_ns, in_kernel_ns) =
            (user_ns.saturating_sub(self.checked_ns.0), kernel_ns.saturating_sub(self.checked_ns.1));
        if in_kernel_ns >= LEAST_KERNEL_NS.max(in_user_ns / KERNEL_SHARE) {
            self.needs_agent = true;
        } else if in_user_ns > KERNEL_SHARE * LEAST_KERNEL_NS {
            self.checked_ns = (user_ns, kernel_ns);
        }
        self.unsampled_ns = LEAST_KERNEL_NS / 2;
    }
}

fn storm_finding() -> Event {
    let message = format!(
        "Some threads switched more than {STORM_TURNS},000 times a second. So as not to slow them down, scoville then \
         sampled them only at the kernel's tick, {} times a second.",
        1_000_000_000 / Abilities::tick_ns().max(1)
    );
    Event::finding(Finding::new("rate-lowered", message))
}

pub struct Takeover {
    period_ns: u64,
    options: Options,
    has_triggers: bool,
    sees_kernel: bool,
    threads: FxHashMap<u32, Thread>,
    /// Every event up to this time has been observed.
    observed_ns: u64,
    clock: Clock,
    clock_needed_ns: u64,
    /// The agent's samples of the kernel, less a tenth of all its others. It rises where the kernel takes more.
    kernel_excess_ns: u64,
    storms_reviewed_ns: u64,
    has_had_storm: bool,
    /// Not where the agent has more to do than to stand in for perf.
    brief: Option<BriefPrograms>,
}

impl Takeover {
    pub fn new(options: Options, abilities: Abilities, clock: Clock, sees_kernel: bool) -> Self {
        Self {
            period_ns: options.period_ns(),
            options,
            has_triggers: abilities.has_triggers,
            sees_kernel,
            threads: FxHashMap::default(),
            observed_ns: 0,
            clock,
            clock_needed_ns: sys::now_ns(),
            kernel_excess_ns: 0,
            storms_reviewed_ns: 0,
            has_had_storm: false,
            brief: (options.sampler == Sampler::Auto && !options.heap).then(BriefPrograms::default),
        }
    }

    fn wants(&self, tid: u32, threads: &Threads) -> bool {
        self.threads.get(&tid).is_some_and(|thread| {
            self.options.sampler == Sampler::Agent || thread.needs_agent || threads.has_interpreter(thread.pid)
        })
    }

    fn arm_if_wanted(&mut self, tid: u32, threads: &Threads) {
        let is_wanted = self.wants(tid, threads);
        let lacks_clock = |thread: &&mut Thread| is_wanted && thread.armed.is_none() && !thread.is_on_its_timer;
        let Some(thread) = self.threads.get_mut(&tid).filter(lacks_clock) else { return };
        let now_ns = sys::now_ns();
        // A process that has got ready since the last event may be another program by now.
        let is_known = threads.entry(thread.pid, tid).is_some_and(|ready| ready.was_ready_by(self.observed_ns));
        if thread.quiet_ns > 0 || now_ns < thread.retry_ns || (tid == thread.pid && !is_known) {
            return;
        }
        let Some(ready) = threads.ask_to_serve(thread.pid, tid).filter(|_| self.has_triggers) else { return };
        (thread.retry_ns, thread.silent_ns) = (now_ns + RETRY_NS, 0);
        thread.armed = Armed::new(tid, ready, self.options);
    }

    pub fn obey(&mut self, command: &Command, threads: &Threads) {
        match *command {
            Command::ReadScripts { pid, .. } => self.arm_if_wanted(pid, threads),
            Command::TakeOver { tid, .. } if let Some(thread) = self.threads.get_mut(&tid) => {
                thread.needs_agent = true;
                self.arm_if_wanted(tid, threads);
            }
            _ => {}
        }
    }

    pub fn observe(&mut self, event: &mut Event, threads: &mut Threads, out: &mut Vec<Event>) {
        let Event { time_ns, pid, tid, .. } = *event;
        self.observed_ns = self.observed_ns.max(time_ns);
        self.clock.observe(event);
        let mut ran_ns = 0;
        if let Some(thread) = self.threads.get_mut(&tid) {
            thread.run_until(time_ns);
            ran_ns = thread.ran_ns;
        }
        if let Some(brief) = &mut self.brief {
            brief.observe(event, ran_ns, threads);
        }
        let is_served = || threads.entry(pid, tid).is_some_and(|thread| thread.is_served(u64::MAX));
        match &mut event.kind {
            EventKind::Sample(sample) => match sample.snapshot.origin {
                Origin::Clock { cpu } => {
                    if self.on_perf_sample(sample, (time_ns, pid, tid), threads, out) {
                        event.kind = EventKind::Tick { cpu };
                    }
                }
                _ => self.on_own_sample(sample, (time_ns, pid, tid), threads, out),
            },
            EventKind::Overflow(overflow)
                if overflow.snapshot.as_ref().is_some_and(|snapshot| snapshot.origin == Origin::OVERFLOW) =>
            {
                let armed = self.threads.get(&tid).and_then(|thread| thread.armed.as_ref());
                if armed.and_then(|armed| armed.counter(overflow.sample_type)).is_some() {
                    // The thread's own counter does not count in the kernel.
                    overflow.has_twin = overflow.snapshot.as_ref().is_some_and(|snapshot| snapshot.kernel.is_empty());
                } else {
                    self.arm_if_wanted(tid, threads);
                }
            }
            EventKind::Switch { cpu: Some(_), state } => {
                let thread = self.threads.entry(tid).or_insert_with(|| Thread { pid, ..Thread::default() });
                thread.running_since_ns = (*state == State::Running).then_some(time_ns);
                thread.turns += u64::from(*state == State::Running);
                if thread.armed.is_none() && !is_served() {
                    thread.was_missed |= self.clock.is_off();
                    self.clock_needed_ns = time_ns;
                }
            }
            EventKind::Start { .. } => {
                let quiet_ns = if pid == tid { QUIET_AFTER_FORK_NS } else { 0 };
                self.threads.insert(tid, Thread { pid, quiet_ns, ..Thread::default() });
                if !is_served() {
                    self.clock_needed_ns = time_ns;
                }
            }
            EventKind::Exec => {
                let (quiet_ns, running_since_ns) = (QUIET_AFTER_EXEC_NS, Some(time_ns));
                self.threads.insert(tid, Thread { pid, quiet_ns, running_since_ns, ..Thread::default() });
                self.clock_needed_ns = time_ns;
            }
            EventKind::Exit => _ = self.threads.remove(&tid),
            _ => {}
        }
    }

    pub fn forget_process(&mut self, pid: u32) {
        self.threads.retain(|_, thread| thread.pid != pid);
        self.brief.iter_mut().for_each(|brief| brief.forget_process(pid));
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
        self.arm_if_wanted(tid, threads);
        let is_wanted = self.wants(tid, threads);
        let thread = self.threads.entry(tid).or_insert_with(|| Thread { pid, ..Thread::default() });
        thread.unsampled_ns = thread.unsampled_ns.saturating_sub(sample.weight + sample.weight / KERNEL_SHARE);
        if let Some(ready) = ready.filter(|ready| ready.is_served(time_ns)) {
            if is_in_kernel && ready.is_timed(time_ns) {
                thread.kernel_stacks.keep(&sample.snapshot);
                return true;
            }
            if !is_in_kernel {
                thread.unanswered_ns += sample.weight;
                if thread.unanswered_ns < SILENCE_NS + 4 * self.period_ns {
                    return true;
                }
            }
        }
        self.clock_needed_ns = time_ns;
        if is_wanted && ready.is_none() && !is_in_kernel {
            thread.unserved_samples = thread.unserved_samples.saturating_add(1);
            if thread.unserved_samples == SAMPLES_TO_REPORT {
                let loss =
                    "its stacks are only as deep as perf copies them, and its time in the kernel may have no line";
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
        self.arm_if_wanted(tid, threads);
        let Some(thread) = self.threads.get_mut(&tid) else { return };
        (thread.silent_ns, thread.unanswered_ns) = (0, 0);
        if sample.snapshot.is_in_kernel {
            self.kernel_excess_ns = (self.kernel_excess_ns + sample.weight).min(2 * KERNEL_SLACK_NS);
        } else {
            self.kernel_excess_ns = self.kernel_excess_ns.saturating_sub(sample.weight / 10);
        }
        // Only the program's clock can tell the kernel's functions.
        if self.sees_kernel && self.kernel_excess_ns > KERNEL_SLACK_NS && !thread.is_on_its_timer {
            self.clock_needed_ns = time_ns;
        }
        thread.kernel_stacks.share(sample, at, out);
    }

    /// Arms the threads that give no perf samples, tops up each clock's allowance, and switches the program's clock.
    pub fn maintain(&mut self, observed_ns: u64, threads: &Threads, out: &mut Vec<Event>) {
        let (now_ns, mut unarmed) = (sys::now_ns(), Vec::new());
        self.observed_ns = self.observed_ns.max(observed_ns);
        self.review_storms(threads, out);
        for (&tid, thread) in &mut self.threads {
            thread.run_until(observed_ns);
            // A timer that has fallen silent cannot be relied on.
            thread.is_on_its_timer &= thread.silent_ns <= SILENCE_NS + 4 * self.period_ns;
            if thread.is_on_its_timer {
                continue;
            }
            let Some(armed) = &mut thread.armed else {
                if !self.sees_kernel && !thread.needs_agent {
                    thread.check_kernel_time(tid);
                }
                if std::mem::take(&mut thread.silent_ns) > 0 {
                    unarmed.push(tid);
                }
                continue;
            };
            if thread.silent_ns > 4 * self.period_ns {
                armed.wake(tid);
            }
            if thread.silent_ns > SILENCE_NS + 4 * self.period_ns {
                // perf's samples count from the first that comes.
                thread.unanswered_ns = thread.unanswered_ns.max(thread.silent_ns);
                (self.clock_needed_ns, thread.silent_ns) = (now_ns, 0);
            }
            if thread.armed.take_if(|armed| !armed.top_up()).is_some() {
                self.clock_needed_ns = now_ns;
            }
        }
        for tid in unarmed {
            self.arm_if_wanted(tid, threads);
        }
        let mut is_needed = now_ns < self.clock_needed_ns + LINGER_NS + 2 * self.period_ns;
        if !is_needed && !self.clock.is_off() && !self.can_do_without_the_clock(threads) {
            (is_needed, self.clock_needed_ns) = (true, now_ns);
        }
        self.clock.keep(is_needed, out);
    }

    fn review_storms(&mut self, threads: &Threads, out: &mut Vec<Event>) {
        let passed_ns = self.observed_ns - self.storms_reviewed_ns;
        if passed_ns < STORM_REVIEW_NS {
            return;
        }
        self.storms_reviewed_ns = self.observed_ns;
        for (&tid, thread) in &mut self.threads {
            let least_turns = STORM_TURNS * passed_ns / MILLISECOND / if thread.is_on_its_timer { 2 } else { 1 };
            let has_timer = || threads.entry(thread.pid, tid).is_some_and(|it| it.is_timed(u64::MAX));
            let can_spare_clock = thread.is_on_its_timer || thread.armed.as_ref().is_some_and(Armed::has_only_a_clock);
            thread.is_on_its_timer = std::mem::take(&mut thread.turns) >= least_turns && can_spare_clock && has_timer();
            if thread.is_on_its_timer {
                thread.armed = None;
                let is_first = !std::mem::replace(&mut self.has_had_storm, true);
                out.extend((is_first && Abilities::tick_ns() > self.period_ns).then(storm_finding));
            }
        }
    }

    /// An idle thread that needs the agent gets a clock of its own, so that it cannot wake unseen. Any other, such as a
    /// shell that waits for its child, switches the program's clock on when it wakes, and then keeps it on.
    fn can_do_without_the_clock(&mut self, threads: &Threads) -> bool {
        if !self.threads.values().any(|thread| thread.armed.is_some() || thread.is_on_its_timer) {
            return false;
        }
        let is_served = |pid, tid| {
            threads.entry(pid, tid).is_some_and(|thread| thread.is_served(u64::MAX) && thread.is_timed(u64::MAX))
        };
        let rest: Vec<_> = threads.all().filter(|&(pid, tid)| !is_served(pid, tid)).collect();
        rest.len() <= MOST_IDLE_THREADS
            && rest.into_iter().all(|(_, tid)| {
                self.arm_if_wanted(tid, threads);
                self.threads.get(&tid).is_some_and(|thread| match &thread.armed {
                    Some(_) => thread.running_since_ns.is_none(),
                    None => thread.running_since_ns.is_none() && !thread.was_missed,
                })
            })
    }
}
