//! Gives the bytes of every page fault to a stack.
//!
//! A thread's ordinary faults go to its next sampled fault. That would not do for huge pages, of which a few make up a
//! whole array, nor for the faults of a system call, at which the agent takes no sample. These go to a sample of any
//! kind that was taken at the same instruction, in the same run of faults. Without one, their callers are unknown.

use rustc_hash::FxHashMap;
use scoville_events::{AGENT_PATH, Backing, Event, EventKind, Faults, Origin, SampleType, Snapshot, UserStack};
use std::ops::Range;

/// This is less than one sampled fault stands for.
const FEW_BYTES: u64 = 256 << 10;

#[derive(Default)]
struct Thread {
    pid: u32,
    ordinary_bytes: u64,
    /// The instruction of its latest faults, the rare bytes there that have no stack yet, and the last stack there.
    pc: u64,
    rare_bytes: u64,
    run_snapshot: Option<Snapshot>,
}

#[derive(Default)]
pub struct Touched {
    threads: FxHashMap<u32, Thread>,
    /// By process, the agent's code. Its own faults are not the program's.
    agents: FxHashMap<u32, Range<u64>>,
}

fn pc_of(snapshot: &Snapshot) -> Option<u64> {
    snapshot.copy().map(|(registers, _)| registers.pc)
}

fn touch(bytes: u64, snapshot: impl FnOnce() -> Option<Snapshot>) -> Option<EventKind> {
    (bytes > 0).then(|| EventKind::overflow(SampleType::Touched, bytes, snapshot()))
}

impl Thread {
    fn add(&mut self, faults: Faults) -> Option<EventKind> {
        let ended = if faults.pc == self.pc { None } else { self.end_run() };
        self.pc = faults.pc;
        *if faults.are_rare { &mut self.rare_bytes } else { &mut self.ordinary_bytes } += faults.bytes;
        ended
    }

    fn end_run(&mut self) -> Option<EventKind> {
        let (bytes, snapshot) = (std::mem::take(&mut self.rare_bytes), self.run_snapshot.take());
        if snapshot.is_none() && bytes < FEW_BYTES {
            self.ordinary_bytes += bytes;
            return None;
        }
        touch(bytes, || snapshot.or_else(|| Some(Snapshot::new(Origin::OVERFLOW, UserStack::Leaf(Some(self.pc))))))
    }

    /// Returns the rare bytes that the snapshot stands for.
    fn see(&mut self, snapshot: &Snapshot) -> u64 {
        if pc_of(snapshot) != Some(self.pc) {
            return 0;
        }
        self.run_snapshot = Some(Snapshot { kernel: Vec::new(), is_in_kernel: false, ..snapshot.clone() });
        std::mem::take(&mut self.rare_bytes)
    }

    fn end(mut self, time_ns: u64, tid: u32, emit: &mut impl FnMut(Event)) {
        for kind in [self.end_run(), touch(self.ordinary_bytes, || None)].into_iter().flatten() {
            emit(Event::new(time_ns, self.pid, tid, kind));
        }
    }
}

impl Touched {
    fn is_agents(&self, pid: u32, pc: u64) -> bool {
        self.agents.get(&pid).is_some_and(|code| code.contains(&pc))
    }

    /// Fills in the bytes of a sampled fault. What it emits comes before the event.
    pub fn observe(&mut self, event: &mut Event, emit: &mut impl FnMut(Event)) {
        let Event { time_ns, pid, tid, .. } = *event;
        let mut earlier = None;
        match &mut event.kind {
            &mut EventKind::Faults(faults) if !self.is_agents(pid, faults.pc) => {
                earlier = self.threads.entry(tid).or_insert_with(|| Thread { pid, ..Thread::default() }).add(faults);
            }
            EventKind::Overflow(touch) if touch.sample_type == SampleType::Touched && !touch.has_twin => {
                if let Some(snapshot) = &touch.snapshot
                    && pc_of(snapshot).is_some_and(|pc| !self.is_agents(pid, pc))
                    && let Some(thread) = self.threads.get_mut(&tid)
                {
                    touch.weight = thread.see(snapshot) + std::mem::take(&mut thread.ordinary_bytes);
                }
            }
            EventKind::Sample(sample) if let Some(thread) = self.threads.get_mut(&tid) => {
                earlier = touch(thread.see(&sample.snapshot), || thread.run_snapshot.clone());
            }
            EventKind::Map(mapping) if matches!(&mapping.backing, Backing::File { path, .. } if path.as_os_str() == AGENT_PATH) =>
            {
                self.agents.insert(pid, mapping.range.clone());
            }
            &mut EventKind::Start { parent_pid, .. } if let Some(code) = self.agents.get(&parent_pid) => {
                self.agents.insert(pid, code.clone());
            }
            EventKind::Exec | EventKind::Exit => {
                if matches!(event.kind, EventKind::Exec) {
                    self.agents.remove(&pid);
                }
                if let Some(thread) = self.threads.remove(&tid) {
                    thread.end(time_ns, tid, emit);
                }
            }
            _ => {}
        }
        if let Some(kind) = earlier {
            emit(Event::new(time_ns, pid, tid, kind));
        }
    }

    pub fn on_process_end(&mut self, pid: u32) {
        self.agents.remove(&pid);
    }

    pub fn close(&mut self, time_ns: u64, emit: &mut impl FnMut(Event)) {
        for (tid, thread) in self.threads.drain() {
            thread.end(time_ns, tid, emit);
        }
    }
}
