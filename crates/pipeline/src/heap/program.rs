//! The heap of what one process has run since its birth or its last exec.
//!
//! Its level is the sum of the blocks that records tell of exactly, and the agent's exact total of all others.

use super::live::{Block, Delta, LiveBlocks};
use super::steps::Steps;
use crate::moment::Moment;
use rustc_hash::FxHashSet;
use scoville_events::{BlockClass, Budget, HeapChange, HeapTotals, Host, SmallBlocks};
use scoville_profile::{Carry, Fact, GroupChange, HeapLevel, LevelKind, Observation, ThreadId};
use std::ops::Range;

/// Only the agent looks at a larger mapping, when it goes.
const LARGEST_READ: u64 = 64 << 30;

/// How much of each mapping is in memory, as read from outside.
struct Reading {
    /// The events had come this far when its mappings were listed.
    listed_ns: u64,
    time_ns: u64,
    touched: Vec<(Range<u64>, u64)>,
}

pub struct Program {
    pub number: u64,
    pub pid: u32,
    main_thread: ThreadId,
    pub name: String,
    pub totals: HeapTotals,
    /// Whether its process has ended, or has gone on to another program.
    pub has_left: bool,
    /// The most by which its anonymous memory has grown.
    pub most_grown: u64,
    pub has_resident_changed: bool,
    pub peak_bytes: u64,
    live: LiveBlocks,
    deltas: Vec<Delta>,
    exact_bytes: i64,
    small_bytes: i64,
    /// The total of small blocks that levels have counted as allocated.
    small_counted: u64,
    last_level: u64,
    reading: Option<Reading>,
    budget: Budget,
}

impl Program {
    pub fn new(number: u64, pid: u32, main_thread: ThreadId) -> Self {
        Self {
            number,
            pid,
            main_thread,
            name: String::new(),
            totals: HeapTotals::default(),
            has_left: false,
            most_grown: 0,
            has_resident_changed: false,
            peak_bytes: 0,
            live: LiveBlocks::default(),
            deltas: Vec::new(),
            exact_bytes: 0,
            small_bytes: 0,
            small_counted: 0,
            last_level: 0,
            reading: None,
            budget: Budget::one_in(30),
        }
    }

    pub fn allocate(&mut self, time_ns: u64, change: &HeapChange, block: Block, steps: &mut Steps) {
        self.before(time_ns, change.small, steps);
        let mut allocated = 0;
        if change.class == BlockClass::Estimate {
            self.small_bytes = self.small_bytes.saturating_add(change.size as i64);
            allocated = change.small.allocated.saturating_add(change.size);
        }
        self.live.allocate(change, block, &mut self.deltas);
        self.after(time_ns, allocated, steps);
    }

    pub fn release(&mut self, time_ns: u64, change: &HeapChange, steps: &mut Steps) {
        self.before(time_ns, change.small, steps);
        if change.class == BlockClass::Estimate {
            self.small_bytes = self.small_bytes.saturating_sub(change.size as i64);
        }
        self.live.release(change, &mut self.deltas);
        self.after(time_ns, 0, steps);
    }

    pub fn touch(&mut self, time_ns: u64, change: &HeapChange, steps: &mut Steps) {
        self.before(time_ns, change.small, steps);
        self.live.touch(change.address..change.address + change.size, change.weight, &mut self.deltas);
        self.after(time_ns, 0, steps);
    }

    pub fn read_totals(&mut self, time_ns: u64, steps: &mut Steps) {
        let earlier = self.last_level;
        let level = self.level(self.totals.small.live, 0);
        if level.bytes != earlier {
            steps.level(time_ns, level, false);
        }
    }

    /// Its process has ended, or runs another program.
    pub fn leave(&mut self, time_ns: u64, steps: &mut Steps) {
        self.has_left = true;
        steps.leave(time_ns, self.level(self.small_bytes, 0));
    }

    pub fn close(&mut self, time_ns: u64, steps: &mut Steps) {
        let small = self.totals.small;
        self.before(time_ns, small, steps);
        steps.level(time_ns, HeapLevel { kind: LevelKind::Last, ..self.level(small.live, small.allocated) }, false);
    }

    /// `small_allocated` is the total of small blocks so far, or 0 where it is not to be counted now.
    fn level(&mut self, small_bytes: i64, small_allocated: u64) -> HeapLevel {
        let bytes = self.exact_bytes.saturating_add(small_bytes).max(0) as u64;
        let small_allocated = small_allocated.saturating_sub(self.small_counted);
        self.small_counted += small_allocated;
        (self.last_level, self.peak_bytes) = (bytes, self.peak_bytes.max(bytes));
        HeapLevel {
            program: self.number,
            bytes,
            small_allocated,
            kind: LevelKind::Plain,
            has_lost_records: self.totals.lost > 0,
        }
    }

    /// Since the last record, only small blocks have come and gone.
    fn before(&mut self, time_ns: u64, small: SmallBlocks, steps: &mut Steps) {
        let most = small.most.max(small.live);
        if most > std::mem::replace(&mut self.small_bytes, small.live) {
            steps.level(time_ns, self.level(most, 0), true);
        }
    }

    fn after(&mut self, time_ns: u64, small_allocated: u64, steps: &mut Steps) {
        for delta in self.deltas.drain(..) {
            if matches!(delta.block.class, BlockClass::Exact | BlockClass::Mapping) {
                self.exact_bytes = self.exact_bytes.saturating_add(delta.bytes);
            }
            steps.change(change(self.number, delta));
        }
        steps.level(time_ns, self.level(self.small_bytes, small_allocated), true);
    }

    /// The new window begins with what is held now, though nothing may change in it.
    pub fn repeat(&mut self, steps: &mut Steps, carry: &mut Carry) {
        self.main_thread = carry.thread(self.main_thread);
        steps.begin(self.number, self.main_thread);
        let mut repeated = FxHashSet::default();
        for block in self.live.all() {
            (block.thread, block.stack) = (carry.thread(block.thread), carry.stack(block.stack));
            if repeated.insert(block.group) {
                let fact =
                    Fact::Allocating { program: self.number, group: block.group, class: block.class, is_earlier: true };
                carry.to.observe(Observation { time_ns: 0, thread: block.thread, stack: block.stack, fact });
            }
            steps.change(change(self.number, Delta { allocates: false, ..block.delta(1) }));
        }
        steps.level(carry.to.reached_ns(), self.level(self.small_bytes, 0), true);
    }

    /// Events lag behind the process. So a reading waits until they show which mappings were still there for it.
    pub fn enter_reading(&mut self, time_ns: u64, steps: &mut Steps) {
        let Some(reading) = self.reading.take_if(|reading| reading.time_ns <= time_ns) else { return };
        for (range, touched) in reading.touched {
            if !self.has_left && self.live.has_mapping(&range, reading.listed_ns) {
                self.live.touch(range, touched, &mut self.deltas);
            }
        }
        if !self.deltas.is_empty() {
            self.after(reading.time_ns, 0, steps);
        }
    }

    pub fn read_mappings(&mut self, at: Moment, host: &dyn Host) {
        let is_counting = !self.has_left && self.totals.stopped_by.is_none();
        if !self.has_resident_changed || !is_counting || self.reading.is_some() || !self.budget.is_due(at.time_ns) {
            return;
        }
        self.has_resident_changed = false;
        let ranges: Vec<_> = self.live.mappings().filter(|range| range.end - range.start <= LARGEST_READ).collect();
        let began_ns = host.now_ns();
        let Some(touched) =
            Some(&ranges).filter(|ranges| !ranges.is_empty()).and_then(|all| host.touched(self.pid, all))
        else {
            return;
        };
        let time_ns = at.since_start(host.now_ns());
        self.budget.charge(time_ns, host.now_ns().saturating_sub(began_ns));
        self.reading =
            Some(Reading { listed_ns: at.time_ns, time_ns, touched: ranges.into_iter().zip(touched).collect() });
    }
}

fn change(program: u64, Delta { block, bytes, parts, allocates }: Delta) -> GroupChange {
    let (allocated_bytes, allocated_blocks) =
        if allocates && bytes >= 0 && parts >= 0 { (bytes, parts) } else { (0, 0) };
    GroupChange { program, group: block.group, bytes, blocks: parts, allocated_bytes, allocated_blocks }
}
