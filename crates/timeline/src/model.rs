//! The timeline. Times are nanoseconds since its start.

use scoville_profile::Finding;
use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Work = 0,
    /// Able to run, but not scheduled.
    Ready = 1,
    Wait = 2,
    /// A span that says nothing about the thread's state.
    Plain = 3,
}

impl Kind {
    pub const ALL: [Self; 4] = [Self::Work, Self::Ready, Self::Wait, Self::Plain];

    pub fn name(self) -> &'static str {
        ["work", "ready", "wait", "span"][self as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interval {
    pub start: u64,
    pub end: u64,
    /// An index into [`Timeline::names`].
    pub name: u32,
    pub kind: Kind,
}

impl Interval {
    pub fn length(&self) -> u64 {
        self.end - self.start
    }
}

/// Where a lane's states come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basis {
    /// The program's own work and wait spans.
    Spans,
    /// The scheduler, which accounts for every moment.
    Switches,
    /// CPU samples, which say nothing about waits. Their sum is exact and their places are not.
    Samples { cpu_ns: u64 },
}

/// One thread.
#[derive(Clone, Debug)]
pub struct Lane {
    pub name: String,
    pub process: String,
    /// With `tid`, distinct within a timeline.
    pub pid: u64,
    pub tid: u64,
    pub start: u64,
    pub end: u64,
    pub basis: Basis,
    /// In order, and never overlapping. Time between them is unknown.
    pub states: Vec<Interval>,
    /// By start, outer ones first.
    pub spans: Vec<Interval>,
    /// The stretches in which the run was waiting for it, in order.
    pub critical: Vec<Range<u64>>,
    /// Bytes taken or given back, by time.
    pub memory: Vec<(u64, i64)>,
}

impl Lane {
    pub fn alive(&self) -> u64 {
        self.end.saturating_sub(self.start)
    }
}

/// An amount of memory over time. It holds each value until the next.
#[derive(Clone, Debug)]
pub struct Curve {
    pub name: &'static str,
    pub points: Vec<(u64, i64)>,
    /// What was still held when the program ended. Its exit may then take the points to zero.
    pub left: i64,
}

impl Curve {
    /// The running sum of changes. Those at the same moment keep their order. `None` without any.
    pub(crate) fn of_changes(name: &'static str, mut points: Vec<(u64, i64)>) -> Option<Self> {
        points.sort_by_key(|&(time, _)| time);
        let mut level = 0i64;
        for (_, value) in &mut points {
            level = level.saturating_add(*value);
            *value = level;
        }
        (!points.is_empty()).then_some(Self { name, points, left: level })
    }

    /// What the lanes counted themselves.
    pub(crate) fn counted_by(lanes: &[Lane]) -> Option<Self> {
        Self::of_changes("counted", lanes.iter().flat_map(|lane| &lane.memory).copied().collect())
    }

    pub fn peak(&self) -> i64 {
        self.points.iter().fold(0, |peak, &(_, value)| peak.max(value))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Timeline {
    pub title: String,
    pub events: u64,
    pub end: u64,
    pub names: Vec<String>,
    /// For a scoville profile, one per thread and in their order.
    pub lanes: Vec<Lane>,
    /// The most specific first.
    pub curves: Vec<Curve>,
    /// CPU time by name, where samples tell it better than the lanes' states do.
    pub sampled_work: Vec<(u32, u64)>,
    pub findings: Vec<Finding>,
}

/// A thread that lives for less than this is short.
const SHORT_NS: u64 = 10_000_000;

impl Timeline {
    /// Threads shorter than this are only counted: 10 ms, unless no thread lives that long.
    pub fn shortest_listed(&self) -> u64 {
        if self.lanes.iter().any(|lane| lane.alive() >= SHORT_NS) { SHORT_NS } else { 0 }
    }

    /// The indexes of at most `most` lanes, in order: those that worked most, then those that lived longest.
    pub fn main_lanes(&self, shortest: u64, most: usize) -> Vec<usize> {
        let mut chosen: Vec<usize> =
            (0..self.lanes.len()).filter(|&lane| self.lanes[lane].alive() >= shortest).collect();
        chosen.sort_by_cached_key(|&index| {
            let lane = &self.lanes[index];
            let work: u64 = lane.states.iter().filter(|state| state.kind == Kind::Work).map(Interval::length).sum();
            std::cmp::Reverse(work.saturating_add(lane.alive() / 10))
        });
        chosen.truncate(most);
        chosen.sort_unstable();
        chosen
    }
}
