//! Which task had which stack when, by the censuses of one process.

use super::sightings::Sighting;
use rustc_hash::FxHashMap;
use scoville_profile::Task;
use std::collections::VecDeque;
use std::ops::Range;

/// A launcher that runs on may take this many rounds to be sampled.
pub const FIRST_ROUNDS: usize = 3;

/// A census, and the time until the next.
pub struct Round {
    pub time_ns: u64,
    /// When the census was over.
    counted_ns: u64,
    has_missed_some: bool,
    /// The stack and the id of each task, in order.
    stacks: Vec<(Range<u64>, u64)>,
    /// The tasks that it met first, or whose waiter it met first.
    pub news: Vec<u64>,
}

impl Round {
    fn task_at(&self, base: u64) -> Option<u64> {
        let (stack, id) = self.stacks[..self.stacks.partition_point(|(stack, _)| stack.start <= base)].last()?;
        stack.contains(&base).then_some(*id)
    }
}

#[derive(Clone, Copy, Default)]
pub struct Life {
    pub first_seen_ns: u64,
    /// The last of its first few rounds.
    pub young_until_ns: u64,
    last_seen_ns: u64,
    pub rounds: usize,
    /// It was there when the window began, so its launch is not in it.
    pub is_old: bool,
    /// The first task that was seen to wait for it.
    pub waiter: Option<Sighting>,
    /// What it runs.
    pub entry: u64,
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
pub struct Census {
    /// In order of time.
    pub rounds: VecDeque<Round>,
    pub tasks: FxHashMap<u64, Life>,
    /// Those of the census that is being read.
    pub counted: Vec<(Task, Option<Sighting>)>,
    has_begun: bool,
}

impl Census {
    pub fn end_round(&mut self, during: Range<u64>, has_missed_some: bool, is_later_window: bool) {
        let (counted, time_ns) = (std::mem::take(&mut self.counted), during.start);
        let is_old = !std::mem::replace(&mut self.has_begun, true) && is_later_window;
        let by_id: FxHashMap<u64, Sighting> =
            counted.iter().filter_map(|(task, seen)| Some((task.id, (*seen)?))).collect();
        let (mut stacks, mut news) = (Vec::new(), Vec::new());
        for (task, _) in counted {
            stacks.push((task.stack_start..task.stack_start.saturating_add(task.stack_size), task.id));
            let life = self.tasks.entry(task.id).or_insert(Life { first_seen_ns: time_ns, is_old, ..Life::default() });
            let waiter = task.waiter.and_then(|id| by_id.get(&id).copied()).filter(|_| life.waiter.is_none());
            news.extend((life.rounds == 0 || waiter.is_some()).then_some(task.id));
            (life.last_seen_ns, life.rounds, life.waiter) = (time_ns, life.rounds + 1, life.waiter.or(waiter));
            if life.rounds <= FIRST_ROUNDS {
                life.young_until_ns = time_ns;
            }
            if task.on.entry != 0 {
                life.entry = task.on.entry;
            }
        }
        stacks.sort_by_key(|(stack, _)| stack.start);
        self.rounds.push_back(Round { time_ns, counted_ns: during.end, has_missed_some, stacks, news });
    }

    pub fn round_at(&self, time_ns: u64) -> Option<usize> {
        self.rounds.partition_point(|round| round.time_ns <= time_ns).checked_sub(1)
    }

    /// The start of the round after the one that holds this time.
    pub fn next_round_ns(&self, time_ns: u64) -> u64 {
        self.rounds.get(self.round_at(time_ns).map_or(0, |index| index + 1)).map_or(u64::MAX, |next| next.time_ns)
    }

    pub fn whose(&self, base: u64, time_ns: u64) -> Whose {
        let Some(index) = self.round_at(time_ns) else { return Whose::Unsure([None; 2]) };
        let (round, next) = (&self.rounds[index], self.rounds.get(index + 1));
        if let Some(id) = round.task_at(base).filter(|_| time_ns == round.time_ns) {
            return Whose::Task(id);
        }
        // A census that was under way may have met a later task.
        let is_during = time_ns < round.counted_ns;
        let before = if is_during { index.checked_sub(1).map(|index| &self.rounds[index]) } else { Some(round) };
        let is_complete = !is_during && next.is_some_and(|next| !next.has_missed_some);
        match [before, next].map(|round| round?.task_at(base)) {
            [Some(before), Some(after)] if before == after => Whose::Task(before),
            [Some(before), Some(after)] if is_complete => Whose::Either(before, after),
            [Some(id), None] | [None, Some(id)] if is_complete => Whose::Task(id),
            around => Whose::Unsure(around),
        }
    }

    /// Keeps what sightings from this time on need.
    pub fn forget_before(&mut self, time_ns: u64) {
        if let Some(first @ 1..) = self.round_at(time_ns) {
            self.rounds.drain(..first);
            self.tasks.retain(|_, life| life.last_seen_ns >= self.rounds[0].time_ns);
        }
    }
}
