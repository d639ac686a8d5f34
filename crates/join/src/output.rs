//! Adds samples to the profile, under their launchers where they have any.

use crate::launchers::Launchers;
use crate::path::Handoffs;
use crate::tree::Tree;
use rustc_hash::FxHashMap;
use scoville_profile::{
    Aggregator, Detail, EMPTY_STACK, Label, Observation, Profile, Sample, SampleType, StackId, ThreadId,
};
use std::collections::BTreeMap;

/// Unplaced time is accounted at least twice a second, so it never needs more.
const MOST_SHARES: usize = 256;

/// The CPU time of a worker's latest samples, by their frames up to the handover and whether they spun.
#[derive(Default)]
struct Shares {
    weights: BTreeMap<StackId, u64>,
    /// They have served for some unplaced time, and the next sample starts them afresh.
    are_used: bool,
}

pub struct Output {
    pub tree: Tree,
    pub launchers: Launchers,
    /// The samples of CPU time that the latest observation gave.
    pub latest: Vec<Sample>,
    aggregator: Aggregator,
    shares: FxHashMap<ThreadId, Shares>,
}

impl Output {
    pub fn new(profile: Profile, handoffs: Handoffs, detail: Detail) -> Self {
        let mut tree = Tree::new(profile);
        let launchers = Launchers::new(handoffs, &mut tree);
        Self { tree, launchers, latest: Vec::new(), aggregator: Aggregator::new(detail), shares: FxHashMap::default() }
    }

    /// Call it with each observation, before any sample that comes of it.
    pub fn reach(&mut self, observation: &Observation) {
        self.launchers.reach(observation, &mut self.tree);
    }

    pub fn add(&mut self, sample: Sample) {
        if sample.sample_type == SampleType::Cpu {
            self.latest.push(sample);
        }
        // Without `--waits`, too few waits are looked at for any measure but elapsed time.
        if self.tree.profile.meta.has_waits || !sample.sample_type.lasts() || sample.sample_type.is_elapsed() {
            self.aggregator.record(&mut self.tree.profile, sample);
        }
    }

    pub fn add_under_launcher(&mut self, sample: Sample) {
        let is_cpu = sample.sample_type == SampleType::Cpu;
        if is_cpu && sample.count == 0 && self.tree.parent(sample.stack) == EMPTY_STACK && self.spread(sample) {
            return;
        }
        let (head, stack) = self.launchers.place(&sample, &mut self.tree);
        if is_cpu && (head != EMPTY_STACK || self.shares.contains_key(&sample.thread)) {
            let is_spinning = head != EMPTY_STACK && self.launchers.is_spinning(sample.stack);
            let key = if is_spinning { self.tree.label(head, Label::Spinning) } else { head };
            let shares = self.shares.entry(sample.thread).or_default();
            if std::mem::take(&mut shares.are_used) || shares.weights.len() >= MOST_SHARES {
                shares.weights.clear();
            }
            let weight = shares.weights.entry(key).or_default();
            *weight = weight.saturating_add(sample.weight.max(1));
        }
        self.add(Sample { stack, ..sample });
    }

    /// A worker's time in the kernel belongs to the launches that it ran for meanwhile. False if there are none.
    fn spread(&mut self, sample: Sample) -> bool {
        let Some(shares) = self.shares.get_mut(&sample.thread) else { return false };
        shares.are_used = true;
        let weights = shares.weights.clone();
        let (mut left, mut whole) = (sample.weight, weights.values().map(|&weight| u128::from(weight)).sum::<u128>());
        for (head, share) in weights {
            let weight = (u128::from(left) * u128::from(share) / whole) as u64;
            (left, whole) = (left - weight, whole - u128::from(share));
            let stack = self.tree.concatenate(head, sample.stack);
            self.add(Sample { weight, stack, ..sample });
        }
        true
    }
}
