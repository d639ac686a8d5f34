//! pprof's gzipped protocol buffer. The tags are those of its `profile.proto`.

use crate::calls::Selected;
use prost::Message;
use scoville_profile::Numbered;
use scoville_profile::text::printable;

#[derive(Message)]
struct Profile {
    #[prost(message, repeated, tag = "1")]
    sample_types: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
    #[prost(message, repeated, tag = "3")]
    mappings: Vec<Mapping>,
    #[prost(message, repeated, tag = "4")]
    locations: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    functions: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    strings: Vec<String>,
    #[prost(uint64, tag = "9")]
    time_ns: u64,
    #[prost(uint64, tag = "10")]
    duration_ns: u64,
}

#[derive(Message)]
struct ValueType {
    #[prost(uint32, tag = "1")]
    name: u32,
    #[prost(uint32, tag = "2")]
    unit: u32,
}

#[derive(Message)]
struct Sample {
    #[prost(uint32, repeated, tag = "1")]
    locations: Vec<u32>,
    #[prost(uint64, repeated, tag = "2")]
    values: Vec<u64>,
    #[prost(message, repeated, tag = "3")]
    labels: Vec<Label>,
}

#[derive(Message)]
struct Label {
    #[prost(uint32, tag = "1")]
    key: u32,
    #[prost(uint32, tag = "2")]
    text: u32,
}

#[derive(Message)]
struct Mapping {
    #[prost(uint32, tag = "1")]
    id: u32,
    #[prost(uint32, tag = "5")]
    file: u32,
    /// Keeps pprof from looking for the binary.
    #[prost(bool, tag = "7")]
    has_functions: bool,
}

#[derive(Message)]
struct Location {
    #[prost(uint32, tag = "1")]
    id: u32,
    #[prost(uint32, tag = "2")]
    mapping: u32,
    /// Innermost first; all but the last are inlined.
    #[prost(message, repeated, tag = "4")]
    lines: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint32, tag = "1")]
    function: u32,
    #[prost(uint32, tag = "2")]
    number: u32,
}

#[derive(Message)]
struct Function {
    #[prost(uint32, tag = "1")]
    id: u32,
    #[prost(uint32, tag = "2")]
    name: u32,
    #[prost(uint32, tag = "4")]
    file: u32,
    #[prost(uint32, tag = "5")]
    first_line: u32,
}

pub fn write(selected: &Selected) -> Vec<u8> {
    let Selected { combined, profile, calls, .. } = selected;
    let mut strings = Numbered::<String>::default();
    // pprof prints names to a terminal as they are.
    let mut string = |text: &str| strings.id(printable(text).into_owned());
    string("");
    let sample_types = [("samples", "count"), (selected.selection.measure.type_name(), selected.unit())]
        .map(|(name, unit)| ValueType { name: string(name), unit: string(unit) });

    // Ids count from 1.
    let mut frames = Numbered::<Vec<u32>>::default();
    let sample = |((node, thread), amount): ((u32, u32), scoville_report::Amount)| {
        let places: Vec<u32> = calls.upward(node).collect();
        let real_frames = places.split_inclusive(|&place| !selected.place(place).inlined);
        let rank = combined.part_of(thread).rank.map(|rank| ("rank", rank.to_string()));
        let labels = [("thread", combined.thread_name(thread)), ("process", combined.process_name(thread))];
        Sample {
            locations: real_frames.map(|frame| frames.id(frame.to_vec()) + 1).collect(),
            values: vec![amount.samples, amount.weight],
            labels: labels
                .into_iter()
                .chain(rank)
                .map(|(key, text)| Label { key: string(key), text: string(&text) })
                .collect(),
        }
    };
    let samples = selected.sums(|sample| sample.thread).into_iter().map(sample).collect();

    let (mut functions, mut modules) = (Numbered::default(), Numbered::default());
    let location = |(id, places): (u32, &Vec<u32>)| {
        let line = |&place: &u32| {
            let place = selected.place(place);
            Line { function: functions.id((place.function, place.file)) + 1, number: place.line.unwrap_or(0) }
        };
        let module = places.last().and_then(|&place| selected.function(place).module);
        Location { id, mapping: modules.id(module) + 1, lines: places.iter().map(line).collect() }
    };
    let locations = (1..).zip(&frames.items).map(location).collect();
    let function = |(id, (function, file)): (u32, (u32, Option<u32>))| {
        let function = &profile.names.functions[function as usize];
        let path = file.map_or("", |file| &profile.names.files[file as usize].path);
        let first_line = function.line.filter(|_| function.file == file).unwrap_or(0);
        Function { id, name: string(&function.name), file: string(path), first_line }
    };
    let functions = (1..).zip(functions.items).map(function).collect();
    let mapping = |(id, module): (u32, Option<u32>)| {
        let name = module.map(|module| profile.modules[module as usize].name());
        Mapping { id, file: string(&name.unwrap_or_default()), has_functions: true }
    };
    let mappings = (1..).zip(modules.items).map(mapping).collect();
    let message = Profile {
        sample_types: sample_types.into(),
        samples,
        mappings,
        locations,
        functions,
        strings: strings.items,
        time_ns: profile.meta.started_unix_ns,
        duration_ns: profile.summary.duration_ns,
    };
    crate::gzip(&message.encode_to_vec())
}
