//! Which named spans a sample belongs to.
//!
//! A thread's samples belong to its own spans. Where one thread of a process marks all its spans, those also hold
//! the work that pools do meanwhile, and that of the threads and the processes that were started in them.
//! A coroutine's span holds the samples whose stacks pass through it, whatever their thread.

use crate::{Amount, Extra, Lengths, Row, Selection, Site, Stacks};
use rustc_hash::FxHashMap;
use scoville_profile::{Link, Place, Profile, Sample, SampleType, Span, SpanKind, StackId, ThreadId, held};
use std::cmp::Reverse;

struct Nested {
    span: Span,
    parent: Option<usize>,
}

pub struct SpanIndex<'p> {
    profile: &'p Profile,
    /// By thread, and then by start.
    spans: Vec<Vec<Nested>>,
    /// By thread: the only thread of its process that has spans, or with none that of its parent.
    leaders: Vec<Option<ThreadId>>,
    /// By stack: the name of its innermost coroutine's span, and the stack outside that. Empty without such spans.
    calls: Vec<Option<(u32, StackId)>>,
}

fn end_of(span: &Span) -> u64 {
    span.start_ns.saturating_add(span.duration_ns)
}

fn calls(profile: &Profile) -> Vec<Option<(u32, StackId)>> {
    if profile.spans.iter().all(|span| span.kind() != SpanKind::Call) {
        return Vec::new();
    }
    let names: FxHashMap<String, u32> = profile.span_names.iter().map(|name| Span::frame_name(name)).zip(0..).collect();
    let by_function: Vec<_> =
        profile.names.functions.iter().map(|function| names.get(&function.name).copied()).collect();
    let mut calls = vec![None];
    for node in &profile.stacks[1..] {
        let name =
            profile.names.frames[node.frame as usize].places.iter().find_map(|it| by_function[it.function as usize]);
        calls.push(name.map(|name| (name, node.parent)).or(calls[node.parent as usize]));
    }
    calls
}

fn lengths(mut all: Vec<u64>) -> Lengths {
    all.sort_unstable();
    let (count, sum) = (all.len(), all.iter().map(|&length| u128::from(length)).sum::<u128>());
    let nth = |rank: usize| rank.checked_sub(1).map_or(0, |index| all[index]);
    Lengths {
        count: count as u64,
        mean_ns: (sum / count.max(1) as u128) as u64,
        p95_ns: nth((count * 95).div_ceil(100)),
        max_ns: nth(count),
    }
}

impl<'p> SpanIndex<'p> {
    pub fn new(profile: &'p Profile) -> Self {
        let mut all: Vec<Span> = profile
            .spans
            .iter()
            .copied()
            .filter(|span| ![SpanKind::Bytes, SpanKind::Call].contains(&span.kind()))
            .collect();
        all.sort_by_key(|span| (span.start_ns, Reverse(span.duration_ns)));
        let mut spans: Vec<Vec<Nested>> = profile.threads.iter().map(|_| Vec::new()).collect();
        for span in all {
            let earlier = &mut spans[span.thread as usize];
            let mut open = std::iter::successors(earlier.len().checked_sub(1), |&index| earlier[index].parent);
            let parent = open.find(|&index| end_of(&earlier[index].span) > span.start_ns);
            earlier.push(Nested { span, parent });
        }
        let (processes, mut marking) = (held::processes(profile), vec![Vec::new(); spans.len()]);
        for thread in (0..spans.len()).filter(|&thread| !spans[thread].is_empty()) {
            marking[processes[thread] as usize].push(thread as ThreadId);
        }
        let (mut leaders, mut by_pid) = (Vec::new(), FxHashMap::default());
        for (thread, &process) in profile.threads.iter().zip(&processes) {
            let leader = match marking[process as usize][..] {
                [] => by_pid.get(&profile.threads[process as usize].parent_pid).copied().flatten(),
                [only] => Some(only),
                _ => None,
            };
            by_pid.insert(thread.pid, leader);
            leaders.push(leader);
        }
        Self { profile, leaders, spans, calls: calls(profile) }
    }

    /// A name may come twice.
    pub fn names_around(&self, sample: &Sample) -> impl Iterator<Item = u32> {
        let call_in = |stack: StackId| self.calls.get(stack as usize).copied().flatten();
        let calls = std::iter::successors(call_in(sample.stack), move |&(_, outside)| call_in(outside));
        calls.map(|(name, _)| name).chain(self.around(sample).map(|span| span.name))
    }

    /// The spans that hold a sample by its time, innermost first.
    fn around(&self, sample: &Sample) -> impl Iterator<Item = &Span> {
        let owner = self.leaders[sample.thread as usize].unwrap_or(sample.thread);
        let is_launched = || matches!(self.profile.link_of(sample.stack), Some(Link::Proved | Link::Inferred));
        let is_awaited = sample.sample_type.is_elapsed() || self.profile.has_link(sample.stack, Link::FromAncestor);
        let thread = &self.profile.threads[sample.thread as usize];
        let holds_any = owner == sample.thread
            || is_awaited
            || (thread.pid == self.profile.threads[owner as usize].pid && is_launched());
        let born_ns = thread.start_ns;
        // A wait is seen a little after it has begun, and its end a little after that.
        let time_ns = sample.time_ns.saturating_add(if sample.sample_type.lasts() { sample.weight / 2 } else { 0 });
        let spans = &self.spans[owner as usize];
        let latest = spans.partition_point(|nested| nested.span.start_ns <= time_ns).checked_sub(1);
        let open = std::iter::successors(latest, |&index| spans[index].parent).map(|index| &spans[index].span);
        // While one task is suspended, another may mark a span on the same thread.
        let least_ns = if sample.sample_type == SampleType::Awaiting { sample.weight - sample.weight / 4 } else { 0 };
        open.filter(move |span| {
            time_ns < end_of(span) && span.duration_ns >= least_ns && (holds_any || born_ns >= span.start_ns)
        })
    }
}

/// One for each name, with all that its spans hold, heaviest first.
pub fn rows<'p>(stacks: &Stacks<'p>, selection: &Selection) -> Vec<Row<'p>> {
    let (profile, mut entries) = (stacks.profile, Vec::new());
    let (index, mut charged) = (SpanIndex::new(profile), FxHashMap::default());
    let mut sums = vec![(Amount::default(), FxHashMap::<Option<Place>, u64>::default()); profile.span_names.len()];
    for sample in selection.samples() {
        let place = *charged.entry(sample.stack).or_insert_with(|| {
            stacks.expand(sample.stack, &mut entries);
            let entry = stacks.charge(&entries).map(|charge| &entries[charge.index]).or(entries.last());
            entry.map(|entry| Place { inlined: false, ..entry.place })
        });
        let mut names: Vec<u32> = index.names_around(&sample).collect();
        names.sort_unstable();
        names.dedup();
        for name in names {
            let (amount, places) = &mut sums[name as usize];
            amount.add(Amount::of(&sample));
            let weight = places.entry(place).or_default();
            *weight = weight.saturating_add(sample.weight);
        }
    }
    let mut durations = vec![Vec::new(); sums.len()];
    for span in profile.spans.iter().filter(|span| span.kind() != SpanKind::Bytes && selection.has_span(span)) {
        durations[span.name as usize].push(span.duration_ns);
    }
    let mut rows = Vec::new();
    for ((name, (amount, places)), durations) in profile.span_names.iter().zip(sums).zip(durations) {
        let heaviest = places.into_iter().max_by_key(|&(place, weight)| (weight, place.map(|place| place.line)));
        let ((place, hottest), lengths) = (heaviest.unwrap_or_default(), lengths(durations));
        let (site, extra) =
            (place.map(|place| Site::of(profile, place)).unwrap_or_default(), Extra::Span { name, hottest, lengths });
        let is_own = place.is_some_and(|place| stacks.is_own(&place));
        let row = Row { amount, site, extra, is_own, under: None, waited_for: None, wait_target: None };
        rows.extend((place.is_some() || lengths.count > 0).then_some(row));
    }
    rows.sort_by_key(|row| Reverse(row.amount));
    rows
}
