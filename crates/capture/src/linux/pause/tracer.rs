//! Serves each stop of a traced thread: takes a sample if the stop is ours, and hides it from the program.

use super::held::Held;
use super::ptrace::{self, Context, ERESTARTNOINTR};
use super::stop::Stop;
use super::timer::Timer;
use super::tracee::{Method, Tracee};
use super::transfer::{self, Cut};
use crate::linux::memory::ProcessMemory;
use crate::linux::procfs::Status;
use crate::linux::stack::StackPlan;
use crate::linux::{scripts, sys};
use rustc_hash::FxHashMap;
use scoville_events::{Arch, Command, Event, EventKind, Origin, SampleType, Snapshot, UserStack};
use scoville_profile::Finding;

/// Is told the process, the time and the program counter of a sample, while the thread still stands.
pub type BeforeResume<'a> = &'a mut dyn FnMut(u32, u64, u64, &mut Vec<Event>);

/// A source that traces threads. Every call must come from one thread, since that thread is the tracer.
pub trait Tracing {
    fn tracer(&mut self) -> &mut Tracer;

    /// Serves one result of `waitpid`.
    fn on_status(&mut self, tid: u32, status: i32, out: &mut Vec<Event>);
}

pub struct Tracer {
    pub tracees: FxHashMap<u32, Tracee>,
    pub scripts: scripts::Shared,
    timer: Timer,
    held: Held,
    period_ns: u64,
}

/// An ignored signal is normally dropped when it is sent. For a traced thread it is not, and breaks a blocked call.
fn is_ignored(tid: u32, signal: i32) -> bool {
    Status::of(tid).is_some_and(|status| status.ignores(signal))
}

impl Tracer {
    pub fn new(period_ns: u64, scripts: scripts::Shared) -> Self {
        Self { tracees: FxHashMap::default(), scripts, timer: Timer::new(period_ns), held: Held::default(), period_ns }
    }

    /// A little longer than the perf clock's, so that that one does not keep ticking at one point of a pause.
    pub fn clock_period_ns(&self) -> u64 {
        self.period_ns + self.period_ns / 101
    }

    /// With `from_birth`, the CPU time that the thread has had already counts too.
    pub fn start_timer(&mut self, pid: u32, tid: u32, from_birth: bool) {
        let tracee = self.tracees.entry(tid).or_insert_with(|| Tracee::new(pid, tid));
        (tracee.method, tracee.since_ns) = (Method::Timer, sys::now_ns());
        self.timer.add(pid, tid, from_birth);
    }

    pub fn stop_method(&mut self, tid: u32, out: &mut Vec<Event>) {
        let Some(tracee) = self.tracees.get_mut(&tid) else { return };
        match std::mem::replace(&mut tracee.method, Method::Nothing) {
            Method::Nothing => {}
            Method::Timer => self.timer.remove(tid, out),
            Method::Clock(trigger) => {
                drop((trigger, tracee.fault_trigger.take()));
                tracee.cancel_pending_signal();
            }
        }
    }

    pub fn forget(&mut self, tid: u32, out: &mut Vec<Event>) {
        self.timer.remove(tid, out);
        self.held.forget(tid);
        self.tracees.remove(&tid);
    }

    /// The tracing thread has ended, which released every tracee without waking any.
    pub fn forget_all(&mut self) {
        self.tracees.clear();
        self.timer = Timer::new(self.period_ns);
        self.held = Held::default();
    }

    /// Stops asking for pauses. Returns whether none is still under way.
    pub fn disarm(&mut self, out: &mut Vec<Event>) -> bool {
        for tid in self.tracees.keys().copied().collect::<Vec<_>>() {
            self.stop_method(tid, out);
        }
        self.held.advance();
        self.held.is_empty() && self.tracees.values().all(Tracee::is_quiet)
    }

    /// Interrupts the timed threads that are due for a sample, and goes on with transfers. Returns when to call it again.
    pub fn tick(&mut self, now_ns: u64, out: &mut Vec<Event>) -> Option<u64> {
        self.timer.tick(now_ns, |tid| self.tracees.get_mut(&tid).is_some_and(Tracee::interrupt), out);
        self.held.advance().into_iter().chain(self.timer.next_tick_ns()).min()
    }

    pub fn obey(&mut self, command: &Command) {
        match command {
            Command::ReadScripts { pid, interpreter, walker, inspector, .. } => {
                self.scripts.lock().add(*pid, *interpreter, **walker, **inspector)
            }
            Command::CopyMore { tid, copied } if let Some(tracee) = self.tracees.get_mut(tid) => {
                tracee.stack.copy_more(*copied)
            }
            Command::CopyOtherStack { tid } if let Some(tracee) = self.tracees.get_mut(tid) => {
                tracee.stack.copy_other_stack();
            }
            Command::LeaveOut { tid, range } if let Some(tracee) = self.tracees.get_mut(tid) => {
                tracee.stack.leave_out(range.clone());
            }
            _ => {}
        }
    }

    /// Lets the thread go on as it would have without us. Returns the sample, if one was taken.
    pub fn serve(&mut self, tid: u32, stop: Stop, before_resume: BeforeResume, out: &mut Vec<Event>) -> Option<Event> {
        if stop == Stop::Ended {
            self.forget(tid, out);
            return None;
        }
        self.held.forget(tid);
        let tracee = self.tracees.get_mut(&tid);
        let (was_asked, call_stops_left) = tracee.map_or((false, 0), |tracee| {
            (tracee.on_stop(stop == Stop::Trap), std::mem::take(&mut tracee.call_stops_left))
        });
        match stop {
            Stop::Trap if was_asked => return self.on_own_stop(tid, before_resume, out),
            Stop::Signal(signal) if self.is_fault_signal(tid, signal) => {
                let context = Context::of(tid);
                let snapshot = context.as_ref().and_then(|context| self.snapshot(tid, context, before_resume, out));
                self.resume_unharmed(tid, context, out);
                return snapshot.map(|(time_ns, pid, snapshot)| {
                    Event::new(time_ns, pid, tid, EventKind::overflow(SampleType::Touched, 0, Some(snapshot)))
                });
            }
            Stop::Signal(signal) if self.is_our_signal(tid, signal) => {
                return self.on_own_stop(tid, before_resume, out);
            }
            Stop::Call if call_stops_left > 1 => self.resume_until_call(tid, call_stops_left - 1),
            Stop::Call => return self.on_repeated_call(tid, before_resume, out),
            // Without us, the kernel would have dropped it.
            Stop::Signal(signal) if is_ignored(tid, signal) && signal != libc::SIGCONT => {
                self.resume_unharmed(tid, Context::of(tid), out)
            }
            Stop::Signal(signal) => {
                if let Some(mut context) = Context::of(tid).filter(|_| was_asked || is_ignored(tid, signal)) {
                    context.restart_broken_call();
                }
                ptrace::resume(tid, signal);
            }
            // SIGCONT wakes a traced thread, whatever it was waiting for.
            Stop::Trap => self.resume_unharmed(tid, Context::of(tid), out),
            Stop::Group => ptrace::listen(tid),
            Stop::Exec { .. } => {
                if let Some(tracee) = self.tracees.get_mut(&tid) {
                    tracee.stack = StackPlan::new(tid, tid);
                }
                ptrace::resume(tid, 0);
            }
            Stop::Spawned { .. } | Stop::Exiting | Stop::Ended => ptrace::resume(tid, 0),
        }
        None
    }

    fn is_our_signal(&self, tid: u32, signal: i32) -> bool {
        let clock = self.tracees.get(&tid).and_then(|tracee| tracee.clock_signal);
        clock.is_some_and(|(ours, fd)| ours == signal && ptrace::signalling_fd(tid) == Some(fd))
    }

    fn is_fault_signal(&self, tid: u32, signal: i32) -> bool {
        let ours = self.tracees.get(&tid).and_then(|tracee| tracee.clock_signal.zip(tracee.fault_fd));
        ours.is_some_and(|((ours, _), fd)| ours == signal && ptrace::signalling_fd(tid) == Some(fd))
    }

    fn on_own_stop(&mut self, tid: u32, before_resume: BeforeResume, out: &mut Vec<Event>) -> Option<Event> {
        let context = Context::of(tid);
        // A thread caught waiting was not spending the time that its sample would stand for.
        let running = context.as_ref().filter(|context| !context.broke_a_call());
        let sample = running.and_then(|context| {
            let weight_ns = match self.tracees.get(&tid)?.method {
                Method::Nothing => return None,
                Method::Clock(_) => self.clock_period_ns(),
                Method::Timer if !self.timer.was_running(tid, sys::now_ns()) => return None,
                Method::Timer => self.timer.weigh(tid, context.call().is_some(), out),
            };
            self.sample(tid, context, weight_ns, before_resume, out)
        });
        self.resume_unharmed(tid, context, out);
        if self.tracees.get(&tid).is_some_and(Tracee::has_claimed_its_signal) {
            self.stop_method(tid, out);
        }
        sample
    }

    /// The timer has left the thread alone for the whole call, so one sample stands for it.
    fn on_repeated_call(&mut self, tid: u32, before_resume: BeforeResume, out: &mut Vec<Event>) -> Option<Event> {
        let is_timed = self.tracees.get(&tid).is_some_and(|tracee| matches!(tracee.method, Method::Timer));
        let sample = Context::of(tid).filter(|_| is_timed).and_then(|context| {
            let weight_ns = self.timer.weigh(tid, true, out);
            self.sample(tid, &context, weight_ns, before_resume, out)
        });
        ptrace::resume(tid, 0);
        sample
    }

    /// Resumes a thread that would not have stopped without us, and mends any call that the stop has ended early.
    fn resume_unharmed(&mut self, tid: u32, context: Option<Context>, out: &mut Vec<Event>) {
        let (Some(mut context), Some(tracee)) = (context, self.tracees.get(&tid)) else {
            return ptrace::resume(tid, 0);
        };
        context.restart_broken_call();
        match transfer::find_cut(tracee.pid, tid, context) {
            Ok(None) => ptrace::resume(tid, 0),
            Ok(Some(Cut::Repeatable)) => {
                context.set_result(ERESTARTNOINTR);
                // One stop as it enters the call, and one as it leaves.
                self.resume_until_call(tid, 2);
            }
            Ok(Some(Cut::Unfinished(transfer))) => self.held.insert(tid, *transfer),
            Err(error) => {
                let message =
                    format!("A pause cut a read or a write short, and scoville could not finish it: {error}.");
                out.push(Event::finding(Finding::new("cut-transfer", message).with_fix("Check the program's output.")));
                ptrace::resume(tid, 0);
            }
        }
    }

    fn resume_until_call(&mut self, tid: u32, stops_left: u8) {
        if let Some(tracee) = self.tracees.get_mut(&tid) {
            tracee.call_stops_left = stops_left;
        }
        ptrace::resume_until_call(tid);
    }

    fn sample(
        &mut self,
        tid: u32,
        context: &Context,
        weight_ns: u64,
        before_resume: BeforeResume,
        out: &mut Vec<Event>,
    ) -> Option<Event> {
        let (time_ns, pid, snapshot) = self.snapshot(tid, context, before_resume, out)?;
        Some(Event::new(time_ns, pid, tid, EventKind::cpu_sample(weight_ns, snapshot)))
    }

    /// With its time and its process.
    fn snapshot(
        &mut self,
        tid: u32,
        context: &Context,
        before_resume: BeforeResume,
        out: &mut Vec<Event>,
    ) -> Option<(u64, u32, Snapshot)> {
        let (time_ns, tracee) = (sys::now_ns(), self.tracees.get_mut(&tid)?);
        let (pid, registers, thread_pointer) = (tracee.pid, context.registers(), context.thread_pointer());
        tracee.note_pause(time_ns, registers);
        let stack = tracee.stack.copy(ProcessMemory(tid), registers.get(Arch::HOST.stack_pointer())?, thread_pointer);
        let mut snapshot = Snapshot::new(Origin::Pause, UserStack::Copied { registers, stack });
        if let Some(pointer) = thread_pointer {
            let mut emit = |kind| out.push(Event::new(time_ns, pid, tid, kind));
            snapshot.scripts = self.scripts.lock().walk((pid, tid), pointer, &mut emit);
        }
        before_resume(pid, time_ns, registers.pc, out);
        Some((time_ns, pid, snapshot))
    }
}
