//! Where the tasks of one process have lately been seen: by each census of them, and by the samples in between.

use rustc_hash::{FxHashMap, FxHashSet};
use scoville_profile::{Carry, ModuleId, StackId};
use std::cell::RefCell;
use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;

/// Sightings further apart than this say nothing of each other.
pub const NEAR_NS: u64 = 200_000_000;
/// A launcher that runs on may take this many rounds to be sampled.
const FIRST_ROUNDS: usize = 3;

/// The binary and the address of the function that a task runs.
pub type Entry = (ModuleId, u64);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sighting {
    pub time_ns: u64,
    /// An address in its outermost frame. Tasks take turns at a stack, so only with the time does it tell which it is.
    pub base: u64,
    pub stack: StackId,
    /// False for a thread's own stack, which nobody launched.
    pub is_launched: bool,
    pub entry: Option<Entry>,
    /// The task waits, and its thread looks for another.
    pub awaits_work: bool,
}

impl Sighting {
    pub fn carry(&mut self, carry: &mut Carry) {
        self.stack = carry.stack(self.stack);
        self.entry = self.entry.map(|(module, address)| (carry.module(module), address));
    }
}

/// A census, and the time until the next.
pub struct Round {
    pub time_ns: u64,
    /// When the census was over.
    counted_ns: u64,
    /// Whether tasks may have started and ended unseen since the round before.
    has_missed_some: bool,
    /// The stack and the id of each task, in order.
    stacks: Vec<(Range<u64>, u64)>,
    /// Those of the census come first.
    pub sightings: RefCell<Vec<Sighting>>,
}

impl Round {
    fn task_at(&self, base: u64) -> Option<u64> {
        let (stack, id) = self.stacks[..self.stacks.partition_point(|(stack, _)| stack.start <= base)].last()?;
        stack.contains(&base).then_some(*id)
    }
}

/// What a census found of one task.
pub struct Counted {
    pub id: u64,
    pub stack: Range<u64>,
    pub sighting: Option<Sighting>,
    pub waiter: Option<u64>,
}

#[derive(Default)]
pub struct Task {
    pub first_rounds: Vec<Rc<Round>>,
    pub last_seen_ns: u64,
    /// The first task that was seen to wait for it.
    pub waiter: Option<Sighting>,
    /// A sighting of itself that shows what it runs.
    pub own: Option<Sighting>,
}

/// Which task a sighting is of.
pub enum Whose {
    Task(u64),
    /// The stack passed from the first to the second.
    Either(u64, u64),
    /// Perhaps that of a task which no census met. These had the stack at the censuses around it.
    Unsure([Option<u64>; 2]),
}

#[derive(Default)]
pub struct History {
    /// In order of time.
    pub rounds: VecDeque<Rc<Round>>,
    pub tasks: FxHashMap<u64, Task>,
}

impl History {
    pub fn count(&mut self, during: Range<u64>, counted: &[Counted], has_missed_some: bool) {
        let Range { start: time_ns, end: counted_ns } = during;
        let mut stacks: Vec<_> = counted.iter().map(|task| (task.stack.clone(), task.id)).collect();
        stacks.sort_by_key(|(stack, _)| stack.start);
        let sightings = RefCell::new(counted.iter().filter_map(|task| task.sighting).collect());
        let round = Rc::new(Round { time_ns, counted_ns, has_missed_some, stacks, sightings });
        let by_id: FxHashMap<u64, Sighting> =
            counted.iter().filter_map(|task| Some((task.id, task.sighting?))).collect();
        for found in counted {
            let task = self.tasks.entry(found.id).or_default();
            if task.first_rounds.len() < FIRST_ROUNDS {
                task.first_rounds.push(round.clone());
            }
            task.last_seen_ns = time_ns;
            task.waiter = task.waiter.or_else(|| by_id.get(&found.waiter?).copied());
            task.own = found.sighting.filter(|own| own.entry.is_some()).or(task.own);
        }
        self.rounds.push_back(round);
    }

    pub fn see(&mut self, sighting: Sighting) {
        let Some(index) = self.round_at(sighting.time_ns) else { return };
        if sighting.time_ns - self.rounds[index].time_ns < NEAR_NS {
            self.rounds[index].sightings.borrow_mut().push(sighting);
        }
        if let Whose::Task(id) = self.whose(&sighting)
            && sighting.entry.is_some()
            && let Some(task) = self.tasks.get_mut(&id)
        {
            task.own = Some(sighting);
        }
    }

    pub fn carry(&mut self, carry: &mut Carry) {
        let mut carried = FxHashSet::default();
        let rounds = self.rounds.iter().chain(self.tasks.values().flat_map(|task| &task.first_rounds));
        for round in rounds.filter(|round| carried.insert(Rc::as_ptr(round))) {
            round.sightings.borrow_mut().iter_mut().for_each(|sighting| sighting.carry(carry));
        }
        for task in self.tasks.values_mut() {
            task.waiter.iter_mut().chain(&mut task.own).for_each(|sighting| sighting.carry(carry));
        }
    }

    pub fn round_at(&self, time_ns: u64) -> Option<usize> {
        self.rounds.partition_point(|round| round.time_ns <= time_ns).checked_sub(1)
    }

    pub fn whose(&self, seen: &Sighting) -> Whose {
        let Some(index) = self.round_at(seen.time_ns) else { return Whose::Unsure([None; 2]) };
        let (round, next) = (&self.rounds[index], self.rounds.get(index + 1));
        if let Some(id) = round.task_at(seen.base).filter(|_| seen.time_ns == round.time_ns) {
            return Whose::Task(id);
        }
        // A census that was under way may have met a later task.
        let is_during = seen.time_ns < round.counted_ns;
        let before = if is_during { index.checked_sub(1).map(|index| &self.rounds[index]) } else { Some(round) };
        let is_complete = !is_during && next.is_some_and(|next| !next.has_missed_some);
        match [before, next].map(|round| round?.task_at(seen.base)) {
            [Some(before), Some(after)] if before == after => Whose::Task(before),
            [Some(before), Some(after)] if is_complete => Whose::Either(before, after),
            [Some(id), None] | [None, Some(id)] if is_complete => Whose::Task(id),
            around => Whose::Unsure(around),
        }
    }

    /// Whether the task is alive, and has yet to show what it runs.
    pub fn is_starting(&self, seen: &Sighting) -> bool {
        let Whose::Task(id) = self.whose(seen) else { return false };
        let is_alive = |task: &Task| self.rounds.back().is_some_and(|round| round.time_ns == task.last_seen_ns);
        seen.entry.is_none() && self.tasks.get(&id).is_some_and(|task| task.own.is_none() && is_alive(task))
    }

    /// Keeps what sightings from this time on need. Returns whether it forgot anything.
    pub fn forget_before(&mut self, time_ns: u64) -> bool {
        // A launcher is looked for near a sighting, and its own launcher near that.
        let Some(first @ 1..) = self.round_at(time_ns.saturating_sub(2 * NEAR_NS)) else { return false };
        self.rounds.drain(..first);
        self.tasks.retain(|_, task| task.last_seen_ns >= self.rounds[0].time_ns);
        true
    }
}
