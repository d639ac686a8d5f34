//! What a server calls each measure.

use scoville_report::MeasureName;

#[derive(Clone, Copy, PartialEq)]
pub struct Series {
    pub name: &'static str,
    /// The sample types of the count and of the weight. A server would show a count of sampled stacks as one of objects
    /// or of contentions, so those series have none.
    pub count: Option<&'static str>,
    pub weight: &'static str,
    pub unit: &'static str,
}

pub const CPU: Series = of_time("process_cpu", "samples", "cpu");
pub const WAIT: Series = of_time("off_cpu", "waits", "off_cpu");

const fn of_time(name: &'static str, count: &'static str, weight: &'static str) -> Series {
    Series { name, count: Some(count), weight, unit: "nanoseconds" }
}

const fn of_memory(weight: &'static str) -> Series {
    Series { name: "memory", count: None, weight, unit: "bytes" }
}

/// Only an imported file has other events.
pub fn of(measure: &MeasureName) -> Option<Series> {
    Some(match measure {
        MeasureName::Cpu => CPU,
        MeasureName::Wait => WAIT,
        MeasureName::Wall => of_time("wall", "samples", "wall"),
        MeasureName::Await => of_time("await", "awaits", "await"),
        MeasureName::Blocking => Series { count: None, ..of_time("mutex", "", "delay") },
        MeasureName::Alloc => of_memory("alloc_space"),
        MeasureName::Peak => of_memory("inuse_space"),
        MeasureName::Leak => of_memory("leaked_space"),
        MeasureName::Touched => of_memory("touched_space"),
        MeasureName::Elapsed | MeasureName::Event(_) => return None,
    })
}
