//! The answer on one screen: what the run cost, where, and why.

mod beside;
mod busiest;
mod findings;
mod lines;
mod outside;
mod rows;
mod screen;

pub use screen::Screen;

use crate::caveats::MOSTLY_IDLE;
use crate::text::{bytes, duration};
use crate::{MeasureName, Query};
use rustc_hash::FxHashMap;
use scoville_profile::{CounterKind, Finding, Profile, SampleType};

/// Such as `1.92 s wall, 1.80 s CPU, 0.9 cores used, about 212.0MiB peak memory`. It is of the whole run.
pub fn costs(profile: &Profile) -> String {
    let wall_ns = profile.summary.duration_ns;
    let cpu = profile.samples.iter().filter(|sample| sample.sample_type == SampleType::Cpu);
    let cpu_ns = cpu.fold(0, |sum, sample| sample.weight.saturating_add(sum));
    let parts = [
        (wall_ns > 0).then(|| format!("{} wall", duration(wall_ns))),
        (!profile.meta.lacks_cpu).then(|| format!("{} CPU", duration(cpu_ns))),
        (wall_ns > 0 && !profile.meta.lacks_cpu).then(|| format!("{:.1} cores used", cpu_ns as f64 / wall_ns as f64)),
        peak_resident(profile).map(|peak| format!("about {} peak memory", bytes(peak))),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
}

/// Of all processes together.
fn peak_resident(profile: &Profile) -> Option<u64> {
    let (mut levels, mut sum, mut peak) = (FxHashMap::default(), 0u64, 0);
    for moment in profile.counters.chunk_by(|a, b| a.time_ns == b.time_ns) {
        for reading in moment.iter().filter(|counter| counter.kind() == CounterKind::ResidentBytes) {
            let before = levels.insert(reading.pid, reading.value).unwrap_or(0);
            sum = sum.saturating_sub(before).saturating_add(reading.value);
        }
        peak = peak.max(sum);
    }
    (peak > 0).then_some(peak)
}

/// Unless a measure is named, a summary is of elapsed time. A thread or a process that is off the critical path has none.
pub fn leading(profile: &Profile, query: &Query) -> Query {
    let elapsed = (profile.meta.has_elapsed && query.filter.has_all_threads()).then_some(MeasureName::Elapsed);
    Query { measure: query.measure.clone().or(elapsed), ..query.clone() }
}

pub fn of_cpu(query: &Query) -> Query {
    Query { measure: Some(MeasureName::Cpu), ..query.clone() }
}

/// Those about samples are made for CPU time. Rows of elapsed time already say that a program waited.
pub fn findings_of_elapsed(mut own: Vec<Finding>, of_cpu: Vec<Finding>) -> Vec<Finding> {
    own.retain(|finding| of_cpu.iter().all(|known| known.code != finding.code));
    of_cpu.into_iter().filter(|finding| finding.code != MOSTLY_IDLE).chain(own).collect()
}
