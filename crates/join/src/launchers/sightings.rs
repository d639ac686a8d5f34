//! Where each possible launcher was seen, from a little before the present until the end of the look-ahead.

use super::code::PackageId;
use rustc_hash::FxHashMap;
use scoville_profile::{StackId, TaskStack, ThreadId, WaitReason};
use std::collections::{BTreeMap, VecDeque};

/// A sighting says nothing of a moment that is further from it than this.
pub const NEAR_NS: u64 = 200_000_000;
/// The end of a wait that is not over.
pub const OPEN: u64 = u64::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Actor {
    Thread(ThreadId),
    /// Whichever task has the stack with this base.
    Task(u64),
    /// A suspended task of an event loop, by its id.
    Coroutine(u64),
}

#[derive(Clone, Copy, Debug)]
pub struct Sighting {
    pub from_ns: u64,
    pub until_ns: u64,
    pub thread: ThreadId,
    pub stack: StackId,
    pub on: TaskStack,
    /// What it was blocked for, unless that was an interpreter's lock.
    pub wait: Option<WaitReason>,
    /// The root of the thread that ended that wait.
    pub woken_by: Option<PackageId>,
}

/// In order of time.
#[derive(Default)]
pub struct Timeline {
    seen: VecDeque<Sighting>,
    pub born_ns: u64,
    ended_ns: Option<u64>,
}

impl Timeline {
    pub fn add(&mut self, mut sighting: Sighting) {
        self.end_wait(sighting.from_ns);
        self.ended_ns = None;
        if sighting.until_ns == OPEN {
            sighting.from_ns = self.seen.back().map_or(0, |last| last.until_ns).max(sighting.from_ns);
        }
        // A census is taken before the samples of its time have come.
        self.seen.insert(self.count_until(sighting.from_ns), sighting);
    }

    pub fn end_wait(&mut self, time_ns: u64) {
        if let Some(last) = self.seen.back_mut().filter(|last| last.until_ns == OPEN) {
            last.until_ns = time_ns.max(last.from_ns);
        }
    }

    /// Its end may have been noticed late, so it counts only until it was last seen.
    pub fn end(&mut self, time_ns: u64) {
        self.end_wait(time_ns);
        self.ended_ns = self.seen.back().map(|last| last.until_ns);
    }

    fn count_until(&self, time_ns: u64) -> usize {
        self.seen.partition_point(|sighting| sighting.from_ns <= time_ns)
    }

    /// Those near it that began by this time, latest first.
    pub fn before(&self, time_ns: u64) -> impl Iterator<Item = &Sighting> {
        let earlier = self.seen.range(..self.count_until(time_ns)).rev();
        earlier.take_while(move |sighting| sighting.until_ns.saturating_add(NEAR_NS) >= time_ns)
    }

    /// Those near it that began after this time.
    pub fn after(&self, time_ns: u64) -> impl Iterator<Item = &Sighting> {
        self.seen.range(self.count_until(time_ns)..).take_while(move |sighting| sighting.from_ns <= time_ns + NEAR_NS)
    }

    /// The wait that it was in at this time, or else the sightings on both sides. Outside its life, a thread is nowhere.
    pub fn around(&self, time_ns: u64) -> impl Iterator<Item = &Sighting> {
        let before = self.before(time_ns).next().filter(|_| self.ended_ns.is_none_or(|ended_ns| time_ns <= ended_ns));
        let is_covered = before.is_some_and(|before| time_ns <= before.until_ns);
        before.into_iter().chain(self.after(time_ns).next().filter(|_| !is_covered && time_ns >= self.born_ns))
    }
}

/// By process.
#[derive(Default)]
pub struct Sightings(FxHashMap<ThreadId, BTreeMap<Actor, Timeline>>);

impl Sightings {
    pub fn timeline(&mut self, process: ThreadId, actor: Actor) -> &mut Timeline {
        self.0.entry(process).or_default().entry(actor).or_default()
    }

    pub fn of(&self, process: ThreadId) -> impl Iterator<Item = (Actor, &Timeline)> {
        self.0.get(&process).into_iter().flatten().map(|(&actor, timeline)| (actor, timeline))
    }

    pub fn forget_before(&mut self, time_ns: u64) {
        self.0.retain(|_, actors| {
            actors.retain(|_, timeline| {
                while timeline.seen.pop_front_if(|first| first.until_ns < time_ns).is_some() {}
                !timeline.seen.is_empty()
            });
            !actors.is_empty()
        });
    }
}
