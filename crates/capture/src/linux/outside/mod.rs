//! Script frames from outside, for an interpreter that neither the agent nor BPF serves. Nothing stops, traces or
//! signals its threads.
//!
//! A thread is watched from the moment that some of its time comes by with no script frames. [`reader`] then reads its
//! frames at the sampling rate, and each reading is a sample that weighs the CPU time since the last. The thread's perf
//! samples become bare ticks, and only lend their native stacks. A reading goes on with the latest of them and with the
//! evidence, and the pipeline decides how much of that stack still stood.

mod frames;
mod reader;
mod running;

pub use frames::{FrameReader, stack_around};
pub use running::Running;

use super::later::{Readings, join};
use super::live::LiveSource;
use super::scripts;
use super::sys::MILLISECOND;
use reader::Reader;
use rustc_hash::FxHashMap;
use scoville_events::{Command, Event, EventKind, Origin, Progress, Reading, Snapshot, Source, ThreadTable, Unplaced};

/// A thread with no reading for this long is no longer watched.
const IDLE_NS: u64 = 2000 * MILLISECOND;

#[derive(Default)]
struct Thread {
    /// Whether its readings stand for its time. They do not while it runs no script.
    is_covered: bool,
    active_ns: u64,
    /// The weight of its readings that has not yet been set against time that another source found unsampled.
    credit_ns: u64,
    readings: Readings,
    /// Its latest perf sample, with the run of like readings that came before it.
    native: Option<(Snapshot, u32)>,
}

pub struct Outside {
    scripts: scripts::Shared,
    reader: Reader,
    threads: FxHashMap<u32, Thread>,
    /// The credit of threads that have ended. Their last time is found later, as that of a main thread.
    spare_ns: u64,
}

impl Thread {
    fn take(&mut self, reading: &Reading, answer: &mut dyn FnMut(EventKind)) -> Option<EventKind> {
        let is_script = reading.is_of_a_script();
        if !self.readings.take(reading, false, answer) {
            self.native.iter_mut().for_each(|(_, steady)| *steady = 0);
        }
        // Until its first reading, its time was another source's to tell of.
        let was_covered = std::mem::replace(&mut self.is_covered, is_script);
        if !was_covered || !is_script || reading.weight_ns == 0 {
            return None;
        }
        self.credit_ns += reading.weight_ns;
        Some(EventKind::cpu_sample(reading.weight_ns, join(self.native.clone(), reading)))
    }
}

impl Outside {
    pub fn new(scripts: scripts::Shared, period_ns: u64) -> Self {
        Self { reader: Reader::new(scripts.clone(), period_ns), scripts, threads: FxHashMap::default(), spare_ns: 0 }
    }

    /// `None` for a thread that has no interpreter.
    fn watch(&mut self, (time_ns, pid, tid): (u64, u32, u32), native: Option<&Snapshot>) -> Option<&mut Thread> {
        if !self.threads.contains_key(&tid) && !self.scripts.lock().has_interpreter(pid) {
            return None;
        }
        self.reader.watch(pid, tid, native.and_then(frames::stack_around));
        let thread = self.threads.entry(tid).or_default();
        thread.active_ns = time_ns;
        Some(thread)
    }

    fn forget(&mut self, tid: u32, answer: &mut dyn FnMut(EventKind)) {
        let Some(thread) = self.threads.remove(&tid) else { return };
        self.reader.forget(tid);
        thread.readings.end(answer);
    }
}

impl Source for Outside {
    fn poll(&mut self, out: &mut Vec<Event>) -> Progress {
        Progress::Until(self.reader.take(out))
    }

    fn observe(&mut self, event: &mut Event, out: &mut Vec<Event>) {
        let at @ (time_ns, pid, tid) = (event.time_ns, event.pid, event.tid);
        let mut answer = |kind| out.push(Event::new(time_ns, pid, tid, kind));
        match &mut event.kind {
            EventKind::Reading(reading) if let Some(thread) = self.threads.get_mut(&tid) => {
                thread.active_ns = time_ns;
                if !thread.is_covered && reading.is_of_a_script() {
                    log::debug!("thread {tid} is read from outside");
                }
                if let Some(sample) = thread.take(reading, &mut answer) {
                    event.kind = sample;
                }
            }
            EventKind::Sample(sample) => match sample.snapshot.origin {
                Origin::Clock { cpu } => {
                    if let Some(thread) = self.watch(at, Some(&sample.snapshot)).filter(|thread| thread.is_covered)
                        && let EventKind::Sample(sample) = std::mem::replace(&mut event.kind, EventKind::Tick { cpu })
                    {
                        thread.native = Some((sample.snapshot, thread.readings.run));
                    }
                }
                Origin::Signal => self.forget(tid, &mut answer),
                _ => {}
            },
            EventKind::Overflow(overflow)
                if !overflow.has_twin
                    && let Some(thread) = self.threads.get_mut(&tid)
                    && thread.is_covered =>
            {
                thread.readings.hold(overflow);
            }
            EventKind::Unplaced { weight_ns, cause: Unplaced::Unsampled } => {
                if let Some(thread) = self.watch(at, None) {
                    let covered_ns = thread.credit_ns.min(*weight_ns);
                    (thread.credit_ns, *weight_ns) = (thread.credit_ns - covered_ns, *weight_ns - covered_ns);
                }
                let covered_ns = if tid == pid { self.spare_ns.min(*weight_ns) } else { 0 };
                (self.spare_ns, *weight_ns) = (self.spare_ns - covered_ns, *weight_ns - covered_ns);
            }
            EventKind::Start { parent_pid, .. } if *parent_pid != pid => self.scripts.lock().on_fork(*parent_pid, pid),
            EventKind::Exec => {
                self.forget(tid, &mut answer);
                let mut scripts = self.scripts.lock();
                scripts.forget_process(pid);
                scripts.forget_thread(pid, tid);
            }
            EventKind::Exit => {
                self.spare_ns += self.threads.get(&tid).map_or(0, |thread| thread.credit_ns);
                self.forget(tid, &mut answer);
            }
            _ => {}
        }
    }

    fn caught_up(&mut self, _: &ThreadTable, _: &mut Vec<Event>) {
        let now_ns = super::sys::now_ns();
        for (tid, _) in self.threads.extract_if(|_, thread| now_ns > thread.active_ns + IDLE_NS) {
            self.reader.forget(tid);
        }
    }

    fn obey(&mut self, command: &Command, _: &mut Vec<Event>) {
        if let Command::ReadScripts { pid, interpreter, walker, inspector, .. } = command {
            self.scripts.lock().add(*pid, *interpreter, **walker, **inspector);
        }
    }

    fn close(&mut self, out: &mut Vec<Event>) {
        self.reader.take(out);
    }
}

impl LiveSource for Outside {
    fn on_process_end(&mut self, pid: u32) {
        self.scripts.lock().forget_process(pid);
    }

    fn times_kernel(&self, tid: u32) -> bool {
        self.threads.get(&tid).is_some_and(|thread| thread.is_covered)
    }

    /// An ordinary user gets no perf sample of a thread that stays in the kernel.
    fn on_kernel_time(&mut self, event: &Event) {
        self.watch((event.time_ns, event.pid, event.tid), None);
    }
}
