//! The timeline of a scoville profile.

use crate::{Basis, Curve, Interval, Kind, Lane, Timeline, nesting};
use rustc_hash::FxHashMap;
use scoville_profile::{
    AttributesId, CounterKind, Finding, Frame, Label, Link, Numbered, Sample, SampleType, SpanKind, StackId, ThreadId,
    WAIT, WAIT_FOR, held, text,
};
use scoville_report::{Combined, Entry, Query, QueryError, Site, Stacks};

/// Names samples for the innermost place in the user's own code.
struct Namer<'p> {
    stacks: Stacks<'p>,
    entries: Vec<Entry>,
    known: FxHashMap<(StackId, SampleType, AttributesId), u32>,
    table: Numbered<String>,
}

impl Namer<'_> {
    fn name(&mut self, sample: &Sample) -> u32 {
        let Self { stacks, entries, known, table } = self;
        *known.entry((sample.stack, sample.sample_type, sample.attributes)).or_insert_with(|| {
            stacks.expand(sample.stack, entries);
            let reason = stacks.profile.attribute(sample.attributes, WAIT);
            let is_blocked = sample.sample_type == SampleType::Blocked;
            let telling =
                if is_blocked { stacks.up_to_meaningful_call(entries, reason.as_slice()) } else { entries.len() };
            let entry = entries.iter().rfind(|entry| stacks.is_own(&entry.place)).or(entries[..telling].last());
            let site = entry.map(|entry| Site::of(stacks.profile, entry.place)).unwrap_or_default();
            let function = site.function.unwrap_or_default();
            if !is_blocked {
                return table.id_of(function);
            }
            let reason = reason.unwrap_or("blocked");
            // Its tasks all wait at once, so no stretch of the lane is any one's.
            if stacks.profile.link_of(sample.stack) == Some(Link::Suspended) {
                return table.id(format!("{reason} in the event loop"));
            }
            let line = site.file.zip(site.line).map(|(file, line)| format!(" ({}:{line})", text::file_name(file)));
            let target = stacks.profile.attribute(sample.attributes, WAIT_FOR).map(|target| format!(" for {target}"));
            table.id(format!("{reason} in {function}{}{}", line.unwrap_or_default(), target.unwrap_or_default()))
        })
    }
}

/// Cuts intervals so that they follow each other within the lane, and gives the time between them to `filler`.
fn in_sequence(mut intervals: Vec<Interval>, lane: &Lane, filler: Option<u32>) -> Vec<Interval> {
    intervals.sort_by_key(|interval| interval.start);
    let (mut states, mut now) = (Vec::<Interval>::new(), lane.start);
    let between =
        |start, end| filler.filter(|_| start < end).map(|name| Interval { start, end, name, kind: Kind::Work });
    for interval in intervals {
        let (start, end) = (interval.start.max(now), interval.end.min(lane.end));
        if start < end {
            states.extend(between(now, start));
            match states.last_mut() {
                Some(last) if (last.end, last.name, last.kind) == (start, interval.name, interval.kind) => {
                    last.end = end
                }
                _ => states.push(Interval { start, end, ..interval }),
            }
            now = end;
        }
    }
    states.extend(between(now, lane.end));
    states
}

fn empty_lane(combined: &Combined, id: ThreadId) -> Lane {
    let (thread, part, (pid, tid)) =
        (&combined.profile.threads[id as usize], combined.part_of(id), combined.distinct_ids(id));
    Lane {
        name: combined.thread_name(id),
        process: combined.process_name(id),
        pid,
        tid,
        start: thread.start_ns,
        end: thread.end_ns.unwrap_or(part.duration_ns).max(thread.start_ns),
        basis: if part.has_waits { Basis::Switches } else { Basis::Samples { cpu_ns: 0 } },
        states: Vec::new(),
        spans: Vec::new(),
        critical: Vec::new(),
        memory: Vec::new(),
    }
}

/// The sum over all processes. One that ends well before the recording does stops counting then.
fn curve(combined: &Combined, lanes: &[Lane], name: &'static str, kind: CounterKind) -> Option<Curve> {
    let mut changes = Vec::new();
    let mut ends_by_part = vec![FxHashMap::<u32, u64>::default(); combined.parts.len()];
    for ((thread, lane), id) in combined.profile.threads.iter().zip(lanes).zip(0..) {
        let end = ends_by_part[combined.part_index(id)].entry(thread.pid).or_default();
        *end = lane.end.max(*end);
    }
    for (part, ends) in combined.parts.iter().zip(ends_by_part) {
        let mut readings: Vec<_> =
            combined.profile.counters[part.counters.clone()].iter().filter(|one| one.kind == kind as i32).collect();
        readings.sort_by_key(|reading| reading.time_ns);
        let mut levels = FxHashMap::<u32, (u64, i64)>::default();
        for reading in readings {
            let value = i64::try_from(reading.value).unwrap_or(i64::MAX);
            let before = levels.insert(reading.pid, (reading.time_ns, value)).map_or(0, |(_, value)| value);
            changes.push((reading.time_ns, value - before));
        }
        let last_end = ends.values().copied().max().unwrap_or(0);
        for (pid, (time, level)) in levels {
            changes.extend(ends.get(&pid).filter(|&&end| end < last_end).map(|&end| (end.max(time), -level)));
        }
    }
    // The readings of one moment are one change.
    changes.sort_by_key(|&(time, _)| time);
    let sum =
        |moment: &[(u64, i64)]| (moment[0].0, moment.iter().fold(0i64, |sum, change| sum.saturating_add(change.1)));
    let curve = Curve::of_changes(name, changes.chunk_by(|a, b| a.0 == b.0).map(sum).collect())?;
    let left = curve.points.iter().map(|&(_, level)| level).rfind(|&level| level != 0).unwrap_or(0);
    Some(Curve { left, ..curve })
}

/// It is made of the same changes as the peak of a range. Format 1 has only readings.
fn heap_curve(combined: &Combined, lanes: &[Lane]) -> Option<Curve> {
    let (profile, history) = (&combined.profile, held::history(&combined.profile, |_| true));
    let rise =
        |moment: &[Sample]| (moment[0].time_ns, held::rise(moment).clamp(i64::MIN.into(), i64::MAX.into()) as i64);
    let changes = history.chunk_by(|a, b| a.time_ns == b.time_ns).map(rise).collect();
    let curve =
        Curve::of_changes("heap", changes).or_else(|| curve(combined, lanes, "heap", CounterKind::HeapBytes))?;
    let never_freed = profile.samples.iter().filter(|sample| sample.sample_type == SampleType::NeverFreed);
    let left = never_freed.fold(0i64, |sum, sample| sum.saturating_add_unsigned(sample.weight));
    Some(Curve { left: if profile.whole || left > 0 { left } else { curve.left }, ..curve })
}

impl Timeline {
    /// The profile must hold every sample's time. Of the query, only the rule for own code and `raw` apply.
    pub fn of(combined: &Combined, query: &Query) -> Result<Self, QueryError> {
        Self::of_samples(combined, query, &combined.profile.samples)
    }

    /// The [`Timeline::end`] that a profile will have.
    pub fn end_of(combined: &Combined) -> u64 {
        let lanes = (0..combined.profile.threads.len() as ThreadId).map(|id| empty_lane(combined, id));
        lanes.map(|lane| lane.end).fold(combined.profile.summary.duration_ns, u64::max)
    }

    /// With these samples in place of the profile's.
    pub fn of_samples<'s>(
        combined: &Combined,
        query: &Query,
        samples: impl IntoIterator<Item = &'s Sample>,
    ) -> Result<Self, QueryError> {
        let profile = &combined.profile;
        let stacks = Stacks::new(profile, query)?;
        let mut namer = Namer { stacks, entries: Vec::new(), known: FxHashMap::default(), table: Numbered::default() };
        let [running, ready, spinning] =
            ["running", "ready, not scheduled", "spinning"].map(|name| namer.table.id_of(name));
        let mut lanes: Vec<Lane> = (0..profile.threads.len() as ThreadId).map(|id| empty_lane(combined, id)).collect();

        let mut work = FxHashMap::<u32, u64>::default();
        for sample in samples {
            let (lane, start) = (&mut lanes[sample.thread as usize], sample.time_ns);
            let lasting = |name, kind| Interval { start, end: start.saturating_add(sample.weight), name, kind };
            match sample.sample_type {
                SampleType::Cpu if profile.is_spinning(sample.stack) => {
                    let began = start.saturating_sub(sample.weight);
                    if !profile.meta.lacks_times {
                        lane.states.push(Interval { start: began, end: start, name: spinning, kind: Kind::Wait });
                    }
                }
                SampleType::Cpu => {
                    let sum = work.entry(namer.name(sample)).or_default();
                    *sum = sum.saturating_add(sample.weight);
                    if let Basis::Samples { cpu_ns } = &mut lane.basis {
                        *cpu_ns = cpu_ns.saturating_add(sample.weight);
                        let began = start.saturating_sub(sample.weight);
                        if !profile.meta.lacks_times {
                            lane.states.push(Interval { start: began, end: start, name: running, kind: Kind::Work });
                        }
                    }
                }
                SampleType::Elapsed | SampleType::ElapsedBlocked => {
                    let is_idle = profile.leaf_of(sample.stack).1 == Frame::Label(Label::Idle);
                    lane.critical.extend((!is_idle).then(|| start..start.saturating_add(sample.weight)));
                }
                _ if lane.basis != Basis::Switches => {}
                SampleType::Ready => lane.states.push(lasting(ready, Kind::Ready)),
                SampleType::Blocked => lane.states.push(lasting(namer.name(sample), Kind::Wait)),
                _ => {}
            }
        }

        let span_names: Vec<u32> = profile.span_names.iter().map(|name| namer.table.id_of(name)).collect();
        for span in &profile.spans {
            let (lane, start) = (&mut lanes[span.thread as usize], span.start_ns);
            let kind = match span.kind() {
                SpanKind::Work => Kind::Work,
                SpanKind::Wait => Kind::Wait,
                SpanKind::Plain | SpanKind::Call => Kind::Plain,
                SpanKind::Bytes => {
                    lane.memory.push((start, span.bytes));
                    continue;
                }
            };
            let end = start.saturating_add(span.duration_ns);
            lane.spans.push(Interval { start, end, name: span_names[span.name as usize], kind });
        }

        for lane in &mut lanes {
            nesting::sort(&mut lane.spans);
            lane.critical.sort_by_key(|stretch| stretch.start);
            lane.critical.dedup_by(|next, kept| {
                let is_touching = next.start <= kept.end;
                kept.end = if is_touching { kept.end.max(next.end) } else { kept.end };
                is_touching
            });
            lane.memory.sort_by_key(|&(time, _)| time);
            let mut states = std::mem::take(&mut lane.states);
            if lane.basis != Basis::Switches && lane.spans.iter().any(|span| span.kind != Kind::Plain) {
                (lane.basis, states) = (Basis::Spans, nesting::states(&lane.spans));
            }
            lane.states = in_sequence(states, lane, (lane.basis == Basis::Switches).then_some(running));
        }

        let mut findings: Vec<Finding> = Vec::new();
        for finding in &profile.findings {
            if !findings.contains(finding) {
                findings.push(finding.clone());
            }
        }
        if profile.meta.lacks_times {
            let message = "This file has no times, so it does not say when a thread began, ran or ended.";
            findings.push(Finding::new("no-times", message));
        }
        if profile.meta.lacks_cpu {
            let message = "The recording sampled no CPU time, so it does not say when a thread was working.";
            findings.push(Finding::new("no-cpu-time", message).with_fix("`scoville report` shows what it did sample."));
        }
        let heap = heap_curve(combined, &lanes);
        let resident = curve(combined, &lanes, "resident", CounterKind::ResidentBytes);
        Ok(Self {
            title: combined.title(),
            events: (profile.samples.iter().filter(|it| !it.sample_type.is_elapsed()).count() + profile.spans.len())
                as u64,
            end: Self::end_of(combined),
            names: namer.table.items,
            curves: [heap, Curve::counted_by(&lanes), resident].into_iter().flatten().collect(),
            lanes,
            sampled_work: work.into_iter().collect(),
            findings,
        })
    }
}
