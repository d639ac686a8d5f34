//! Finds the holder of a `threading.Lock`, which records none: the one thread that is inside a `with` for it.

use super::claims::{Claim, Claims, Holder};
use super::objects::Objects;
use super::offsets::TSTATE_INTERP;
use super::stacks::{Stack, spend};
use crate::error::if_valid;
use crate::{Allowance, WalkError};

/// The most threads and frames that one search looks at.
const MOST_STEPS: u32 = 16_384;
/// The waiters that are looked at in one round share one reading of the holder.
const FRESH_FOR_NS: u64 = 1_000_000;
/// A search that fails is not repeated for so long, for each of its steps.
const REST_PER_STEP_NS: u64 = 100_000;

/// The latest searches. Each reads every thread, and a lock's other waiters should not pay for that again.
#[derive(Clone, Copy, Debug, Default)]
pub struct Searches {
    latest: [Search; 32],
}

#[derive(Clone, Copy, Debug, Default)]
struct Search {
    lock: u64,
    holder: Option<Holder>,
    /// After this, it stands only if the holder's stack is read again and is the same.
    until_ns: u64,
}

impl Searches {
    /// The `pthread_t` of the holder of `lock`, among the threads of the interpreter of `waiter`.
    pub fn holder(
        &mut self,
        objects: &Objects,
        waiter: u64,
        lock: u64,
        allowance: &mut Allowance,
    ) -> Result<Option<u64>, WalkError> {
        let claims = Claims::new(objects, lock);
        if let Some(search) = self.latest.iter_mut().find(|search| search.lock == lock) {
            let is_fresh = allowance.now_ns < search.until_ns;
            match search.holder {
                None if is_fresh => return Ok(None),
                // A holder that is now the waiter may have let go since.
                Some(holder) if is_fresh && holder.tstate != waiter => return Ok(Some(holder.pthread)),
                Some(holder) if stands_still(&claims, holder)? => {
                    search.until_ns = allowance.now_ns + FRESH_FOR_NS;
                    return Ok(Some(holder.pthread));
                }
                _ => {}
            }
        }
        if allowance.steps <= 0 {
            return Ok(None);
        }
        let mut budget = MOST_STEPS;
        let holder = if_valid(only_holder(objects, &claims, waiter, &mut budget))?.flatten();
        let steps = MOST_STEPS - budget;
        allowance.steps -= i64::from(steps);
        let lasts_ns = if holder.is_some() { FRESH_FOR_NS } else { u64::from(steps) * REST_PER_STEP_NS };
        self.remember(Search { lock, holder, until_ns: allowance.now_ns + lasts_ns });
        Ok(holder.map(|holder| holder.pthread))
    }

    /// It replaces the lock's earlier search, or else the oldest.
    fn remember(&mut self, search: Search) {
        let worth = |old: &&mut Search| (old.lock != search.lock, old.until_ns);
        if let Some(old) = self.latest.iter_mut().min_by_key(worth) {
            *old = search;
        }
    }
}

fn stands_still(claims: &Claims, holder: Holder) -> Result<bool, WalkError> {
    Ok(if_valid(claims.of(holder.tstate, &mut { MOST_STEPS }))? == Some(Claim::Holds(holder)))
}

/// If two threads are inside a `with` for the lock, one has released it by hand, and nothing tells which.
fn only_holder(objects: &Objects, claims: &Claims, waiter: u64, budget: &mut u32) -> Result<Option<Holder>, WalkError> {
    let Objects { memory, layout, .. } = *objects;
    let mut tstate = memory.field(memory.field(waiter, TSTATE_INTERP)?, layout.threads_head)?;
    let mut found = None;
    while tstate != 0 {
        spend(budget)?;
        let stack = Stack::of(objects, tstate)?;
        // The process runs on, so it takes two readings to believe a claim.
        if claims.is_inside(stack, budget)? {
            match claims.of(tstate, budget)? {
                Claim::None => {}
                Claim::Holds(holder) if found.is_none() => found = Some(holder),
                _ => return Ok(None),
            }
        }
        tstate = stack.next_tstate;
    }
    Ok(found)
}
