//! pprof's gzipped protocol buffer.

use crate::calls::Selected;
use prost::Message;
use scoville_pprof::proto::{Function, Label, Line, Location, Mapping, Profile, Sample, ValueType};
use scoville_profile::text::printable;
use scoville_profile::{Numbered, SampleType};

pub fn write(selected: &Selected) -> Vec<u8> {
    crate::gzip(&message(selected).encode_to_vec())
}

pub fn message(selected: &Selected) -> Profile {
    let Selected { combined, profile, calls, .. } = selected;
    let mut strings = Numbered::<String>::default();
    // pprof prints names to a terminal as they are.
    let mut string = |text: &str| u64::from(strings.id(printable(text).into_owned()));
    string("");
    let sample_types = [("samples", "count"), (selected.selection.measure.type_name(), selected.unit())]
        .map(|(name, unit)| ValueType { name: string(name), unit: string(unit) });
    let measure = &selected.selection.measure;
    let period_type = Some(ValueType { name: sample_types[1].name, unit: sample_types[1].unit });
    // Only CPU time is sampled at a fixed period.
    let period = if measure.counts(SampleType::Cpu) { profile.meta.period_ns } else { 1 };

    // Ids count from 1.
    let mut frames = Numbered::<Vec<u32>>::default();
    let sample = |((node, thread), amount): ((u32, u32), scoville_report::Amount)| {
        let places: Vec<u32> = calls.upward(node).collect();
        let real_frames = places.split_inclusive(|&place| !selected.place(place).inlined);
        let rank = combined.part_of(thread).rank.map(|rank| ("rank", rank.to_string()));
        let labels = [("thread", combined.thread_name(thread)), ("process", combined.process_name(thread))];
        Sample {
            location_id: real_frames.map(|frame| u64::from(frames.id(frame.to_vec())) + 1).collect(),
            value: [amount.samples, amount.weight].map(|value| value.try_into().unwrap_or(i64::MAX)).into(),
            label: labels
                .into_iter()
                .chain(rank)
                .map(|(key, text)| Label { key: string(key), str: string(&text), num: 0 })
                .collect(),
        }
    };
    let samples = selected.sums(|sample| sample.thread).into_iter().map(sample).collect();

    let (mut functions, mut modules) = (Numbered::default(), Numbered::default());
    let location = |(id, places): (u64, &Vec<u32>)| {
        let line = |&place: &u32| {
            let place = selected.place(place);
            Line {
                function_id: u64::from(functions.id((place.function, place.file))) + 1,
                line: place.line.unwrap_or(0).into(),
            }
        };
        let module = places.last().and_then(|&place| selected.function(place).module);
        Location {
            id,
            mapping_id: u64::from(modules.id(module)) + 1,
            address: 0,
            line: places.iter().map(line).collect(),
        }
    };
    let locations = (1..).zip(&frames.items).map(location).collect();
    let function = |(id, (function, file)): (u64, (u32, Option<u32>))| {
        let function = &profile.names.functions[function as usize];
        let path = file.map_or("", |file| &profile.names.files[file as usize].path);
        let first_line = function.line.filter(|_| function.file == file).unwrap_or(0);
        Function { id, name: string(&function.name), filename: string(path), start_line: first_line.into() }
    };
    let functions = (1..).zip(functions.items).map(function).collect();
    let mapping = |(id, module): (u64, Option<u32>)| {
        let module = module.map(|module| &profile.modules[module as usize]);
        let name = module.map(|module| module.name()).unwrap_or_default();
        let build_id: String =
            module.iter().flat_map(|module| &module.build_id).map(|byte| format!("{byte:02x}")).collect();
        Mapping { id, filename: string(&name), build_id: string(&build_id), has_functions: true }
    };
    let mappings = (1..).zip(modules.items).map(mapping).collect();
    Profile {
        sample_type: sample_types.into(),
        sample: samples,
        mapping: mappings,
        location: locations,
        function: functions,
        string_table: strings.items.into_iter().map(String::into_bytes).collect(),
        time_nanos: profile.meta.started_unix_ns,
        duration_nanos: profile.summary.duration_ns,
        period_type,
        period,
        ..Profile::default()
    }
}
