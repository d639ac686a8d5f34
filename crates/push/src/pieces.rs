//! Fits a pprof message to Pyroscope's default limits, by adding equal stacks up and cutting the rest into pieces.

use prost::Message;
use scoville_pprof::proto::{Function, Line, Location, Mapping, Profile, Sample, ValueType};
use scoville_profile::{Gap, Numbered};
use std::collections::BTreeMap;

const MOST_SAMPLES: usize = 16_000;
const MOST_FRAMES: usize = 1000;
/// The server takes a burst of 2 MB, and OTLP's form is a little larger.
const MOST_BYTES: usize = 1 << 20;
/// A server takes profiles of one series and one time for copies of each other.
const NANOSECONDS_APART: u64 = 1_000_000;

/// Each piece has only the entries that it needs. There are none for a profile with no samples.
pub fn of(mut whole: Profile) -> Vec<Profile> {
    let samples = merged_samples(&mut whole);
    let (mut parts, mut pieces): (Vec<&[Sample]>, Vec<Profile>) = (samples.chunks(MOST_SAMPLES).collect(), Vec::new());
    while let Some(part) = parts.pop() {
        let piece = piece(&whole, part);
        if piece.encoded_len() > MOST_BYTES && part.len() > 1 {
            parts.extend(part.chunks(part.len().div_ceil(2)));
        } else {
            pieces.push(Profile { time_nanos: whole.time_nanos + NANOSECONDS_APART * pieces.len() as u64, ..piece });
        }
    }
    pieces
}

/// A server makes a series of each set of labels, so those of threads are left out.
fn merged_samples(whole: &mut Profile) -> Vec<Sample> {
    let too_deep = add_location(whole, &Gap::TooDeep.name());
    let mut sums = BTreeMap::<Vec<u64>, Vec<i64>>::new();
    for Sample { mut location_id, value, .. } in std::mem::take(&mut whole.sample) {
        if location_id.len() > MOST_FRAMES {
            location_id.splice(MOST_FRAMES - 1.., [too_deep]);
        }
        let sum = sums.entry(location_id).or_insert(vec![0; value.len()]);
        sum.iter_mut().zip(value).for_each(|(sum, value)| *sum = sum.saturating_add(value));
    }
    sums.into_iter().map(|(location_id, value)| Sample { location_id, value, label: Vec::new() }).collect()
}

fn add_location(profile: &mut Profile, name: &str) -> u64 {
    let (function_id, id) = (profile.function.len() as u64 + 1, profile.location.len() as u64 + 1);
    profile.function.push(Function { id: function_id, name: profile.string_table.len() as u64, ..Function::default() });
    profile.string_table.push(name.into());
    profile.location.push(Location { id, mapping_id: 1, address: 0, line: vec![Line { function_id, line: 0 }] });
    id
}

/// In our own messages, an id is one more than its entry's index.
fn piece(whole: &Profile, samples: &[Sample]) -> Profile {
    let [mut locations, mut functions, mut mappings, mut strings] = [(); 4].map(|()| Numbered::<u64>::default());
    let renumber = |table: &mut Numbered<u64>, id: u64| u64::from(table.id(id - 1)) + 1;
    let mut string = |index: u64| u64::from(strings.id(index));
    string(0);
    let sample = |sample: &Sample| Sample {
        location_id: sample.location_id.iter().map(|&id| renumber(&mut locations, id)).collect(),
        value: sample.value.clone(),
        label: Vec::new(),
    };
    let sample = samples.iter().map(sample).collect();
    let location = |(index, id): (u64, u64)| {
        let old = &whole.location[index as usize];
        let line = |line: &Line| Line { function_id: renumber(&mut functions, line.function_id), line: line.line };
        let mapping_id = renumber(&mut mappings, old.mapping_id);
        Location { id, mapping_id, address: old.address, line: old.line.iter().map(line).collect() }
    };
    let location = locations.items.into_iter().zip(1..).map(location).collect();
    let function = |(index, id): (u64, u64)| {
        let old = &whole.function[index as usize];
        Function { id, name: string(old.name), filename: string(old.filename), start_line: old.start_line }
    };
    let function = functions.items.into_iter().zip(1..).map(function).collect();
    let mapping = |(index, id): (u64, u64)| {
        let old = &whole.mapping[index as usize];
        Mapping { id, filename: string(old.filename), build_id: string(old.build_id), has_functions: true }
    };
    let mapping = mappings.items.into_iter().zip(1..).map(mapping).collect();
    let mut value_type = |old: &ValueType| ValueType { name: string(old.name), unit: string(old.unit) };
    Profile {
        sample_type: whole.sample_type.iter().map(&mut value_type).collect(),
        period_type: whole.period_type.as_ref().map(value_type),
        sample,
        mapping,
        location,
        function,
        string_table: strings.items.into_iter().map(|index| whole.string_table[index as usize].clone()).collect(),
        duration_nanos: whole.duration_nanos,
        period: whole.period,
        ..Profile::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_huge_profile_loses_no_weight_and_every_piece_fits() {
        let mut whole =
            Profile { string_table: vec![Vec::new()], mapping: vec![Mapping::default()], ..Profile::default() };
        let ids: Vec<u64> = (0..20_000).map(|number| add_location(&mut whole, &format!("{number:0200}"))).collect();
        let sample = |location_id| Sample { location_id, value: vec![1, 10], label: Vec::new() };
        whole.sample.extend(ids.iter().chain(&ids).map(|&id| sample(vec![id, 1])).chain([sample(ids.clone())]));
        let pieces = of(whole);
        let samples = || pieces.iter().flat_map(|piece| piece.sample.iter().map(move |sample| (piece, sample)));
        assert_eq!(samples().map(|(_, sample)| sample.value[1]).sum::<i64>(), 400_010);
        assert_eq!(samples().count(), 20_001);
        assert!(pieces.iter().all(|piece| piece.sample.len() <= MOST_SAMPLES && piece.encoded_len() <= MOST_BYTES));
        assert!(pieces.is_sorted_by(|one, next| one.time_nanos < next.time_nanos));
        let (piece, deep) = samples().max_by_key(|(_, sample)| sample.location_id.len()).unwrap();
        let name = |id: u64| {
            let function = &piece.function[piece.location[id as usize - 1].line[0].function_id as usize - 1];
            String::from_utf8(piece.string_table[function.name as usize].clone()).unwrap()
        };
        assert_eq!(deep.location_id.len(), MOST_FRAMES);
        assert_eq!([7, 999].map(|depth| name(deep.location_id[depth])), [format!("{:0200}", 7), Gap::TooDeep.name()]);
    }
}
