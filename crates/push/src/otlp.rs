//! OTLP's profiles, as release 1.10 of <https://github.com/open-telemetry/opentelemetry-proto> numbers them.
//!
//! Entry 0 of every table is empty, so the ids of a pprof message serve as indices.

mod proto;

use crate::series::{self, Series};
use crate::{Labels, random_id};
use prost::Message;
use proto::*;
use scoville_pprof::proto as pprof;

pub const PATH: &str = "/v1development/profiles";

fn text(value: &str) -> Option<AnyValue> {
    Some(AnyValue { string_value: value.to_owned() })
}

fn table<T: Default>(entries: impl Iterator<Item = T>) -> Vec<T> {
    std::iter::once(T::default()).chain(entries).collect()
}

impl Dictionary {
    fn of(piece: &pprof::Profile) -> Self {
        let line = |line: &pprof::Line| Line { function_index: line.function_id, line: line.line };
        let location =
            |it: &pprof::Location| Location { mapping_index: it.mapping_id, lines: it.line.iter().map(line).collect() };
        let function =
            |it: &pprof::Function| Function { name: it.name, filename: it.filename, start_line: it.start_line };
        let mut dictionary = Self {
            mapping_table: vec![Mapping::default()],
            location_table: table(piece.location.iter().map(location)),
            function_table: table(piece.function.iter().map(function)),
            link_table: vec![Link { trace_id: vec![0; 16], span_id: vec![0; 8] }],
            string_table: piece.string_table.iter().map(|bytes| String::from_utf8_lossy(bytes).into_owned()).collect(),
            attribute_table: vec![Attribute::default()],
            stack_table: table(
                piece.sample.iter().map(|sample| Stack { location_indices: sample.location_id.clone() }),
            ),
        };
        let key = dictionary.string("process.executable.build_id.gnu");
        for mapping in &piece.mapping {
            let has_id = mapping.build_id != 0;
            let attribute_indices = Vec::from_iter(has_id.then_some(dictionary.attribute_table.len() as u64));
            let value = text(&dictionary.string_table[mapping.build_id as usize]);
            dictionary.attribute_table.extend(has_id.then_some(Attribute { key, value }));
            dictionary.mapping_table.push(Mapping { filename: mapping.filename, attribute_indices });
        }
        dictionary
    }

    fn string(&mut self, text: &str) -> u64 {
        let known = self.string_table.iter().position(|known| known == text);
        self.string_table.extend(known.is_none().then(|| text.to_owned()));
        known.unwrap_or(self.string_table.len() - 1) as u64
    }

    fn value_type(&mut self, name: &str, unit: &str) -> Option<ValueType> {
        Some(ValueType { name: self.string(name), unit: self.string(unit) })
    }
}

pub fn request(piece: &pprof::Profile, series: Series, labels: &Labels) -> Vec<u8> {
    let mut dictionary = Dictionary::of(piece);
    // Pyroscope knows CPU time only as a count of periods, and waiting only with no period.
    let (sample_type, period_type, period) = match series {
        series::CPU => {
            (dictionary.value_type("samples", "count"), dictionary.value_type("cpu", series.unit), piece.period)
        }
        series::WAIT => (dictionary.value_type(series.weight, series.unit), None, 0),
        _ => (dictionary.value_type(series.weight, series.unit), dictionary.value_type(series.name, series.unit), 1),
    };
    let (step, mut owed) = (i128::from(period.max(1)), 0);
    let sample = |(sample, stack_index): (&pprof::Sample, u64)| {
        // What is less than a period goes to the next stack, so the total stays right.
        owed += i128::from(sample.value.last().copied().unwrap_or(0));
        let count = (owed + step / 2) / step;
        owed -= count * step;
        (count > 0).then(|| Sample { stack_index, values: vec![count as i64] })
    };
    let profile = Profile {
        sample_type,
        samples: piece.sample.iter().zip(1..).filter_map(sample).collect(),
        time_unix_nano: piece.time_nanos,
        duration_nano: piece.duration_nanos,
        period_type,
        period,
        profile_id: random_id().into(),
    };
    let scope = Some(Scope { name: "scoville".to_owned(), version: env!("CARGO_PKG_VERSION").to_owned() });
    let attributes = labels.iter().map(|(key, value)| KeyValue { key: key.clone(), value: text(value) }).collect();
    let scope_profiles = vec![ScopeProfiles { scope, profiles: vec![profile] }];
    let resource_profiles = vec![ResourceProfiles { resource: Some(Resource { attributes }), scope_profiles }];
    scoville_export::gzip(&Request { resource_profiles, dictionary: Some(dictionary) }.encode_to_vec())
}

/// Why the server has refused a profile, where its answer says so under a status of success.
pub fn refusal(answer: &[u8]) -> Option<String> {
    let partial = Response::decode(answer).ok()?.partial_success?;
    (partial.rejected_profiles > 0).then_some(partial.error_message)
}
