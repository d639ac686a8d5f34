//! Puts the samples of a pool's workers under the stack that launched their work.
//!
//! A worker's sample is held back until its launcher has been seen after it, too.

mod launchers;
mod sightings;

use crate::libraries::Libraries;
use crate::placed::Placed;
use crate::stacks::Moment;
use launchers::{Launch, Launchers};
use rustc_hash::FxHashMap;
use scoville_profile::{
    Builder, Carry, EMPTY_STACK, Frame, Label, Link, ModuleId, Sample, SampleType, StackId, WAIT, WaitReason,
};
use std::collections::VecDeque;

/// Longer than it takes to learn of a new worker and to look at its launcher.
const HOLD_NS: u64 = 60_000_000;
/// Unplaced time is accounted at least twice a second, so it never needs more.
const MOST_SHARES: usize = 256;

struct Held {
    at: Moment,
    pool: ModuleId,
    sample: Sample,
}

/// The CPU time of a worker's latest samples, by their frames up to the handover and whether they spun.
#[derive(Default)]
struct Shares {
    weights: FxHashMap<StackId, u64>,
    /// They have served for some unplaced time, and the next sample starts them afresh.
    are_used: bool,
}

#[derive(Default)]
pub struct Pools {
    processes: FxHashMap<u32, Launchers>,
    held: VecDeque<Held>,
    shares: FxHashMap<u32, Shares>,
    pub placed: Placed,
}

fn hand_over(launch: StackId, pool: ModuleId, link: Link, libraries: &Libraries, builder: &mut Builder) -> StackId {
    let name = libraries.get(pool).map_or("thread", |library| library.name);
    let to = builder.pool(&format!("{name} pool"));
    builder.child(launch, Frame::Handover { to, link })
}

impl Pools {
    pub fn start(&mut self, at: Moment, creator: Option<u32>) {
        let thread = launchers::Thread { creator, started_ns: at.time_ns, ..Default::default() };
        self.processes.entry(at.pid).or_default().threads.insert(at.tid, thread);
    }

    /// Hears of a thread's stack, with the start of its wait if it is blocked. True if that shows it to be a worker.
    pub fn see(
        &mut self,
        at: Moment,
        stack: StackId,
        since_ns: Option<u64>,
        libraries: &Libraries,
        builder: &Builder,
    ) -> bool {
        if libraries.is_empty() {
            return false;
        }
        let process = self.processes.entry(at.pid).or_default();
        // As it ends, a launcher runs the pool's destructors, with a stack like a worker's.
        let is_launcher = at.tid == at.pid || process.has_launched(at.tid, builder.profile());
        let thread = process.threads.entry(at.tid).or_default();
        match since_ns {
            Some(since_ns) => thread.sightings.blocked(since_ns, stack),
            None => thread.sightings.running(at.time_ns, stack),
        }
        thread.sightings.forget_before(self.held.front().map_or(at.time_ns, |held| held.at.time_ns));
        if thread.pool.is_some() || is_launcher {
            return false;
        }
        thread.pool = libraries.worker_of(builder.profile(), stack);
        thread.pool.is_some()
    }

    pub fn woke(&mut self, at: Moment) {
        if let Some(thread) = self.thread(at) {
            thread.sightings.woke(at.time_ns);
        }
    }

    fn thread(&mut self, at: Moment) -> Option<&mut launchers::Thread> {
        self.processes.get_mut(&at.pid)?.threads.get_mut(&at.tid)
    }

    /// Adds a sample to the profile: a worker's later, and any other at once.
    pub fn add(&mut self, at: Moment, sample: Sample, builder: &mut Builder) {
        match self.thread(at).and_then(|thread| thread.pool) {
            Some(pool) if sample.sample_type != SampleType::Ready => self.held.push_back(Held { at, pool, sample }),
            _ => self.placed.add(sample, builder),
        }
    }

    pub fn end_thread(&mut self, at: Moment) {
        if let Some(thread) = self.thread(at) {
            thread.sightings.woke(at.time_ns);
            thread.ended_ns = Some(at.time_ns);
        }
    }

    /// The process runs another program, whose only thread this is.
    pub fn exec(&mut self, at: Moment, libraries: &Libraries, builder: &mut Builder) {
        self.release_if(|held| held.at.pid == at.pid, libraries, builder);
        self.processes.remove(&at.pid);
    }

    /// A wait may be as long as a whole window, and must not slip into the next.
    pub fn release_waits(&mut self, libraries: &Libraries, builder: &mut Builder) {
        self.release_if(|held| held.sample.sample_type.lasts(), libraries, builder);
    }

    fn release_if(&mut self, is_due: impl Fn(&Held) -> bool, libraries: &Libraries, builder: &mut Builder) {
        for held in std::mem::take(&mut self.held) {
            match is_due(&held) {
                true => self.place(held, libraries, builder),
                false => self.held.push_back(held),
            }
        }
    }

    pub fn carry(&mut self, carry: &mut Carry) {
        self.processes.values_mut().for_each(|process| process.carry(carry));
        for held in &mut self.held {
            (held.pool, held.sample) = (carry.module(held.pool), carry.sample(held.sample));
        }
        self.shares.values_mut().for_each(|shares| carry.keys(&mut shares.weights, Carry::stack));
        self.placed.carry(carry);
    }

    /// Adds the samples that have been held for long enough by this time.
    pub fn release(&mut self, time_ns: u64, libraries: &Libraries, builder: &mut Builder) {
        let due_ns = time_ns.saturating_sub(HOLD_NS);
        while let Some(held) = self.held.pop_front_if(|held| held.at.time_ns <= due_ns) {
            self.place(held, libraries, builder);
        }
        // Some of a thread's time is reported after its end.
        let is_gone =
            |thread: &launchers::Thread| thread.ended_ns.is_some_and(|ended_ns| ended_ns + 10 * HOLD_NS < due_ns);
        for process in self.processes.values_mut() {
            for (tid, _) in process.threads.extract_if(|_, thread| is_gone(thread)) {
                self.shares.remove(&tid);
            }
        }
        self.processes.retain(|_, process| !process.threads.is_empty());
    }

    fn place(&mut self, Held { at, pool, sample }: Held, libraries: &Libraries, builder: &mut Builder) {
        let profile = builder.profile();
        let is_cpu = sample.sample_type == SampleType::Cpu;
        let is_unplaced = profile.stacks[sample.stack as usize].parent == EMPTY_STACK && sample.count == 0;
        if is_cpu && is_unplaced && self.spread(at.tid, sample, builder) {
            return;
        }
        let profile = builder.profile();
        let is_idle = sample.sample_type == SampleType::Blocked
            && profile.attribute(sample.attributes, WAIT) == Some(WaitReason::Lock.name())
            && libraries.is_idle(profile, sample.stack, pool);
        let is_spinning = profile.is_spinning(sample.stack);
        let handover = match (is_idle, is_unplaced) {
            (true, _) => hand_over(EMPTY_STACK, pool, Link::Idle, libraries, builder),
            // A wait that was not looked at may have been an idle one.
            (false, true) => hand_over(EMPTY_STACK, pool, Link::Unknown, libraries, builder),
            (false, false) => self.launch(at, &[pool], is_spinning, libraries, builder),
        };
        if is_cpu {
            let head = if is_spinning { builder.child(handover, Frame::Label(Label::Spinning)) } else { handover };
            let shares = self.shares.entry(at.tid).or_default();
            if std::mem::take(&mut shares.are_used) || shares.weights.len() >= MOST_SHARES {
                shares.weights.clear();
            }
            *shares.weights.entry(head).or_default() += sample.weight;
        }
        self.placed.add_under(handover, sample, builder);
    }

    /// The frames up to and with the handover to a worker of the last of `pools`. The others work for that one.
    fn launch(
        &mut self,
        at: Moment,
        pools: &[ModuleId],
        is_spinning: bool,
        libraries: &Libraries,
        builder: &mut Builder,
    ) -> StackId {
        let (pool, process) = (pools[pools.len() - 1], self.processes.get_mut(&at.pid));
        let Some(Launch { tid, mut stack, link }) =
            process.and_then(|process| process.find(at, is_spinning, libraries, builder.profile()))
        else {
            return hand_over(EMPTY_STACK, pool, Link::Unknown, libraries, builder);
        };
        let launcher = Moment { tid, ..at };
        if let Some(outer) = self.thread(launcher).and_then(|thread| thread.pool) {
            let head = match pools.contains(&outer) {
                true => hand_over(EMPTY_STACK, outer, Link::Unknown, libraries, builder),
                false => self.launch(launcher, &[pools, &[outer]].concat(), false, libraries, builder),
            };
            stack = self.placed.join(head, stack, builder);
        }
        hand_over(stack, pool, link, libraries, builder)
    }

    /// A worker's time in the kernel belongs to the launches that it ran for meanwhile. False if there are none.
    fn spread(&mut self, tid: u32, sample: Sample, builder: &mut Builder) -> bool {
        let Some(shares) = self.shares.get_mut(&tid) else { return false };
        shares.are_used = true;
        let weights: Vec<(StackId, u64)> =
            shares.weights.iter().map(|(&head, &weight)| (head, weight.max(1))).collect();
        let (mut left, mut whole) =
            (sample.weight, weights.iter().map(|&(_, weight)| u128::from(weight)).sum::<u128>());
        for (head, share) in weights {
            let weight = (u128::from(left) * u128::from(share) / whole) as u64;
            (left, whole) = (left - weight, whole - u128::from(share));
            self.placed.add_under(head, Sample { weight, ..sample }, builder);
        }
        true
    }
}
