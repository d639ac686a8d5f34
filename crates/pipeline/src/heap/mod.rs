//! From the agent's stacks and totals to samples, counters and findings about the heap.
//!
//! The stack of a worker's allocation is known only once its launcher has been seen. Every later change waits for it.

mod findings;
mod fit;
mod ledger;
mod live;
mod program;

pub use findings::Coverage;

use crate::stacks::Moment;
use ledger::{Ledger, Peak};
use program::Program;
use rustc_hash::FxHashMap;
use scoville_events::{HeapChange, HeapTotals, Host};
use scoville_profile::{Builder, Carry, Counter, CounterKind, StackId, ThreadId};
use std::collections::{BTreeMap, VecDeque};

pub enum Entry {
    Allocated {
        change: HeapChange,
        thread: ThreadId,
        stack: Option<StackId>,
    },
    Released(HeapChange),
    Touched(HeapChange),
    Totals(HeapTotals),
    /// The process's anonymous memory has changed, and has been at most this much above where it began.
    Grown(u64),
    Exec,
}

struct Queued {
    at: Moment,
    main_thread: ThreadId,
    entry: Entry,
}

#[derive(Default)]
pub struct Heap {
    queue: VecDeque<Queued>,
    /// The number of the entry at the front.
    first_ticket: u64,
    programs: FxHashMap<usize, Program>,
    /// The program that each process runs now.
    current: FxHashMap<u32, usize>,
    /// By main thread, the largest peak of the programs that a process has run.
    peaks: BTreeMap<ThreadId, Peak>,
}

impl Heap {
    /// Returns the entry's ticket.
    pub fn push(&mut self, at: Moment, main_thread: ThreadId, entry: Entry) -> u64 {
        self.queue.push_back(Queued { at, main_thread, entry });
        self.first_ticket + self.queue.len() as u64 - 1
    }

    /// Gives an allocation its stack.
    pub fn place(&mut self, ticket: u64, placed: StackId) {
        let queued = ticket.checked_sub(self.first_ticket).and_then(|index| self.queue.get_mut(index as usize));
        if let Some(Queued { entry: Entry::Allocated { stack, .. }, .. }) = queued {
            *stack = Some(placed);
        }
    }

    /// Enters what is ready. Events have come up to `time_ns`.
    pub fn advance(
        &mut self,
        time_ns: u64,
        start_ns: u64,
        host: &dyn Host,
        coverage: &mut Coverage,
        builder: &mut Builder,
    ) {
        let is_ready = |queued: &mut Queued| !matches!(queued.entry, Entry::Allocated { stack: None, .. });
        while let Some(queued) = self.queue.pop_front_if(is_ready) {
            self.first_ticket += 1;
            self.enter(queued, coverage, builder);
        }
        let time_ns = self.queue.front().map_or(time_ns, |queued| queued.at.time_ns);
        for program in self.programs.values_mut() {
            program.advance(time_ns, builder);
            program.read_mappings(time_ns, start_ns, host);
        }
    }

    fn program(&mut self, id: usize, at: Moment, main_thread: ThreadId, builder: &mut Builder) -> &mut Program {
        let program = self.programs.entry(id).or_insert_with(|| Program::new(at.pid, main_thread));
        if program.replaced_ns.is_none() {
            program.name.clone_from(&builder.profile().threads[main_thread as usize].process_name);
        }
        program.advance(at.time_ns, builder);
        program
    }

    /// The totals of a program may be read after its exec, so only a record shows which program a process runs.
    fn ledger(&mut self, change: &HeapChange, at: Moment, main_thread: ThreadId, builder: &mut Builder) -> &mut Ledger {
        self.current.insert(at.pid, change.program);
        &mut self.program(change.program, at, main_thread, builder).ledger
    }

    fn enter(&mut self, Queued { at, main_thread, entry }: Queued, coverage: &mut Coverage, builder: &mut Builder) {
        let time_ns = at.time_ns;
        match entry {
            Entry::Allocated { change, thread, stack } => {
                let ledger = self.ledger(&change, at, main_thread, builder);
                ledger.allocate(time_ns, &change, (thread, stack.unwrap_or_default()), builder);
            }
            Entry::Released(change) => {
                self.ledger(&change, at, main_thread, builder).release(time_ns, &change, builder);
            }
            Entry::Touched(change) => {
                let part = (change.address..change.address + change.size, change.weight);
                let ledger = self.ledger(&change, at, main_thread, builder);
                ledger.touch(time_ns, part, Some(change.small), builder);
            }
            Entry::Totals(totals) => self.update(at, main_thread, totals, coverage, builder),
            Entry::Grown(bytes) => {
                if let Some(program) = self.current.get(&at.pid).and_then(|id| self.programs.get_mut(id)) {
                    (program.most_grown, program.has_resident_changed) = (bytes, true);
                }
            }
            Entry::Exec => {
                if let Some(program) = self.current.remove(&at.pid).and_then(|id| self.programs.get_mut(&id)) {
                    program.replaced_ns = Some(time_ns);
                }
            }
        }
    }

    fn update(
        &mut self,
        at: Moment,
        main_thread: ThreadId,
        totals: HeapTotals,
        coverage: &mut Coverage,
        builder: &mut Builder,
    ) {
        let (Moment { time_ns, pid, .. }, kind) = (at, CounterKind::HeapBytes as i32);
        let is_replaced = self.programs.get(&totals.program).is_some_and(|program| program.replaced_ns.is_some());
        let is_current = !is_replaced && *self.current.entry(pid).or_insert(totals.program) == totals.program;
        let program = self.program(totals.program, at, main_thread, builder);
        (program.totals, program.ledger.has_lost_records) = (totals, totals.lost > 0);
        if is_current {
            program.ledger.read_totals(time_ns, totals.small, builder);
            builder.add_counter(Counter { time_ns, pid, kind, value: program.ledger.level(totals.small.live) });
        }
        if totals.has_ended
            && let Some(program) = self.programs.remove(&totals.program)
        {
            self.close(program, time_ns, coverage, builder);
            if is_current {
                self.current.remove(&pid);
                builder.add_counter(Counter { time_ns, pid, kind, value: 0 });
            }
        }
    }

    /// Call it once every allocation has been placed, and has been entered.
    pub fn finish(
        mut self,
        end_ns: u64,
        is_running: impl Fn(u32) -> bool,
        coverage: &mut Coverage,
        builder: &mut Builder,
    ) {
        for program in std::mem::take(&mut self.programs).into_values() {
            coverage.is_cut_short |= is_running(program.pid);
            self.close(program, end_ns, coverage, builder);
        }
        self.write_peaks(coverage, builder);
    }

    /// Each window has a peak and a history of its own.
    pub fn end_window(&mut self, end_ns: u64, coverage: &mut Coverage, builder: &mut Builder) {
        let mut programs = std::mem::take(&mut self.programs);
        for program in programs.values_mut() {
            program.ledger.end_window(end_ns, builder);
            self.take_peak(program, coverage, builder);
        }
        self.programs = programs;
        self.write_peaks(coverage, builder);
    }

    pub fn carry(&mut self, carry: &mut Carry) {
        for queued in &mut self.queue {
            queued.main_thread = carry.thread(queued.main_thread);
            if let Entry::Allocated { thread, stack, .. } = &mut queued.entry {
                (*thread, *stack) = (carry.thread(*thread), stack.map(|stack| carry.stack(stack)));
            }
        }
        for program in self.programs.values_mut() {
            program.main_thread = carry.thread(program.main_thread);
            program.ledger.carry(carry);
        }
    }

    fn write_peaks(&mut self, coverage: &mut Coverage, builder: &mut Builder) {
        for peak in std::mem::take(&mut self.peaks).into_values().filter(|peak| peak.bytes > 0) {
            coverage.processes_with_peak += 1;
            peak.write(builder);
        }
    }

    fn close(&mut self, mut program: Program, time_ns: u64, coverage: &mut Coverage, builder: &mut Builder) {
        let has_ended = program.totals.has_ended || program.replaced_ns.is_some();
        program.ledger.close(program.replaced_ns.unwrap_or(time_ns), program.totals.small, has_ended, builder);
        self.take_peak(&mut program, coverage, builder);
    }

    fn take_peak(&mut self, program: &mut Program, coverage: &mut Coverage, builder: &Builder) {
        coverage.review(program, builder.profile());
        let (peak, largest) = (program.ledger.take_peak(), self.peaks.entry(program.main_thread).or_default());
        if peak.bytes > largest.bytes {
            *largest = peak;
        }
    }
}
