//! One program's sampled blocks: which are live, which were at the peak, and what share of the exact totals each is.

use rustc_hash::FxHashMap;
use scoville_events::HeapChange;
use scoville_profile::{StackId, ThreadId};
use std::collections::BTreeMap;

/// The blocks of one place and about one time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Site {
    pub thread: ThreadId,
    pub stack: StackId,
    pub time_ns: u64,
    /// Its blocks were picked by chance, and stand for others too.
    pub is_estimate: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Amount {
    pub bytes: u64,
    pub blocks: u32,
}

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub allocated: Amount,
    pub live: Amount,
    pub at_peak: Amount,
    /// The peak to which `at_peak` belongs. At any later one, the site held what it holds now.
    peak: u64,
}

#[derive(Default)]
pub struct LiveBlocks {
    sites: Vec<(Site, Tally)>,
    site_ids: FxHashMap<Site, usize>,
    /// By address: the site and the weight.
    blocks: FxHashMap<u64, (usize, u64)>,
    /// By start: the site and the end.
    mappings: BTreeMap<u64, (usize, u64)>,
    peak: u64,
}

impl Tally {
    fn keep_for(&mut self, peak: u64) -> &mut Self {
        if std::mem::replace(&mut self.peak, peak) != peak {
            self.at_peak = self.live;
        }
        self
    }
}

impl LiveBlocks {
    pub fn allocate(&mut self, change: HeapChange, weight: u64, site: Site) {
        // Whatever was there is gone, though its end may have been lost.
        self.release(change);
        let id = *self.site_ids.entry(site).or_insert_with(|| {
            self.sites.push((site, Tally::default()));
            self.sites.len() - 1
        });
        let tally = self.sites[id].1.keep_for(self.peak);
        for amount in [&mut tally.allocated, &mut tally.live] {
            *amount = Amount { bytes: amount.bytes.saturating_add(weight), blocks: amount.blocks.saturating_add(1) };
        }
        if change.is_mapping {
            self.mappings.insert(change.address, (id, change.address + change.size));
        } else {
            self.blocks.insert(change.address, (id, weight));
        }
    }

    pub fn release(&mut self, change: HeapChange) {
        self.peak = self.peak.max(change.peak);
        if !change.is_mapping {
            if let Some((id, weight)) = self.blocks.remove(&change.address) {
                self.drop(id, weight, 1);
            }
            return;
        }
        let cut = change.address..change.address + change.size;
        while let Some((&start, &(id, end))) =
            self.mappings.range(..cut.end).next_back().filter(|(_, (_, end))| *end > cut.start && !cut.is_empty())
        {
            self.mappings.remove(&start);
            let rests = [start..cut.start, cut.end..end].into_iter().filter(|rest| !rest.is_empty());
            let is_whole = rests.clone().next().is_none();
            self.mappings.extend(rests.map(|rest| (rest.start, (id, rest.end))));
            self.drop(id, end.min(cut.end) - start.max(cut.start), is_whole.into());
        }
    }

    fn drop(&mut self, id: usize, bytes: u64, blocks: u32) {
        let live = &mut self.sites[id].1.keep_for(self.peak).live;
        *live = Amount { bytes: live.bytes.saturating_sub(bytes), blocks: live.blocks.saturating_sub(blocks) };
    }

    /// Every site, given the program's last peak.
    pub fn close(mut self, peak: u64) -> Vec<(Site, Tally)> {
        for (_, tally) in &mut self.sites {
            tally.keep_for(peak.max(self.peak));
        }
        self.sites
    }
}

/// Scales estimates so that all amounts add up to `total`. Returns the bytes that none can stand for.
///
/// Estimates grow only if `may_grow`: the bytes of a lost record are no evidence about other sites.
pub fn fit(amounts: &mut [(Site, Amount)], total: u64, may_grow: bool) -> u64 {
    let mut rest = total;
    for is_estimate in [false, true] {
        let is_in_turn = |(site, _): &&mut (Site, Amount)| site.is_estimate == is_estimate;
        let mut sum: u128 = amounts.iter_mut().filter(is_in_turn).map(|(_, amount)| u128::from(amount.bytes)).sum();
        let mut share = if is_estimate && may_grow && sum > 0 { rest } else { sum.min(rest.into()) as u64 };
        rest -= share;
        for (_, amount) in amounts.iter_mut().filter(is_in_turn) {
            let part = (u128::from(share) * u128::from(amount.bytes)).checked_div(sum).unwrap_or(0) as u64;
            sum -= u128::from(std::mem::replace(&mut amount.bytes, part));
            share -= part;
        }
    }
    rest
}

#[cfg(test)]
mod tests {
    use super::*;

    fn site(stack: StackId, is_estimate: bool) -> Site {
        Site { thread: 0, stack, time_ns: 0, is_estimate }
    }

    fn change(peak: u64, address: u64, size: u64, is_mapping: bool) -> HeapChange {
        HeapChange { program: 0, peak, address, size, is_mapping }
    }

    #[test]
    fn the_peak_holds_what_was_live_then_and_part_of_a_mapping_can_go() {
        let mut blocks = LiveBlocks::default();
        blocks.allocate(change(0, 1000, 100, true), 100, site(1, false));
        blocks.allocate(change(100, 8, 50, false), 50, site(2, false));
        blocks.release(change(150, 1020, 30, true));
        blocks.release(change(150, 8, 50, false));
        blocks.allocate(change(150, 8, 10, false), 10, site(3, false));
        let bytes = |(_, tally): &(Site, Tally)| [tally.allocated, tally.at_peak, tally.live].map(|sum| sum.bytes);
        assert_eq!(blocks.close(150).iter().map(bytes).collect::<Vec<_>>(), [[100, 100, 70], [50, 50, 0], [10, 0, 10]]);
    }

    #[test]
    fn estimates_share_what_exact_blocks_leave() {
        let fitted = |total, may_grow| {
            let mut amounts = [(100, false), (10, true), (20, true)]
                .map(|(bytes, is_estimate)| (site(1, is_estimate), Amount { bytes, blocks: 1 }));
            let rest = fit(&mut amounts, total, may_grow);
            (amounts.map(|(_, amount)| amount.bytes), rest)
        };
        assert_eq!(fitted(161, true), ([100, 20, 41], 0));
        assert_eq!(fitted(161, false), ([100, 10, 20], 31));
        assert_eq!(fitted(90, true), ([90, 0, 0], 0));
    }
}
