//! Charges the time that tasks are suspended, and that their event loop is blocked, to their `await`s.
//!
//! Only a task that waits for no other counts. It stands under those that wait for it.

use crate::output::Output;
use crate::tree::Tree;
use rustc_hash::{FxHashMap, FxHashSet};
use scoville_profile::{
    Coroutine, EMPTY_STACK, Link, NO_ATTRIBUTES, Observation, Sample, SampleType, StackId, ThreadId, Wait, WakeSource,
};
use std::collections::{BTreeMap, BTreeSet};

/// A torn reading can make a circle of parents.
const MOST_PARENTS: usize = 64;
const ROUND_NS: u64 = 20_000_000;
const MOST_ROUNDS: u64 = 256;

/// One task of a reading.
#[derive(Clone, Copy)]
pub struct Read {
    task: Coroutine,
    thread: ThreadId,
    /// Under its parents, once the reading has ended.
    stack: StackId,
    has_frames: bool,
    /// When the outermost of the tasks that wait for it was first read.
    root_ns: u64,
    is_under_main: bool,
}

#[derive(Default)]
struct Process {
    /// By id, each with the time since which it has stood there.
    suspended: FxHashMap<u64, (Read, u64)>,
    read_ns: u64,
    /// By thread, the task that it was running then, and the first of the readings in a row that showed that.
    busy: FxHashMap<ThreadId, (u64, u64)>,
    /// By id, when each task was first read.
    born_ns: FxHashMap<u64, u64>,
    first_read_ns: u64,
}

#[derive(Default)]
pub struct Awaits {
    /// By main thread.
    processes: FxHashMap<ThreadId, Process>,
    reading: Vec<Read>,
}

/// The stack of each task, under those of its parents.
pub fn under_parents(tasks: &[(Coroutine, StackId)], tree: &mut Tree) -> Vec<StackId> {
    let by_id: FxHashMap<u64, &(Coroutine, StackId)> = tasks.iter().map(|task| (task.0.id, task)).collect();
    let mut pool = None;
    let stack_of = |task| {
        let parent_of = |(task, _): &&(Coroutine, StackId)| by_id.get(&task.parent?).copied();
        let line: Vec<_> = std::iter::successors(Some(task), parent_of).take(MOST_PARENTS).collect();
        line.into_iter().rev().fold(EMPTY_STACK, |mut stack, &(_, awaits)| {
            if stack != EMPTY_STACK {
                let to = *pool.get_or_insert_with(|| tree.pool("task"));
                stack = tree.hand_over(stack, to, Link::Task);
            }
            tree.concatenate(stack, awaits)
        })
    };
    tasks.iter().map(stack_of).collect()
}

fn counted<'r>(reads: impl Iterator<Item = &'r Read>) -> BTreeMap<StackId, u64> {
    let mut counts = BTreeMap::new();
    reads.for_each(|read| *counts.entry(read.stack).or_default() += 1);
    counts
}

impl Awaits {
    pub fn read(&mut self, task: Coroutine, &Observation { thread, stack, .. }: &Observation) {
        self.reading.push(Read {
            task,
            thread,
            stack,
            has_frames: stack != EMPTY_STACK,
            root_ns: 0,
            is_under_main: false,
        });
    }

    /// Returns the reading, and the time of the process's reading before it.
    pub fn end_reading(&mut self, process: ThreadId, output: &mut Output) -> (Vec<Read>, u64) {
        let mut reading = std::mem::take(&mut self.reading);
        let tasks: Vec<_> = reading.iter().map(|read| (read.task, read.stack)).collect();
        for (read, stack) in reading.iter_mut().zip(under_parents(&tasks, &mut output.tree)) {
            read.stack = stack;
        }
        (reading, self.processes.get(&process).map_or(0, |process| process.read_ns))
    }

    /// The threads whose loops have suspended tasks by the latest reading, and have moved on by this one.
    pub fn loops_that_ran(&self, process: ThreadId, reading: &[Read]) -> BTreeSet<ThreadId> {
        let still = reading.iter().filter(|read| !read.task.is_running);
        let still: FxHashSet<_> = still.map(|read| (read.task.id, read.stack)).collect();
        let suspended = self.processes.get(&process).into_iter().flat_map(|process| process.suspended.values());
        let moved = suspended.filter(|(read, _)| read.task.has_thread && !still.contains(&(read.task.id, read.stack)));
        moved.map(|(read, _)| read.thread).collect()
    }

    pub fn update(&mut self, main_thread: ThreadId, time_ns: u64, reading: &[Read], output: &mut Output) {
        let before =
            self.processes.remove(&main_thread).unwrap_or(Process { first_read_ns: time_ns, ..Process::default() });
        let (mut earlier, first_read_ns) = (before.suspended, before.first_read_ns);
        let born = |read: &Read| (read.task.id, before.born_ns.get(&read.task.id).copied().unwrap_or(time_ns));
        let born_ns: FxHashMap<u64, u64> = reading.iter().map(born).collect();
        let parent_of: FxHashMap<u64, u64> =
            reading.iter().filter_map(|read| Some((read.task.id, read.task.parent?))).collect();
        let mains: Vec<u64> = reading.iter().filter(|read| read.task.is_main).map(|read| read.task.id).collect();
        let parents: FxHashSet<u64> = reading.iter().filter_map(|read| read.task.parent).collect();
        let busy = reading.iter().filter(|read| read.task.is_running && read.task.has_thread).map(|read| {
            let same = before.busy.get(&read.thread).copied().filter(|&(id, _)| id == read.task.id);
            (read.thread, same.unwrap_or((read.task.id, time_ns)))
        });
        let mut process =
            Process { read_ns: time_ns, busy: busy.collect(), born_ns, first_read_ns, ..Process::default() };
        for &read in reading.iter().filter(|read| !read.task.is_running && read.has_frames) {
            let id = read.task.id;
            if !parents.contains(&id) {
                let is_unchanged = earlier.get(&id).is_some_and(|(known, _)| known.stack == read.stack);
                let known = if is_unchanged { earlier.remove(&id) } else { None };
                let line = std::iter::successors(Some(id), |id| parent_of.get(id).copied()).take(MOST_PARENTS);
                let root = line.last().unwrap_or(id);
                let root_ns = process.born_ns.get(&root).copied().unwrap_or(time_ns);
                let read = Read { root_ns, is_under_main: mains.contains(&root), ..read };
                process.suspended.insert(id, (read, known.map_or(time_ns, |(_, since_ns)| since_ns)));
            }
        }
        for (Read { thread, stack, .. }, since_ns) in earlier.into_values() {
            let (weight, sample_type, attributes) =
                (time_ns.saturating_sub(since_ns), SampleType::Awaiting, NO_ATTRIBUTES);
            output.add(Sample { time_ns: since_ns, weight, thread, stack, count: 1, sample_type, attributes });
        }
        if !reading.is_empty() {
            self.processes.insert(main_thread, process);
        }
    }

    /// The suspended tasks of a thread's loop, if they have been read since it blocked.
    fn of_loop(&self, thread: ThreadId, since_ns: u64, tree: &Tree) -> impl Iterator<Item = &Read> + use<'_> {
        let is_current = |process: &&Process| process.read_ns >= since_ns && !process.busy.contains_key(&thread);
        let process = self.processes.get(&tree.process_of(thread)).filter(is_current);
        let reads = process.into_iter().flat_map(|process| process.suspended.values()).map(|(read, _)| read);
        reads.filter(move |read| read.task.has_thread && read.thread == thread)
    }

    /// The threads whose loops have suspended tasks.
    pub fn loops_of(&self, process: ThreadId) -> BTreeSet<ThreadId> {
        self.processes
            .get(&process)
            .into_iter()
            .flat_map(|it| it.suspended.values())
            .map(|(read, _)| read.thread)
            .collect()
    }

    pub fn above_loop(task: StackId, wait: StackId, output: &mut Output) -> StackId {
        let to = output.tree.pool("event loop");
        let handover = output.tree.hand_over(task, to, Link::Suspended);
        output.tree.concatenate(handover, wait)
    }

    /// The stacks of the user's tasks that a blocked loop is waiting for, each with how many stand there. A server waits
    /// for the tasks that came after its start, and any other program for its main task.
    pub fn awaited_by_loop(
        &self,
        thread: ThreadId,
        since_ns: u64,
        wait: Wait,
        output: &mut Output,
    ) -> Vec<(StackId, u64)> {
        let mut reads: Vec<&Read> = self.of_loop(thread, since_ns, &output.tree).take_while(|_| wait.is_poll).collect();
        let is_a_server = wait.source == WakeSource::Client;
        reads.retain(|read| output.launchers.has_own_line(read.stack, &output.tree));
        let first_read_ns = self.processes.get(&output.tree.process_of(thread)).map(|process| process.first_read_ns);
        let has_main = reads.iter().any(|read| read.is_under_main);
        reads.retain(
            |read| if is_a_server { Some(read.root_ns) > first_read_ns } else { read.is_under_main == has_main },
        );
        counted(reads.into_iter()).into_iter().collect()
    }

    /// Whether a thread has been running one task for so long, while its loop has others.
    pub fn holds_up_loop(&self, thread: ThreadId, time_ns: u64, for_ns: u64, output: &Output) -> bool {
        self.processes.get(&output.tree.process_of(thread)).is_some_and(|process| {
            let is_long = |&(_, since_ns): &(u64, u64)| since_ns + for_ns <= process.read_ns.min(time_ns);
            !process.suspended.is_empty() && process.busy.get(&thread).is_some_and(is_long)
        })
    }

    /// Divides a thread's wait for descriptors evenly among the suspended tasks of its loop. False if it has none.
    pub fn share_out(&self, wait: Sample, output: &mut Output) -> bool {
        let counts = counted(self.of_loop(wait.thread, wait.time_ns, &output.tree));
        let joined: Vec<_> =
            counts.into_iter().map(|(task, count)| (Self::above_loop(task, wait.stack, output), count)).collect();
        // The tasks take turns, so that a stretch of time within a long wait has its share of each.
        let rounds = (wait.weight / ROUND_NS).clamp(1, MOST_ROUNDS);
        let (mut turns_left, mut rest) = (rounds * joined.iter().map(|&(_, count)| count).sum::<u64>(), wait);
        for _ in 0..rounds {
            for &(stack, count) in &joined {
                let weight = (u128::from(rest.weight) * u128::from(count) / u128::from(turns_left)) as u64;
                output.add(Sample { stack, weight, ..rest });
                rest = Sample { time_ns: rest.time_ns + weight, weight: rest.weight - weight, ..rest };
                turns_left -= count;
            }
            rest.count = 0;
        }
        !joined.is_empty()
    }
}
