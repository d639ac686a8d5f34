//! The trace event JSON that Perfetto and Chrome read. Each thread has up to three tracks: calls, states and spans.

use crate::calls::Selected;
use scoville_profile::{Sample, SampleType};
use scoville_report::QueryError;
use scoville_report::json::to_line;
use scoville_timeline::{Basis, Interval, Lane, Timeline};
use serde_json::json;
use std::collections::BTreeSet;
use std::fmt::Write;
use std::ops::Range;

/// Sets the ids of a thread's further tracks apart from those of real threads.
const TRACK_STEP: u64 = 1_000_000_000;

#[derive(Default)]
struct Trace {
    events: String,
    named_processes: BTreeSet<u64>,
}

fn quoted(text: &str) -> String {
    to_line(&json!(text)).trim_end().to_owned()
}

fn microseconds(nanoseconds: u64) -> String {
    format!("{}.{:03}", nanoseconds / 1000, nanoseconds % 1000)
}

impl Trace {
    fn event(&mut self, fields: std::fmt::Arguments) {
        let _ = write!(self.events, "{}\n{{{fields}}}", if self.events.is_empty() { "" } else { "," });
    }

    /// Returns the fields that put an event on the new track.
    fn track(&mut self, lane: &Lane, number: u64, suffix: &str) -> String {
        let track = format!("\"pid\":{},\"tid\":{}", lane.pid, lane.tid + number * TRACK_STEP);
        let process = self.named_processes.insert(lane.pid).then(|| ("process_name", quoted(&lane.process)));
        for (what, name) in process.into_iter().chain([("thread_name", quoted(&format!("{}{suffix}", lane.name)))]) {
            self.event(format_args!("\"ph\":\"M\",\"name\":\"{what}\",{track},\"ts\":0,\"args\":{{\"name\":{name}}}"));
        }
        track
    }

    /// `name` is quoted, and may carry further fields after it.
    fn slice(&mut self, track: &str, category: &str, name: &str, time: Range<u64>) {
        let (start, length) = (microseconds(time.start), microseconds(time.end - time.start));
        self.event(format_args!(
            "\"ph\":\"X\",\"cat\":\"{category}\",{track},\"ts\":{start},\"dur\":{length},\"name\":{name}"
        ));
    }

    fn timeline(&mut self, timeline: &Timeline, is_wanted: impl Fn(usize) -> bool, range: Range<u64>) {
        let names: Vec<String> = timeline.names.iter().map(|name| quoted(name)).collect();
        let mut intervals = |lane: &Lane, intervals: &[Interval], number, suffix| {
            let mut inside = intervals.iter().filter(|one| one.end >= range.start && one.start < range.end).peekable();
            let Some(track) = inside.peek().map(|_| self.track(lane, number, suffix)) else { return };
            for one in inside {
                self.slice(
                    &track,
                    one.kind.name(),
                    &names[one.name as usize],
                    one.start.max(range.start)..one.end.min(range.end),
                );
            }
        };
        for (_, lane) in timeline.lanes.iter().enumerate().filter(|&(index, _)| is_wanted(index)) {
            // Other states only repeat the calls or the spans.
            if lane.basis == Basis::Switches {
                intervals(lane, &lane.states, 1, " states");
            }
            intervals(lane, &lane.spans, 2, " spans");
        }
        let pid = timeline.lanes.first().map_or(0, |lane| lane.pid);
        for curve in &timeline.curves {
            for (time, bytes) in curve.points.iter().filter(|(time, _)| range.contains(time)) {
                let (name, time) = (curve.name, microseconds(*time));
                self.event(format_args!("\"ph\":\"C\",\"name\":\"{name} memory\",\"pid\":{pid},\"tid\":{pid},\"ts\":{time},\"args\":{{\"bytes\":{bytes}}}"));
            }
        }
    }

    /// Lays samples out at their true lengths. One that nearly touches the last is moved up to it, so that calls join.
    fn calls(&mut self, selected: &Selected, lane: &Lane, samples: &[Sample], names: &[String]) {
        let (mut slices, mut open, mut now) = (Vec::<(u32, Range<u64>)>::new(), Vec::<usize>::new(), 0u64);
        for sample in samples {
            let began =
                sample.time_ns.saturating_sub(if sample.sample_type == SampleType::Cpu { sample.weight } else { 0 });
            if began > now.saturating_add(sample.weight.min(selected.profile.meta.period_ns)) {
                open.clear();
                now = began;
            }
            let (path, end) =
                (selected.calls.path(selected.calls.node(sample.stack)), now.saturating_add(sample.weight));
            let goes_on = |&(&slice, &place): &(&usize, &u32)| {
                selected.place(slices[slice].0).function == selected.place(place).function
            };
            open.truncate(open.iter().zip(&path).take_while(goes_on).count());
            open.iter().for_each(|&slice| slices[slice].1.end = end);
            for &place in &path[open.len()..] {
                open.push(slices.len());
                slices.push((place, now..end));
            }
            now = end;
        }
        let track = self.track(lane, 0, "");
        slices.into_iter().for_each(|(place, time)| self.slice(&track, "call", &names[place as usize], time));
    }

    fn finish(self) -> String {
        format!("{{\"displayTimeUnit\":\"ms\",\"traceEvents\":[{}\n]}}\n", self.events)
    }
}

pub fn of_timeline(timeline: &Timeline) -> String {
    let mut trace = Trace::default();
    trace.timeline(timeline, |_| true, 0..u64::MAX);
    trace.finish()
}

pub(crate) fn of_profile(selected: &Selected) -> Result<String, QueryError> {
    let (timeline, mut trace) = (Timeline::of(selected.combined, selected.query)?, Trace::default());
    let name = |place| {
        let site = selected.site(place);
        let details = json!({"file": site.file, "first sampled line": site.line, "inlined": site.inlined});
        format!("{},\"args\":{}", quoted(&selected.function(place).name), to_line(&details).trim_end())
    };
    let names: Vec<String> = (0..selected.calls.places.items.len() as u32).map(name).collect();
    for (thread, samples) in selected.by_thread() {
        trace.calls(selected, &timeline.lanes[thread as usize], &samples, &names);
    }
    let filter = &selected.query.filter;
    let range = filter.from_ns.unwrap_or(0)..filter.to_ns.unwrap_or(u64::MAX);
    trace.timeline(&timeline, |lane| selected.selection.has_thread(lane as u32), range);
    Ok(trace.finish())
}
