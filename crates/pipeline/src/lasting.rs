//! The observations that still hold, such as a wait that goes on. Each window begins by repeating them.

use scoville_profile::{Carry, Fact, Observation};
use std::collections::BTreeMap;
use std::mem::discriminant;

#[derive(Default)]
pub struct Lasting {
    /// By `tid`, in order, and at most one of each kind.
    threads: BTreeMap<u32, Vec<Observation>>,
    /// By `pid`, the latest reading of its event loops.
    pub coroutines: BTreeMap<u32, Vec<Observation>>,
}

impl Lasting {
    /// False for an observation that says nothing new.
    pub fn follow(&mut self, tid: u32, observation: Observation) -> bool {
        match observation.fact {
            Fact::Exited { .. } | Fact::Exec => {
                self.threads.remove(&tid);
                return true;
            }
            Fact::Switched(_)
            | Fact::Paused
            | Fact::Waiting(_)
            | Fact::LockChanged(_)
            | Fact::Woke
            | Fact::OnTask(_) => {}
            _ => return true,
        }
        let known = self.threads.entry(tid).or_default();
        let is_new = match observation.fact {
            Fact::OnTask(_) => known.iter().all(|earlier| earlier.fact != observation.fact),
            Fact::Woke => {
                let latest = known.iter().rfind(|earlier| matches!(earlier.fact, Fact::Waiting(_) | Fact::Woke));
                latest.is_some_and(|latest| latest.fact != Fact::Woke)
            }
            _ => true,
        };
        if is_new {
            known.retain(|earlier| discriminant(&earlier.fact) != discriminant(&observation.fact));
            if let Fact::Switched(_) = observation.fact {
                known.retain(|earlier| matches!(earlier.fact, Fact::OnTask(_)));
            }
            known.push(observation);
        }
        is_new
    }

    pub fn repeat(&mut self, carry: &mut Carry) {
        self.threads.values_mut().chain(self.coroutines.values_mut()).flatten().for_each(|it| carry.repeat(it));
    }
}
