//! Puts the samples of a scheduler's tasks under the stack that launched each task.
//!
//! A launcher that waits is on no thread, so no sample shows it. A census of the tasks in the process's memory does.
//! A task's sample is held back until there have been censuses after it, too.

mod callers;
mod history;
mod launchers;
mod names;
mod process;
mod sites;

pub use process::Loaded;

use crate::placed::Placed;
use crate::stacks::{Moment, Stack, Stacks};
use history::{NEAR_NS, Sighting};
use process::{Process, Seen};
use rustc_hash::FxHashMap;
use scoville_events::Host;
use scoville_profile::{Builder, Carry, Frame, Link, PoolId, Sample, SampleType, StackId};
use scoville_symbolize::Inputs;
use sites::Books;
use std::collections::VecDeque;

/// The round of a sample may have begun before it, and the last one that counts must be over.
const HOLD_NS: u64 = NEAR_NS + 50_000_000;
/// A task that begins by compiling its code holds the samples back for this much longer, at most.
const COMPILING_NS: u64 = 2_000_000_000;

struct Followed {
    process: Process,
    held: VecDeque<(Sighting, Sample)>,
}

#[derive(Default)]
pub struct Scheduled {
    processes: FxHashMap<u32, Followed>,
    /// Each thread's latest stack for each type of sample.
    latest: FxHashMap<(u32, SampleType), (StackId, Seen)>,
    pub placed: Placed,
}

fn pool(process: &Process, builder: &mut Builder) -> PoolId {
    builder.pool(&format!("{} pool", process.loaded.scheduler.name()))
}

impl Scheduled {
    /// Takes a census in each process that is due for one. The events have come as far as `clock_ns`.
    pub fn count(&mut self, clock_ns: u64, time_ns: u64, stacks: &mut Stacks, host: &dyn Host, builder: &mut Builder) {
        for (&pid, followed) in &mut self.processes {
            followed.process.count(Moment { clock_ns, time_ns, pid, tid: pid }, stacks, host, builder);
        }
    }

    /// The stack of each task that is on no thread now, in every process that it has heard of.
    pub fn parked(&mut self, stacks: &mut Stacks, host: &dyn Host, builder: &mut Builder) -> Vec<StackId> {
        let at = |pid| Moment { clock_ns: host.now_ns(), time_ns: 0, pid, tid: pid };
        let processes = self.processes.iter_mut();
        processes.flat_map(|(&pid, followed)| followed.process.parked(at(pid), stacks, host, builder)).collect()
    }

    /// Hears of the stack that a thread's next samples of this type will have.
    pub fn see(&mut self, at: Moment, sample_type: SampleType, stack: &Stack, stacks: &Stacks) {
        let Some(loaded) = stacks.scheduler(at.pid) else { return };
        let follow = || Followed { process: Process::new(loaded.clone()), held: VecDeque::new() };
        let process = &mut self.processes.entry(at.pid).or_insert_with(follow).process;
        process.sampled_ns = at.clock_ns;
        let Some(seen) = process.classify(at.time_ns, stack) else { return };
        if let Seen::Task(sighting) = seen {
            process.launchers.history.see(sighting);
        }
        self.latest.insert((at.tid, sample_type), (stack.id, seen));
    }

    /// Takes a sample of a task or of an idle thread, and gives any other back.
    pub fn add(&mut self, at: Moment, sample: Sample, builder: &mut Builder) -> Option<Sample> {
        let Some(followed) = self.processes.get_mut(&at.pid) else { return Some(sample) };
        match self.latest.get(&(at.tid, sample.sample_type)).filter(|(stack, _)| *stack == sample.stack) {
            Some(&(_, Seen::Task(sighting))) if sighting.is_launched => {
                // A wait is reported at its end, when its beginning may be long forgotten.
                let time_ns = if sample.sample_type == SampleType::Blocked { at.time_ns } else { sighting.time_ns };
                followed.held.push_back((Sighting { time_ns, ..sighting }, sample));
            }
            Some((_, Seen::Idle)) if sample.sample_type == SampleType::Blocked => {
                let to = pool(&followed.process, builder);
                let head = builder.stack([Frame::Handover { to, link: Link::Idle }]);
                self.placed.add_under(head, sample, builder);
            }
            _ => return Some(sample),
        }
        None
    }

    /// Adds the samples that have been held for long enough by this time.
    pub fn release(&mut self, time_ns: u64, inputs: &Inputs, builder: &mut Builder) {
        for followed in self.processes.values_mut() {
            followed.release(time_ns.saturating_sub(HOLD_NS), inputs, &mut self.placed, builder);
        }
    }

    pub fn carry(&mut self, carry: &mut Carry) {
        for Followed { process, held } in self.processes.values_mut() {
            process.loaded.module = carry.module(process.loaded.module);
            process.launchers.carry(carry);
            for (sighting, sample) in held {
                sighting.carry(carry);
                *sample = carry.sample(*sample);
            }
        }
        for (stack, seen) in self.latest.values_mut() {
            *stack = carry.stack(*stack);
            if let Seen::Task(sighting) = seen {
                sighting.carry(carry);
            }
        }
        self.placed.carry(carry);
    }

    pub fn end_thread(&mut self, tid: u32) {
        for sample_type in [SampleType::Cpu, SampleType::Blocked, SampleType::Allocated, SampleType::Touched] {
            self.latest.remove(&(tid, sample_type));
        }
    }

    /// The process has ended, or runs another program.
    pub fn end_process(&mut self, pid: u32, inputs: &Inputs, builder: &mut Builder) {
        if let Some(mut followed) = self.processes.remove(&pid) {
            followed.release(u64::MAX, inputs, &mut self.placed, builder);
        }
    }
}

impl Followed {
    fn release(&mut self, due_ns: u64, inputs: &Inputs, placed: &mut Placed, builder: &mut Builder) {
        while let Some(&(sighting, sample)) = self.held.front() {
            let is_starting = || self.process.launchers.history.is_starting(&sighting);
            if due_ns < sighting.time_ns || (due_ns - sighting.time_ns < COMPILING_NS && is_starting()) {
                break;
            }
            self.held.pop_front();
            let to = pool(&self.process, builder);
            let books = Books { scheduler: &*self.process.loaded.scheduler, profile: builder.profile(), inputs };
            let launchers = &mut self.process.launchers;
            let is_idle = sample.sample_type == SampleType::Blocked
                && sighting.awaits_work
                && !launchers.runs_the_program(&sighting, books);
            let head = match launchers.find(&sighting, to, books) {
                _ if is_idle => builder.stack([Frame::Handover { to, link: Link::Idle }]),
                Some(launch) => launch.store(to, builder),
                None => builder.stack([Frame::Handover { to, link: Link::Unknown }]),
            };
            placed.add_under(head, sample, builder);
        }
        let oldest_ns = self.held.front().map_or(due_ns, |(sighting, _)| sighting.time_ns);
        self.process.launchers.forget_before(oldest_ns.min(due_ns));
    }
}
