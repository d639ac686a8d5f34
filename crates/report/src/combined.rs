//! Several profiles added up, remembering which thread came from which.

use scoville_profile::{NO_ATTRIBUTES, Profile, Sample, StackId, ThreadId};
use std::ops::Range;

/// One of the profiles in a sum.
#[derive(Clone, Debug)]
pub struct Part {
    pub rank: Option<u32>,
    pub host: String,
    pub duration_ns: u64,
    pub has_waits: bool,
    pub threads: Range<usize>,
    pub counters: Range<usize>,
    /// Its stacks in the sum. Without the empty one, they count from 1 in its own file.
    pub stacks: Range<usize>,
    /// Added to its pids and tids where another part has the same, as happens across machines.
    id_offset: u64,
}

pub struct Combined {
    pub profile: Profile,
    /// Never empty.
    pub parts: Vec<Part>,
}

/// Above any pid that Linux gives out, and round so that the real one stays readable.
const ID_STEP: u64 = 10_000_000;

impl Part {
    fn of(profile: &Profile, first_thread: usize, first_counter: usize, first_stack: usize) -> Self {
        Self {
            rank: profile.meta.rank,
            host: profile.meta.host.clone(),
            duration_ns: profile.summary.duration_ns,
            has_waits: profile.meta.has_waits,
            threads: first_thread..first_thread + profile.threads.len(),
            counters: first_counter..first_counter + profile.counters.len(),
            stacks: first_stack..first_stack + profile.stacks.len() - 1,
            id_offset: 0,
        }
    }

    /// A sample of CPU time from this part's file, as the sum numbers it. `None` if the sum lacks what it refers to.
    pub fn renumbered(&self, sample: Sample) -> Option<Sample> {
        let thread = self.threads.clone().nth(sample.thread as usize)? as ThreadId;
        let stack = self.stacks.clone().nth(sample.stack.checked_sub(1)? as usize)? as StackId;
        Some(Sample { thread, stack, attributes: NO_ATTRIBUTES, ..sample })
    }
}

impl Combined {
    pub fn new(profile: Profile) -> Self {
        Self { parts: vec![Part::of(&profile, 0, 0, 1)], profile }
    }

    pub fn add(&mut self, other: Profile) {
        let mut part =
            Part::of(&other, self.profile.threads.len(), self.profile.counters.len(), self.profile.stacks.len());
        let pids: rustc_hash::FxHashSet<u32> = other.threads.iter().map(|thread| thread.pid).collect();
        if self.profile.threads.iter().any(|thread| pids.contains(&thread.pid)) {
            part.id_offset = ID_STEP * self.parts.len() as u64;
        }
        self.parts.push(part);
        self.profile.add(other);
    }

    pub fn part_index(&self, thread: ThreadId) -> usize {
        self.parts.partition_point(|part| part.threads.end <= thread as usize)
    }

    pub fn part_of(&self, thread: ThreadId) -> &Part {
        &self.parts[self.part_index(thread)]
    }

    /// The pid and tid, made distinct between the parts.
    pub fn distinct_ids(&self, id: ThreadId) -> (u64, u64) {
        let (thread, offset) = (&self.profile.threads[id as usize], self.part_of(id).id_offset);
        (u64::from(thread.pid) + offset, u64::from(thread.tid) + offset)
    }

    fn ranked(&self, thread: ThreadId, name: String) -> String {
        match self.part_of(thread).rank.filter(|_| self.parts.len() > 1) {
            Some(rank) => format!("rank {rank}: {name}"),
            None => name,
        }
    }

    pub fn thread_name(&self, id: ThreadId) -> String {
        let thread = &self.profile.threads[id as usize];
        self.ranked(id, format!("{} {}", thread.name, thread.tid))
    }

    pub fn process_name(&self, id: ThreadId) -> String {
        self.ranked(id, self.profile.threads[id as usize].process_name.clone())
    }

    /// The command that was recorded.
    pub fn title(&self) -> String {
        self.profile.meta.command.join(" ")
    }
}
