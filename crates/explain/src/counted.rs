//! What the CPU's counters say of a loop, where the profile has any.

use crate::loops::{Diagnosis, HotLoop};
use crate::spot::{Shares, ratio};
use scoville_profile::{Frame, ModuleId, Profile};
use scoville_report::{MeasureName, Query, Selection};
use scoville_runtimes::advice::code;
use std::ops::RangeInclusive;

/// A missed branch costs about 5 ns, so this many in a second take a fifth of it.
const MANY_BRANCH_MISSES: f64 = 40e6;
/// The same for a load from memory, at about 40 ns where several overlap.
pub const MANY_CACHE_MISSES: f64 = 5e6;
/// A counter's sample may land so many bytes after the last instruction that has time.
const SKID_BYTES: u64 = 32;

type ByAddress = Shares<(ModuleId, u64)>;

#[derive(Default)]
pub struct Counts {
    cpu_ns: ByAddress,
    cache_misses: Option<ByAddress>,
    branch_misses: Option<ByAddress>,
}

/// For each second of a loop's CPU time.
#[derive(Clone, Copy)]
pub struct Rates {
    pub cache_misses: Option<f64>,
    pub branch_misses: Option<f64>,
}

fn by_address(profile: &Profile, query: &Query, measure: MeasureName) -> Option<ByAddress> {
    let query = Query { measure: Some(measure), ..query.clone() };
    let selection = Selection::new(profile, &query).ok()?;
    let at_leaves = selection.samples().filter_map(|sample| match profile.leaf_of(sample.stack).1 {
        Frame::Native { module, address } => Some(((module, address), sample.weight)),
        _ => None,
    });
    // A counter that never ran, as in many virtual machines, says nothing.
    Some(at_leaves.collect::<ByAddress>()).filter(|counts| counts.total() > 0)
}

impl Counts {
    pub fn of(profile: &Profile, query: &Query) -> Self {
        if profile.events.is_empty() {
            return Self::default();
        }
        let event = |name: &str| by_address(profile, query, MeasureName::Event(name.to_owned()));
        Self {
            cpu_ns: by_address(profile, query, MeasureName::Cpu).unwrap_or_default(),
            cache_misses: event("cache-misses").or_else(|| event("LLC-load-misses")),
            branch_misses: event("branch-misses"),
        }
    }

    pub fn rates(&self, module: ModuleId, addresses: RangeInclusive<u64>) -> Rates {
        let range = (module, *addresses.start())..=(module, addresses.end().saturating_add(SKID_BYTES));
        let rate = |counts: &ByAddress| 1e9 * ratio(counts.within(range.clone()), self.cpu_ns.within(range.clone()));
        Rates {
            cache_misses: self.cache_misses.as_ref().map(rate),
            branch_misses: self.branch_misses.as_ref().map(rate),
        }
    }
}

pub fn per_second(rate: f64) -> String {
    format!("{:.0} million times a second", rate / 1e6)
}

pub fn diagnose<'p>(hot_loop: &HotLoop<'p>) -> Option<Diagnosis<'p>> {
    let rate = hot_loop.rates.branch_misses.filter(|&rate| rate >= MANY_BRANCH_MISSES)?;
    let evidence = format!("the CPU mispredicts a branch of this loop {}", per_second(rate));
    let spot = hot_loop.shape().and(hot_loop.body())?;
    Some(Diagnosis { code: code::BRANCH_MISSES, spot, weight: hot_loop.weight, evidence, fix: None })
}
