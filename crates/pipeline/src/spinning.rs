//! Says which library's spinning took a real share of the CPU time.

use crate::libraries::Libraries;
use scoville_profile::{Builder, Finding, ModuleId, SampleType};
use std::collections::BTreeMap;

const LARGE_SHARE: f64 = 0.1;
/// A library may spin for this long as it starts, whatever the program does.
const LEAST_NS: u64 = 100_000_000;

/// By library, the CPU time of the samples that spun in it.
#[derive(Default)]
pub struct Spinning(BTreeMap<ModuleId, u64>);

impl Spinning {
    pub fn add(&mut self, module: ModuleId, weight_ns: u64) {
        let sum = self.0.entry(module).or_default();
        *sum = sum.saturating_add(weight_ns);
    }

    pub fn finish(self, libraries: &Libraries, builder: &mut Builder) {
        let profile = builder.profile();
        let cpu = profile.observed.iter().filter(|total| total.sample_type == SampleType::Cpu);
        let total_ns: f64 = cpu.map(|total| total.weight as f64).sum();
        let mut by_name = BTreeMap::<_, f64>::new();
        for (&module, &weight_ns) in &self.0 {
            let library =
                libraries.get(module).and_then(|library| Some((library.name, library.spinning.as_ref()?.fix)));
            *by_name.entry(library).or_default() += weight_ns as f64;
        }
        for (library, weight_ns) in by_name {
            let share = weight_ns / total_ns.max(1.0);
            if let Some((name, fix)) = library.filter(|_| share >= LARGE_SHARE && weight_ns >= LEAST_NS as f64) {
                let message =
                    format!("{:.0}% of the CPU time is no work: threads spin in {name} as they wait.", share * 100.0);
                builder.add_finding(Finding::new("spin-waiting", message).with_fix(fix));
            }
        }
    }
}
