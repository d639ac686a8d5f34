//! The message of <https://github.com/grafana/pyroscope/blob/main/api/push/v1/push.proto>.

use crate::series::Series;
use crate::{Labels, random_id};
use prost::Message;
use scoville_pprof::proto::{Profile, ValueType};

pub const PATH: &str = "/push.v1.PusherService/Push";

#[derive(Message)]
struct PushRequest {
    #[prost(message, repeated, tag = "1")]
    series: Vec<RawProfileSeries>,
}

#[derive(Message)]
struct RawProfileSeries {
    #[prost(message, repeated, tag = "1")]
    labels: Vec<LabelPair>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<RawSample>,
}

#[derive(Message)]
struct LabelPair {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    value: String,
}

#[derive(Message)]
struct RawSample {
    #[prost(bytes = "vec", tag = "1")]
    raw_profile: Vec<u8>,
    /// A UUID.
    #[prost(string, tag = "2")]
    id: String,
}

fn uuid() -> String {
    let hex = format!("{:032x}", u128::from_be_bytes(random_id()));
    format!("{}-{}-4{}-8{}-{}", &hex[..8], &hex[8..12], &hex[13..16], &hex[17..20], &hex[20..])
}

pub fn request(mut profile: Profile, series: Series, labels: &Labels) -> Vec<u8> {
    let mut value_type = |name: &str, unit: &str| {
        let first = profile.string_table.len() as u64;
        profile.string_table.extend([name.into(), unit.into()]);
        ValueType { name: first, unit: first + 1 }
    };
    let count = series.count.map(|count| value_type(count, "count"));
    profile.sample_type = count.into_iter().chain([value_type(series.weight, series.unit)]).collect();
    // These make the names that Grafana knows.
    profile.period_type = Some(match series.name {
        "memory" => value_type("space", "bytes"),
        "mutex" => value_type("contentions", "count"),
        _ => value_type(series.weight, series.unit),
    });
    for sample in profile.sample.iter_mut().filter(|_| series.count.is_none()) {
        sample.value.remove(0);
    }
    // Without `__delta__`, the server takes allocations for running totals.
    let own = [("__delta__", "false"), ("__name__", series.name)];
    let labels = own.into_iter().chain(labels.iter().map(|(name, value)| (&**name, &**value)));
    let labels = labels.map(|(name, value)| LabelPair { name: name.to_owned(), value: value.to_owned() }).collect();
    let samples = vec![RawSample { raw_profile: scoville_export::gzip(&profile.encode_to_vec()), id: uuid() }];
    PushRequest { series: vec![RawProfileSeries { labels, samples }] }.encode_to_vec()
}
