//! The timeline's numbers, and their JSON. Scripts depend on these names: see docs/html.md.

use crate::{Basis, Curve, Interval, Kind, Lane, Timeline};
use rustc_hash::FxHashMap;
use scoville_profile::Finding;
use scoville_report::json::{SCHEMA, rounded};
use serde::Serialize;

#[derive(Serialize)]
pub struct ThreadRow<'t> {
    pub name: &'t str,
    pub alive_s: f64,
    /// `None` where waits were not recorded.
    pub wait_percent: Option<f64>,
    pub work_percent: f64,
    pub ready_percent: Option<f64>,
    pub unknown_percent: f64,
    /// Its part of the whole run's elapsed time. `None` where there is no critical path.
    pub path_percent: Option<f64>,
    pub bytes: i64,
    pub peak_bytes: i64,
    /// The table only counts these.
    pub short: bool,
}

#[derive(Serialize)]
pub struct Operation<'t> {
    pub name: &'t str,
    pub seconds: f64,
}

/// A work or wait span that began while another was open.
#[derive(Serialize)]
pub struct Overlap<'t> {
    pub thread: &'t str,
    pub outer: &'t str,
    pub inner: &'t str,
    pub count: u64,
    pub first_s: f64,
}

#[derive(Serialize)]
pub struct Memory {
    pub name: &'static str,
    pub peak_bytes: i64,
    pub final_bytes: i64,
}

#[derive(Serialize)]
pub struct Summary<'t> {
    schema: u32,
    pub events: u64,
    pub total_s: f64,
    /// Of the first entry in `memory`.
    pub peak_bytes: Option<i64>,
    pub final_bytes: Option<i64>,
    pub memory: Vec<Memory>,
    pub threads: Vec<ThreadRow<'t>>,
    /// This and the next two are longest first.
    pub waits: Vec<Operation<'t>>,
    pub work: Vec<Operation<'t>>,
    /// Each with all that it contains. libvips's work and wait gates are in the lists above instead.
    pub spans: Vec<Operation<'t>>,
    pub overlaps: Vec<Overlap<'t>>,
    pub findings: &'t [Finding],
}

pub(crate) fn seconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e9
}

fn thread_row(lane: &Lane, shortest: u64, path_ns: Option<u64>) -> ThreadRow<'_> {
    let mut spent = [0; Kind::ALL.len()];
    lane.states.iter().for_each(|state| spent[state.kind as usize] += state.length());
    if let Basis::Samples { cpu_ns } = lane.basis {
        spent[Kind::Work as usize] = cpu_ns.min(lane.alive());
    }
    let percent = |time: u64| rounded(time as f64 * 100.0 / lane.alive().max(1) as f64);
    // Samples alone show only the waits in which a thread spins.
    let knows_waits = !matches!(lane.basis, Basis::Samples { .. }) || spent[Kind::Wait as usize] > 0;
    // `sum` gives -0.0 for nothing.
    let critical = lane.critical.iter().fold(0.0, |sum, stretch| sum + (stretch.end - stretch.start) as f64);
    let memory = Curve::of_changes("", lane.memory.clone());
    ThreadRow {
        name: &lane.name,
        alive_s: seconds(lane.alive()),
        wait_percent: knows_waits.then(|| percent(spent[Kind::Wait as usize])),
        work_percent: percent(spent[Kind::Work as usize]),
        ready_percent: (lane.basis == Basis::Switches).then(|| percent(spent[Kind::Ready as usize])),
        unknown_percent: percent(
            lane.alive().saturating_sub(spent.iter().fold(0, |sum, &time| time.saturating_add(sum))),
        ),
        path_percent: path_ns.map(|whole| rounded(critical * 100.0 / whole.max(1) as f64)),
        bytes: memory.as_ref().map_or(0, |curve| curve.left),
        peak_bytes: memory.as_ref().map_or(0, Curve::peak),
        short: lane.alive() < shortest,
    }
}

fn by_name(timeline: &Timeline, times: impl Iterator<Item = (u32, u64)>) -> Vec<Operation<'_>> {
    let mut sums: Vec<Option<u64>> = vec![None; timeline.names.len()];
    for (name, time) in times {
        let sum = sums[name as usize].get_or_insert(0);
        *sum = sum.saturating_add(time);
    }
    let named =
        timeline.names.iter().zip(sums).filter_map(|(name, sum)| Some(Operation { name, seconds: seconds(sum?) }));
    let mut operations: Vec<Operation> = named.collect();
    operations.sort_by(|a, b| b.seconds.total_cmp(&a.seconds));
    operations
}

/// A name's time on one lane, with recursion counted once.
fn inclusive<'l>(spans: impl Iterator<Item = &'l Interval>) -> impl Iterator<Item = (u32, u64)> {
    let mut covered = FxHashMap::<u32, u64>::default();
    spans.map(move |span| {
        let until = covered.entry(span.name).or_default();
        let time = span.end.saturating_sub(span.start.max(*until));
        *until = span.end.max(*until);
        (span.name, time)
    })
}

fn overlaps<'t>(timeline: &'t Timeline, lane: &'t Lane) -> Vec<Overlap<'t>> {
    let (mut found, mut places) = (Vec::<Overlap>::new(), FxHashMap::default());
    let mut open: Vec<&Interval> = Vec::new();
    for span in lane.spans.iter().filter(|span| span.kind != Kind::Plain && span.length() > 0) {
        while open.pop_if(|outer| outer.end <= span.start).is_some() {}
        if let Some(outer) = open.last() {
            let place = *places.entry((outer.name, span.name)).or_insert_with(|| {
                let [outer, inner] = [outer.name, span.name].map(|name| &*timeline.names[name as usize]);
                found.push(Overlap { thread: &lane.name, outer, inner, count: 0, first_s: seconds(span.start) });
                found.len() - 1
            });
            found[place].count += 1;
        }
        open.push(span);
    }
    found
}

impl<'t> Summary<'t> {
    pub fn of(timeline: &'t Timeline) -> Self {
        let (lanes, shortest) = (&timeline.lanes, timeline.shortest_listed());
        let path_ns = lanes.iter().any(|lane| !lane.critical.is_empty()).then_some(timeline.end);
        let from_spans = || lanes.iter().filter(|lane| lane.basis == Basis::Spans);
        let in_state = |kind| {
            let states = lanes.iter().flat_map(|lane| &lane.states).filter(move |state| state.kind == kind);
            // A span too brief for the clock is listed all the same.
            let brief = from_spans().flat_map(|lane| &lane.spans).filter(move |span| span.kind == kind);
            states.map(|state| (state.name, state.length())).chain(brief.map(|span| (span.name, 0)))
        };
        let is_sampled = !timeline.sampled_work.is_empty();
        let other_spans = lanes.iter().flat_map(|lane| {
            inclusive(
                lane.spans
                    .iter()
                    .filter(move |span| is_sampled || lane.basis != Basis::Spans || span.kind == Kind::Plain),
            )
        });
        let memory = |curve: &Curve| Memory { name: curve.name, peak_bytes: curve.peak(), final_bytes: curve.left };
        Self {
            schema: SCHEMA,
            events: timeline.events,
            total_s: seconds(timeline.end),
            peak_bytes: timeline.curves.first().map(Curve::peak),
            final_bytes: timeline.curves.first().map(|curve| curve.left),
            memory: timeline.curves.iter().map(memory).collect(),
            threads: lanes.iter().map(|lane| thread_row(lane, shortest, path_ns)).collect(),
            waits: by_name(timeline, in_state(Kind::Wait)),
            work: match is_sampled {
                true => by_name(timeline, timeline.sampled_work.iter().copied()),
                false => by_name(timeline, in_state(Kind::Work)),
            },
            spans: by_name(timeline, other_spans),
            overlaps: from_spans().flat_map(|lane| overlaps(timeline, lane)).collect(),
            findings: &timeline.findings,
        }
    }

    pub fn json(&self) -> serde_json::Value {
        serde_json::json!(self)
    }
}
