//! The part of the search for a launcher that pools and tasks share.

use super::agree::Agreements;
use super::calls::Calls;
use super::census::Census;
use super::code::{Code, PackageId};
use super::roles::Roles;
use super::sightings::{Actor, Sighting, Sightings, Timeline};
use super::sites::{SiteId, Sites};
use crate::path::Handoffs;
use crate::tree::Tree;
use rustc_hash::FxHashMap;
use scoville_profile::{EMPTY_STACK, FrameId, Link, Numbered, StackId, ThreadId};

/// Work can launch work without end.
const MOST_GENERATIONS: usize = 16;
/// Moments within about a quarter of a millisecond share their answer, and those without a witness within 8.
const MOMENT_BITS: u32 = 18;
const GAP_BITS: u32 = 23;

/// Where a launcher must be.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Wanted {
    Package(PoolQuery),
    Site(SiteId),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct PoolQuery {
    /// An entry of [`Knowledge::lists`], whose first package is the worker's root.
    pub packages: u32,
    pub master: Option<ThreadId>,
    /// The worker's creator, where that is a worker of the same package.
    pub maker: Option<ThreadId>,
    pub is_ancestor: bool,
    pub takes_nameless_calls: bool,
}

#[derive(Clone, Copy)]
pub struct Witness {
    pub actor: Actor,
    pub seen: Sighting,
    /// Its physical stack, up to the launch.
    pub launch: StackId,
    /// The package that it is in.
    pub package: Option<PackageId>,
    /// It is nearer to the launch than a witness that is not.
    pub is_nested: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Step {
    AtTheMoment,
    /// `needs_both_sides` may be waived for a task that a census has met.
    InTheGap {
        needs_both_sides: bool,
    },
}

#[derive(Clone, Copy)]
pub enum Answer {
    NoWitness,
    /// The witnesses agree on nothing.
    Disputed,
    Launch(StackId, Option<PackageId>),
}

/// Whether a task's waiter is known, and its site.
type TaskEvidence = (bool, Option<SiteId>);

pub struct Knowledge {
    pub code: Code,
    pub calls: Calls,
    pub roles: Roles,
    pub sites: Sites,
    pub sightings: Sightings,
    /// By process.
    pub censuses: FxHashMap<ThreadId, Census>,
    pub lists: Numbered<Vec<PackageId>>,
    /// By root and stack.
    pub lists_by_stack: FxHashMap<(PackageId, StackId), Option<u32>>,
    /// By worker, the list of its latest stack that had one.
    pub latest_lists: FxHashMap<ThreadId, u32>,
    /// By user and package, its latest call.
    pub latest_calls: FxHashMap<(ThreadId, PackageId), StackId>,
    /// By process and task: its head, with what was known then.
    pub task_heads: FxHashMap<(ThreadId, u64), (Option<StackId>, TaskEvidence)>,
    pub agreements: Agreements,
    answers: FxHashMap<(ThreadId, Wanted, Step, u64), Answer>,
    /// By launch: whether it has any code that tells, and any of the user's.
    contents: FxHashMap<StackId, (bool, bool)>,
    without_inherited: FxHashMap<(Option<FrameId>, StackId), StackId>,
}

impl Knowledge {
    pub fn new(handoffs: &Handoffs, tree: &mut Tree) -> Self {
        let (mut code, mut calls) = (Code::new(&tree.profile), Calls::default());
        Self {
            roles: Roles::new(handoffs, &mut code, &mut calls, tree),
            code,
            calls,
            sites: Sites::new(tree),
            sightings: Sightings::default(),
            censuses: FxHashMap::default(),
            lists: Numbered::default(),
            lists_by_stack: FxHashMap::default(),
            latest_lists: FxHashMap::default(),
            latest_calls: FxHashMap::default(),
            task_heads: FxHashMap::default(),
            agreements: Agreements::default(),
            answers: FxHashMap::default(),
            contents: FxHashMap::default(),
            without_inherited: FxHashMap::default(),
        }
    }

    pub fn forget_before(&mut self, time_ns: u64) {
        self.sightings.forget_before(time_ns);
        self.censuses.values_mut().for_each(|census| census.forget_before(time_ns));
        self.task_heads.retain(|(process, id), _| self.censuses[process].tasks.contains_key(id));
        self.answers.clear();
    }
}

pub struct Search<'a> {
    pub known: &'a mut Knowledge,
    pub tree: &'a mut Tree,
    generation: usize,
}

impl<'a> Search<'a> {
    pub fn new(known: &'a mut Knowledge, tree: &'a mut Tree) -> Self {
        Self { known, tree, generation: 0 }
    }

    /// The frames up to and with the handover to this work. It is empty for work that nobody handed over.
    pub fn head(&mut self, work: &Sighting, time_ns: u64) -> StackId {
        if self.generation == MOST_GENERATIONS {
            return self.unlinked(work, Link::Unknown);
        }
        self.generation += 1;
        let scheduled = self.known.sites.scheduled(work.stack, &self.known.code, self.tree);
        let head = match scheduled.is_task {
            true => self.of_task(work, time_ns),
            false => self.of_thread(work, time_ns).head,
        };
        self.generation -= 1;
        head.unwrap_or_else(|| self.unlinked(work, Link::Unknown))
    }

    /// The head of work that has no launcher.
    pub fn unlinked(&mut self, work: &Sighting, link: Link) -> StackId {
        let scheduled = self.known.sites.scheduled(work.stack, &self.known.code, self.tree);
        let is_scheduled = scheduled.is_task || (scheduled.is_idle && link == Link::Idle);
        let roles = [work.thread, self.tree.process_of(work.thread)].map(|id| &self.known.roles.threads[id as usize]);
        let root = roles.into_iter().find(|role| role.is_worker).and_then(|role| role.root);
        let pool =
            is_scheduled.then_some(self.known.sites.pool).or_else(|| Some(self.known.code.pool(root?, self.tree)));
        pool.map_or(EMPTY_STACK, |pool| self.tree.hand_over(EMPTY_STACK, pool, link))
    }

    /// A thread's stack after a head. A forked worker loses the frames from before the fork.
    pub fn under(&mut self, head: StackId, thread: ThreadId, mut stack: StackId) -> StackId {
        let (role, tree) = (&self.known.roles.threads[thread as usize], &mut *self.tree);
        if role.is_worker && role.forked_at.is_some() {
            stack = *self.known.without_inherited.entry((role.forked_at, stack)).or_insert_with(|| {
                match role.inherited(&self.known.code.spots(&tree.profile, stack), tree) {
                    EMPTY_STACK => stack,
                    inherited => tree.extend(EMPTY_STACK, &tree.frames_after(inherited, stack)),
                }
            });
        }
        tree.concatenate(head, stack)
    }

    /// Of the sightings that `pick` gives for each actor, those that are where the launcher must be. It takes at most
    /// `most` from each of the runs that `pick` gives.
    pub fn witnesses(
        &mut self,
        process: ThreadId,
        wanted: Wanted,
        most: usize,
        pick: impl Fn(&Timeline) -> [Vec<Sighting>; 2],
    ) -> Vec<Witness> {
        let is_candidate = |&(actor, _): &(Actor, &Timeline)| match (wanted, actor) {
            (Wanted::Package(query), Actor::Thread(thread)) => query.master.is_none_or(|master| master == thread),
            (Wanted::Package(query), Actor::Coroutine(_)) => query.master.is_none(),
            (wanted, actor) => matches!((wanted, actor), (Wanted::Site(_), Actor::Task(_))),
        };
        let candidates = self.known.sightings.of(process).filter(is_candidate);
        let runs: Vec<_> = candidates.flat_map(|(actor, timeline)| pick(timeline).map(|run| (actor, run))).collect();
        let mut witnesses = Vec::new();
        for (actor, run) in runs {
            let witness = |seen| match wanted {
                Wanted::Package(query) => self.in_package(actor, seen, query),
                Wanted::Site(site) => self.at_site(actor, seen, site),
            };
            witnesses.extend(run.into_iter().filter_map(witness).take(most));
        }
        witnesses
    }

    pub fn answer(&mut self, process: ThreadId, wanted: Wanted, step: Step, time_ns: u64) -> Answer {
        let question =
            (process, wanted, step, time_ns >> if step == Step::AtTheMoment { MOMENT_BITS } else { GAP_BITS });
        if let Some(&known) = self.known.answers.get(&question) {
            return known;
        }
        // This ends a search that comes back to its own question.
        self.known.answers.insert(question, Answer::Disputed);
        let witnesses = match step {
            Step::AtTheMoment => {
                self.witnesses(process, wanted, 2, |line| [line.around(time_ns).copied().collect(), Vec::new()])
            }
            Step::InTheGap { needs_both_sides } => self.on_both_sides(process, wanted, time_ns, needs_both_sides),
        };
        let answer = self.agreed(witnesses, time_ns);
        self.known.answers.insert(question, answer);
        answer
    }

    fn on_both_sides(
        &mut self,
        process: ThreadId,
        wanted: Wanted,
        time_ns: u64,
        needs_both_sides: bool,
    ) -> Vec<Witness> {
        /// A parked task is seen only by a census. Fewer sightings could easily miss one of two callers that take turns.
        const LEAST_FOR_A_TASK: usize = 8;
        let (least, most) = if matches!(wanted, Wanted::Site(_)) { (LEAST_FOR_A_TASK, usize::MAX) } else { (2, 1) };
        let sides = |line: &Timeline| [line.before(time_ns).copied().collect(), line.after(time_ns).copied().collect()];
        let mut witnesses = self.witnesses(process, wanted, most, sides);
        let is_before = |witness: &Witness| witness.seen.from_ns <= time_ns;
        let has_both_sides = witnesses.iter().any(is_before) && !witnesses.iter().all(is_before);
        // The samples of one call count once.
        witnesses.dedup_by_key(|it| (it.actor, it.launch, is_before(it), it.seen.from_ns >> GAP_BITS));
        if witnesses.len() < least || (needs_both_sides && !has_both_sides) {
            witnesses.clear();
        }
        witnesses
    }

    pub fn agreed(&mut self, mut witnesses: Vec<Witness>, time_ns: u64) -> Answer {
        if witnesses.iter().any(|witness| witness.is_nested) {
            witnesses.retain(|witness| witness.is_nested);
        }
        let mut agreed = None;
        for witness in &witnesses {
            let whole = self.whole_stack(&witness.seen, witness.launch, time_ns);
            agreed = Some(agreed.map_or(whole, |agreed| self.known.agreements.of(agreed, whole, self.tree)));
        }
        let Some(launch) = agreed else { return Answer::NoWitness };
        let package = witnesses[0].package;
        if self.says_something(launch, package) { Answer::Launch(launch, package) } else { Answer::Disputed }
    }

    /// A launcher that is a worker or a task stands under its own launcher.
    pub fn whole_stack(&mut self, seen: &Sighting, launch: StackId, time_ns: u64) -> StackId {
        let head = self.head(seen, time_ns.clamp(seen.from_ns, seen.until_ns));
        self.under(head, seen.thread, launch)
    }

    /// That a package's threads work for its caller is taken on trust only for the user's own lines.
    pub fn says_something(&mut self, launch: StackId, package: Option<PackageId>) -> bool {
        let (has_code, has_own) = *self.known.contents.entry(launch).or_insert_with(|| {
            let spots = self.known.code.spots(&self.tree.profile, launch);
            (super::calls::first_telling(&spots).is_some(), spots.iter().any(|spot| spot.is_own))
        });
        has_own || (has_code && package.is_none_or(|package| self.known.code.packages[package].known.is_some()))
    }
}
