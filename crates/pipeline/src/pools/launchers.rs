//! Finds the stack that launched what a worker was doing at some moment.
//!
//! A running thread is seen only at its samples. So a launch is the part that the sightings on both sides of the
//! moment agree on, and never a choice between them.

use super::sightings::Sightings;
use crate::libraries::Libraries;
use crate::stacks::Moment;
use rustc_hash::FxHashMap;
use scoville_profile::{Carry, Frame, Link, ModuleId, Profile, StackId};

/// Work that comes later than this after a launch may be that of a thread which was never seen to launch any.
const RECENT_NS: u64 = 100_000_000;

/// A thread as new as this may have launched work and lost its CPU before it was ever sampled.
const NEW_NS: u64 = 500_000_000;

pub struct Launch {
    pub tid: u32,
    pub stack: StackId,
    pub link: Link,
}

#[derive(Default)]
pub struct Thread {
    pub sightings: Sightings,
    pub creator: Option<u32>,
    pub started_ns: u64,
    /// The binary whose pool it works for.
    pub pool: Option<ModuleId>,
    pub ended_ns: Option<u64>,
}

/// The threads of one process.
#[derive(Default)]
pub struct Launchers {
    pub threads: FxHashMap<u32, Thread>,
    /// By pool, the latest launch of each thread that has used it, and its time.
    latest: FxHashMap<ModuleId, FxHashMap<u32, (StackId, u64)>>,
}

/// The longest stack that both begin with.
fn common(profile: &Profile, mut a: StackId, mut b: StackId) -> StackId {
    // A parent has a lower number than its children.
    while a != b {
        let later = if a > b { &mut a } else { &mut b };
        *later = profile.stacks[*later as usize].parent;
    }
    a
}

/// Whether a part of a launch reaches beyond the frames that every stack begins with.
fn says_something(profile: &Profile, libraries: &Libraries, part: StackId, launch: StackId) -> bool {
    let frames = |stack| profile.frames_of(stack).map(|id| profile.frames[id as usize]);
    let has_script = |stack| frames(stack).any(|frame| matches!(frame, Frame::Script { .. }));
    if has_script(launch) {
        return has_script(part);
    }
    let is_code = |&frame: &Frame| matches!(frame, Frame::Native { .. }) && !libraries.is_system(frame);
    // The root is `_start`, or the system's.
    frames(part).take(frames(part).count().saturating_sub(1)).any(|frame| is_code(&frame))
}

impl Launchers {
    pub fn carry(&mut self, carry: &mut Carry) {
        for thread in self.threads.values_mut() {
            thread.sightings.carry(carry);
            thread.pool = thread.pool.map(|pool| carry.module(pool));
        }
        carry.keys(&mut self.latest, Carry::module);
        for launches in self.latest.values_mut() {
            launches.retain(|tid, _| self.threads.contains_key(tid));
            launches.values_mut().for_each(|(stack, _)| *stack = carry.stack(*stack));
        }
    }

    /// A stack that lacks its root may be a worker's, so it does not count.
    pub fn has_launched(&self, tid: u32, profile: &Profile) -> bool {
        self.latest.values().filter_map(|launches| launches.get(&tid)).any(|&(stack, _)| !profile.has_gap(stack))
    }

    /// `None` for a thread that is no worker, and where the launcher is not known.
    pub fn find(
        &mut self,
        Moment { tid, time_ns, .. }: Moment,
        is_spinning: bool,
        libraries: &Libraries,
        profile: &Profile,
    ) -> Option<Launch> {
        let worker = self.threads.get(&tid)?;
        let module = worker.pool?;
        let owner = worker.creator.filter(|_| libraries.pool(module).is_some_and(|pool| pool.serves_creator));
        let may_launch = |id: u32, thread: &Thread| match owner {
            Some(owner) => id == owner,
            None => thread.pool != Some(module) && thread.ended_ns.is_none_or(|ended_ns| time_ns <= ended_ns),
        };
        let launches_of = |thread: &Thread| {
            let around = thread.sightings.around(time_ns);
            around.filter_map(|stack| libraries.launch_in(profile, stack, module)).collect::<Vec<_>>()
        };
        let candidates = self.threads.iter().filter(|&(&id, thread)| may_launch(id, thread));
        let is_unaccounted = |thread: &Thread| {
            thread.pool.is_none()
                && thread.creator.is_some()
                && thread.ended_ns.is_none()
                && (thread.started_ns..thread.started_ns + NEW_NS).contains(&time_ns)
                && !thread.sightings.reach(time_ns)
        };
        if owner.is_none()
            && candidates.clone().any(|(_, thread)| is_unaccounted(thread) && launches_of(thread).is_empty())
        {
            return None;
        }
        let mut inside = candidates.map(|(&id, thread)| (id, launches_of(thread))).filter(|(_, seen)| !seen.is_empty());
        let latest = self.latest.entry(module).or_default();

        let (tid, stacks, link) = match (inside.next(), inside.next()) {
            (Some((launcher, launches)), None) => {
                latest.insert(launcher, (launches[0], time_ns));
                (launcher, launches, if owner.is_some() { Link::Proved } else { Link::Inferred })
            }
            (Some(first), Some(second)) => {
                let all = [first, second].into_iter().chain(inside);
                latest.extend(all.map(|(id, launches)| (id, (launches[0], time_ns))));
                return None;
            }
            // The launch was too short to be seen, or the worker spins after it. Either belongs to a call that
            // the pool's only user was in when it last launched work, and still is.
            (None, _) => {
                let user = owner.or_else(|| latest.keys().next().copied().filter(|_| latest.len() == 1))?;
                let &(launch, launched_ns) = latest.get(&user)?;
                if owner.is_none() && !is_spinning && time_ns.saturating_sub(launched_ns) > RECENT_NS {
                    return None;
                }
                let around = self.threads.get(&user)?.sightings.around(time_ns);
                (user, [launch].into_iter().chain(around).collect(), Link::Inferred)
            }
        };
        let stack = stacks.iter().fold(stacks[0], |agreed, &stack| common(profile, agreed, stack));
        (stack == stacks[0] || says_something(profile, libraries, stack, stacks[0])).then_some(Launch {
            tid,
            stack,
            link,
        })
    }
}
