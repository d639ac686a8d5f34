//! Appends a recording to its file, and keeps the same profile in memory.

use crate::wire::{Batch, SampleKeeper, ThreadEntry};
use crate::*;
use prost::Message;
use rustc_hash::FxHashMap;
use std::io::{self, Write};

/// A failed write ends the file but not the recording: [`Writer::finish`] returns both.
pub struct Writer<W> {
    output: W,
    failure: Option<io::Error>,
    profile: Profile,
    keeper: SampleKeeper,
    batch: Batch,
    unflushed: Vec<Sample>,
    scripts: FxHashMap<ScriptFunction, ScriptId>,
    frames: FxHashMap<Frame, FrameId>,
    stacks: FxHashMap<StackNode, StackId>,
}

impl<W: Write> Writer<W> {
    pub fn new(mut output: W, meta: Meta, detail: Detail) -> Self {
        let body = meta.encode_to_vec();
        let start = chunk::encode(chunk::META, &body).map(|meta| [chunk::header(), meta].concat());
        Self {
            failure: start.and_then(|start| output.write_all(&start)).err(),
            output,
            profile: Profile::new(meta),
            keeper: SampleKeeper::new(detail),
            batch: Batch::default(),
            unflushed: Vec::new(),
            scripts: FxHashMap::default(),
            frames: FxHashMap::default(),
            stacks: FxHashMap::default(),
        }
    }

    /// Everything recorded so far.
    pub fn profile(&self) -> &Profile {
        &self.profile
    }

    pub fn summary_mut(&mut self) -> &mut Summary {
        &mut self.profile.summary
    }

    pub fn add_module(&mut self, module: Module) -> ModuleId {
        self.batch.modules.push(module.clone());
        self.profile.modules.push(module);
        self.profile.modules.len() as ModuleId - 1
    }

    pub fn script(&mut self, function: &ScriptFunction) -> ScriptId {
        if let Some(&id) = self.scripts.get(function) {
            return id;
        }
        let id = self.profile.scripts.len() as ScriptId;
        self.scripts.insert(function.clone(), id);
        self.batch.scripts.push(function.clone());
        self.profile.scripts.push(function.clone());
        id
    }

    /// The stack with these frames, outermost first.
    pub fn stack(&mut self, frames: impl IntoIterator<Item = Frame>) -> StackId {
        frames.into_iter().fold(EMPTY_STACK, |parent, frame| self.child(parent, frame))
    }

    /// The stack in which `parent` called `frame`.
    pub fn child(&mut self, parent: StackId, frame: Frame) -> StackId {
        let frame = *self.frames.entry(frame).or_insert_with(|| {
            self.batch.push_frame(frame);
            self.profile.frames.push(frame);
            self.profile.frames.len() as FrameId - 1
        });
        let node = StackNode { parent, frame };
        *self.stacks.entry(node).or_insert_with(|| {
            let id = self.profile.stacks.len() as StackId;
            self.batch.push_stack(id, node);
            self.profile.stacks.push(node);
            id
        })
    }

    pub fn add_thread(&mut self, thread: Thread) -> ThreadId {
        let id = self.profile.threads.len() as ThreadId;
        self.batch.threads.push(ThreadEntry { id, thread: thread.clone() });
        self.profile.threads.push(thread);
        id
    }

    pub fn update_thread(&mut self, id: ThreadId, change: impl FnOnce(&mut Thread)) {
        let thread = &mut self.profile.threads[id as usize];
        change(thread);
        match self.batch.threads.last_mut() {
            Some(last) if last.id == id => last.thread = thread.clone(),
            _ => self.batch.threads.push(ThreadEntry { id, thread: thread.clone() }),
        }
    }

    pub fn add_sample(&mut self, sample: Sample) {
        self.unflushed.push(sample);
        self.keeper.keep(&mut self.profile.samples, sample);
    }

    pub fn add_counter(&mut self, counter: Counter) {
        self.batch.counters.push(counter);
        self.profile.counters.push(counter);
    }

    pub fn add_span_name(&mut self, name: String) -> u32 {
        self.batch.span_names.push(name.clone());
        self.profile.span_names.push(name);
        self.profile.span_names.len() as u32 - 1
    }

    pub fn add_span(&mut self, span: Span) {
        self.batch.spans.push(span);
        self.profile.spans.extend((self.keeper.detail == Detail::Times).then_some(span));
    }

    pub fn add_finding(&mut self, finding: Finding) {
        if !self.profile.findings.contains(&finding) {
            self.batch.findings.push(finding.clone());
            self.profile.findings.push(finding);
        }
    }

    /// Hands everything so far to the operating system, where it survives this process.
    pub fn flush(&mut self) {
        let mut batch = std::mem::take(&mut self.batch);
        batch.summary = Some(self.profile.summary);
        batch.set_samples(&self.unflushed);
        self.unflushed.clear();
        self.write(chunk::BATCH, &batch.encode_to_vec());
    }

    /// Ends the file. Returns the profile, and the error that cut the file short if one did.
    pub fn finish(mut self, names: Names) -> (Profile, Option<io::Error>) {
        self.flush();
        self.write(chunk::NAMES, &names.encode_to_vec());
        self.write(chunk::END, &[]);
        (Profile { names, whole: true, ..self.profile }, self.failure)
    }

    fn write(&mut self, kind: u32, body: &[u8]) {
        if self.failure.is_none() {
            self.failure = chunk::encode(kind, body).and_then(|chunk| self.output.write_all(&chunk)).err();
        }
    }
}
