//! One program's sampled blocks and its mappings: which are live, and whose they are.

use rustc_hash::FxHashMap;
use scoville_events::{BlockClass, HeapChange};
use scoville_profile::{StackId, ThreadId};
use std::collections::BTreeMap;
use std::ops::Range;

/// What a block holds has changed by this much.
#[derive(Clone, Copy)]
pub struct Delta {
    pub block: Block,
    pub bytes: i64,
    pub parts: i32,
    /// Whether growth counts as allocation.
    pub allocates: bool,
}

#[derive(Clone, Copy)]
pub struct Block {
    pub group: u64,
    pub thread: ThreadId,
    pub stack: StackId,
    pub class: BlockClass,
    /// For a mapping, as much as has been touched.
    pub weight: u64,
    pub born_ns: u64,
}

#[derive(Clone, Copy)]
struct Mapped {
    block: Block,
    end: u64,
    /// The objects in it are counted as they are allocated.
    is_pool: bool,
}

#[derive(Default)]
pub struct LiveBlocks {
    blocks: FxHashMap<u64, Block>,
    /// By start.
    mappings: BTreeMap<u64, Mapped>,
}

impl Block {
    pub fn delta(&self, parts: i32) -> Delta {
        Delta { block: *self, bytes: self.weight as i64 * i64::from(parts), parts, allocates: true }
    }
}

impl LiveBlocks {
    pub fn allocate(&mut self, change: &HeapChange, block: Block, out: &mut Vec<Delta>) {
        if change.class == BlockClass::Transient {
            let holder = self.mappings.range_mut(..=change.address).next_back();
            if let Some((_, mapped)) = holder.filter(|(_, mapped)| change.address < mapped.end) {
                mapped.is_pool = true;
            }
        } else {
            // Whatever was there is gone, though its end may have been lost.
            self.release(change, out);
        }
        match change.class {
            BlockClass::Mapping if change.size == 0 => return,
            BlockClass::Mapping => {
                self.mappings
                    .insert(change.address, Mapped { block, end: change.address + change.size, is_pool: false });
            }
            BlockClass::Exact | BlockClass::Estimate => _ = self.blocks.insert(change.address, block),
            BlockClass::Transient => {}
        }
        out.push(block.delta(1));
    }

    pub fn release(&mut self, change: &HeapChange, out: &mut Vec<Delta>) {
        if change.class != BlockClass::Mapping {
            return out.extend(self.blocks.remove(&change.address).map(|block| block.delta(-1)));
        }
        let cut = change.address..change.address + change.size;
        // The agent has measured the part that goes, so this splits nothing unless a record was lost.
        self.split(&cut, 0, out);
        out.extend(self.mappings.extract_if(cut, |_, _| true).map(|(_, mapped)| mapped.block.delta(-1)));
    }

    /// This much of a stretch is in memory.
    pub fn touch(&mut self, stretch: Range<u64>, mut touched: u64, out: &mut Vec<Delta>) {
        self.split(&stretch, touched, out);
        for (start, mapped) in self.mappings.range_mut(stretch) {
            let share = touched.min(mapped.end - start);
            touched -= share;
            let bytes = share as i64 - std::mem::replace(&mut mapped.block.weight, share) as i64;
            if bytes != 0 {
                out.push(Delta { block: mapped.block, bytes, parts: 0, allocates: !mapped.is_pool });
            }
        }
    }

    /// Splits the mappings that cross an end of a stretch. Of what was touched, the stretch keeps about `inside`.
    fn split(&mut self, stretch: &Range<u64>, inside: u64, out: &mut Vec<Delta>) {
        for at in [stretch.start, stretch.end] {
            let Some((&start, lower)) = self.mappings.range_mut(..at).next_back().filter(|(_, lower)| lower.end > at)
            else {
                continue;
            };
            let whole = lower.block.weight;
            let wanted = if at == stretch.start { whole.saturating_sub(inside) } else { inside.min(whole) };
            lower.block.weight = wanted.max(whole.saturating_sub(lower.end - at)).min(at - start);
            let upper = Mapped { block: Block { weight: whole - lower.block.weight, ..lower.block }, ..*lower };
            lower.end = at;
            self.mappings.insert(at, upper);
            out.push(Delta { block: upper.block, bytes: 0, parts: 1, allocates: false });
        }
    }

    pub fn mappings(&self) -> impl Iterator<Item = Range<u64>> {
        self.mappings.iter().map(|(&start, mapped)| start..mapped.end)
    }

    /// Whether exactly this range has been one mapping since some time.
    pub fn has_mapping(&self, range: &Range<u64>, since_ns: u64) -> bool {
        self.mappings
            .get(&range.start)
            .is_some_and(|mapped| mapped.end == range.end && mapped.block.born_ns <= since_ns)
    }

    pub fn all(&mut self) -> impl Iterator<Item = &mut Block> {
        self.blocks.values_mut().chain(self.mappings.values_mut().map(|mapped| &mut mapped.block))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use scoville_events::SmallBlocks;

    #[test]
    fn a_mapping_holds_what_is_touched_and_part_of_it_can_go() {
        let (class, small) = (BlockClass::Mapping, SmallBlocks::default());
        let change = |address, size| HeapChange { program: 0, small, class, address, size, weight: 0 };
        let (mut live, mut deltas) = (LiveBlocks::default(), Vec::new());
        let held = |live: &mut LiveBlocks, deltas: &[Delta]| {
            let sum: u64 = live.all().map(|block| block.weight).sum();
            assert_eq!(deltas.iter().map(|delta| delta.bytes).sum::<i64>(), sum as i64);
            sum
        };
        let block = Block { group: 1, thread: 0, stack: 1, class, weight: 0, born_ns: 0 };
        live.allocate(&change(1000, 100), block, &mut deltas);
        assert_eq!(held(&mut live, &deltas), 0);
        live.touch(1000..1100, 40, &mut deltas);
        live.touch(1020..1050, 30, &mut deltas);
        assert_eq!(held(&mut live, &deltas), 40);
        live.release(&change(1020, 30), &mut deltas);
        assert_eq!(held(&mut live, &deltas), 10);
        assert_eq!(live.mappings().collect::<Vec<_>>(), [1000..1020, 1050..1100]);
    }
}
