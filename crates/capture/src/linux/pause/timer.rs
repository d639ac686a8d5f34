//! Picks the threads to interrupt when no CPU clock can stop them: those that /proc shows running.
//!
//! Only threads that ran lately are looked at with each tick. The rest are looked at when their
//! process has used CPU time that those do not explain, so idle threads cost next to nothing.

use crate::linux::accounting::LONGEST_TAIL;
use crate::linux::procfs::CachedFile;
use crate::linux::sys::{self, MILLISECOND};
use rustc_hash::FxHashMap;
use scoville_events::{Event, EventKind, Unplaced};

/// How many idle ticks a thread is watched for, after its birth and after it ran.
const PATIENCE_AFTER_BIRTH: u32 = 3;
const PATIENCE_AFTER_RUNNING: u32 = 200;
/// The most periods that one sample of user code may stand for.
const HEAVIEST_SAMPLE: u64 = 12;

struct Timed {
    pid: u32,
    state: CachedFile,
    clock: CachedFile,
    charged_ns: u64,
    has_sample: bool,
    /// When it was interrupted, and its time in the run queue until then.
    interrupted: Option<(u64, u64)>,
}

#[derive(Default)]
struct Process {
    threads: u32,
    explained_ns: u64,
}

pub struct Timer {
    period_ns: u64,
    threads: FxHashMap<u32, Timed>,
    /// The threads to look at with each tick, and for how many more idle ticks.
    watched: FxHashMap<u32, u32>,
    processes: FxHashMap<u32, Process>,
    next_tick_ns: u64,
    next_search_ns: u64,
}

fn unplaced(pid: u32, tid: u32, weight_ns: u64, cause: Unplaced, out: &mut Vec<Event>) {
    if weight_ns > 0 {
        out.push(Event::new(sys::now_ns(), pid, tid, EventKind::Unplaced { weight_ns, cause }));
    }
}

impl Timer {
    pub fn new(period_ns: u64) -> Self {
        Self {
            period_ns,
            threads: FxHashMap::default(),
            watched: FxHashMap::default(),
            processes: FxHashMap::default(),
            next_tick_ns: 0,
            next_search_ns: 0,
        }
    }

    /// With `from_birth`, the CPU time that the thread has had already is ours to account for.
    pub fn add(&mut self, pid: u32, tid: u32, from_birth: bool) {
        let mut clock = CachedFile::new(tid, "schedstat");
        let charged_ns = if from_birth { 0 } else { clock.cpu_ns().unwrap_or(0) };
        let state = CachedFile::new(tid, "stat");
        let thread = Timed { pid, state, clock, charged_ns, has_sample: false, interrupted: None };
        if self.threads.insert(tid, thread).is_none() {
            self.processes.entry(pid).or_default().threads += 1;
        }
        self.watched.insert(tid, PATIENCE_AFTER_BIRTH);
    }

    /// Accounts for the time since the thread's last sample, and forgets it.
    pub fn remove(&mut self, tid: u32, out: &mut Vec<Event>) {
        let left_ns = self.take_time(tid);
        self.watched.remove(&tid);
        let Some(thread) = self.threads.remove(&tid) else { return };
        let tail_ns = if thread.has_sample { left_ns.min(LONGEST_TAIL * self.period_ns) } else { 0 };
        unplaced(thread.pid, tid, tail_ns, Unplaced::AfterLastSample, out);
        unplaced(thread.pid, tid, left_ns - tail_ns, Unplaced::Unsampled, out);
        if let Some(process) = self.processes.get_mut(&thread.pid) {
            process.threads -= 1;
            if process.threads == 0 {
                self.processes.remove(&thread.pid);
            }
        }
    }

    fn take_time(&mut self, tid: u32) -> u64 {
        let Some(thread) = self.threads.get_mut(&tid) else { return 0 };
        let ran_ns = thread.clock.cpu_ns().unwrap_or(0).saturating_sub(thread.charged_ns);
        thread.charged_ns += ran_ns;
        self.processes.entry(thread.pid).or_default().explained_ns += ran_ns;
        ran_ns
    }

    /// Whether this stopped thread was on a CPU when its tick came. One that was waiting for a CPU
    /// stands where the scheduler likes to switch, not where it spends its time.
    pub fn was_running(&mut self, tid: u32, stopped_ns: u64) -> bool {
        /// Our own waking can have taken its CPU.
        const WAKING_NS: u64 = 60_000;
        let Some(thread) = self.threads.get_mut(&tid) else { return false };
        let Some((tick_ns, queued_ns)) = thread.interrupted.take() else { return false };
        thread.clock.queued_ns().unwrap_or(0).saturating_sub(queued_ns)
            <= stopped_ns.saturating_sub(tick_ns) + WAKING_NS
    }

    /// The weight of a sample of this stopped thread. A system call cannot be stopped half-way, so a
    /// sample at its end stands for all of it.
    pub fn weigh(&mut self, tid: u32, ends_a_call: bool, out: &mut Vec<Event>) -> u64 {
        let ran_ns = self.take_time(tid);
        let Some(thread) = self.threads.get_mut(&tid) else { return 0 };
        thread.has_sample = true;
        self.watched.insert(tid, PATIENCE_AFTER_RUNNING);
        let weight_ns = if ends_a_call { ran_ns } else { ran_ns.min(HEAVIEST_SAMPLE * self.period_ns) };
        unplaced(thread.pid, tid, ran_ns - weight_ns, Unplaced::Unsampled, out);
        weight_ns
    }

    pub fn next_tick_ns(&self) -> Option<u64> {
        (!self.threads.is_empty()).then_some(self.next_tick_ns)
    }

    /// Calls `interrupt` for each running thread, if a tick is due. It answers whether that was new.
    pub fn tick(&mut self, now_ns: u64, mut interrupt: impl FnMut(u32) -> bool, out: &mut Vec<Event>) {
        if self.threads.is_empty() || now_ns < self.next_tick_ns {
            return;
        }
        self.next_tick_ns = now_ns + self.period_ns - (now_ns - self.next_tick_ns) % self.period_ns;
        if now_ns >= self.next_search_ns {
            self.search(out);
            self.next_search_ns = now_ns + ((sys::now_ns() - now_ns) * 20).clamp(2 * MILLISECOND, 200 * MILLISECOND);
        }
        self.watched.retain(|&tid, patience| {
            let Some(thread) = self.threads.get_mut(&tid) else { return false };
            if thread.state.is_runnable() {
                let queued_ns = thread.clock.queued_ns().unwrap_or(0);
                if interrupt(tid) {
                    thread.interrupted = Some((now_ns, queued_ns));
                }
                return true;
            }
            *patience -= 1;
            if *patience == 0 {
                thread.state.close();
                thread.clock.close();
            }
            *patience > 0
        });
    }

    /// Finds the unwatched threads that have run.
    fn search(&mut self, out: &mut Vec<Event>) {
        if self.watched.len() == self.threads.len() {
            return;
        }
        let slack_ns = (self.watched.len() as u64 + 1) * self.period_ns * 2;
        let mut suspects = Vec::new();
        for (&pid, process) in &mut self.processes {
            if let Some(used_ns) = sys::process_cpu_ns(pid).filter(|&used_ns| used_ns > process.explained_ns + slack_ns)
            {
                process.explained_ns = used_ns;
                suspects.push(pid);
            }
        }
        if suspects.is_empty() {
            return;
        }
        for (&tid, thread) in &mut self.threads {
            if !suspects.contains(&thread.pid) || self.watched.contains_key(&tid) {
                continue;
            }
            let ran_ns = thread.clock.cpu_ns().unwrap_or(0).saturating_sub(thread.charged_ns);
            thread.clock.close();
            if ran_ns > self.period_ns / 2 {
                thread.charged_ns += ran_ns;
                unplaced(thread.pid, tid, ran_ns, Unplaced::Unsampled, out);
                self.watched.insert(tid, PATIENCE_AFTER_RUNNING);
            }
        }
    }
}
