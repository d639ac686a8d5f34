//! Adds samples to a list, at the level of detail asked for.

use crate::{AttributesId, Detail, Profile, Sample, SampleType, StackId, ThreadId};
use rustc_hash::FxHashMap;

pub struct Aggregator {
    pub detail: Detail,
    /// Where each total stands in the list.
    totals: FxHashMap<(ThreadId, StackId, SampleType, AttributesId), usize>,
}

impl Aggregator {
    pub fn new(detail: Detail) -> Self {
        Self { detail, totals: FxHashMap::default() }
    }

    /// Adds a sample that no other list has held.
    pub fn record(&mut self, profile: &mut Profile, sample: Sample) {
        match self.detail {
            Detail::Totals if sample.sample_type.is_change() => return,
            Detail::TimesButCpu if sample.sample_type.is_dense() => profile.cpu.push(sample),
            _ => {}
        }
        self.add(&mut profile.samples, sample);
    }

    pub(crate) fn add(&mut self, samples: &mut Vec<Sample>, sample: Sample) {
        let is_added_up = match self.detail {
            Detail::Totals => !sample.sample_type.is_change(),
            Detail::TimesButCpu => sample.sample_type.is_dense(),
            Detail::Times => false,
        };
        if is_added_up {
            let key = (sample.thread, sample.stack, sample.sample_type, sample.attributes);
            let index = *self.totals.entry(key).or_insert(samples.len());
            if let Some(total) = samples.get_mut(index) {
                total.weight = total.weight.saturating_add(sample.weight);
                total.count = total.count.saturating_add(sample.count);
                return;
            }
        }
        samples.push(sample);
    }
}
