//! Moves what a recording still needs from the profile that has ended to the next one, under new ids.

use crate::*;
use rustc_hash::FxHashMap;
use std::hash::Hash;

/// Each method copies an entry at its first mention, and returns its id in the new profile.
pub struct Carry<'a> {
    pub from: &'a Profile,
    pub to: &'a mut Builder,
    modules: FxHashMap<ModuleId, ModuleId>,
    stacks: FxHashMap<StackId, StackId>,
    threads: FxHashMap<ThreadId, ThreadId>,
}

impl<'a> Carry<'a> {
    pub fn new(from: &'a Profile, to: &'a mut Builder) -> Self {
        let stacks = FxHashMap::from_iter([(EMPTY_STACK, EMPTY_STACK)]);
        Self { from, to, modules: FxHashMap::default(), stacks, threads: FxHashMap::default() }
    }

    pub fn module(&mut self, id: ModuleId) -> ModuleId {
        *self.modules.entry(id).or_insert_with(|| self.to.add_module(self.from.modules[id as usize].clone()))
    }

    /// The new id of a module, if something has carried it.
    pub fn carried_module(&self, id: ModuleId) -> Option<ModuleId> {
        self.modules.get(&id).copied()
    }

    /// Keeps the entries of the modules that have been carried.
    pub fn keep_by_module<T>(&self, table: &mut FxHashMap<ModuleId, T>) {
        *table = table.drain().filter_map(|(id, entry)| Some((self.carried_module(id)?, entry))).collect();
    }

    /// Gives each key of a table its new form.
    pub fn keys<K: Eq + Hash, T>(&mut self, table: &mut FxHashMap<K, T>, carry: impl Fn(&mut Self, K) -> K) {
        *table = table.drain().map(|(key, entry)| (carry(self, key), entry)).collect();
    }

    fn script(&mut self, id: ScriptId) -> ScriptId {
        self.to.script(&self.from.scripts[id as usize])
    }

    fn frame(&mut self, id: FrameId) -> Frame {
        match self.from.frames[id as usize] {
            Frame::Native { module, address } => Frame::Native { module: self.module(module), address },
            Frame::Script { function, line } => Frame::Script { function: self.script(function), line },
            Frame::Handover { to, link } => Frame::Handover { to: self.to.pool(&self.from.pools[to as usize]), link },
            frame @ (Frame::Gap(_) | Frame::Label(_)) => frame,
        }
    }

    pub fn stack(&mut self, mut id: StackId) -> StackId {
        let mut missing = Vec::new();
        while !self.stacks.contains_key(&id) {
            missing.push(id);
            id = self.from.stacks[id as usize].parent;
        }
        let mut stack = self.stacks[&id];
        for old in missing.into_iter().rev() {
            let frame = self.frame(self.from.stacks[old as usize].frame);
            stack = self.to.child(stack, frame);
            self.stacks.insert(old, stack);
        }
        stack
    }

    pub fn thread(&mut self, id: ThreadId) -> ThreadId {
        *self.threads.entry(id).or_insert_with(|| {
            let thread = self.from.threads[id as usize].clone();
            let age_ns = thread.age_ns + self.from.summary.duration_ns.saturating_sub(thread.start_ns);
            self.to.add_thread(Thread { start_ns: 0, end_ns: thread.end_ns.map(|_| 0), age_ns, ..thread })
        })
    }

    /// Makes an observation that still holds again, at the new profile's start.
    pub fn repeat(&mut self, observation: &mut Observation) {
        (observation.thread, observation.stack) = (self.thread(observation.thread), self.stack(observation.stack));
        observation.peers().for_each(|peer| *peer = self.thread(*peer));
        if let Fact::Waiting(wait) = &mut observation.fact {
            wait.target = self.to.attributes(self.from.attributes[wait.target as usize].clone());
        }
        self.to.observe(*observation);
    }
}
