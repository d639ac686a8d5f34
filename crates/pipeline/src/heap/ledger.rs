//! One program's heap over time, as samples.
//!
//! The level of the heap is the sum of the blocks that records tell of exactly, and the agent's exact total of all
//! others. Changes are gathered for one step of time. Then the ledger writes what each site held at the step's highest
//! level and at its end, as differences. So the file grows with sites and steps, however many blocks there were.

use super::fit::{Amount, fit};
use super::live::{Block, Delta, LiveBlocks, Site};
use rustc_hash::FxHashMap;
use scoville_events::{BlockClass, HeapChange, SmallBlocks};
use scoville_profile::{
    Builder, Carry, Counter, CounterKind, Frame, Label, MAX_AMOUNT, NO_ATTRIBUTES, Sample, SampleType, StackId,
    ThreadId,
};
use std::ops::Range;

/// This is how finely `--from` and `--to` can cut.
pub const STEP_NS: u64 = 50_000_000;
/// An estimate is written again once it has moved by one part in this many.
const TOLERANCE: u64 = 32;

#[derive(Clone, Copy, Default)]
struct Level {
    time_ns: u64,
    bytes: u64,
}

#[derive(Default)]
struct Step {
    start_ns: u64,
    deltas: Vec<Delta>,
    /// With the number of deltas that lead to it.
    highest: Option<(Level, usize)>,
    last: Level,
    /// The total of small blocks, as of the latest one that was picked.
    small_allocated: Option<u64>,
}

#[derive(Default)]
struct Holding {
    sampled: Amount,
    written: Amount,
}

pub struct Ledger {
    pid: u32,
    main_thread: ThreadId,
    pub live: LiveBlocks,
    exact_bytes: i64,
    small: SmallBlocks,
    small_written: u64,
    step: Option<Step>,
    holdings: FxHashMap<Site, Holding>,
    written_ns: u64,
    peak: Level,
    /// That of any earlier window.
    earlier_peak_bytes: u64,
    pub at_peak: Vec<(Site, Amount)>,
    pub has_lost_records: bool,
    pub has_estimates: bool,
}

fn is_estimate(site: &Site) -> bool {
    site.class == BlockClass::Estimate
}

fn add_sample(builder: &mut Builder, sample_type: SampleType, time_ns: u64, site: Site, amount: Amount) {
    let (Site { thread, stack, .. }, weight) = (site, amount.bytes.min(MAX_AMOUNT - 1));
    let count = amount.blocks;
    builder.add_sample(Sample { time_ns, weight, thread, stack, count, sample_type, attributes: NO_ATTRIBUTES });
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

impl Ledger {
    pub fn new(pid: u32, main_thread: ThreadId) -> Self {
        Self {
            pid,
            main_thread,
            live: LiveBlocks::default(),
            exact_bytes: 0,
            small: SmallBlocks::default(),
            small_written: 0,
            step: None,
            holdings: FxHashMap::default(),
            written_ns: 0,
            peak: Level::default(),
            earlier_peak_bytes: 0,
            at_peak: Vec::new(),
            has_lost_records: false,
            has_estimates: false,
        }
    }

    /// In the whole recording.
    pub fn peak_bytes(&self) -> u64 {
        self.peak.bytes.max(self.earlier_peak_bytes)
    }

    /// With the small blocks at this total.
    pub fn level(&self, small_bytes: i64) -> u64 {
        self.exact_bytes.saturating_add(small_bytes).max(0) as u64
    }

    pub fn allocate(&mut self, time_ns: u64, change: &HeapChange, at: (ThreadId, StackId), builder: &mut Builder) {
        let site = Site { thread: at.0, stack: at.1, class: change.class };
        self.has_estimates |= matches!(change.class, BlockClass::Estimate | BlockClass::Transient);
        self.before(time_ns, change.small, builder);
        if is_estimate(&site) {
            self.small.live = self.small.live.saturating_add(change.size as i64);
            self.step.get_or_insert_default().small_allocated =
                Some(change.small.allocated.saturating_add(change.size));
        }
        let block = Block { site, weight: change.weight, born_ns: time_ns };
        self.apply(time_ns, |live, deltas| live.allocate(change, block, deltas));
    }

    pub fn release(&mut self, time_ns: u64, change: &HeapChange, builder: &mut Builder) {
        self.before(time_ns, change.small, builder);
        if change.class == BlockClass::Estimate {
            self.small.live = self.small.live.saturating_sub(change.size as i64);
        }
        self.apply(time_ns, |live, deltas| live.release(change, deltas));
    }

    /// `small` is missing for a reading from outside.
    pub fn touch(&mut self, time_ns: u64, part: (Range<u64>, u64), small: Option<SmallBlocks>, builder: &mut Builder) {
        self.before(time_ns, small.unwrap_or(SmallBlocks { most: self.small.live, ..self.small }), builder);
        self.apply(time_ns, |live, deltas| live.touch(part.0, part.1, deltas));
    }

    /// A reading of the totals is not in step with the records, so it never makes a peak.
    pub fn read_totals(&mut self, time_ns: u64, small: SmallBlocks, builder: &mut Builder) {
        self.settle(time_ns, builder);
        let bytes = self.level(small.live);
        self.step_at(time_ns).last = Level { time_ns, bytes };
    }

    fn step_at(&mut self, time_ns: u64) -> &mut Step {
        self.step.get_or_insert_with(|| Step { start_ns: time_ns - time_ns % STEP_NS, ..Step::default() })
    }

    /// Since the last record, only small blocks have come and gone.
    fn before(&mut self, time_ns: u64, small: SmallBlocks, builder: &mut Builder) {
        self.settle(time_ns, builder);
        self.small = small;
        self.observe(time_ns.saturating_sub(1), small.most.max(small.live), time_ns);
    }

    fn apply(&mut self, time_ns: u64, change: impl FnOnce(&mut LiveBlocks, &mut Vec<Delta>)) {
        let deltas = &mut self.step.get_or_insert_default().deltas;
        let first = deltas.len();
        change(&mut self.live, deltas);
        for delta in &deltas[first..] {
            if matches!(delta.site.class, BlockClass::Exact | BlockClass::Mapping) {
                self.exact_bytes = self.exact_bytes.saturating_add(delta.bytes);
            }
        }
        self.observe(time_ns, self.small.live, time_ns);
    }

    fn observe(&mut self, time_ns: u64, small_bytes: i64, now_ns: u64) {
        let level = Level { time_ns, bytes: self.level(small_bytes) };
        let step = self.step_at(now_ns);
        step.last = level;
        if step.highest.is_none_or(|(highest, _)| level.bytes > highest.bytes) {
            step.highest = Some((level, step.deltas.len()));
        }
    }

    /// Writes the open step, if it is over by this time.
    pub fn settle(&mut self, time_ns: u64, builder: &mut Builder) {
        let Some(step) = self.step.take_if(|step| time_ns >= step.start_ns + STEP_NS) else { return };
        self.write_allocated(&step, builder);
        let mut deltas = &step.deltas[..];
        if let Some((highest, count)) = step.highest {
            self.hold(&deltas[..count]);
            deltas = &deltas[count..];
            let held = self.write_held(highest, builder);
            if highest.bytes > self.peak.bytes {
                (self.peak, self.at_peak) = (highest, held);
            }
            // The curve's readings would miss a short peak.
            if highest.bytes > step.last.bytes {
                let kind = CounterKind::HeapBytes as i32;
                builder.add_counter(Counter { time_ns: highest.time_ns, pid: self.pid, kind, value: highest.bytes });
                builder.add_counter(Counter {
                    time_ns: step.last.time_ns,
                    pid: self.pid,
                    kind,
                    value: step.last.bytes,
                });
            }
        }
        self.hold(deltas);
        self.write_held(step.last, builder);
    }

    fn unsampled(&mut self, builder: &mut Builder) -> Site {
        self.has_estimates = true;
        let stack = builder.stack([Frame::Label(Label::Unsampled)]);
        Site { thread: self.main_thread, stack, class: BlockClass::Estimate }
    }

    fn write_allocated(&mut self, step: &Step, builder: &mut Builder) {
        let mut sums = FxHashMap::<Site, Amount>::default();
        for delta in step.deltas.iter().filter(|delta| delta.allocates && delta.bytes >= 0 && delta.blocks >= 0) {
            sums.entry(delta.site).or_default().change(delta.bytes, delta.blocks);
        }
        let (mut estimates, mut amounts): (Vec<_>, Vec<_>) = sums.into_iter().partition(|(site, _)| is_estimate(site));
        let small_total = step.small_allocated.unwrap_or(0).max(self.small_written);
        let small_bytes = small_total - std::mem::replace(&mut self.small_written, small_total);
        if let bytes @ 1.. = fit(&mut estimates, is_estimate, small_bytes, !self.has_lost_records) {
            amounts.push((self.unsampled(builder), Amount { bytes, blocks: 0 }));
        }
        for (site, amount) in amounts.into_iter().chain(estimates).filter(|(_, amount)| amount.bytes > 0) {
            add_sample(builder, SampleType::Allocated, step.start_ns, site, amount);
        }
    }

    fn hold(&mut self, deltas: &[Delta]) {
        for delta in deltas.iter().filter(|delta| delta.site.class != BlockClass::Transient) {
            self.holdings.entry(delta.site).or_default().sampled.change(delta.bytes, delta.blocks);
        }
    }

    /// Returns what each site holds.
    fn write_held(&mut self, level: Level, builder: &mut Builder) -> Vec<(Site, Amount)> {
        self.written_ns = level.time_ns.max(self.written_ns + 1);
        let mut held: Vec<_> = self.holdings.iter().map(|(&site, holding)| (site, holding.sampled)).collect();
        if let bytes @ 1.. = fit(&mut held, is_estimate, level.bytes, !self.has_lost_records) {
            let unsampled = self.unsampled(builder);
            held.retain(|(site, _)| *site != unsampled);
            held.push((unsampled, Amount { bytes, blocks: 0 }));
        }
        for &(site, amount) in &held {
            let written = &mut self.holdings.entry(site).or_default().written;
            let tolerance = if is_estimate(&site) { written.bytes / TOLERANCE } else { 0 };
            if amount.bytes.abs_diff(written.bytes) <= tolerance {
                continue;
            }
            let changes = [(SampleType::Gained, amount.above(*written)), (SampleType::Released, written.above(amount))];
            for (sample_type, change) in changes.into_iter().filter(|(_, change)| *change != Amount::default()) {
                add_sample(builder, sample_type, self.written_ns, site, change);
            }
            *written = amount;
        }
        self.holdings.retain(|_, holding| holding.sampled != Amount::default() || holding.written.bytes > 0);
        held.retain(|(_, amount)| amount.bytes > 0);
        held
    }

    /// Writes the peak and what was never freed. `small` is the last reading of the totals.
    pub fn close(&mut self, end_ns: u64, small: SmallBlocks, has_ended: bool, builder: &mut Builder) {
        self.before(end_ns, small, builder);
        self.observe(end_ns, small.live, end_ns);
        self.settle(u64::MAX, builder);
        // No picked block came after these.
        if let bytes @ 1.. = small.allocated.saturating_sub(self.small_written) {
            let site = self.unsampled(builder);
            add_sample(builder, SampleType::Allocated, end_ns, site, Amount { bytes, blocks: 0 });
        }
        self.write_never_freed(end_ns, self.level(small.live), builder);
        if has_ended {
            self.holdings.values_mut().for_each(|holding| holding.sampled = Amount::default());
            self.write_held(Level { time_ns: end_ns, bytes: 0 }, builder);
        }
    }

    /// The window's history ends at nothing, so that it can be added to the next one's.
    pub fn end_window(&mut self, end_ns: u64, builder: &mut Builder) {
        self.settle(u64::MAX, builder);
        self.written_ns = end_ns.max(self.written_ns + 1);
        for (&site, holding) in self.holdings.iter_mut().filter(|(_, holding)| holding.written != Amount::default()) {
            add_sample(builder, SampleType::Released, self.written_ns, site, std::mem::take(&mut holding.written));
        }
    }

    pub fn carry(&mut self, carry: &mut Carry) {
        self.main_thread = carry.thread(self.main_thread);
        self.live.carry(carry);
        carry.keys(&mut self.holdings, |carry, site| site.carried(carry));
        // The new window begins with what is held now, though nothing may change in it.
        let time_ns = carry.to.reached_ns();
        self.observe(time_ns, self.small.live, time_ns);
    }

    /// Call it after [`Self::close`] or [`Self::end_window`].
    pub fn take_peak(&mut self) -> Peak {
        self.earlier_peak_bytes = self.peak_bytes();
        let Level { time_ns, bytes } = std::mem::take(&mut self.peak);
        Peak { bytes, time_ns, held: std::mem::take(&mut self.at_peak) }
    }

    fn write_never_freed(&mut self, end_ns: u64, total: u64, builder: &mut Builder) {
        let mut sums = FxHashMap::<(Site, u64), Amount>::default();
        for Block { site, weight, born_ns } in self.live.all() {
            sums.entry((*site, born_ns - born_ns % STEP_NS)).or_default().change(*weight as i64, 1);
        }
        let mut amounts = Vec::from_iter(sums);
        if let bytes @ 1.. = fit(&mut amounts, |(site, _)| is_estimate(site), total, !self.has_lost_records) {
            amounts.push(((self.unsampled(builder), end_ns), Amount { bytes, blocks: 0 }));
        }
        for ((site, time_ns), amount) in amounts.into_iter().filter(|(_, amount)| amount.bytes > 0) {
            add_sample(builder, SampleType::NeverFreed, time_ns, site, amount);
        }
    }
}

/// What a program held when its heap was largest.
#[derive(Default)]
pub struct Peak {
    pub bytes: u64,
    time_ns: u64,
    held: Vec<(Site, Amount)>,
}

impl Peak {
    pub fn write(self, builder: &mut Builder) {
        for (site, amount) in self.held {
            add_sample(builder, SampleType::AtPeak, self.time_ns, site, amount);
        }
    }
}
