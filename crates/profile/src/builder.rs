//! Builds a profile in memory, and remembers what has been added since a writer last took it.

use crate::aggregate::Aggregator;
use crate::wire::{Batch, ThreadEntry};
use crate::wire_facts::Observations;
use crate::*;
use rustc_hash::FxHashMap;

/// It is given times since the recording began, and stores them since its own window did.
pub struct Builder {
    profile: Profile,
    aggregator: Aggregator,
    batch: Batch,
    unflushed: Vec<Sample>,
    observed: Aggregator,
    observations: Vec<Observation>,
    scripts: FxHashMap<ScriptFunction, ScriptId>,
    frames: FxHashMap<Frame, FrameId>,
    stacks: FxHashMap<StackNode, StackId>,
    attributes: FxHashMap<Attributes, AttributesId>,
}

impl Builder {
    pub fn new(meta: Meta, detail: Detail) -> Self {
        Self {
            profile: Profile::new(meta),
            aggregator: Aggregator::new(detail),
            batch: Batch::default(),
            unflushed: Vec::new(),
            observed: Aggregator::new(Detail::Totals),
            observations: Vec::new(),
            scripts: FxHashMap::default(),
            frames: FxHashMap::default(),
            stacks: FxHashMap::default(),
            attributes: FxHashMap::from_iter([(Attributes::default(), NO_ATTRIBUTES)]),
        }
    }

    /// Everything recorded so far.
    pub fn profile(&self) -> &Profile {
        &self.profile
    }

    /// A builder for the window after this one.
    pub fn next_window(&self) -> Self {
        let Profile { meta, summary, events, .. } = &self.profile;
        let started_unix_ns = meta.started_unix_ns.saturating_add(summary.duration_ns);
        let mut next =
            Self::new(Meta { started_unix_ns, offset_ns: self.reached_ns(), ..meta.clone() }, self.aggregator.detail);
        for event in events {
            next.add_event(event.clone());
        }
        next
    }

    /// How far the recording has come.
    pub fn reached_ns(&self) -> u64 {
        self.profile.meta.offset_ns.saturating_add(self.profile.summary.duration_ns)
    }

    pub fn reach(&mut self, time_ns: u64) {
        self.profile.summary.duration_ns = self.profile.summary.duration_ns.max(self.in_window(time_ns));
    }

    /// What is reported late, from an earlier window, counts at this one's start.
    pub fn in_window(&self, time_ns: u64) -> u64 {
        time_ns.saturating_sub(self.profile.meta.offset_ns)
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

    pub fn pool(&mut self, name: &str) -> PoolId {
        let known = self.profile.pools.iter().position(|known| known == name);
        let index = known.unwrap_or_else(|| {
            self.batch.pools.push(name.to_owned());
            self.profile.pools.push(name.to_owned());
            self.profile.pools.len() - 1
        });
        index as PoolId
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
        let thread = Thread { start_ns: self.in_window(thread.start_ns), ..thread };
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

    /// The caller keeps within [`limits::EVENTS`].
    pub fn add_event(&mut self, event: EventType) -> SampleType {
        self.batch.events.push(event.clone());
        self.profile.events.push(event);
        SampleType::Event((self.profile.events.len() - 1) as EventId)
    }

    pub fn attributes(&mut self, attributes: Attributes) -> AttributesId {
        *self.attributes.entry(attributes).or_insert_with_key(|attributes| {
            self.batch.attributes.push(attributes.clone());
            self.profile.attributes.push(attributes.clone());
            self.profile.attributes.len() as AttributesId - 1
        })
    }

    pub fn add_sample(&mut self, sample: Sample) {
        let sample = Sample { time_ns: self.in_window(sample.time_ns), ..sample };
        self.unflushed.push(sample);
        self.aggregator.record(&mut self.profile, sample);
    }

    pub fn observe(&mut self, observation: Observation) {
        let observation = Observation { time_ns: self.in_window(observation.time_ns), ..observation };
        self.observations.push(observation);
        self.profile.count(&observation, &mut self.observed);
    }

    pub fn detail(&self) -> Detail {
        self.aggregator.detail
    }

    pub fn add_counter(&mut self, counter: Counter) {
        let counter = Counter { time_ns: self.in_window(counter.time_ns), ..counter };
        self.batch.counters.push(counter);
        self.profile.counters.push(counter);
    }

    pub fn add_span_name(&mut self, name: String) -> u32 {
        self.batch.span_names.push(name.clone());
        self.profile.span_names.push(name);
        self.profile.span_names.len() as u32 - 1
    }

    pub fn add_span(&mut self, span: Span) {
        let span = Span { start_ns: self.in_window(span.start_ns), ..span };
        self.batch.spans.push(span);
        if self.aggregator.detail != Detail::Totals {
            self.profile.spans.push(span);
        }
    }

    pub fn add_finding(&mut self, finding: Finding) {
        if !self.profile.findings.contains(&finding) {
            self.batch.findings.push(finding.clone());
            self.profile.findings.push(finding);
        }
    }

    /// Gives the writer all that is new since the last flush.
    pub fn flush(&mut self, writer: &mut Writer<impl std::io::Write>) {
        let mut batch = std::mem::take(&mut self.batch);
        batch.summary = Some(self.profile.summary);
        batch.set_samples(&self.unflushed);
        self.unflushed.clear();
        batch.observations = Some(Observations::of(&self.observations));
        self.observations.clear();
        writer.append(&batch);
    }

    /// What has not been flushed is in the profile, and never reaches a file.
    pub fn finish(self, names: Names) -> Profile {
        Profile { names, whole: true, ..self.profile }
    }
}
