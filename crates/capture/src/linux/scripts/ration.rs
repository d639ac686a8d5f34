//! Limits the searches for locks' holders, each of which reads every thread of an interpreter.

use scoville_vm::Allowance;

/// A step takes a few microseconds, so this is about a tenth of a core.
const NS_PER_STEP: u64 = 100_000;
/// The sampler's buffers fill while it searches, so it may save up only so much.
const MOST_SAVED: i64 = 4096;
/// About a second, for which a dump's running threads may stand still.
const FOR_A_DUMP: i64 = 250_000;

#[derive(Default)]
pub struct Ration {
    pub left: Allowance,
}

impl Ration {
    /// What was left, and what the time since has earned.
    pub fn at(&self, now_ns: u64) -> Allowance {
        let earned = (now_ns / NS_PER_STEP).saturating_sub(self.left.now_ns / NS_PER_STEP) as i64;
        Allowance { now_ns, steps: (self.left.steps + earned).min(MOST_SAVED.max(self.left.steps)) }
    }

    pub fn fill_for_dump(&mut self) {
        self.left.steps = FOR_A_DUMP;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_pays_off_a_debt_and_saves_up_only_so_much() {
        let mut ration = Ration { left: Allowance { now_ns: 0, steps: -10 } };
        for now_ns in (0..=12 * NS_PER_STEP).step_by(1000) {
            ration.left = ration.at(now_ns);
        }
        assert_eq!(ration.left.steps, 2);
        assert_eq!(ration.at(u64::MAX).steps, MOST_SAVED);
        ration.fill_for_dump();
        assert_eq!(ration.at(u64::MAX).steps, FOR_A_DUMP);
    }
}
