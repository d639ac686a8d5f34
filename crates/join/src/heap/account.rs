//! What each site of one program holds. Sampled blocks are fitted to the program's exact level.

use super::fit::{Amount, fit};
use crate::output::Output;
use rustc_hash::FxHashMap;
use scoville_profile::{
    BlockClass, EMPTY_STACK, GroupChange, HeapLevel, Label, MAX_AMOUNT, NO_ATTRIBUTES, Sample, SampleType, StackId,
    ThreadId,
};

/// An estimate is written again once it has moved by one part in this many.
const TOLERANCE: u64 = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Site {
    pub thread: ThreadId,
    pub stack: StackId,
    pub class: BlockClass,
}

pub type Held = Vec<(Site, Amount)>;

struct Group {
    site: Site,
    /// The start of its step.
    born_ns: u64,
    amount: Amount,
}

#[derive(Default)]
struct Holding {
    sampled: Amount,
    written: Amount,
}

#[derive(Default)]
pub struct Account {
    process: ThreadId,
    pub level: u64,
    groups: FxHashMap<u64, Group>,
    pub is_closed: bool,
    has_lost_records: bool,
    pub has_unsampled: bool,
    /// These three are of the open step.
    changed: Vec<u64>,
    small_allocated: u64,
    allocated: FxHashMap<Site, Amount>,
    holdings: FxHashMap<Site, Holding>,
    is_written: bool,
}

fn is_estimate(site: &Site) -> bool {
    site.class == BlockClass::Estimate
}

impl Site {
    pub fn add(self, sample_type: SampleType, time_ns: u64, amount: Amount, output: &mut Output) {
        let (Self { thread, stack, .. }, weight, count) = (self, amount.bytes.min(MAX_AMOUNT - 1), amount.blocks);
        output.add(Sample { time_ns, weight, thread, stack, count, sample_type, attributes: NO_ATTRIBUTES });
    }
}

impl Amount {
    fn change(&mut self, bytes: i64, blocks: i32) {
        *self =
            Self { bytes: self.bytes.saturating_add_signed(bytes), blocks: self.blocks.saturating_add_signed(blocks) };
    }

    fn above(self, other: Self) -> Self {
        Self { bytes: self.bytes.saturating_sub(other.bytes), blocks: self.blocks.saturating_sub(other.blocks) }
    }
}

impl Account {
    pub fn new(process: ThreadId) -> Self {
        Self { process, ..Self::default() }
    }

    pub fn add_group(&mut self, id: u64, site: Site, born_ns: u64) {
        self.groups.insert(id, Group { site, born_ns, amount: Amount::default() });
    }

    pub fn change(&mut self, change: GroupChange) {
        let Some(Group { site, amount, .. }) = self.groups.get_mut(&change.group) else { return };
        self.changed.push(change.group);
        self.allocated.entry(*site).or_default().change(change.allocated_bytes, change.allocated_blocks);
        if site.class != BlockClass::Transient {
            amount.change(change.bytes, change.blocks);
            self.holdings.entry(*site).or_default().sampled.change(change.bytes, change.blocks);
            self.is_written = false;
        }
    }

    pub fn set_level(&mut self, level: HeapLevel) {
        self.is_written &= std::mem::replace(&mut self.level, level.bytes) == level.bytes;
        self.small_allocated = self.small_allocated.saturating_add(level.small_allocated);
        self.has_lost_records = level.has_lost_records;
    }

    pub fn empty(&mut self) {
        (self.level, self.is_written) = (0, false);
    }

    /// Scales the estimates to a total. What none of them can stand for goes to `[unsampled]`.
    fn fitted(&self, mut amounts: Held, total: u64, output: &mut Output) -> Held {
        if let bytes @ 1.. = fit(&mut amounts, is_estimate, total, !self.has_lost_records) {
            let unsampled = self.unsampled(output);
            amounts.retain(|(site, _)| *site != unsampled);
            amounts.push((unsampled, Amount { bytes, blocks: 0 }));
        }
        amounts.retain(|(_, amount)| amount.bytes > 0);
        amounts
    }

    fn unsampled(&self, output: &mut Output) -> Site {
        let stack = output.tree.label(EMPTY_STACK, Label::Unsampled);
        Site { thread: self.process, stack, class: BlockClass::Estimate }
    }

    pub fn held(&self, output: &mut Output) -> Held {
        let sampled = self.holdings.iter().map(|(&site, holding)| (site, holding.sampled));
        self.fitted(sampled.collect(), self.level, output)
    }

    pub fn write_held(&mut self, time_ns: u64, output: &mut Output) {
        if std::mem::replace(&mut self.is_written, true) {
            return;
        }
        let held: FxHashMap<Site, Amount> = self.held(output).into_iter().collect();
        for &site in held.keys() {
            self.holdings.entry(site).or_default();
            self.has_unsampled |= is_estimate(&site);
        }
        for (site, Holding { written, .. }) in &mut self.holdings {
            let amount = held.get(site).copied().unwrap_or_default();
            let tolerance = if is_estimate(site) { written.bytes / TOLERANCE } else { 0 };
            if amount.bytes.abs_diff(written.bytes) <= tolerance {
                continue;
            }
            let changes = [(SampleType::Gained, amount.above(*written)), (SampleType::Released, written.above(amount))];
            for (sample_type, change) in changes.into_iter().filter(|(_, change)| *change != Amount::default()) {
                site.add(sample_type, time_ns, change, output);
            }
            *written = amount;
        }
        self.holdings.retain(|_, holding| holding.sampled != Amount::default() || holding.written.bytes > 0);
    }

    pub fn end_step(&mut self, time_ns: u64, output: &mut Output) {
        for id in self.changed.drain(..) {
            if self.groups.get(&id).is_some_and(|group| group.amount.blocks == 0) {
                self.groups.remove(&id);
            }
        }
        let (estimates, exact): (Held, Held) = self.allocated.drain().partition(|(site, _)| is_estimate(site));
        let total = std::mem::take(&mut self.small_allocated);
        for (site, amount) in exact.into_iter().chain(self.fitted(estimates, total, output)) {
            if amount.bytes > 0 {
                site.add(SampleType::Allocated, time_ns, amount, output);
            }
        }
    }

    /// Writes what was never freed, and the small blocks that came after the last one that was picked.
    pub fn close(&mut self, end_ns: u64, level: u64, small_allocated: u64, output: &mut Output) {
        let mut sums = FxHashMap::<(Site, u64), Amount>::default();
        for Group { site, born_ns, amount } in self.groups.values() {
            sums.entry((*site, *born_ns)).or_default().change(amount.bytes as i64, amount.blocks as i32);
        }
        let mut amounts = Vec::from_iter(sums);
        let left_over = fit(&mut amounts, |(site, _)| is_estimate(site), level, !self.has_lost_records);
        for ((site, time_ns), amount) in amounts.into_iter().filter(|(_, amount)| amount.bytes > 0) {
            site.add(SampleType::NeverFreed, time_ns, amount, output);
        }
        for (sample_type, bytes) in [(SampleType::NeverFreed, left_over), (SampleType::Allocated, small_allocated)] {
            if bytes > 0 {
                self.unsampled(output).add(sample_type, end_ns, Amount { bytes, blocks: 0 }, output);
                self.has_unsampled = true;
            }
        }
        self.is_closed = true;
        self.empty();
    }
}
