//! Stretches of the critical path that no stack stands for yet.

use std::collections::VecDeque;
use std::ops::Range;

pub const MOST_STRETCHES: usize = 64;

/// In order of time.
#[derive(Default)]
pub struct Owed {
    stretches: VecDeque<Range<u64>>,
    /// What earlier samples could have stood for, and did not need to. Samples come a little early or late.
    credit_ns: u64,
}

impl Owed {
    /// Returns the oldest stretch, once there are too many.
    pub fn add(&mut self, stretch: Range<u64>) -> Option<Range<u64>> {
        match self.stretches.back_mut() {
            Some(last) if last.end == stretch.start => last.end = stretch.end,
            _ => self.stretches.push_back(stretch),
        }
        let is_full = self.stretches.len() > MOST_STRETCHES;
        self.stretches.pop_front_if(|_| is_full)
    }

    pub fn until_ns(&self) -> Option<u64> {
        self.stretches.back().map(|last| last.end)
    }

    /// Takes the latest stretches, up to this length in all.
    pub fn take(&mut self, mut most_ns: u64) -> Vec<Range<u64>> {
        let mut taken = Vec::new();
        while most_ns > 0
            && let Some(last) = self.stretches.back_mut()
        {
            let start = last.end.saturating_sub(most_ns).max(last.start);
            taken.push(start..last.end);
            (most_ns, last.end) = (most_ns - (last.end - start), start);
            self.stretches.pop_back_if(|last| last.is_empty());
        }
        taken.reverse();
        taken
    }

    /// The same for samples of this weight, of which there is one in each period.
    pub fn pay(&mut self, weight: u64, period_ns: u64) -> Vec<Range<u64>> {
        let most_ns = self.credit_ns.saturating_add(weight);
        let taken = self.take(most_ns);
        self.credit_ns = (most_ns - length(&taken)).min(period_ns.saturating_mul(8));
        taken
    }
}

pub fn length(stretches: &[Range<u64>]) -> u64 {
    stretches.iter().map(|stretch| stretch.end - stretch.start).sum()
}

/// Cuts stretches into one part for each weight, in order and in proportion.
pub fn divide(stretches: Vec<Range<u64>>, weights: &[u64]) -> Vec<Vec<Range<u64>>> {
    let (mut left, mut whole) = (length(&stretches), weights.iter().map(|&weight| u128::from(weight)).sum::<u128>());
    let mut rest = Owed { stretches: stretches.into(), credit_ns: 0 };
    let part = |&weight: &u64| {
        let share = (u128::from(left) * u128::from(weight) / whole.max(1)) as u64;
        (left, whole) = (left - share, whole - u128::from(weight));
        rest.take(share)
    };
    let mut parts: Vec<_> = weights.iter().rev().map(part).collect();
    parts.reverse();
    parts
}
