//! Keeps work that outlives its launch from a later line that gives the same pool other work.
//!
//! A *job* is what a worker does between two rests. One that goes on while nobody is inside the pool's package has been
//! left behind. A line that then enters the package is taken to wait for it, unless another worker starts a job just then.

use super::code::PackageId;
use super::roles::Roles;
use super::search::Search;
use super::sightings::{NEAR_NS, Sighting};
use crate::tree::Tree;
use rustc_hash::FxHashMap;
use scoville_profile::{EMPTY_STACK, FrameId, Link, StackId, ThreadId};

/// So many samples in a row are no chance.
const ENOUGH: u32 = 5;

#[derive(Default)]
struct Job {
    /// Its last two times.
    before_ns: u64,
    last_ns: u64,
    /// The callers that its samples shared while nobody was inside, and how many those samples were.
    callers: StackId,
    alone: u32,
    /// How many samples in a row have lacked those callers.
    elsewhere: u32,
    /// The line that is inside now, and the job's last time before that line came.
    line: Option<(Option<FrameId>, u64)>,
    bystanders: Vec<Option<FrameId>>,
}

#[derive(Default)]
pub struct Jobs {
    by_worker: FxHashMap<ThreadId, Job>,
    /// By the process that owns a pool and its package, when one of its workers last started a job.
    started_ns: FxHashMap<(ThreadId, PackageId), u64>,
}

impl Jobs {
    pub fn rest(&mut self, worker: ThreadId) {
        self.by_worker.remove(&worker);
    }

    /// Hears that a thread is at work, if only in a wait. Returns its pool, if it is a worker.
    pub fn work(
        &mut self,
        thread: ThreadId,
        time_ns: u64,
        roles: &Roles,
        tree: &Tree,
    ) -> Option<(ThreadId, PackageId)> {
        let role = &roles.threads[thread as usize];
        let pool = (role.parent.unwrap_or(tree.process_of(thread)), role.root.filter(|_| role.is_worker)?);
        if self.by_worker.get(&thread).is_none_or(|job| time_ns > job.last_ns + NEAR_NS) {
            self.by_worker.insert(thread, Job::default());
            self.started_ns.insert(pool, time_ns);
        }
        let job = self.by_worker.entry(thread).or_default();
        (job.before_ns, job.last_ns) = (if job.last_ns == 0 { time_ns } else { job.last_ns }, time_ns);
        Some(pool)
    }

    pub fn head(&mut self, work: &Sighting, is_blocked: bool, search: &mut Search) -> StackId {
        let (role, time_ns) = (&search.known.roles.threads[work.thread as usize], work.from_ns);
        let takes_nameless_calls = role.takes_nameless_calls;
        if !role.is_worker || role.master.is_some() || is_blocked || work.on.base != 0 {
            return search.head(work, time_ns);
        }
        if search.known.code.is_spinning(work.stack) {
            self.rest(work.thread);
            return search.head(work, time_ns);
        }
        let Some(pool) = self.work(work.thread, time_ns, &search.known.roles, search.tree) else {
            return search.head(work, time_ns);
        };
        let (job, found) = (self.by_worker.entry(work.thread).or_default(), search.of_thread(work, time_ns));
        let before_ns = job.before_ns;
        if search.known.code.is_telling(work.stack) {
            job.follow(search.tree.parent(work.stack), found.has_witness, search);
        }
        let Some(head) = found.head else { return search.unlinked(work, Link::Unknown) };
        if job.alone < ENOUGH {
            return head;
        }
        let line = search.known.code.own_spot(head, &search.tree.profile).map(|spot| spot.frame);
        let (_, since_ns) = *job.line.insert(job.line.filter(|&(known, _)| known == line).unwrap_or((line, before_ns)));
        let has_launched =
            self.started_ns.get(&pool).is_some_and(|started_ns| (since_ns..since_ns + NEAR_NS).contains(started_ns));
        if has_launched && !job.bystanders.contains(&line) {
            job.bystanders.push(line);
        }
        // A call that left no frame is known only by the work that it starts.
        if takes_nameless_calls || job.bystanders.contains(&line) { search.unlinked(work, Link::Unknown) } else { head }
    }
}

impl Job {
    fn follow(&mut self, callers: StackId, has_witness: bool, search: &Search) {
        let shared = search.tree.common(self.callers, callers);
        if !has_witness {
            self.callers = if self.alone == 0 { callers } else { shared };
            self.alone = self.alone.saturating_add(1);
            return;
        }
        // A worker that only polled for work meanwhile has other callers once it finds some.
        let spots = || search.known.code.spots(&search.tree.profile, self.callers);
        let is_same = self.alone >= ENOUGH
            && shared == self.callers
            && self.callers != EMPTY_STACK
            && super::calls::first_telling(&spots()).is_some();
        self.elsewhere = if is_same { 0 } else { self.elsewhere + 1 };
        if self.alone < ENOUGH || self.elsewhere >= ENOUGH {
            *self = Self { last_ns: self.last_ns, ..Self::default() };
        }
    }
}
