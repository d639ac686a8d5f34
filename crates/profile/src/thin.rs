//! Keeps a running total small, by sampling its samples.

use crate::{Numbered, Profile};
use rustc_hash::FxBuildHasher;
use std::hash::BuildHasher;

impl Profile {
    /// Leaves about `most` totals, and only their threads. A light total is kept by a chance that is in proportion to
    /// its weight, and then stands for those that were not. So every share stays what it was, up to noise.
    pub fn thin(&mut self, most: usize) {
        if self.samples.len() > most {
            let whole: u64 = self.samples.iter().fold(0, |sum, sample| sum.saturating_add(sample.weight));
            let least = (whole / most as u64).max(1);
            // A fixed start would favour the same totals each time.
            let (mut owed, mut count) = (FxBuildHasher.hash_one(whole) % least, 0u32);
            // Stacks that begin alike lie side by side, so a total mostly stands for its like.
            self.samples.sort_by_key(|sample| sample.stack);
            self.samples.retain_mut(|sample| {
                if sample.weight >= least {
                    return true;
                }
                (owed, count) = (owed + sample.weight, count.saturating_add(sample.count));
                if owed < least {
                    return false;
                }
                (sample.weight, sample.count) = (least, std::mem::take(&mut count));
                owed -= least;
                true
            });
        }
        let mut threads = Numbered::default();
        self.samples.iter_mut().for_each(|sample| sample.thread = threads.id(sample.thread));
        self.threads = threads.items.iter().map(|&id| self.threads[id as usize].clone()).collect();
        self.spans.clear();
        self.counters.clear();
        self.names.listings.clear();
    }
}

#[cfg(test)]
mod tests {
    use crate::*;

    #[test]
    fn shares_outlast_many_rounds_of_thinning() {
        let mut profile = Profile::new(Meta::default());
        profile.threads.push(Thread::default());
        let mut seed = 1u64;
        for round in 0..500 {
            for _ in 0..100 {
                seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
                // Odd stacks get a quarter of the time, all of it in the first half.
                let stack = (seed >> 40) as StackId & !1 | StackId::from(round < 250 && seed >> 33 & 1 == 1);
                let sample_type = SampleType::Cpu;
                profile.samples.push(Sample {
                    time_ns: 0,
                    weight: 1000,
                    thread: 0,
                    stack,
                    count: 1,
                    sample_type,
                    attributes: 0,
                });
            }
            if profile.samples.len() > 4000 {
                profile.thin(2000);
            }
        }
        let weight =
            |rest| profile.samples.iter().filter(|one| one.stack % 2 == rest).map(|one| one.weight).sum::<u64>();
        assert!((weight(0) + weight(1)).abs_diff(50_000_000) < 500_000);
        assert!(weight(1).abs_diff(12_500_000) < 1_500_000, "{}", weight(1));
    }
}
