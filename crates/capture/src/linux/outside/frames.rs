//! Reads the script frames of a thread that is not stopped, and gives only a stack that the thread really had.
//!
//! A walk takes microseconds, and a function may return in less. So one walk of a running thread can join a caller
//! to another's callee, and nothing in the frames shows that. There are two ways to be sure:
//!
//! - Several walks in a row agree. That costs the thread nothing, and serves while its calls are long.
//! - The thread has no CPU meanwhile. The reader moves to the thread's CPU, where the scheduler lets it in as it would
//!   any other thread that wakes. The count of the thread's turns then proves that it has not run.
//!
//! A thread whose walks have disagreed is read in the second way for a while. Trying the first way each time would
//! favour its long calls.

use super::running::Running;
use crate::linux::memory::ProcessMemory;
use crate::linux::scripts;
use crate::linux::sys::{self, MILLISECOND};
use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
use scoville_events::{Arch, EventKind, Reading, Region, ScriptWalk, Snapshot};
use std::ops::Range;

const AGREEING_WALKS: usize = 6;
const RESTLESS_FOR_NS: u64 = 1000 * MILLISECOND;

/// The part of the stack to read beside the frames, for perf samples near this one.
pub fn stack_around(native: &Snapshot) -> Option<Range<u64>> {
    const SLACK: u64 = 4 << 10;
    let (registers, copy) = native.copy()?;
    let sp = registers.get(Arch::HOST.stack_pointer())?;
    Some(sp.saturating_sub(SLACK)..sp.saturating_add(copy.current.bytes.len() as u64 + SLACK))
}

fn read_stack(tid: u32, range: Option<Range<u64>>) -> Region {
    let Some(Range { start, end }) = range else { return Region::default() };
    let read = |start: u64| ProcessMemory(tid).region(start, end.saturating_sub(start) as usize);
    // The slack may lie below the stack.
    read(start).or_else(|_| read(start.next_multiple_of(rustix::param::page_size() as u64))).unwrap_or_default()
}

/// Only the innermost frame's position may differ.
fn agree(first: &[ScriptWalk], second: &[ScriptWalk]) -> bool {
    first.iter().zip(second).all(|pair| match (&pair.0.result, &pair.1.result) {
        (Ok(one), Ok(other)) => match (one.frames.split_first(), other.frames.split_first()) {
            (Some((&innermost, callers)), Some((others, others_callers))) => {
                scoville_vm::RawFrame { offset: others.offset, ..innermost } == *others && callers == others_callers
            }
            (innermost, others) => innermost == others,
        },
        (one, other) => one == other,
    })
}

/// It changes the affinity of the thread that uses it.
pub struct FrameReader {
    scripts: scripts::Shared,
    /// The CPUs that the user has allowed scoville, and the one that the reader has moved to.
    allowed: CpuSet,
    pinned: Option<usize>,
    restless_until_ns: rustc_hash::FxHashMap<u32, u64>,
}

impl FrameReader {
    pub fn new(scripts: scripts::Shared) -> Self {
        let allowed = sched_getaffinity(None).unwrap_or_default();
        Self { scripts, allowed, pinned: None, restless_until_ns: Default::default() }
    }

    /// The reading has no walks if the frames did not hold still, and no weight. `native` is a recent perf sample's
    /// stack. `emit` gets the events that must precede the reading.
    pub fn read(
        &mut self,
        id @ (_, tid): (u32, u32),
        running: &mut Running,
        native: Option<Range<u64>>,
        emit: &mut dyn FnMut(EventKind),
    ) -> Reading {
        let now_ns = sys::now_ns();
        if self.restless_until_ns.get(&tid).is_some_and(|&until_ns| now_ns < until_ns)
            && let Some(reading) = self.while_it_waits(id, running, native.clone(), emit)
        {
            return reading;
        }
        if let Some(reading) = self.while_it_runs(id, native.clone(), emit) {
            return reading;
        }
        self.restless_until_ns.insert(tid, now_ns + RESTLESS_FOR_NS);
        self.while_it_waits(id, running, native, emit).unwrap_or_default()
    }

    /// Whether reading this thread keeps it from its CPU.
    pub fn displaces(&self, tid: u32) -> bool {
        self.restless_until_ns.contains_key(&tid)
    }

    /// Leaves the CPU that it has moved to, unless some thread still needs it there.
    pub fn settle(&mut self) {
        let now_ns = sys::now_ns();
        self.restless_until_ns.retain(|_, until_ns| now_ns < *until_ns);
        if self.restless_until_ns.is_empty() && self.pinned.take().is_some() {
            let _ = sched_setaffinity(None, &self.allowed);
        }
    }

    fn while_it_runs(
        &self,
        id: (u32, u32),
        native: Option<Range<u64>>,
        emit: &mut dyn FnMut(EventKind),
    ) -> Option<Reading> {
        let mut scripts = self.scripts.lock();
        let walks = scripts.peek(id);
        let stack = read_stack(id.1, native);
        (2..AGREEING_WALKS).all(|_| agree(&walks, &scripts.peek(id))).then_some(())?;
        // The last walk shows that the code objects were still alive while they were copied.
        let named = scripts.name(id, walks.clone(), emit);
        agree(&walks, &scripts.peek(id)).then_some(Reading { weight_ns: 0, walks: named, stack })
    }

    fn while_it_waits(
        &mut self,
        id: (u32, u32),
        running: &mut Running,
        native: Option<Range<u64>>,
        emit: &mut dyn FnMut(EventKind),
    ) -> Option<Reading> {
        /// The scheduler may move the thread to an idle CPU as the reader comes.
        const TRIES: usize = 3;
        for _ in 0..TRIES {
            let (turns, cpu) = (running.turns()?, running.shareable_cpu()?);
            if self.pinned != Some(cpu) || sched_getcpu() != cpu {
                self.move_to(cpu)?;
                continue;
            }
            let mut scripts = self.scripts.lock();
            let (walks, stack) = (scripts.peek(id), read_stack(id.1, native.clone()));
            if running.turns() == Some(turns) {
                let walks = scripts.name(id, walks, emit);
                return (running.turns() == Some(turns)).then_some(Reading { weight_ns: 0, walks, stack });
            }
        }
        None
    }

    fn move_to(&mut self, cpu: usize) -> Option<()> {
        (cpu < CpuSet::MAX_CPU && self.allowed.is_set(cpu)).then_some(())?;
        let mut only = CpuSet::new();
        only.set(cpu);
        sched_setaffinity(None, &only).ok()?;
        self.pinned = Some(cpu);
        Some(())
    }
}
