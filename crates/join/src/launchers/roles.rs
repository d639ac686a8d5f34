//! Which threads are workers and which may launch work, by all the stacks that each had in the window.
//!
//! A thread's *root* is the package that it began in. It is a worker if one of the user's lines was ever inside a package
//! that it works in, or if its root is known to be a pool.

use super::calls::{Call, Calls, first_telling, lacks_root, worked_in};
use super::code::{Code, PackageId, Spot};
use crate::path::Handoffs;
use crate::tree::Tree;
use rustc_hash::{FxHashMap, FxHashSet};
use scoville_profile::{EMPTY_STACK, FrameId, FunctionId, Sample, SampleType, StackId, ThreadId};
use std::collections::{BTreeMap, BTreeSet};

/// A worker may launch work itself. Each round finds one more level of that.
const MOST_LEVELS: usize = 4;

#[derive(Clone, Default)]
pub struct Role {
    pub root: Option<PackageId>,
    pub is_worker: bool,
    /// For a forked worker: the user's line that made it, which its stack still holds.
    pub forked_at: Option<FrameId>,
    /// For a main thread: its commonest stack that has its root.
    pub usual: Option<StackId>,
    /// Where it was not seen, it is the main thread if that is the only one that can have made a pool.
    pub creator: Option<ThreadId>,
    /// For a main thread: that of its process's parent.
    pub parent: Option<ThreadId>,
    /// The only thread that it can work for, where its pool proves that.
    pub master: Option<ThreadId>,
    /// Whether a wait whose library left no frame can only be for this worker's pool.
    pub takes_nameless_calls: bool,
    pub may_launch: bool,
}

pub struct Roles {
    pub threads: Vec<Role>,
    /// Those of all workers.
    pub roots: FxHashSet<PackageId>,
    /// By process and package: each thread that has called it, with its first such stack.
    pub users: FxHashMap<(ThreadId, PackageId), BTreeMap<ThreadId, StackId>>,
}

struct Survey<'a> {
    roles: Roles,
    code: &'a mut Code,
    calls: &'a mut Calls,
    tree: &'a Tree,
    /// By thread, its totals.
    stacks: Vec<Vec<&'a Sample>>,
    /// Each thread whose wait on a line of the user's another has ended, with that other.
    woken: BTreeSet<(ThreadId, ThreadId)>,
}

fn entry_after(spots: &[Spot], line: FrameId, package: PackageId) -> Option<&Spot> {
    spots.iter().skip_while(|spot| spot.frame != line).find(|spot| spot.package() == Some(package))
}

impl Role {
    /// The part of one of its stacks that is from before its fork.
    pub fn inherited(&self, spots: &[Spot], tree: &Tree) -> StackId {
        let entry = self.forked_at.zip(self.root).and_then(|(line, root)| entry_after(spots, line, root));
        entry.map_or(EMPTY_STACK, |entry| tree.parent(entry.node))
    }
}

impl Roles {
    pub fn new(handoffs: &Handoffs, code: &mut Code, calls: &mut Calls, tree: &Tree) -> Self {
        let (profile, mut by_tid, mut threads) = (&tree.profile, FxHashMap::default(), Vec::new());
        for (thread, id) in profile.threads.iter().zip(0..) {
            let [creator, parent] = [thread.creator_tid, thread.parent_pid].map(|tid| by_tid.get(&tid).copied());
            let creator = creator.filter(|_| thread.tid != thread.pid);
            threads.push(Role { creator, parent: parent.map(|parent| tree.process_of(parent)), ..Role::default() });
            by_tid.extend((thread.tid != 0).then_some((thread.tid, id)));
        }
        let mut stacks = vec![Vec::new(); threads.len()];
        for total in profile.observed.iter().filter(|total| total.count > 0 && code.is_telling(total.stack)) {
            stacks[total.thread as usize].push(total);
        }
        let own = handoffs.iter().filter(|(_, handoff)| code.own_spot(handoff.stack, profile).is_some());
        let woken =
            own.flat_map(|(&(waiter, _), handoff)| handoff.wakers.iter().map(move |&waker| (waiter, waker))).collect();
        let mut survey = Survey {
            woken,
            roles: Self { threads, roots: FxHashSet::default(), users: FxHashMap::default() },
            code,
            calls,
            tree,
            stacks,
        };
        survey.run();
        survey.roles
    }

    /// The root that all these threads have.
    pub fn root_of_all(&self, threads: &[ThreadId]) -> Option<PackageId> {
        let mut roots = threads.iter().map(|&thread| self.threads[thread as usize].root);
        roots.next()?.filter(|&first| roots.all(|root| root == Some(first)))
    }

    /// Nearest first. A parent is defined before its children, so there is no circle.
    pub fn ancestors(&self, process: ThreadId) -> impl Iterator<Item = ThreadId> {
        const MOST_GENERATIONS: usize = 8;
        let parent = |&child: &ThreadId| self.threads[child as usize].parent;
        std::iter::successors(parent(&process), parent).take(MOST_GENERATIONS)
    }
}

impl Survey<'_> {
    fn ids(&self) -> std::ops::Range<ThreadId> {
        0..self.stacks.len() as ThreadId
    }

    fn role(&mut self, thread: ThreadId) -> &mut Role {
        &mut self.roles.threads[thread as usize]
    }

    fn spots(&self, stack: StackId) -> Vec<Spot> {
        self.code.spots(&self.tree.profile, stack)
    }

    fn whole_stacks(&self, thread: ThreadId) -> impl Iterator<Item = &Sample> {
        self.stacks[thread as usize]
            .iter()
            .copied()
            .filter(|total| total.sample_type != SampleType::Awaiting && !lacks_root(&self.tree.profile, total.stack))
    }

    fn run(&mut self) {
        for thread in self.ids() {
            if self.tree.process_of(thread) != thread || self.role(thread).parent.is_some() {
                self.role(thread).root = self.root_of(thread);
            }
            if self.role(thread).parent.is_some() {
                let commonest = self.whole_stacks(thread).max_by_key(|total| total.count);
                self.role(thread).usual = commonest.map(|total| total.stack);
            }
        }
        let is_forked = |thread: &ThreadId| self.tree.profile.threads[*thread as usize].is_forked;
        let forked: Vec<ThreadId> = self.ids().filter(is_forked).collect();
        if forked.is_empty() && self.roles.threads.iter().all(|role| role.root.is_none()) {
            return;
        }
        for total in self.stacks.iter().flatten() {
            self.calls.learn(total.stack, self.code, self.tree);
        }
        let mut waits = FxHashMap::default();
        forked.into_iter().for_each(|thread| self.cut_inherited(thread, &mut waits));
        let worked_in: Vec<FxHashSet<PackageId>> = self.ids().map(|thread| self.worked_in(thread)).collect();
        for _ in 0..MOST_LEVELS {
            if !self.find_workers(&worked_in) {
                break;
            }
        }
        self.find_launchers(&worked_in);
    }

    /// By most of its stacks: as it ends, any thread may run a library's destructors.
    fn root_of(&self, thread: ThreadId) -> Option<PackageId> {
        let mut votes = BTreeMap::<Option<PackageId>, u64>::new();
        for total in self.whole_stacks(thread) {
            let spots = self.spots(total.stack);
            if let Some(first) = first_telling(&spots) {
                // A script that runs a native function on a thread of its own has made no pool of that library.
                let is_scripts_thread = !spots[first].is_script && spots[..first].iter().any(|spot| spot.is_script);
                let root = spots[first].package().filter(|_| !is_scripts_thread);
                *votes.entry(root).or_default() += u64::from(total.count);
            }
        }
        votes.into_iter().max_by_key(|&(_, count)| count)?.0
    }

    /// The functions through which a process's threads entered the packages that they were blocked in.
    fn waits_of(&self, process: ThreadId) -> FxHashSet<(PackageId, FunctionId)> {
        let mut waits = FxHashSet::default();
        for thread in self.ids().filter(|&thread| self.tree.process_of(thread) == process) {
            for total in self.stacks[thread as usize].iter().filter(|total| total.sample_type == SampleType::Blocked) {
                let spots = self.spots(total.stack);
                let after_own = spots.iter().rposition(|spot| spot.is_own && spot.package().is_none()).unwrap_or(0);
                let mut met = FxHashSet::default();
                let entries = spots[after_own..].iter().filter_map(|spot| Some((spot.package()?, spot.place.function)));
                waits.extend(entries.filter(|&(package, _)| met.insert(package)));
            }
        }
        waits
    }

    /// A fork began inside a package if it never leaves a call of it, and its parent waits in another call of it.
    fn cut_inherited(&mut self, thread: ThreadId, waits: &mut FxHashMap<ThreadId, FxHashSet<(PackageId, FunctionId)>>) {
        let Role { usual: Some(usual), parent: Some(parent), .. } = *self.role(thread) else { return };
        let (spots, waits) = (self.spots(usual), waits.entry(parent).or_insert_with(|| self.waits_of(parent)));
        let fork_at = |(index, spot): (usize, &Spot)| {
            let package = spot.package()?;
            let line = spots[..index].iter().rfind(|own| own.is_own && own.package() != Some(package))?.frame;
            let is_entry = |spots: &[Spot]| {
                entry_after(spots, line, package).is_some_and(|entry| entry.place.function == spot.place.function)
            };
            let is_awaited =
                waits.iter().any(|&(awaited, function)| awaited == package && function != spot.place.function);
            (is_awaited
                && is_entry(&spots)
                && self.whole_stacks(thread).all(|total| is_entry(&self.spots(total.stack))))
            .then_some((line, package))
        };
        if let Some((line, package)) = spots.iter().enumerate().find_map(fork_at) {
            let role = self.role(thread);
            (role.forked_at, role.root) = (Some(line), Some(package));
        }
    }

    fn worked_in(&self, thread: ThreadId) -> FxHashSet<PackageId> {
        let Some(root) = self.roles.threads[thread as usize].root else { return FxHashSet::default() };
        let of_stack = |total: &&Sample| worked_in(&self.spots(total.stack), root, self.code);
        self.stacks[thread as usize].iter().flat_map(of_stack).collect()
    }

    fn for_each_call(&mut self, mut visit: impl FnMut(&Role, &Sample, &Call)) {
        for total in self.stacks.iter().flatten() {
            for call in self.calls.of(total.stack, self.code, self.tree).iter() {
                visit(&self.roles.threads[total.thread as usize], total, call);
            }
        }
    }

    /// Returns whether it found any more.
    fn find_workers(&mut self, worked_in: &[FxHashSet<PackageId>]) -> bool {
        let (tree, mut entered, mut awaited) = (self.tree, FxHashSet::default(), FxHashSet::default());
        let is_worker: Vec<bool> = self.roles.threads.iter().map(|role| role.is_worker).collect();
        self.for_each_call(|role, total, call| {
            let process = tree.process_of(total.thread);
            // A worker may use its own package for a pool of its own, but only for threads that it has made.
            let only_for = (role.root.is_some() && role.root == call.package).then_some(total.thread);
            if call.entry.is_some() && (call.has_own_caller || role.is_worker || is_worker[process as usize]) {
                entered.insert((process, call.package, only_for));
            }
            if call.from_own_line.is_some() && matches!(total.sample_type, SampleType::Blocked | SampleType::Awaiting) {
                awaited.insert((process, call.package, only_for));
            }
        });
        let root_of = |thread: ThreadId| self.roles.threads[thread as usize].root;
        for &(waiter, waker) in self.woken.iter().filter(|&&(waiter, waker)| root_of(waiter) != root_of(waker)) {
            // It must also have been called, or it is only a background thread that happens to deliver something.
            let key = (tree.process_of(waiter), root_of(waker), None);
            awaited.extend((key.1.is_some() && entered.contains(&key)).then_some(key));
        }
        let (mut has_found, mut unexplained) = (false, FxHashMap::<ThreadId, FxHashSet<PackageId>>::default());
        for thread in self.ids().filter(|&thread| !is_worker[thread as usize]) {
            let (process, role) = (tree.process_of(thread), &self.roles.threads[thread as usize]);
            let Some(root) = role.root else { continue };
            let is_awaited_in = |process| {
                let is_awaited =
                    |&package| [None, role.creator].iter().any(|&by| awaited.contains(&(process, Some(package), by)));
                worked_in[thread as usize].iter().any(is_awaited)
            };
            let is_worker = match process == thread {
                true => self.roles.ancestors(process).any(is_awaited_in),
                false => {
                    self.code.packages[root].known.is_some()
                        || entered.contains(&(process, Some(root), None))
                        || is_awaited_in(process)
                }
            };
            let has_run = self.stacks[thread as usize].iter().any(|total| total.sample_type == SampleType::Cpu);
            if !is_worker && has_run && process != thread && !self.code.packages[root].is_script {
                unexplained.entry(process).or_default().insert(root);
            }
            has_found |= is_worker;
            self.role(thread).is_worker = is_worker;
        }
        if has_found {
            return true;
        }
        unexplained.retain(|&process, roots| roots.len() == 1 && entered.contains(&(process, None, None)));
        for (role, thread) in self.roles.threads.iter_mut().zip(0..) {
            let roots = unexplained.get(&tree.process_of(thread));
            role.takes_nameless_calls = role.root.zip(roots).is_some_and(|(root, roots)| roots.contains(&root));
            role.is_worker |= role.takes_nameless_calls;
        }
        false
    }

    fn find_launchers(&mut self, worked_in: &[FxHashSet<PackageId>]) {
        let (tree, mut wanted) = (self.tree, FxHashSet::default());
        let mut others = FxHashMap::<ThreadId, Vec<ThreadId>>::default();
        for (role, thread) in self.roles.threads.iter().zip(0..) {
            if role.is_worker {
                wanted.extend(worked_in[thread as usize].iter().copied().map(Some));
                wanted.extend(role.takes_nameless_calls.then_some(None));
            }
            if !role.is_worker || tree.process_of(thread) == thread {
                others.entry(tree.process_of(thread)).or_default().push(thread);
            }
        }
        let (mut launchers, mut users) = (FxHashSet::default(), FxHashMap::<_, BTreeMap<_, _>>::default());
        self.for_each_call(|role, total, call| {
            let is_its_root = role.root.is_some() && role.root == call.package;
            if wanted.contains(&call.package)
                && (call.from_own_line.is_some() || (call.entry.is_some() && !is_its_root))
            {
                launchers.insert(total.thread);
                if let Some(package) = call.package.filter(|_| !is_its_root) {
                    let key = (tree.process_of(total.thread), package);
                    users.entry(key).or_default().entry(total.thread).or_insert(total.stack);
                }
            }
        });
        launchers.extend(self.woken.iter().filter(|it| self.roles.threads[it.1 as usize].is_worker).map(|it| it.0));
        for (role, thread) in self.roles.threads.iter().zip(0..) {
            let process = tree.process_of(thread);
            if role.is_worker
                && thread != process
                && role.root.is_some_and(|root| self.code.packages[root].known.is_some())
            {
                launchers.insert(role.creator.unwrap_or(process));
            }
        }
        for (role, thread) in self.roles.threads.iter_mut().zip(0..) {
            role.may_launch = launchers.contains(&thread);
            let Some(root) = role.root else { continue };
            let (process, no_users) = (tree.process_of(thread), BTreeMap::new());
            let is_alone = others.get(&process).is_some_and(|others| others.len() == 1)
                && users.get(&(process, root)).unwrap_or(&no_users).keys().all(|&user| user == process);
            role.creator = role.creator.or((is_alone && thread != process).then_some(process));
            role.master =
                role.creator.filter(|_| self.code.packages[root].known.is_some_and(|known| known.serves_creator));
        }
        self.roles.roots =
            self.roles.threads.iter().filter(|role| role.is_worker).filter_map(|role| role.root).collect();
        self.roles.users = users;
    }
}
