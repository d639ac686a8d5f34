//! The tables of a sum, in which equal modules, functions, frames and stacks stand once, however many profiles had them.

use crate::*;
use prost::Message;
use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Default)]
pub struct SharedTables {
    modules: Numbered<Module>,
    scripts: Numbered<ScriptFunction>,
    pools: Numbered<String>,
    functions: Numbered<Function>,
    paths: Numbered<String>,
    files: Vec<SourceFile>,
    /// With its encoded names: one address in a JIT's code means different things in different processes.
    frames: Numbered<(Frame, Vec<u8>)>,
    named_frames: Vec<NamedFrame>,
    /// Without the empty stack.
    stacks: Numbered<StackNode>,
    listings: Vec<Listing>,
    listed: FxHashSet<(FunctionId, Option<u64>)>,
}

/// Copies the entries of one named profile, each when it is first needed. Each method returns the id in the sum.
pub struct Import<'a> {
    from: &'a Profile,
    to: &'a mut SharedTables,
    files: FxHashMap<FileId, FileId>,
    functions: FxHashMap<FunctionId, FunctionId>,
    frames: FxHashMap<FrameId, FrameId>,
    /// By the profile's own id. A stack that has not been needed is [`EMPTY_STACK`].
    pub stacks: Vec<StackId>,
}

impl SharedTables {
    pub fn import<'a>(&'a mut self, from: &'a Profile) -> Import<'a> {
        let (files, functions, frames) = Default::default();
        Import { from, to: self, files, functions, frames, stacks: vec![EMPTY_STACK; from.stacks.len()] }
    }

    pub fn move_into(self, profile: &mut Profile) {
        (profile.modules, profile.scripts, profile.pools) = (self.modules.items, self.scripts.items, self.pools.items);
        profile.frames = self.frames.items.into_iter().map(|(frame, _)| frame).collect();
        profile.stacks.extend(self.stacks.items);
        let names = &mut profile.names;
        (names.functions, names.files) = (self.functions.items, self.files);
        (names.frames, names.listings) = (self.named_frames, self.listings);
    }
}

impl Import<'_> {
    fn module(&mut self, id: ModuleId) -> ModuleId {
        self.to.modules.id_of(&self.from.modules[id as usize])
    }

    fn file(&mut self, id: FileId) -> FileId {
        *self.files.entry(id).or_insert_with(|| {
            let file = &self.from.names.files[id as usize];
            let id = self.to.paths.id_of(&file.path);
            match self.to.files.get_mut(id as usize) {
                Some(known) => {
                    let is_new = |line: &&SourceLine| known.text_of(line.number).is_none();
                    let new: Vec<SourceLine> = file.lines.iter().filter(is_new).cloned().collect();
                    known.lines.extend(new);
                    known.lines.sort_by_key(|line| line.number);
                }
                None => self.to.files.push(file.clone()),
            }
            id
        })
    }

    fn function(&mut self, id: FunctionId) -> FunctionId {
        if let Some(&known) = self.functions.get(&id) {
            return known;
        }
        let mut function = self.from.names.functions[id as usize].clone();
        function.module = function.module.map(|module| self.module(module));
        function.file = function.file.map(|file| self.file(file));
        let new = self.to.functions.id(function);
        self.functions.insert(id, new);
        new
    }

    fn frame(&mut self, id: FrameId) -> FrameId {
        if let Some(&known) = self.frames.get(&id) {
            return known;
        }
        let from = self.from;
        let frame = match from.frames[id as usize] {
            Frame::Native { module, address } => Frame::Native { module: self.module(module), address },
            Frame::Script { function, line } => {
                Frame::Script { function: self.to.scripts.id_of(&from.scripts[function as usize]), line }
            }
            Frame::Handover { to, link } => Frame::Handover { to: self.to.pools.id_of(&from.pools[to as usize]), link },
            frame @ (Frame::Gap(_) | Frame::Label(_)) => frame,
        };
        let mut named = from.names.frames[id as usize].clone();
        for place in named.by_caller.iter_mut().flat_map(|variant| &mut variant.places).chain(&mut named.places) {
            place.function = self.function(place.function);
            place.file = place.file.map(|file| self.file(file));
        }
        // Only a profile that saw the address executing has its instruction.
        let (instruction, hot) = (named.instruction.take(), named.hot.take());
        let new = self.to.frames.id((frame, named.encode_to_vec()));
        match self.to.named_frames.get_mut(new as usize) {
            Some(known) => {
                known.instruction = known.instruction.take().or(instruction);
                known.hot = known.hot.take().filter(|known| known.operands.is_some() || hot.is_none()).or(hot);
            }
            None => self.to.named_frames.push(NamedFrame { instruction, hot, ..named }),
        }
        self.frames.insert(id, new);
        new
    }

    pub fn stack(&mut self, mut id: StackId) -> StackId {
        let mut missing = Vec::new();
        while id != EMPTY_STACK && self.stacks[id as usize] == EMPTY_STACK {
            missing.push(id);
            id = self.from.stacks[id as usize].parent;
        }
        let mut stack = self.stacks[id as usize];
        for old in missing.into_iter().rev() {
            let frame = self.frame(self.from.stacks[old as usize].frame);
            stack = self.to.stacks.id(StackNode { parent: stack, frame }) + 1;
            self.stacks[old as usize] = stack;
        }
        stack
    }

    /// What views need, and no stack refers to.
    pub fn extras(&mut self) {
        for (function, id) in self.from.names.functions.iter().zip(0..) {
            if phase::STAND_INS.contains(&&*function.name) {
                self.function(id);
            }
        }
        for listing in &self.from.names.listings {
            let function = self.function(listing.function);
            if self.to.listed.insert((function, listing.instructions.first().map(|first| first.address))) {
                let module = listing.module.map(|module| self.module(module));
                let mut listing = Listing { function, module, ..listing.clone() };
                for instruction in &mut listing.instructions {
                    instruction.file = instruction.file.map(|file| self.file(file));
                }
                self.to.listings.push(listing);
            }
        }
    }
}
