//! Charges the time that tasks are suspended, and that their event loop is blocked, to their `await`s.
//!
//! Only a task that waits for no other counts. It stands under those that wait for it.

use rustc_hash::{FxHashMap, FxHashSet};
use scoville_events::Task;
use scoville_profile::{
    Builder, Carry, EMPTY_STACK, Frame, Link, MAX_STACK_DEPTH, NO_ATTRIBUTES, Sample, SampleType, StackId, ThreadId,
};
use std::collections::BTreeMap;

/// A torn reading can make a circle of parents.
const MOST_PARENTS: usize = 64;
const ROUND_NS: u64 = 20_000_000;
const MOST_ROUNDS: u64 = 256;

/// A task with its frames named, outermost first.
pub type Named<'a> = (&'a Task, Vec<Frame>);

#[derive(Clone, Copy)]
struct Suspended {
    thread: ThreadId,
    /// That of its loop, if it is known.
    tid: Option<u32>,
    stack: StackId,
    since_ns: u64,
}

#[derive(Default)]
struct Process {
    /// By each task's address.
    suspended: FxHashMap<u64, Suspended>,
    read_ns: u64,
    /// The threads that were running a task then.
    busy: FxHashSet<u32>,
}

#[derive(Default)]
pub struct Tasks(FxHashMap<u32, Process>);

/// The stack of each task, under those of its parents.
pub fn stacks(tasks: &[Named], builder: &mut Builder) -> Vec<StackId> {
    if tasks.is_empty() {
        return Vec::new();
    }
    let by_address: FxHashMap<u64, &Named> = tasks.iter().map(|named| (named.0.address, named)).collect();
    let handover = Frame::Handover { to: builder.pool("task"), link: Link::Task };
    let stack_of = |named| {
        let parent_of = |(task, _): &&Named| by_address.get(&task.parent?).copied();
        let line: Vec<&Named> = std::iter::successors(Some(named), parent_of).take(MOST_PARENTS).collect();
        let mut frames = Vec::new();
        for (_, own_frames) in line.into_iter().rev() {
            frames.extend((!frames.is_empty()).then_some(handover));
            frames.extend(own_frames);
        }
        builder.stack(frames[frames.len().saturating_sub(MAX_STACK_DEPTH / 2)..].iter().copied())
    };
    tasks.iter().map(stack_of).collect()
}

impl Suspended {
    fn end(self, time_ns: u64, builder: &mut Builder) {
        let Self { thread, stack, since_ns, .. } = self;
        let (weight, sample_type) = (time_ns.saturating_sub(since_ns), SampleType::Awaiting);
        builder.add_sample(Sample {
            time_ns: since_ns,
            weight,
            thread,
            stack,
            count: 1,
            sample_type,
            attributes: NO_ATTRIBUTES,
        });
    }
}

impl Tasks {
    /// Takes a new reading of a process's tasks. `thread_of` gives the thread that a task's time counts for.
    pub fn update(
        &mut self,
        pid: u32,
        time_ns: u64,
        tasks: &[Named],
        thread_of: impl Fn(&Task) -> ThreadId,
        builder: &mut Builder,
    ) {
        let mut earlier = self.0.remove(&pid).unwrap_or_default().suspended;
        let parents: FxHashSet<u64> = tasks.iter().filter_map(|(task, _)| task.parent).collect();
        let busy = tasks.iter().filter(|(task, _)| task.is_running).filter_map(|(task, _)| task.tid).collect();
        let mut process = Process { read_ns: time_ns, busy, ..Process::default() };
        for ((task, frames), stack) in tasks.iter().zip(stacks(tasks, builder)) {
            if task.is_running || frames.is_empty() || parents.contains(&task.address) {
                continue;
            }
            let is_unchanged = earlier.get(&task.address).is_some_and(|known| known.stack == stack);
            let since_ns =
                is_unchanged.then(|| earlier.remove(&task.address)).flatten().map_or(time_ns, |known| known.since_ns);
            process
                .suspended
                .insert(task.address, Suspended { thread: thread_of(task), tid: task.tid, stack, since_ns });
        }
        earlier.into_values().for_each(|task| task.end(time_ns, builder));
        self.0.insert(pid, process);
    }

    pub fn read_ns(&self, pid: u32) -> u64 {
        self.0.get(&pid).map_or(0, |process| process.read_ns)
    }

    /// The threads whose loops have suspended tasks by the latest reading, and have moved on by this one.
    pub fn loops_that_ran(&self, pid: u32, tasks: &[Named], builder: &mut Builder) -> FxHashSet<u32> {
        let Some(process) = self.0.get(&pid) else { return FxHashSet::default() };
        let unchanged = tasks.iter().zip(stacks(tasks, builder)).filter(|((task, _), _)| !task.is_running);
        let unchanged: FxHashSet<(u64, StackId)> = unchanged.map(|((task, _), stack)| (task.address, stack)).collect();
        let moved = process.suspended.iter().filter(|&(&address, task)| !unchanged.contains(&(address, task.stack)));
        moved.filter_map(|(_, task)| task.tid).collect()
    }

    /// Divides a thread's wait for descriptors evenly among the suspended tasks of its loop. Empty if it has none.
    pub fn share_out(&self, pid: u32, tid: u32, wait: Sample, builder: &mut Builder) -> Vec<Sample> {
        let is_current = |process: &&Process| process.read_ns >= wait.time_ns && !process.busy.contains(&tid);
        let mut counts = BTreeMap::<StackId, u64>::new();
        for task in self.0.get(&pid).filter(is_current).iter().flat_map(|process| process.suspended.values()) {
            if task.tid == Some(tid) && task.stack != EMPTY_STACK {
                *counts.entry(task.stack).or_default() += 1;
            }
        }
        let mut joined = Vec::new();
        for (stack, count) in counts {
            let to = builder.pool("event loop");
            let handover = builder.child(stack, Frame::Handover { to, link: Link::Suspended });
            joined.push((builder.join(handover, wait.stack), count));
        }
        // The tasks take turns, so that a stretch of time within a long wait has its share of each.
        let rounds = (wait.weight / ROUND_NS).clamp(1, MOST_ROUNDS);
        let mut turns_left = rounds * joined.iter().map(|&(_, count)| count).sum::<u64>();
        let (mut rest, mut parts) = (wait, Vec::new());
        for _ in 0..rounds {
            for &(stack, count) in &joined {
                let weight = (u128::from(rest.weight) * u128::from(count) / u128::from(turns_left)) as u64;
                parts.push(Sample { stack, weight, ..rest });
                rest = Sample { time_ns: rest.time_ns + weight, weight: rest.weight - weight, ..rest };
                turns_left -= count;
            }
            rest.count = 0;
        }
        parts
    }

    pub fn end_process(&mut self, pid: u32, time_ns: u64, builder: &mut Builder) {
        for task in self.0.remove(&pid).into_iter().flat_map(|process| process.suspended.into_values()) {
            task.end(time_ns, builder);
        }
    }

    /// Adds each suspension so far.
    pub fn split(&mut self, time_ns: u64, builder: &mut Builder) {
        for process in self.0.values_mut() {
            // Tasks are read again only after a thread has run, so the reading holds for the rest of a wait.
            process.read_ns = time_ns;
            for task in process.suspended.values_mut() {
                std::mem::replace(task, Suspended { since_ns: time_ns, ..*task }).end(time_ns, builder);
            }
        }
    }

    pub fn carry(&mut self, carry: &mut Carry) {
        for task in self.0.values_mut().flat_map(|process| process.suspended.values_mut()) {
            (task.thread, task.stack) = (carry.thread(task.thread), carry.stack(task.stack));
        }
    }

    pub fn close(&mut self, time_ns: u64, builder: &mut Builder) {
        for pid in self.0.keys().copied().collect::<Vec<_>>() {
            self.end_process(pid, time_ns, builder);
        }
    }
}
