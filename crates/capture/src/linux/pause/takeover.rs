//! Takes threads over from the perf sampler.
//!
//! A thread gets a clock: a perf event of its own that signals it, which stops it. If it has a use for every signal
//! that a clock can send, scoville interrupts it by a timer instead.
//!
//! The perf sampler never stops. While a clock or the timer runs, pauses stand in for its samples, which become
//! bare ticks. A clock cannot fire in the kernel, so there the perf samples stay.

use super::ptrace;
use super::stop::Stop;
use super::tracee::{Method, Tracee};
use super::tracer::{Tracer, Tracing};
use crate::Options;
use crate::linux::live::LiveSource;
use crate::linux::perf::Trigger;
use crate::linux::procfs::{self, Status};
use crate::linux::{permission, scripts, sys};
use rustc_hash::FxHashSet;
use scoville_events::{Command, Event, EventKind, Origin, SampleType, Snapshot, Source};

/// They are ignored by default. One is used only while the program has no handler for it, so none of the program's
/// own can be lost by merging with ours, and one that a killed profiler leaves behind does nothing.
const CLOCK_SIGNALS: [i32; 3] = [libc::SIGWINCH, libc::SIGURG, libc::SIGCHLD];

pub struct Takeover {
    tracer: Tracer,
    wants_faults: bool,
    /// Threads that may not be traced.
    refused: FxHashSet<u32>,
    /// When a thread may next be taken over at its birth.
    next_birth_ns: u64,
    /// The tracing thread has ended for good.
    is_closed: bool,
}

#[derive(PartialEq)]
enum Clock {
    /// It runs, or trying the timer would do no good.
    Settled,
    Unavailable,
}

impl Takeover {
    pub fn new(options: Options, scripts: scripts::Shared) -> Self {
        Self {
            tracer: Tracer::new(options.period_ns(), scripts),
            wants_faults: options.touched,
            refused: FxHashSet::default(),
            next_birth_ns: 0,
            is_closed: false,
        }
    }

    /// Whether pauses stand in for a perf sample.
    fn has_replaced(&self, tid: u32, time_ns: u64, snapshot: &Snapshot) -> bool {
        let Some(tracee) = self.tracer.tracees.get(&tid).filter(|tracee| time_ns >= tracee.since_ns) else {
            return false;
        };
        match tracee.method {
            Method::Nothing => false,
            Method::Timer => true,
            Method::Clock(_) if snapshot.kernel.is_empty() => true,
            Method::Clock(_) => snapshot.copy().is_some_and(|(registers, _)| tracee.was_pausing(time_ns, registers)),
        }
    }

    /// Hears of one of its perf samples.
    fn on_tick(&mut self, pid: u32, tid: u32, time_ns: u64, is_in_kernel: bool, out: &mut Vec<Event>) {
        match self.tracer.tracees.get_mut(&tid) {
            Some(Tracee { method: Method::Timer, .. }) => {}
            Some(tracee @ Tracee { method: Method::Clock(_), .. }) => {
                if !is_in_kernel && time_ns >= tracee.since_ns && tracee.has_blocked_its_clock(time_ns) {
                    log::debug!("thread {tid} has blocked its clock's signal");
                    self.tracer.stop_method(tid, out);
                }
            }
            _ if self.refused.contains(&tid) => {}
            _ => self.take_over(pid, tid, out),
        }
    }

    fn on_thread_start(&mut self, pid: u32, tid: u32, out: &mut Vec<Event>) {
        if sys::now_ns() >= self.next_birth_ns {
            // Births can come faster than clocks can be set up. The rest are taken over if they prove busy.
            let began_ns = sys::now_ns();
            self.start_clock(pid, tid, out);
            self.next_birth_ns = began_ns + ((sys::now_ns() - began_ns) * 8).min(3 * sys::MILLISECOND);
        }
    }

    fn forget_thread(&mut self, pid: u32, tid: u32) {
        self.tracer.scripts.lock().forget_thread(pid, tid);
        self.refused.remove(&tid);
    }

    fn on_exec(&mut self, pid: u32, out: &mut Vec<Event>) {
        self.tracer.scripts.lock().forget_process(pid);
        self.start_clock(pid, pid, out);
    }

    fn take_over(&mut self, pid: u32, tid: u32, out: &mut Vec<Event>) {
        if self.start_clock(pid, tid, out) == Clock::Unavailable && self.trace(pid, tid, out).is_some() {
            log::info!("thread {tid} is paused by a timer, since it can have no clock");
            self.tracer.start_timer(pid, tid, false);
        }
    }

    fn start_clock(&mut self, pid: u32, tid: u32, out: &mut Vec<Event>) -> Clock {
        let is_busy = |tracee: &Tracee| !matches!(tracee.method, Method::Nothing) || tracee.is_cancelling();
        if self.is_closed || self.tracer.tracees.get(&tid).is_some_and(is_busy) {
            return Clock::Settled;
        }
        let Some(status) = Status::of(tid).filter(|status| !status.has_exited()) else { return Clock::Settled };
        let is_free = |&signal: &i32| !status.has_signal("SigBlk", signal) && !status.has_signal("SigCgt", signal);
        let Some(signal) = CLOCK_SIGNALS.into_iter().find(is_free) else { return Clock::Unavailable };
        let (period_ns, wants_faults) = (self.tracer.clock_period_ns(), self.wants_faults);
        let Some(tracee) = self.trace(pid, tid, out) else { return Clock::Settled };
        match Trigger::start(tid, period_ns, signal) {
            Ok(trigger) => {
                log::debug!("thread {tid} is paused by a clock of its own");
                tracee.clock_signal = Some((signal, trigger.fd()));
                tracee.fault_trigger = wants_faults.then(|| Trigger::start_at_faults(tid, signal).ok()).flatten();
                tracee.fault_fd = tracee.fault_trigger.as_ref().map(Trigger::fd);
                (tracee.method, tracee.since_ns) = (Method::Clock(trigger), sys::now_ns());
                Clock::Settled
            }
            Err(error) => {
                log::info!("cannot start a clock for thread {tid}: {error}");
                Clock::Unavailable
            }
        }
    }

    fn trace(&mut self, pid: u32, tid: u32, out: &mut Vec<Event>) -> Option<&mut Tracee> {
        if !self.tracer.tracees.contains_key(&tid)
            && let Err(error) = ptrace::seize(tid, false)
        {
            self.refused.insert(tid);
            if procfs::is_alive(tid) {
                out.push(Event::finding(permission::cannot_pause(tid, &error)));
            }
            return None;
        }
        out.extend(self.tracer.tracees.is_empty().then(super::traced));
        Some(self.tracer.tracees.entry(tid).or_insert_with(|| Tracee::new(pid, tid)))
    }
}

impl Source for Takeover {
    fn observe(&mut self, event: &mut Event, out: &mut Vec<Event>) {
        let Event { time_ns, pid, tid, .. } = *event;
        if let EventKind::Overflow(touch) = &mut event.kind
            && touch.sample_type == SampleType::Touched
            && self
                .tracer
                .tracees
                .get(&tid)
                .is_some_and(|tracee| tracee.fault_trigger.is_some() && time_ns >= tracee.since_ns)
        {
            touch.has_twin = touch.snapshot.as_ref().is_some_and(|snapshot| snapshot.origin == Origin::OVERFLOW);
        }
        match &event.kind {
            EventKind::Sample(sample) if let Origin::Clock { cpu } = sample.snapshot.origin => {
                let is_in_kernel = !sample.snapshot.kernel.is_empty();
                if self.has_replaced(tid, time_ns, &sample.snapshot) {
                    event.kind = EventKind::Tick { cpu };
                }
                self.on_tick(pid, tid, time_ns, is_in_kernel, out);
            }
            &EventKind::Start { parent_pid, .. } => {
                if parent_pid != pid {
                    self.tracer.scripts.lock().on_fork(parent_pid, pid);
                }
                self.on_thread_start(pid, tid, out);
            }
            EventKind::Exec => self.on_exec(pid, out),
            EventKind::Exit => self.forget_thread(pid, tid),
            _ => {}
        }
    }

    fn obey(&mut self, command: &Command, out: &mut Vec<Event>) {
        self.tracer.obey(command);
        if let Command::ReadScripts { pid, .. } = *command {
            self.take_over(pid, pid, out);
        }
    }

    fn close(&mut self, _: &mut Vec<Event>) {
        self.is_closed = true;
    }
}

impl LiveSource for Takeover {
    /// A new thread's first samples depend on our speed.
    fn poll_every_ns(&self) -> Option<u64> {
        Some(self.tracer.clock_period_ns().clamp(sys::MILLISECOND, 10 * sys::MILLISECOND))
    }

    fn on_process_end(&mut self, pid: u32) {
        self.tracer.scripts.lock().forget_process(pid);
    }

    fn tracing(&mut self) -> Option<&mut dyn Tracing> {
        Some(self)
    }
}

impl Tracing for Takeover {
    fn tracer(&mut self) -> &mut Tracer {
        &mut self.tracer
    }

    fn on_status(&mut self, tid: u32, status: i32, out: &mut Vec<Event>) {
        let stop = Stop::of(tid, status);
        if let Stop::Exec { former_tid } = stop {
            self.tracer.scripts.lock().forget_process(tid);
            if former_tid != tid {
                if let Some(tracee) = self.tracer.tracees.get_mut(&tid) {
                    tracee.on_stop(false);
                }
                self.tracer.forget(former_tid, out);
                self.tracer.forget(tid, out);
                return ptrace::detach(tid);
            }
        }
        if let Some(sample) = self.tracer.serve(tid, stop, &mut |_, _, _, _| (), out) {
            out.push(sample);
        }
    }
}
