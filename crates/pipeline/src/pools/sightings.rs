//! Where one thread has lately been seen.

use scoville_profile::{Carry, StackId};
use std::collections::VecDeque;

/// The end of a wait that is not over.
const OPEN: u64 = u64::MAX;

#[derive(Clone, Copy)]
struct Sighting {
    from_ns: u64,
    until_ns: u64,
    stack: StackId,
}

/// In order of time.
#[derive(Default)]
pub struct Sightings(VecDeque<Sighting>);

impl Sightings {
    pub fn running(&mut self, time_ns: u64, stack: StackId) {
        self.woke(time_ns);
        self.0.push_back(Sighting { from_ns: time_ns, until_ns: time_ns, stack });
    }

    pub fn blocked(&mut self, since_ns: u64, stack: StackId) {
        self.woke(since_ns);
        let from_ns = self.0.back().map_or(since_ns, |last| last.until_ns.max(since_ns));
        self.0.push_back(Sighting { from_ns, until_ns: OPEN, stack });
    }

    pub fn woke(&mut self, time_ns: u64) {
        if let Some(last) = self.0.back_mut().filter(|last| last.until_ns == OPEN) {
            last.until_ns = time_ns.max(last.from_ns);
        }
    }

    pub fn carry(&mut self, carry: &mut Carry) {
        self.0.iter_mut().for_each(|sighting| sighting.stack = carry.stack(sighting.stack));
    }

    /// Keeps only what [`Sightings::around`] needs for this time and later ones.
    pub fn forget_before(&mut self, time_ns: u64) {
        while self.0.get(1).is_some_and(|second| second.from_ns <= time_ns) {
            self.0.pop_front();
        }
    }

    /// Whether it has been seen at this time or later.
    pub fn reach(&self, time_ns: u64) -> bool {
        self.0.back().is_some_and(|last| time_ns <= last.until_ns)
    }

    /// The stack of the wait that it was in at this time, or else those seen last before it and first after it.
    pub fn around(&self, time_ns: u64) -> impl Iterator<Item = StackId> {
        let after = self.0.partition_point(|sighting| sighting.from_ns <= time_ns);
        let before = after.checked_sub(1).map(|index| self.0[index]);
        let is_covered = before.is_some_and(|before| time_ns <= before.until_ns);
        let next = self.0.get(after).copied().filter(|_| !is_covered);
        before.into_iter().chain(next).map(|sighting| sighting.stack)
    }
}
