//! Condenses the changes of all heaps, so that the file grows with stacks and time, however many blocks there were.
//!
//! Blocks with one stack that are allocated at about one time form a group. Changes are gathered for one step of time.
//! Their sums are then stored for the moment at which all heaps together were highest, for any new peak of one program,
//! and for the step's end.

use rustc_hash::FxHashMap;
use scoville_profile::{
    BlockClass, Builder, EMPTY_STACK, Fact, GroupChange, HEAP_STEP_NS, HeapLevel, LevelKind, Observation, StackId,
    ThreadId,
};
use std::collections::BTreeMap;

/// A worker's next block may be for another line, so its groups last only this long.
const WORKERS_GROUP_NS: u64 = HEAP_STEP_NS / 10;

enum Entry {
    Change(GroupChange),
    Level(u64, HeapLevel),
}

#[derive(Default)]
struct Program {
    main_thread: ThreadId,
    level: u64,
    /// The highest level in this window, and the index of its entry if that is in this step.
    peak: (u64, Option<usize>),
    /// Once its process has ended or runs another program: its level then, and the total of all others.
    left: Option<(u64, u128)>,
    /// What has not been stored, while a step is settled.
    changes: BTreeMap<u64, GroupChange>,
    latest: Option<HeapLevel>,
}

#[derive(Default)]
pub struct Steps {
    programs: BTreeMap<u64, Program>,
    total: u128,
    start_ns: u64,
    entries: Vec<Entry>,
    /// The step's highest total, and the index of its entry.
    highest: Option<(u128, usize)>,
    groups: FxHashMap<(u64, ThreadId, StackId, BlockClass, u64), u64>,
    groups_made: u64,
}

fn observe(time_ns: u64, thread: ThreadId, fact: Fact, builder: &mut Builder) {
    builder.observe(Observation { time_ns, thread, stack: EMPTY_STACK, fact });
}

impl Steps {
    /// A program's peak counts afresh from here.
    pub fn begin(&mut self, program: u64, main_thread: ThreadId) {
        let program = self.programs.entry(program).or_default();
        (program.main_thread, program.peak) = (main_thread, (0, None));
    }

    pub fn group(
        &mut self,
        program: u64,
        class: BlockClass,
        at: (u64, ThreadId, StackId),
        builder: &mut Builder,
    ) -> u64 {
        let (time_ns, thread, stack) = at;
        let part = if thread == 0 { 0 } else { time_ns / WORKERS_GROUP_NS };
        *self.groups.entry((program, thread, stack, class, part)).or_insert_with(|| {
            self.groups_made += 1;
            let fact = Fact::Allocating { program, group: self.groups_made, class, is_earlier: false };
            builder.observe(Observation { time_ns, thread, stack, fact });
            self.groups_made
        })
    }

    pub fn change(&mut self, change: GroupChange) {
        self.entries.push(Entry::Change(change));
    }

    /// A reading of the totals is not in step with the records, so it may not make a peak.
    pub fn level(&mut self, time_ns: u64, level: HeapLevel, may_peak: bool) {
        match self.programs.get(&level.program).and_then(|program| program.left) {
            Some((its_level, others)) if level.kind != LevelKind::Last => {
                // A level that is reported late may still be the peak, unless other heaps have grown meanwhile.
                if may_peak && level.bytes > its_level && self.total <= others {
                    self.enter(time_ns, level, true);
                }
                self.enter(time_ns, HeapLevel { bytes: 0, ..level }, false);
            }
            _ => self.enter(time_ns, level, may_peak),
        }
    }

    /// Its last totals come a little later. Until then it must not count beside the programs that follow it.
    pub fn leave(&mut self, time_ns: u64, level: HeapLevel) {
        if let Some(program) = self.programs.get_mut(&level.program).filter(|program| program.left.is_none()) {
            program.left = Some((program.level, self.total - u128::from(program.level)));
            self.enter(time_ns, HeapLevel { bytes: 0, ..level }, false);
        }
    }

    fn enter(&mut self, time_ns: u64, level: HeapLevel, may_peak: bool) {
        let Some(program) = self.programs.get_mut(&level.program) else { return };
        let bytes = if level.kind == LevelKind::Last { 0 } else { level.bytes };
        self.total = self.total + u128::from(bytes) - u128::from(std::mem::replace(&mut program.level, bytes));
        if may_peak && self.highest.is_none_or(|(highest, _)| self.total > highest) {
            self.highest = Some((self.total, self.entries.len()));
        }
        if may_peak && bytes > program.peak.0 {
            program.peak = (bytes, Some(self.entries.len()));
        }
        self.entries.push(Entry::Level(time_ns, level));
    }

    /// Stores the open step, if it is over by this time.
    pub fn reach(&mut self, time_ns: u64, builder: &mut Builder) {
        if time_ns >= self.start_ns + HEAP_STEP_NS {
            self.settle(builder);
            self.start_ns = time_ns - time_ns % HEAP_STEP_NS;
        }
    }

    pub fn settle(&mut self, builder: &mut Builder) {
        let (highest, mut last) = (self.highest.take().map(|(_, index)| index), None);
        self.groups.clear();
        for (index, entry) in std::mem::take(&mut self.entries).into_iter().enumerate() {
            let (Entry::Change(GroupChange { program: id, .. }) | Entry::Level(_, HeapLevel { program: id, .. })) =
                entry;
            let Some(program) = self.programs.get_mut(&id) else { continue };
            let (time_ns, level) = match entry {
                Entry::Level(time_ns, level) => (time_ns, level),
                Entry::Change(change) => {
                    program.changes.entry(change.group).and_modify(|sum| sum.add(change)).or_insert(change);
                    continue;
                }
            };
            let (thread, earlier) = (program.main_thread, program.latest.map_or(0, |level| level.small_allocated));
            last = Some((time_ns, thread));
            if level.kind == LevelKind::Last {
                program.store(time_ns, builder);
                observe(time_ns, thread, Fact::HeapLevel(level), builder);
                self.programs.remove(&id);
                continue;
            }
            let is_own_peak = program.peak.1.take_if(|its_index| *its_index == index).is_some();
            let kind = if is_own_peak { LevelKind::OwnPeak } else { level.kind };
            program.latest =
                Some(HeapLevel { small_allocated: earlier.saturating_add(level.small_allocated), kind, ..level });
            if is_own_peak {
                program.store(time_ns, builder);
            }
            if highest == Some(index) {
                self.store_all(time_ns, thread, false, builder);
            }
        }
        last.into_iter().for_each(|(time_ns, thread)| self.store_all(time_ns, thread, true, builder));
    }

    fn store_all(&mut self, time_ns: u64, thread: ThreadId, ends_step: bool, builder: &mut Builder) {
        self.programs.values_mut().for_each(|program| program.store(time_ns, builder));
        observe(time_ns, thread, Fact::HeapsStored { ends_step }, builder);
    }
}

impl Program {
    fn store(&mut self, time_ns: u64, builder: &mut Builder) {
        let changes = std::mem::take(&mut self.changes).into_values().map(Fact::GroupChanged);
        for fact in changes.chain(self.latest.take().map(Fact::HeapLevel)) {
            observe(time_ns, self.main_thread, fact, builder);
        }
    }
}
