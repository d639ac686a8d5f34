//! The body of a batch chunk: everything recorded since the last flush, in columns that pack well.

use crate::{
    Counter, Detail, Finding, Frame, Module, Sample, SampleKind, ScriptFunction, Span, StackId, StackNode, Summary,
    Thread, ThreadId,
};
use rustc_hash::FxHashMap;

#[derive(Clone, PartialEq, prost::Message)]
pub struct Batch {
    #[prost(message, optional, tag = "1")]
    pub summary: Option<Summary>,
    #[prost(message, repeated, tag = "2")]
    pub modules: Vec<Module>,
    #[prost(message, repeated, tag = "3")]
    pub scripts: Vec<ScriptFunction>,
    #[prost(uint32, repeated, tag = "4")]
    frame_kinds: Vec<u32>,
    #[prost(uint32, repeated, tag = "5")]
    frame_owners: Vec<u32>,
    #[prost(uint64, repeated, tag = "6")]
    frame_values: Vec<u64>,
    /// How many entries before each new stack its parent stands.
    #[prost(uint32, repeated, tag = "7")]
    stack_distances: Vec<u32>,
    #[prost(uint32, repeated, tag = "8")]
    stack_frames: Vec<u32>,
    #[prost(message, repeated, tag = "9")]
    pub threads: Vec<ThreadEntry>,
    /// Each relative to the sample before it in this batch.
    #[prost(sint64, repeated, tag = "10")]
    sample_times: Vec<i64>,
    #[prost(uint64, repeated, tag = "11")]
    sample_weights: Vec<u64>,
    #[prost(uint32, repeated, tag = "12")]
    sample_threads: Vec<u32>,
    #[prost(uint32, repeated, tag = "13")]
    sample_stacks: Vec<u32>,
    #[prost(uint32, repeated, tag = "14")]
    sample_counts: Vec<u32>,
    #[prost(int32, repeated, tag = "15")]
    sample_kinds: Vec<i32>,
    #[prost(message, repeated, tag = "16")]
    pub counters: Vec<Counter>,
    #[prost(message, repeated, tag = "17")]
    pub findings: Vec<Finding>,
    #[prost(string, repeated, tag = "18")]
    pub span_names: Vec<String>,
    #[prost(message, repeated, tag = "19")]
    pub spans: Vec<Span>,
}

/// Defines the next thread, or replaces an earlier one.
#[derive(Clone, PartialEq, prost::Message)]
pub struct ThreadEntry {
    #[prost(uint32, tag = "1")]
    pub id: ThreadId,
    #[prost(message, required, tag = "2")]
    pub thread: Thread,
}

impl Batch {
    pub fn push_frame(&mut self, frame: Frame) {
        let (kind, owner, value) = match frame {
            Frame::Native { module, address } => (0, module, address),
            Frame::Script { function, line } => (1, function, line.into()),
            Frame::Gap(gap) => (2, gap as u32, 0),
            Frame::Label(label) => (3, label as u32, 0),
        };
        self.frame_kinds.push(kind);
        self.frame_owners.push(owner);
        self.frame_values.push(value);
    }

    pub fn frames(&self) -> impl Iterator<Item = Frame> + '_ {
        let columns = self.frame_kinds.iter().zip(&self.frame_owners).zip(&self.frame_values);
        columns.map(|((kind, &owner), &value)| match kind {
            0 => Frame::Native { module: owner, address: value },
            1 => Frame::Script { function: owner, line: value as u32 },
            2 => Frame::Gap((owner as i32).try_into().unwrap_or_default()),
            3 => Frame::Label((owner as i32).try_into().unwrap_or_default()),
            _ => Frame::Gap(Default::default()),
        })
    }

    pub fn push_stack(&mut self, id: StackId, node: StackNode) {
        self.stack_distances.push(id - node.parent);
        self.stack_frames.push(node.frame);
    }

    /// The new stacks, given the id of the first. `None` stands for one whose parent cannot exist.
    pub fn stacks(&self, first: StackId) -> impl Iterator<Item = Option<StackNode>> + '_ {
        let columns = self.stack_distances.iter().zip(&self.stack_frames).zip(first..StackId::MAX);
        columns.map(|((&distance, &frame), id)| {
            Some(StackNode { parent: id.checked_sub(distance).filter(|_| distance > 0)?, frame })
        })
    }

    pub fn set_samples(&mut self, samples: &[Sample]) {
        let mut previous = 0;
        for sample in samples {
            self.sample_times.push(sample.time_ns.wrapping_sub(previous) as i64);
            previous = sample.time_ns;
            self.sample_weights.push(sample.weight);
            self.sample_threads.push(sample.thread);
            self.sample_stacks.push(sample.stack);
            self.sample_counts.push(sample.count);
            self.sample_kinds.push(sample.kind as i32);
        }
    }

    /// The samples of every kind that this version knows.
    pub fn samples(&self) -> impl Iterator<Item = Sample> + '_ {
        let mut time_ns = 0u64;
        self.sample_times.iter().enumerate().filter_map(move |(index, &step)| {
            time_ns = time_ns.wrapping_add(step as u64);
            Some(Sample {
                time_ns,
                weight: *self.sample_weights.get(index)?,
                thread: *self.sample_threads.get(index)?,
                stack: *self.sample_stacks.get(index)?,
                count: *self.sample_counts.get(index)?,
                kind: SampleKind::try_from(*self.sample_kinds.get(index)?).ok()?,
            })
        })
    }
}

/// Adds samples to a list, at the level of detail asked for.
pub struct SampleKeeper {
    pub detail: Detail,
    totals: FxHashMap<(ThreadId, StackId, SampleKind), usize>,
}

impl SampleKeeper {
    pub fn new(detail: Detail) -> Self {
        Self { detail, totals: FxHashMap::default() }
    }

    pub fn keep(&mut self, samples: &mut Vec<Sample>, sample: Sample) {
        if self.detail == Detail::Totals {
            let index = *self.totals.entry((sample.thread, sample.stack, sample.kind)).or_insert(samples.len());
            if let Some(total) = samples.get_mut(index) {
                total.weight = total.weight.saturating_add(sample.weight);
                total.count = total.count.saturating_add(sample.count);
                return;
            }
        }
        samples.push(sample);
    }
}
