//! Which named spans a sample belongs to.
//!
//! A thread's samples belong to its own spans. Where one thread of a process marks all its spans, those also hold
//! the work that pools do meanwhile, and that of the threads and the processes that were started in them.

use crate::{Amount, Extra, Row, Selection, Site, Stacks};
use rustc_hash::FxHashMap;
use scoville_profile::{Link, Place, Profile, Sample, Span, SpanKind, ThreadId, held};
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
}

fn end_of(span: &Span) -> u64 {
    span.start_ns.saturating_add(span.duration_ns)
}

impl<'p> SpanIndex<'p> {
    pub fn new(profile: &'p Profile) -> Self {
        let mut all: Vec<Span> = profile.spans.iter().copied().filter(|span| span.kind() != SpanKind::Bytes).collect();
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
        Self { profile, leaders, spans }
    }

    /// The spans that hold a sample, innermost first.
    pub fn around(&self, sample: &Sample) -> impl Iterator<Item = &Span> {
        let owner = self.leaders[sample.thread as usize].unwrap_or(sample.thread);
        let is_launched = || matches!(self.profile.link_of(sample.stack), Some(Link::Proved | Link::Inferred));
        let thread = &self.profile.threads[sample.thread as usize];
        let holds_any =
            owner == sample.thread || (thread.pid == self.profile.threads[owner as usize].pid && is_launched());
        let born_ns = thread.start_ns;
        // A wait is seen a little after it has begun, and its end a little after that.
        let time_ns = sample.time_ns.saturating_add(if sample.sample_type.lasts() { sample.weight / 2 } else { 0 });
        let spans = &self.spans[owner as usize];
        let latest = spans.partition_point(|nested| nested.span.start_ns <= time_ns).checked_sub(1);
        let open = std::iter::successors(latest, |&index| spans[index].parent).map(|index| &spans[index].span);
        open.filter(move |span| time_ns < end_of(span) && (holds_any || born_ns >= span.start_ns))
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
        let mut names: Vec<u32> = index.around(&sample).map(|span| span.name).collect();
        names.sort_unstable();
        names.dedup();
        for name in names {
            let (amount, places) = &mut sums[name as usize];
            amount.add(Amount::of(&sample));
            let weight = places.entry(place).or_default();
            *weight = weight.saturating_add(sample.weight);
        }
    }
    let row = |(name, (amount, places)): (&'p String, (Amount, FxHashMap<Option<Place>, u64>))| {
        let (place, hottest) =
            places.into_iter().max_by_key(|&(place, weight)| (weight, place.map(|place| place.line)))?;
        let (site, is_own) = (Site::of(profile, place?), stacks.is_own(&place?));
        Some(Row {
            amount,
            site,
            extra: Extra::Span { name, hottest },
            is_own,
            under: None,
            waited_for: None,
            wait_target: None,
        })
    };
    let mut rows: Vec<Row> = profile.span_names.iter().zip(sums).filter_map(row).collect();
    rows.sort_by_key(|row| Reverse(row.amount));
    rows
}
