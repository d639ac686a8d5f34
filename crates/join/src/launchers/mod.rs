//! Finds the line that launched a worker's or a task's work.
//!
//! Work says where its launcher must be: a worker's inside a package that its own stack passes through, and a task's
//! inside the function that holds its launching line. A sighting there is a *witness*. The search is the same for both:
//!
//! 1. Exact evidence names one launcher: the maker of a GNU OpenMP worker, or a task that waits for a loop's tasks.
//! 2. Otherwise the witnesses are those of the moment: of the sample for a worker, and of its start for a task. A line
//!    whose wait a thread of the pool ends is a witness too, whatever package it waits in.
//! 3. If there are none, the launch was too brief to be seen. The witnesses are then those on both sides of the moment.
//!
//! The launch is what all witnesses agree on, each under its own launcher. So two lines that use one pool at once get
//! none of its work, unless they are the same line.

mod agree;
mod calls;
mod census;
mod code;
mod jobs;
mod pools;
mod roles;
mod search;
mod sightings;
mod sites;
mod tasks;

use crate::path::Handoffs;
use crate::tree::Tree;
use rustc_hash::{FxHashMap, FxHashSet};
use scoville_profile::{
    EMPTY_STACK, Fact, Link, Observation, Sample, SampleType, StackId, State, TaskStack, ThreadId, WaitReason,
};
use search::{Knowledge, Search};
use sightings::{Actor, NEAR_NS, OPEN, Sighting};

pub struct Launchers {
    known: Knowledge,
    handoffs: Handoffs,
    jobs: jobs::Jobs,
    /// By process: the tasks that await a pool by its last reading, and by the one under way.
    awaiting: FxHashMap<ThreadId, [FxHashSet<u64>; 2]>,
    /// By thread: its task's stack as of the present, and as of the end of the look-ahead.
    on_task: Vec<[TaskStack; 2]>,
    now_ns: u64,
    forgotten_ns: u64,
    has_work: bool,
}

impl Launchers {
    pub fn new(handoffs: Handoffs, tree: &mut Tree) -> Self {
        let (known, on_task) = (Knowledge::new(&handoffs, tree), vec![Default::default(); tree.profile.threads.len()]);
        let has_work = !known.sites.is_empty() || known.roles.threads.iter().any(|role| role.is_worker);
        Self {
            known,
            handoffs,
            awaiting: FxHashMap::default(),
            jobs: jobs::Jobs::default(),
            on_task,
            now_ns: 0,
            forgotten_ns: 0,
            has_work,
        }
    }

    /// Whether any work was handed over.
    pub fn has_work(&self) -> bool {
        self.has_work
    }

    pub fn is_spinning(&self, stack: StackId) -> bool {
        self.known.code.is_spinning(stack)
    }

    pub fn has_own_line(&mut self, stack: StackId, tree: &Tree) -> bool {
        self.own_function(stack, tree).is_some()
    }

    /// The innermost.
    pub fn own_function(&mut self, stack: StackId, tree: &Tree) -> Option<scoville_profile::FunctionId> {
        self.known.code.own_spot(stack, &tree.profile).map(|spot| spot.place.function)
    }

    pub fn parent_of(&self, process: ThreadId) -> Option<ThreadId> {
        self.known.roles.threads[process as usize].parent
    }

    /// Whether a stack shows where its thread is.
    pub fn is_telling(&self, stack: StackId) -> bool {
        self.known.code.is_telling(stack)
    }

    /// Hears of an observation a while before [`Launchers::reach`] does.
    pub fn look_ahead(&mut self, &Observation { time_ns, thread, stack, fact }: &Observation, tree: &mut Tree) {
        if !self.has_work {
            return;
        }
        let (known, process, on) = (&mut self.known, tree.process_of(thread), self.on_task[thread as usize][1]);
        let may_launch = known.roles.threads[thread as usize].may_launch;
        let moment = Sighting { from_ns: time_ns, until_ns: time_ns, thread, stack, on, wait: None, woken_by: None };
        let seen = match fact {
            Fact::Sampled { count: 1.., .. } => moment,
            Fact::Allocating { is_earlier: false, .. } => moment,
            Fact::Waiting(wait) => {
                let reason = wait.reason.filter(|&reason| reason != WaitReason::Interpreter);
                let from_ns = time_ns.saturating_sub(wait.waited_ns);
                let woken_by = self.handoffs.get(&(thread, from_ns)).and_then(|it| known.roles.root_of_all(&it.wakers));
                Sighting { from_ns, until_ns: OPEN, wait: reason, woken_by, ..moment }
            }
            Fact::Woke | Fact::Switched(State::Running | State::Blocked) | Fact::Exec if may_launch => {
                return known.sightings.timeline(process, Actor::Thread(thread)).end_wait(time_ns);
            }
            Fact::Exited { .. } if may_launch => {
                return known.sightings.timeline(process, Actor::Thread(thread)).end(time_ns);
            }
            Fact::Coroutine(task) if may_launch && stack != EMPTY_STACK => {
                /// A task is read this long after it has launched.
                const LATE_NS: u64 = 20_000_000;
                let calls = known.calls.of(stack, &mut known.code, tree);
                if calls.iter().any(|call| call.package.is_some_and(|package| known.roles.roots.contains(&package))) {
                    let [_, next] = self.awaiting.entry(process).or_default();
                    let timeline = known.sightings.timeline(process, Actor::Coroutine(task.id));
                    if timeline.born_ns == 0 {
                        timeline.born_ns = time_ns.saturating_sub(LATE_NS);
                    }
                    timeline.add(Sighting { until_ns: OPEN, wait: Some(WaitReason::Lock), ..moment });
                    next.insert(task.id);
                }
                return;
            }
            Fact::CoroutinesRead if let Some([last, next]) = self.awaiting.get_mut(&process) => {
                last.difference(next)
                    .for_each(|&id| known.sightings.timeline(process, Actor::Coroutine(id)).end(time_ns));
                return *last = std::mem::take(next);
            }
            Fact::OnTask(on) => return self.on_task[thread as usize][1] = on,
            Fact::Task(task) => {
                let seen = (stack != EMPTY_STACK && task.on.base != 0).then_some(Sighting { on: task.on, ..moment });
                known.censuses.entry(process).or_default().counted.push((task, seen));
                return seen.into_iter().for_each(|seen| known.see_task(process, seen, tree));
            }
            Fact::TasksRead { took_ns, has_missed_some } => {
                let (census, meta) = (known.censuses.entry(process).or_default(), &tree.profile.meta);
                let is_later = meta.is_window() && meta.offset_ns > 0;
                return census.end_round(time_ns..time_ns + took_ns, has_missed_some, is_later);
            }
            _ => return,
        };
        if may_launch && known.code.is_telling(stack) {
            let timeline = known.sightings.timeline(process, Actor::Thread(thread));
            timeline.born_ns = tree.profile.threads[thread as usize].start_ns;
            timeline.add(seen);
        }
        if on.base != 0 && stack != EMPTY_STACK {
            known.see_task(process, moment, tree);
        }
    }

    pub fn reach(&mut self, &Observation { time_ns, thread, stack, fact }: &Observation, tree: &mut Tree) {
        if !self.has_work {
            return;
        }
        match fact {
            Fact::OnTask(on) => self.on_task[thread as usize][0] = on,
            Fact::TasksRead { .. } => return Search::new(&mut self.known, tree).settle_new_tasks(thread, time_ns),
            // These are stored before their time, or after it.
            Fact::Task(_) | Fact::GroupChanged(_) | Fact::HeapLevel(_) | Fact::HeapsStored { .. } => return,
            Fact::Waiting(wait) if self.known.is_idle(thread, stack, wait.reason, tree) => self.jobs.rest(thread),
            Fact::Waiting(wait) if wait.reason != Some(WaitReason::Interpreter) => {
                self.jobs.work(thread, time_ns, &self.known.roles, tree);
            }
            _ => {}
        }
        self.now_ns = time_ns;
        // A launcher is looked for near a sighting, and its own launcher near that.
        if time_ns >= self.forgotten_ns + 5 * NEAR_NS {
            self.forgotten_ns = time_ns;
            self.known.forget_before(time_ns - 3 * NEAR_NS);
        }
    }

    /// Returns a sample's frames up to and with its handover, and its whole stack.
    pub fn place(&mut self, sample: &Sample, tree: &mut Tree) -> (StackId, StackId) {
        if !self.has_work || sample.sample_type == SampleType::Ready {
            return (EMPTY_STACK, sample.stack);
        }
        let Sample { thread, stack, sample_type, count, .. } = *sample;
        let (time_ns, on) = (self.now_ns, self.on_task[thread as usize][0]);
        let work = Sighting { from_ns: time_ns, until_ns: time_ns, thread, stack, on, wait: None, woken_by: None };
        let is_blocked = sample_type == SampleType::Blocked;
        let name = tree.profile.attribute(sample.attributes, scoville_profile::WAIT);
        let reason = WaitReason::ALL.into_iter().find(|reason| Some(reason.name()) == name);
        let is_idle = is_blocked && self.known.is_idle(thread, stack, reason, tree);
        let mut search = Search::new(&mut self.known, tree);
        let head = if is_idle {
            search.unlinked(&work, Link::Idle)
        } else if count == 0 && (is_blocked || sample_type == SampleType::Allocated) {
            // A wait that was not looked at may have been an idle one. A block from an earlier window was launched there.
            search.unlinked(&work, Link::Unknown)
        } else {
            self.jobs.head(&work, is_blocked, &mut search)
        };
        (head, search.under(head, thread, stack))
    }
}
