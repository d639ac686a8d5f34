//! The Firefox Profiler's processed format. It upgrades older versions itself, so this one stays valid.

use crate::calls::{Node, Selected};
use scoville_profile::{CounterKind, Numbered, Sample, SpanKind, ThreadId, Unit};
use scoville_report::json::{Each, With, to_line};
use serde_json::{Value, json};
use std::collections::BTreeMap;

const PROCESSED_VERSION: u32 = 49;
const GECKO_VERSION: u32 = 27;

/// Frames are coloured by language. The first category is for all the others.
fn categories() -> Vec<(&'static str, &'static str)> {
    let languages =
        scoville_runtimes::languages().filter_map(|language| Some((language.name, language.colour?.firefox)));
    [("Other", "grey")].into_iter().chain(languages).chain([("kernel", "lightblue")]).collect()
}

fn milliseconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e6
}

fn column<T, V: Into<Value>>(rows: &[T], cell: impl FnMut(&T) -> V) -> Value {
    rows.iter().map(cell).collect()
}

/// A table stored as columns. Those named in `empty` hold only nulls.
fn table<const N: usize>(length: usize, columns: [(&str, Value); N], empty: &[&str]) -> Value {
    let empty = empty.iter().map(|&name| (name, Value::Array(vec![Value::Null; length])));
    columns.into_iter().chain(empty).chain([("length", length.into())]).collect()
}

/// A frame: a place, and how many inlined calls lie between it and a real frame.
type Frame = (u32, u32);

/// The part of the call tree that one thread's samples use. Returns each sample's stack too.
fn own_stacks(selected: &Selected, samples: &[Sample], frames: &mut Numbered<Frame>) -> (Vec<Node>, Vec<u32>) {
    let (mut stacks, mut known) = (Numbered::default(), rustc_hash::FxHashMap::default());
    let stack_of = |sample: &Sample| {
        *known.entry(sample.stack).or_insert_with(|| {
            let mut depth = 0;
            let path = selected.calls.path(selected.calls.node(sample.stack));
            let leaf = path.into_iter().fold(None, |parent, place| {
                depth = if selected.place(place).inlined { depth + 1 } else { 0 };
                Some(stacks.id(Node { parent, place: frames.id((place, depth)) }))
            });
            leaf.unwrap_or_default()
        })
    };
    let of_samples = samples.iter().map(stack_of).collect();
    (stacks.items, of_samples)
}

#[derive(serde::Serialize)]
#[serde(rename_all = "camelCase")]
struct Samples {
    stack: Vec<u32>,
    time: Vec<f64>,
    weight: Vec<f64>,
    weight_type: &'static str,
    length: usize,
}

fn thread(selected: &Selected, id: ThreadId, samples: &[Sample]) -> With<Samples> {
    let Selected { combined, profile, .. } = selected;
    let (mut strings, mut frames, mut functions) =
        (Numbered::<&str>::default(), Numbered::default(), Numbered::default());
    let (stacks, sample_stacks) = own_stacks(selected, samples, &mut frames);
    let frames = frames.items;
    let categories = categories();
    let category =
        |&(place, _): &Frame| categories.iter().position(|one| one.0 == selected.function(place).language).unwrap_or(0);
    let frame_columns = [
        (
            "func",
            column(&frames, |&(place, _)| functions.id((selected.place(place).function, selected.place(place).file))),
        ),
        ("line", column(&frames, |&(place, _)| selected.place(place).line)),
        ("inlineDepth", column(&frames, |&(_, depth)| depth)),
        ("category", column(&frames, category)),
        ("subcategory", column(&frames, |_| 0)),
        ("address", column(&frames, |_| -1)),
    ];
    let (functions, names) = (functions.items, &profile.names);
    let function_columns = [
        ("name", column(&functions, |&(function, _)| strings.id(&names.functions[function as usize].name))),
        ("fileName", column(&functions, |&(_, file)| file.map(|file| strings.id(&names.files[file as usize].path)))),
        ("lineNumber", column(&functions, |&(function, _)| names.functions[function as usize].line)),
        ("isJS", column(&functions, |_| false)),
        ("relevantForJS", column(&functions, |_| false)),
        ("resource", column(&functions, |_| -1)),
    ];
    let stack_columns = [
        ("prefix", column(&stacks, |stack| stack.parent)),
        ("frame", column(&stacks, |stack| stack.place)),
        ("category", column(&stacks, |stack| category(&frames[stack.place as usize]))),
        ("subcategory", column(&stacks, |_| 0)),
    ];
    let (weight_type, scale) = match selected.selection.measure.unit {
        Unit::Nanoseconds => ("tracing-ms", 1e6),
        Unit::Bytes => ("bytes", 1.0),
        Unit::Count => ("samples", 1.0),
    };
    let samples = Samples {
        stack: sample_stacks,
        time: samples.iter().map(|sample| milliseconds(sample.time_ns)).collect(),
        weight: samples.iter().map(|sample| sample.weight as f64 / scale).collect(),
        weight_type,
        length: samples.len(),
    };
    let spans: Vec<_> =
        profile.spans.iter().filter(|span| span.thread == id && span.kind() != SpanKind::Bytes).collect();
    let interval_phase = 1;
    let marker_columns = [
        ("name", column(&spans, |span| strings.id(&profile.span_names[span.name as usize]))),
        ("startTime", column(&spans, |span| milliseconds(span.start_ns))),
        ("endTime", column(&spans, |span| milliseconds(span.start_ns + span.duration_ns))),
        ("phase", column(&spans, |_| interval_phase)),
        ("category", column(&spans, |_| 0)),
    ];
    let (recorded, (pid, tid)) = (&profile.threads[id as usize], combined.distinct_ids(id));
    let mut thread = json!({
        "name": recorded.name, "processName": combined.process_name(id), "processType": "default",
        "pid": pid.to_string(), "tid": tid, "isMainThread": pid == tid,
        "processStartupTime": 0, "processShutdownTime": null, "pausedRanges": [],
        "registerTime": milliseconds(recorded.start_ns), "unregisterTime": recorded.end_ns.map(milliseconds),
        "resourceTable": table(0, [], &["lib", "name", "host", "type"]),
        "nativeSymbols": table(0, [], &["libIndex", "address", "name", "functionSize"]),
        "stringArray": strings.items,
    });
    thread["frameTable"] =
        table(frames.len(), frame_columns, &["nativeSymbol", "innerWindowID", "implementation", "column"]);
    thread["funcTable"] = table(functions.len(), function_columns, &["columnNumber"]);
    thread["stackTable"] = table(stacks.len(), stack_columns, &[]);
    thread["markers"] = table(spans.len(), marker_columns, &["data"]);
    With(thread, "samples", Some(samples))
}

/// Resident memory, one track per process, as changes.
fn counters(selected: &Selected, threads: &[ThreadId]) -> Value {
    let Selected { combined, profile, .. } = selected;
    let mut processes = BTreeMap::new();
    for (index, &id) in threads.iter().enumerate() {
        processes.entry(combined.distinct_ids(id).0).or_insert((index, id));
    }
    let track = |(pid, (index, id)): (u64, (usize, ThreadId))| {
        let wanted = (profile.threads[id as usize].pid, CounterKind::ResidentBytes as i32);
        let readings = profile.counters[combined.part_of(id).counters.clone()].iter();
        let readings: Vec<_> = readings.filter(|reading| (reading.pid, reading.kind) == wanted).collect();
        let mut level = 0.0;
        let columns = [
            ("time", column(&readings, |reading| milliseconds(reading.time_ns))),
            (
                "count",
                column(&readings, |reading| reading.value as f64 - std::mem::replace(&mut level, reading.value as f64)),
            ),
        ];
        (!readings.is_empty()).then(|| {
            json!({"name": "resident", "category": "Memory", "description": "Resident memory", "pid": pid.to_string(),
                   "mainThreadIndex": index, "samples": table(readings.len(), columns, &[])})
        })
    };
    processes.into_iter().filter_map(track).collect()
}

pub fn write(selected: &Selected) -> String {
    let (meta, threads) = (&selected.profile.meta, selected.by_thread());
    let categories =
        categories().into_iter().map(|(name, color)| json!({"name": name, "color": color, "subcategories": ["Other"]}));
    let file = json!({
        "meta": {
            "version": GECKO_VERSION, "preprocessedProfileVersion": PROCESSED_VERSION,
            "product": selected.combined.title(), "interval": milliseconds(meta.period_ns.max(1)),
            "startTime": milliseconds(meta.started_unix_ns), "processType": 0, "stackwalk": 1,
            "symbolicated": true, "usesOnlyOneStackType": true, "sourceCodeIsNotOnSearchfox": true,
            "categories": categories.collect::<Value>(), "markerSchema": [],
        },
        "libs": [],
        "counters": counters(selected, &threads.keys().copied().collect::<Vec<_>>()),
    });
    to_line(&With(file, "threads", Some(Each(|| threads.iter().map(|(&id, samples)| thread(selected, id, samples))))))
}
