//! Turns the observations of a closed window into samples: work under the line that launched it, waits with their
//! awaits and lock holders, elapsed time, and the heap over time.
//!
//! It reads no clock and no process, so equal facts give equal profiles. It takes the observations twice, in order:
//! once for the critical path, and once for the samples. It holds only the next few seconds of them.
//!
//! Internal to scoville: this API may change in any release.

mod awaits;
mod elapsed;
mod heap;
mod launchers;
mod locks;
mod names;
mod output;
mod path;
mod tree;
mod waits;

pub use path::{CriticalPath, critical_path};

use elapsed::Elapsed;
use heap::Ledger;
use output::Output;
use scoville_profile::{Coroutine, Detail, Fact, Observation, Profile, Sample, SampleType, StackId};
use std::collections::VecDeque;
use tree::Tree;
use waits::Waits;

/// A task may compile its code for this long before its stack shows which line launched it.
const LOOK_AHEAD_NS: u64 = 2_500_000_000;
const MOST_AHEAD: usize = 1 << 19;

struct Join {
    output: Output,
    waits: Waits,
    heap: Ledger,
    elapsed: Option<Elapsed>,
}

/// The profile must be named. `observations` are those that it has counted.
pub fn join(
    mut profile: Profile,
    observations: impl Iterator<Item = Observation>,
    mut path: CriticalPath,
    detail: Detail,
) -> Profile {
    let count = std::mem::take(&mut profile.observation_count);
    if count == 0 {
        return profile;
    }
    names::complete(&mut profile);
    let (elapsed, waits) = (Elapsed::new(&mut path, &profile), Waits::new(&profile));
    let mut join =
        Join { elapsed, waits, heap: Ledger::default(), output: Output::new(profile, path.handoffs, detail) };
    let (mut ahead, reach_ns) =
        (VecDeque::new(), if join.output.launchers.has_work() { LOOK_AHEAD_NS } else { LOOK_AHEAD_NS / 10 });
    for observation in observations.take(count) {
        if !observation.fits(&join.output.tree.profile) || !join.output.tree.is_physical(observation.stack) {
            break;
        }
        join.output.launchers.look_ahead(&observation, &mut join.output.tree);
        join.elapsed.iter_mut().for_each(|elapsed| elapsed.look_ahead(&observation));
        ahead.push_back(observation);
        while let Some(first) = ahead.front()
            && (first.time_ns + reach_ns <= observation.time_ns || ahead.len() > MOST_AHEAD)
        {
            join.take(first);
            ahead.pop_front();
        }
    }
    ahead.iter().for_each(|observation| join.take(observation));
    join.elapsed.into_iter().for_each(|elapsed| elapsed.finish(&join.waits.awaits, &mut join.output));
    join.waits.finish(&mut join.output);
    join.heap.finish(&mut join.output);
    Profile { observed: Vec::new(), ..join.output.tree.profile }
}

impl Join {
    fn take(&mut self, observation: &Observation) {
        self.output.reach(observation);
        if let Some(elapsed) = &mut self.elapsed
            && !observation.fact.may_be_stored_early()
        {
            elapsed.take(observation, &self.waits.awaits, &mut self.output);
        }
        self.waits.take(observation, &mut self.output);
        self.heap.take(observation, &mut self.output);
        let Fact::Sampled { sample_type, weight, count } = observation.fact else { return };
        let sample = observation.sample(sample_type, weight, count);
        if sample_type == SampleType::Ready {
            self.output.add(Sample { time_ns: sample.time_ns.saturating_sub(weight), ..sample });
            self.output.latest.push(sample);
        } else {
            self.output.add_under_launcher(sample);
        }
        while let Some(sample) = self.output.latest.pop() {
            self.elapsed.iter_mut().for_each(|elapsed| elapsed.claim(sample, &self.waits.awaits, &mut self.output));
        }
    }
}

/// For readings of a named profile's tasks, each with its own awaits: the stack of each under those that wait for it.
pub fn under_parents(profile: Profile, readings: &[Vec<(Coroutine, StackId)>]) -> (Profile, Vec<StackId>) {
    let mut tree = Tree::new(profile);
    let stacks = readings.iter().flat_map(|tasks| awaits::under_parents(tasks, &mut tree)).collect();
    (tree.profile, stacks)
}
