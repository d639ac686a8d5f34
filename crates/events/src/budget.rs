//! The one way in which scoville limits what a recurring reading costs. It has no clock, so a test can drive it.

/// After each reading, the next one waits for a multiple of what that cost.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    share: u64,
    least_rest_ns: u64,
    most_rest_ns: u64,
    due_ns: u64,
}

impl Default for Budget {
    fn default() -> Self {
        Self::one_in(20)
    }
}

impl Budget {
    /// Readings take at most one part in `share` of the time.
    pub const fn one_in(share: u64) -> Self {
        Self { share, least_rest_ns: 0, most_rest_ns: u64::MAX, due_ns: 0 }
    }

    /// The longest rest keeps one slow reading from stopping the rest for long.
    pub const fn resting(self, least_rest_ns: u64, most_rest_ns: u64) -> Self {
        Self { least_rest_ns, most_rest_ns, ..self }
    }

    pub fn is_due(&self, now_ns: u64) -> bool {
        now_ns >= self.due_ns
    }

    /// A reading that began at this time has cost this much.
    pub fn charge(&mut self, began_ns: u64, cost_ns: u64) {
        let rest_ns = cost_ns.saturating_mul(self.share).clamp(self.least_rest_ns, self.most_rest_ns);
        self.due_ns = began_ns.saturating_add(rest_ns);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rest_follows_the_cost_within_its_bounds() {
        let mut budget = Budget::one_in(10).resting(50, 500);
        assert!(budget.is_due(0));
        for (cost_ns, due_ns) in [(1, 1050), (20, 1200), (u64::MAX, 1500)] {
            budget.charge(1000, cost_ns);
            assert!(budget.is_due(due_ns) && !budget.is_due(due_ns - 1));
        }
    }
}
