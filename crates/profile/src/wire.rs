//! The body of a batch chunk: everything recorded since the last flush, in columns that pack well.

use crate::limits::{self, Repeated};
use crate::wire_facts::{OBSERVATIONS_LIMITS, Observations};
use crate::{
    Attributes, Counter, EventId, EventType, Finding, Frame, Module, NO_ATTRIBUTES, Sample, SampleType, ScriptFunction,
    Span, StackId, StackNode, Summary, Thread, ThreadId,
};

/// Type numbers from here up stand for the entries of the profile's table of events.
const FIRST_EVENT: u32 = 64;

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
    #[prost(uint32, repeated, tag = "15")]
    pub(crate) sample_types: Vec<u32>,
    #[prost(message, repeated, tag = "16")]
    pub counters: Vec<Counter>,
    #[prost(message, repeated, tag = "17")]
    pub findings: Vec<Finding>,
    #[prost(string, repeated, tag = "18")]
    pub span_names: Vec<String>,
    #[prost(message, repeated, tag = "19")]
    pub spans: Vec<Span>,
    #[prost(message, repeated, tag = "20")]
    pub events: Vec<EventType>,
    #[prost(message, repeated, tag = "21")]
    pub attributes: Vec<Attributes>,
    /// It may be shorter than the other columns. The samples past its end have no attributes.
    #[prost(uint32, repeated, tag = "22")]
    pub(crate) sample_attributes: Vec<u32>,
    #[prost(string, repeated, tag = "23")]
    pub pools: Vec<String>,
    #[prost(message, optional, tag = "24")]
    pub observations: Option<Observations>,
}

pub static BATCH_LIMITS: [Repeated; 23] = [
    Repeated::messages(2, limits::MODULES, &[]),
    Repeated::messages(3, limits::FUNCTIONS, &[]),
    Repeated::numbers(4, limits::FRAMES),
    Repeated::numbers(5, limits::FRAMES),
    Repeated::numbers(6, limits::FRAMES),
    Repeated::numbers(7, limits::STACKS),
    Repeated::numbers(8, limits::STACKS),
    Repeated::messages(9, limits::THREADS, &[]),
    Repeated::numbers(10, limits::RECORDS),
    Repeated::numbers(11, limits::RECORDS),
    Repeated::numbers(12, limits::RECORDS),
    Repeated::numbers(13, limits::RECORDS),
    Repeated::numbers(14, limits::RECORDS),
    Repeated::numbers(15, limits::RECORDS),
    Repeated::messages(16, limits::RECORDS, &[]),
    Repeated::messages(17, limits::FINDINGS, &[]),
    Repeated::messages(18, limits::TEXTS, &[]),
    Repeated::messages(19, limits::RECORDS, &[]),
    Repeated::messages(20, limits::EVENTS, &[]),
    Repeated::messages(21, limits::ATTRIBUTES, &[Repeated::messages(1, limits::ATTRIBUTES, &[])]),
    Repeated::numbers(22, limits::RECORDS),
    Repeated::messages(23, limits::TEXTS, &[]),
    Repeated::messages(24, limits::RECORDS, &OBSERVATIONS_LIMITS),
];

pub static META_LIMITS: [Repeated; 1] = [Repeated::messages(1, limits::TEXTS, &[])];

pub static NAMES_LIMITS: [Repeated; 5] = [
    Repeated::messages(1, limits::FUNCTIONS, &[]),
    Repeated::messages(2, limits::FILES, &[Repeated::messages(3, limits::LINES, &[])]),
    Repeated::messages(
        3,
        limits::FRAMES,
        &[
            Repeated::messages(1, limits::LINES, &[]),
            Repeated::messages(5, limits::LINES, &[]),
            Repeated::messages(
                8,
                limits::FRAMES,
                &[Repeated::messages(2, limits::FRAMES, &[Repeated::numbers(1, limits::LINES)])],
            ),
        ],
    ),
    Repeated::messages(4, limits::FUNCTIONS, &[Repeated::messages(2, limits::LINES, &[])]),
    Repeated::messages(5, limits::FINDINGS, &[]),
];

impl SampleType {
    /// The number that stands for it in a file.
    pub fn number(self) -> u32 {
        match self {
            Self::Cpu => 0,
            Self::Ready => 1,
            Self::Blocked => 2,
            Self::Allocated => 8,
            Self::AtPeak => 9,
            Self::NeverFreed => 10,
            Self::Awaiting => 11,
            Self::Blocking => 12,
            Self::Gained => 13,
            Self::Released => 14,
            Self::Touched => 15,
            Self::AtOwnPeak => 16,
            Self::Elapsed => 17,
            Self::ElapsedBlocked => 18,
            Self::Event(id) => FIRST_EVENT + u32::from(id),
        }
    }

    pub(crate) fn from_number(number: u32) -> Option<Self> {
        let built_in = [
            Self::Cpu,
            Self::Ready,
            Self::Blocked,
            Self::Awaiting,
            Self::Blocking,
            Self::Allocated,
            Self::AtPeak,
            Self::NeverFreed,
            Self::Gained,
            Self::Released,
            Self::Touched,
            Self::AtOwnPeak,
            Self::Elapsed,
            Self::ElapsedBlocked,
        ];
        match number.checked_sub(FIRST_EVENT) {
            Some(id) => EventId::try_from(id).ok().map(Self::Event),
            None => built_in.into_iter().find(|known| known.number() == number),
        }
    }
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
    /// All of a profile but its samples, its spans and its names.
    pub(crate) fn of_tables(profile: &crate::Profile) -> Self {
        let mut batch = Self {
            summary: Some(profile.summary),
            modules: profile.modules.clone(),
            scripts: profile.scripts.clone(),
            pools: profile.pools.clone(),
            threads: profile.threads.iter().cloned().zip(0..).map(|(thread, id)| ThreadEntry { id, thread }).collect(),
            events: profile.events.clone(),
            attributes: profile.attributes[1..].to_vec(),
            counters: profile.counters.clone(),
            span_names: profile.span_names.clone(),
            findings: profile.findings.clone(),
            ..Self::default()
        };
        profile.frames.iter().for_each(|&frame| batch.push_frame(frame));
        (0..).zip(&profile.stacks).skip(1).for_each(|(id, &node)| batch.push_stack(id, node));
        batch
    }

    pub fn push_frame(&mut self, frame: Frame) {
        let (kind, owner, value) = match frame {
            Frame::Native { module, address } => (0, module, address),
            Frame::Script { function, line } => (1, function, line.into()),
            Frame::Gap(gap) => (2, gap as u32, 0),
            Frame::Label(label) => (3, label as u32, 0),
            Frame::Handover { to, link } => (4, to, link as u64),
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
            4 => Frame::Handover { to: owner, link: (value as i32).try_into().unwrap_or_default() },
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
            self.sample_types.push(sample.sample_type.number());
            self.sample_attributes.push(sample.attributes);
        }
        while self.sample_attributes.last() == Some(&NO_ATTRIBUTES) {
            self.sample_attributes.pop();
        }
    }

    /// The samples of every type that this version knows.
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
                sample_type: SampleType::from_number(*self.sample_types.get(index)?)?,
                attributes: self.sample_attributes.get(index).copied().unwrap_or(NO_ATTRIBUTES),
            })
        })
    }
}
