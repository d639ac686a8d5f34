//! The search for the launcher of a worker thread or a worker process.

use super::calls::{Call, worked_in};
use super::code::{Owner, PackageId};
use super::search::{Answer, Knowledge, PoolQuery, Search, Step, Wanted, Witness};
use super::sightings::{Actor, NEAR_NS, Sighting};
use crate::tree::Tree;
use scoville_profile::{Link, StackId, ThreadId, WaitReason};

/// From the start of a thread to its wait for work, in a library that scoville does not know.
const IDLE_DEPTH: usize = 12;

pub struct Found {
    pub head: Option<StackId>,
    /// Whether anyone was inside the package at that moment, or one line was on both sides of it.
    pub has_witness: bool,
}

impl Knowledge {
    /// Whether a thread that is blocked with this stack has nothing to do.
    pub fn is_idle(&mut self, thread: ThreadId, stack: StackId, reason: Option<WaitReason>, tree: &Tree) -> bool {
        if self.sites.scheduled(stack, &self.code, tree).is_idle {
            return true;
        }
        let role = &self.roles.threads[thread as usize];
        let Some(root) = role.root.filter(|_| role.is_worker) else { return false };
        let package = &self.code.packages[root];
        let is_process = tree.process_of(thread) == thread;
        if reason != Some(WaitReason::Lock) && !(reason == Some(WaitReason::Io) && (is_process || package.is_script)) {
            return false;
        }
        let mut spots = self.code.spots(&tree.profile, stack);
        let inherited = role.inherited(&spots, tree);
        spots.retain(|spot| spot.owner != Owner::Everyone && spot.node > inherited);
        // A script's pool may be built on another package's queues. Its work lies in native code, or in the user's.
        if package.is_script {
            let mut packages: Vec<_> = spots.iter().filter(|spot| spot.is_script).map(|spot| spot.package()).collect();
            packages.dedup();
            return !packages.contains(&None) && (1..=if is_process { 3 } else { 1 }).contains(&packages.len());
        }
        let depth = package.known.map_or(IDLE_DEPTH, |known| known.idle_depth);
        spots.iter().all(|spot| spot.package() == Some(root))
            && (1..=depth).contains(&spots.chunk_by(|a, b| a.node == b.node).count())
    }

    /// A stack that says too little is taken to be in the packages that its thread was last seen in.
    fn packages(&mut self, thread: ThreadId, stack: Option<StackId>, root: PackageId, tree: &Tree) -> u32 {
        let mut list = stack.and_then(|stack| self.list_of(stack, root, tree));
        // One package may start a process for another, as `multiprocessing` does for `concurrent`.
        if list.is_none_or(|list| self.lists.items[list as usize].len() == 1) {
            let usual = self.roles.threads[thread as usize].usual;
            list = usual.and_then(|usual| self.list_of(usual, root, tree)).or(list);
        }
        self.latest_lists.extend(list.map(|list| (thread, list)));
        self.latest_lists.get(&thread).copied().unwrap_or_else(|| self.lists.id(vec![root]))
    }

    fn list_of(&mut self, stack: StackId, root: PackageId, tree: &Tree) -> Option<u32> {
        *self.lists_by_stack.entry((root, stack)).or_insert_with(|| {
            let spots = self.code.spots(&tree.profile, stack);
            let has_root = spots.iter().any(|spot| spot.package() == Some(root));
            has_root.then(|| self.lists.id(worked_in(&spots, root, &self.code)))
        })
    }
}

impl Search<'_> {
    pub fn in_package(&mut self, actor: Actor, seen: Sighting, query: PoolQuery) -> Option<Witness> {
        let known = &mut *self.known;
        let (calls, packages) =
            (known.calls.of(seen.stack, &mut known.code, self.tree), &known.lists.items[query.packages as usize]);
        let root = packages[0];
        let is_fellow = !query.is_ancestor && known.roles.threads[seen.thread as usize].root == Some(root);
        if is_fellow && query.maker != Some(seen.thread) {
            return None;
        }
        let spot_in = |call: &Call| match call.package {
            None => call.entry.filter(|_| query.takes_nameless_calls && seen.wait == Some(WaitReason::Lock)),
            Some(package) if package == root && !query.is_ancestor && !is_fellow && call.entry.is_some() => call.entry,
            // Anyone may run in the packages that a task uses, or read through them. Only a wait there tells.
            Some(package) => {
                let waits = match actor {
                    Actor::Coroutine(_) => package == root,
                    _ => seen.wait.is_some_and(|reason| reason != WaitReason::Io || package == root),
                };
                call.from_own_line.filter(|_| waits && packages.contains(&package))
            }
        };
        let inside = calls.iter().find_map(|call| Some((call.package.unwrap_or(root), spot_in(call)?)));
        let (package, spot) = inside.or_else(|| {
            let own = known
                .code
                .own_spot(seen.stack, &self.tree.profile)
                .filter(|_| seen.woken_by == Some(root) && !is_fellow)?;
            Some((root, calls.iter().find_map(|call| call.from_own_line).unwrap_or(own)))
        })?;
        let launch = spot.launch(spot.place.line, self.tree);
        Some(Witness { actor, seen, launch, package: Some(package), is_nested: is_fellow })
    }

    /// A thread of a worker process that has no launcher within its process works for the launcher of that process.
    pub fn of_thread(&mut self, work: &Sighting, time_ns: u64) -> Found {
        let (process, mut has_witness) = (self.tree.process_of(work.thread), false);
        let own = self.of_worker(work.thread, Some(work.stack), time_ns, &mut has_witness);
        let head = own
            .or_else(|| (process != work.thread).then(|| self.of_worker(process, None, time_ns, &mut has_witness))?);
        Found { head, has_witness }
    }

    fn of_worker(
        &mut self,
        thread: ThreadId,
        stack: Option<StackId>,
        time_ns: u64,
        has_witness: &mut bool,
    ) -> Option<StackId> {
        let (roles, process) = (&self.known.roles, self.tree.process_of(thread));
        let role = roles.threads[thread as usize].clone();
        let root = role.root.filter(|_| role.is_worker)?;
        let is_ancestor = process == thread;
        let processes: Vec<ThreadId> = if is_ancestor { roles.ancestors(process).collect() } else { vec![process] };
        let maker = role.creator.filter(|&creator| {
            roles.threads[creator as usize].root == Some(root) && self.known.code.packages[root].known.is_none()
        });
        let packages = self.known.packages(thread, stack, root, self.tree);
        let query = PoolQuery {
            packages,
            master: role.master,
            maker,
            is_ancestor,
            takes_nameless_calls: role.takes_nameless_calls,
        };
        for step in [Step::AtTheMoment, Step::InTheGap { needs_both_sides: true }] {
            for &process in &processes {
                let answer = self.answer(process, Wanted::Package(query), step, time_ns);
                *has_witness |= step == Step::AtTheMoment && !matches!(answer, Answer::NoWitness);
                let (launch, package) = match answer {
                    Answer::NoWitness => continue,
                    Answer::Disputed => return None,
                    Answer::Launch(launch, package) => (launch, package.unwrap_or(root)),
                };
                *has_witness |= step != Step::AtTheMoment && self.has_own_line(launch);
                let link = match (is_ancestor, role.master, step) {
                    (true, ..) => Link::FromAncestor,
                    (_, Some(_), Step::AtTheMoment) => Link::Proved,
                    _ => Link::Inferred,
                };
                self.known.latest_calls.insert((role.master.unwrap_or(process), root), launch);
                let is_known = self.known.code.packages[root].known.is_some();
                let pool = self.known.code.pool(if is_known { root } else { package }, self.tree);
                return Some(self.tree.hand_over(launch, pool, link));
            }
        }
        let is_spinning = stack.is_some_and(|stack| self.known.code.is_spinning(stack));
        if !is_spinning && role.master.is_none() {
            return None;
        }
        let has_had_work = self.known.latest_calls.contains_key(&(role.master.unwrap_or(process), root));
        let launch =
            role.creator.filter(|_| !has_had_work).and_then(|creator| self.at_its_birth(thread, creator, time_ns));
        let launch = launch.or_else(|| self.after_the_call(process, role.master, root, time_ns))?;
        let pool = self.known.code.pool(root, self.tree);
        self.says_something(launch, Some(root)).then(|| self.tree.hand_over(launch, pool, Link::Inferred))
    }

    fn has_own_line(&mut self, launch: StackId) -> bool {
        let innermost = self.known.code.own_spot(launch, &self.tree.profile);
        innermost.is_some_and(|spot| spot.place.line.is_some())
    }

    /// A new pool spins before it has had any work. The line that started it has caused that.
    fn at_its_birth(&mut self, thread: ThreadId, creator: ThreadId, time_ns: u64) -> Option<StackId> {
        let (born, process) = (&self.tree.profile.threads[thread as usize], self.tree.process_of(thread));
        let born_ns =
            Some(born.start_ns).filter(|&born_ns| born.age_ns == 0 && time_ns.saturating_sub(born_ns) < 2 * NEAR_NS)?;
        let present: Vec<Sighting> =
            self.known.sightings.timeline(process, Actor::Thread(creator)).around(born_ns).copied().collect();
        let stacks: Vec<StackId> = present.iter().map(|seen| self.whole_stack(seen, seen.stack, born_ns)).collect();
        let agreed = stacks.into_iter().reduce(|a, b| self.known.agreements.of(a, b, self.tree))?;
        // Nothing shows that the user's line was in the same callee at the birth.
        let own = self.known.code.own_spot(agreed, &self.tree.profile)?;
        Some(own.launch(own.place.line, self.tree))
    }

    /// A worker that spins, or that has only one master, belongs to the functions that its pool's only user was in at its
    /// latest call and is still in.
    fn after_the_call(
        &mut self,
        process: ThreadId,
        master: Option<ThreadId>,
        root: PackageId,
        time_ns: u64,
    ) -> Option<StackId> {
        let users = self.known.roles.users.get(&(process, root))?;
        let user = master.or(users.keys().next().copied().filter(|_| users.len() == 1))?;
        let first_call = *users.get(&user)?;
        let timeline = self.known.sightings.timeline(process, Actor::Thread(user));
        let present: Vec<Sighting> = timeline.around(time_ns).copied().collect();
        let mut launch = match self.known.latest_calls.get(&(master.unwrap_or(process), root)) {
            Some(&latest) => latest,
            None => self.whole_stack(present.first()?, first_call, time_ns),
        };
        for seen in present {
            let whole = self.whole_stack(&seen, seen.stack, time_ns);
            // A thread that is starting or ending shares nothing with its launch.
            let agreed = self.known.agreements.of(launch, whole, self.tree);
            launch = if master.is_none() || self.says_something(agreed, None) { agreed } else { launch };
        }
        Some(launch)
    }
}
