//! From the agent's stacks and totals to observations of each program's heap.

mod findings;
mod live;
mod program;
mod steps;

pub use findings::Coverage;

use crate::moment::Moment;
use crate::store::Store;
use live::Block;
use program::Program;
use scoville_events::{HeapChange, HeapTotals, Host};
use scoville_profile::{Builder, Carry, StackId};
use std::collections::BTreeMap;
use steps::Steps;

#[derive(Default)]
pub struct Heap {
    /// By the agent's number, which a later program may get again.
    programs: BTreeMap<usize, Program>,
    /// The program that each process runs now.
    current: BTreeMap<u32, usize>,
    started: u64,
    steps: Steps,
}

impl Heap {
    fn program(&mut self, id: usize, at: Moment, store: &mut Store) -> (&mut Program, &mut Steps) {
        let main_thread = store.thread(at.on_main_thread());
        self.steps.reach(at.time_ns, &mut store.builder);
        let program = self.programs.entry(id).or_insert_with(|| {
            self.started += 1;
            self.steps.begin(self.started, main_thread);
            Program::new(self.started, at.pid, main_thread)
        });
        if !program.has_left {
            program.name.clone_from(&store.builder.profile().threads[main_thread as usize].process_name);
        }
        program.enter_reading(at.time_ns, &mut self.steps);
        (program, &mut self.steps)
    }

    /// The totals of a program may be read after its exec, so only a record shows which program a process runs.
    fn recording(&mut self, change: &HeapChange, at: Moment, store: &mut Store) -> (&mut Program, &mut Steps) {
        self.current.insert(at.pid, change.program);
        self.program(change.program, at, store)
    }

    pub fn allocate(&mut self, at: Moment, change: &HeapChange, stack: StackId, store: &mut Store) {
        let (thread, HeapChange { class, weight, .. }) = (store.thread(at), *change);
        let (program, steps) = self.recording(change, at, store);
        let group = steps.group(program.number, class, (at.time_ns, thread, stack), &mut store.builder);
        program.allocate(at.time_ns, change, Block { group, thread, stack, class, weight, born_ns: at.time_ns }, steps);
    }

    pub fn release(&mut self, at: Moment, change: &HeapChange, store: &mut Store) {
        let (program, steps) = self.recording(change, at, store);
        program.release(at.time_ns, change, steps);
    }

    pub fn touch(&mut self, at: Moment, change: &HeapChange, store: &mut Store) {
        let (program, steps) = self.recording(change, at, store);
        program.touch(at.time_ns, change, steps);
    }

    /// The process's anonymous memory has changed, and has been at most this much above where it began.
    pub fn grow(&mut self, pid: u32, bytes: u64) {
        if let Some(program) = self.current.get(&pid).and_then(|id| self.programs.get_mut(id)) {
            (program.most_grown, program.has_resident_changed) = (bytes, true);
        }
    }

    /// The process has ended, or runs another program.
    pub fn end_program(&mut self, at: Moment, builder: &mut Builder) {
        if let Some(program) = self.current.remove(&at.pid).and_then(|id| self.programs.get_mut(&id)) {
            self.steps.reach(at.time_ns, builder);
            program.leave(at.time_ns, &mut self.steps);
        }
    }

    pub fn update(&mut self, at: Moment, totals: HeapTotals, coverage: &mut Coverage, store: &mut Store) {
        let has_left = self.programs.get(&totals.program).is_some_and(|program| program.has_left);
        let is_current = !has_left && *self.current.entry(at.pid).or_insert(totals.program) == totals.program;
        let (program, steps) = self.program(totals.program, at, store);
        program.totals = totals;
        if totals.has_ended {
            program.close(at.time_ns, steps);
            coverage.review(program);
            self.programs.remove(&totals.program);
            self.current.retain(|_, id| *id != totals.program);
        } else if is_current {
            program.read_totals(at.time_ns, steps);
        }
    }

    /// `at` is how far the events have come.
    pub fn reach(&mut self, at: Moment, host: &dyn Host, builder: &mut Builder) {
        for program in self.programs.values_mut() {
            program.enter_reading(at.time_ns, &mut self.steps);
            program.read_mappings(at, host);
        }
        self.steps.reach(at.time_ns, builder);
    }

    pub fn end_window(&mut self, coverage: &mut Coverage, builder: &mut Builder) {
        self.steps.settle(builder);
        self.programs.values().for_each(|program| coverage.review(program));
    }

    pub fn finish(mut self, end_ns: u64, coverage: &mut Coverage, store: &mut Store) {
        for program in self.programs.values_mut() {
            coverage.is_cut_short |= store.threads.is_running(program.pid);
            program.close(end_ns, &mut self.steps);
            coverage.review(program);
        }
        self.steps.settle(&mut store.builder);
    }

    pub fn repeat(&mut self, carry: &mut Carry) {
        self.programs.values_mut().for_each(|program| program.repeat(&mut self.steps, carry));
        self.steps.settle(carry.to);
    }
}
