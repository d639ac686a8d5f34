//! The pause sampler: stop one running thread, copy, resume.
//!
//! Beside perf events, it takes over single threads as they prove busy (`takeover`). Alone, it
//! traces every thread and reports what perf events would have (`family`).

mod blocked;
mod family;
mod maps;
mod prefetch;
mod ptrace;
mod stack;
mod stop;
mod takeover;
mod timer;

use super::perf::Trigger;
use super::raw::Raw;
use crate::{Command, Options, Sampler};
use rustc_hash::{FxHashMap, FxHashSet};
use scoville_machine::Interpreter;
use std::collections::VecDeque;
use std::io;
use std::os::fd::RawFd;

/// Whether ptrace is allowed, tried on a child of ours. The thread's end releases the child.
pub fn probe(child: u32) -> io::Result<()> {
    std::thread::spawn(move || ptrace::seize(child, false)).join().unwrap_or(Ok(()))
}

/// What makes a traced thread stop for a sample.
enum Method {
    Nothing,
    Clock(Trigger),
    Timer,
}

struct Tracee {
    pid: u32,
    method: Method,
    /// When the method began, or last brought a sample.
    since_ns: u64,
    /// The time and program counter of the latest pauses, newest last.
    pauses: VecDeque<(u64, u64)>,
    /// The signal that our clock sends or sent, and the descriptor that marks it as ours.
    clock_signal: Option<(i32, RawFd)>,
    /// Perf ticks since the last pause; many mean that the clock's signal is not getting through.
    unanswered_ticks: u32,
    is_interrupted: bool,
    recall: stop::Recall,
    name: Vec<u8>,
    stack: stack::StackPlan,
    prefetch: prefetch::Prefetch,
}

impl Tracee {
    fn new(pid: u32, tid: u32, method: Method) -> Self {
        Self {
            pid,
            method,
            since_ns: 0,
            pauses: VecDeque::new(),
            clock_signal: None,
            unanswered_ticks: 0,
            is_interrupted: false,
            recall: stop::Recall::NotNeeded,
            name: Vec::new(),
            stack: stack::StackPlan::new(pid, tid),
            prefetch: prefetch::Prefetch::default(),
        }
    }

    /// False if an interrupt is already on its way.
    fn interrupt(&mut self, tid: u32) -> bool {
        let is_new = !self.is_interrupted && ptrace::interrupt(tid);
        self.is_interrupted |= is_new;
        is_new
    }
}

pub struct Pauser {
    sampler: Sampler,
    period_ns: u64,
    /// A little longer, so that the perf clock does not keep ticking at one point of a pause.
    clock_period_ns: u64,
    /// When a thread may next be taken over at its birth.
    next_birth_ns: u64,
    /// Whether there are no perf events to lean on.
    is_alone: bool,
    tracees: FxHashMap<u32, Tracee>,
    timer: timer::Timer,
    interpreters: FxHashMap<u32, Box<dyn Interpreter>>,
    /// Threads that must be paused by whatever method works.
    insisted: FxHashSet<u32>,
    /// Threads not to try again for this many of their ticks.
    deferred: FxHashMap<u32, u32>,
    maps: FxHashMap<u32, maps::MapWatch>,
    /// As seen at each thread's last pause.
    thread_pointers: FxHashMap<u32, u64>,
    blocked_prefetch: prefetch::Prefetch,
}

impl Pauser {
    pub fn new(options: Options, is_alone: bool) -> Self {
        let (tracees, interpreters, insisted, deferred, maps, thread_pointers, blocked_prefetch) = Default::default();
        let period_ns = options.period_ns();
        Self {
            sampler: options.sampler,
            period_ns,
            clock_period_ns: period_ns + period_ns / 101,
            next_birth_ns: 0,
            is_alone,
            tracees,
            timer: timer::Timer::new(period_ns),
            interpreters,
            insisted,
            deferred,
            maps,
            thread_pointers,
            blocked_prefetch,
        }
    }

    /// Whether new threads should be noticed without delay.
    pub fn is_eager(&self) -> bool {
        !self.is_alone && (self.sampler == Sampler::Pause || !self.interpreters.is_empty())
    }

    pub fn next_beat_ns(&self) -> Option<u64> {
        self.timer.next_beat_ns()
    }

    pub fn beat(&mut self, now_ns: u64, out: &mut Vec<Raw>) {
        let interrupt = |tid| self.tracees.get_mut(&tid).is_some_and(|tracee| tracee.interrupt(tid));
        self.timer.beat(now_ns, interrupt, out);
    }

    pub fn obey(&mut self, command: Command, out: &mut Vec<Raw>) {
        match command {
            _ if self.sampler == Sampler::Perf => {}
            Command::ReadScripts { pid, interpreter } => {
                self.interpreters.insert(pid, interpreter);
                self.take_over(pid, pid, out);
            }
            Command::PauseThread { pid, tid } => {
                if self.insisted.insert(tid) {
                    self.deferred.remove(&tid);
                    self.take_over(pid, tid, out);
                }
            }
            Command::CopyMore { tid } => {
                self.tracees.get_mut(&tid).into_iter().for_each(|tracee| tracee.stack.copy_more())
            }
            Command::LeaveOut { tid, range } => {
                if let Some(tracee) = self.tracees.get_mut(&tid) {
                    tracee.stack.leave_out(range);
                }
            }
            Command::Stop => {}
        }
    }

    pub fn on_fork(&mut self, parent_pid: u32, pid: u32) {
        if let Some(interpreter) = self.interpreters.get(&parent_pid).map(|parent| parent.forked()) {
            self.interpreters.insert(pid, interpreter);
            // Most forks are the main thread's. A wrong pointer matches no thread of the child.
            self.thread_pointers.extend(self.thread_pointers.get(&parent_pid).map(|&pointer| (pid, pointer)));
        }
    }

    pub fn on_process_end(&mut self, pid: u32) {
        self.interpreters.remove(&pid);
        self.maps.remove(&pid);
    }

    /// Stops asking for pauses. Those under way must still be served: see [`Pauser::is_quiet`].
    pub fn disarm(&mut self, out: &mut Vec<Raw>) {
        for tid in self.tracees.keys().copied().collect::<Vec<_>>() {
            self.stop_method(tid, out);
        }
    }

    pub fn is_quiet(&self) -> bool {
        self.tracees.values().all(|tracee| !tracee.is_interrupted && tracee.recall == stop::Recall::NotNeeded)
    }

    pub fn is_tracing(&self) -> bool {
        !self.tracees.is_empty()
    }

    /// Takes no more threads over.
    pub fn retire(&mut self) {
        self.sampler = Sampler::Perf;
        self.interpreters.clear();
        self.insisted.clear();
    }

    /// The tracing thread has ended, which released every tracee without waking any.
    pub fn forget_tracees(&mut self) {
        self.tracees.clear();
        self.timer = timer::Timer::new(self.period_ns);
    }
}
