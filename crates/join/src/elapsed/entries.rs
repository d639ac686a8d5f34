//! Writes stretches of the critical path as samples.

use super::waiters::Waiters;
use crate::output::Output;
use scoville_profile::{Company, EMPTY_STACK, Label, NO_ATTRIBUTES, Sample, SampleType, StackId, ThreadId, Wait};
use std::ops::Range;

/// What stands for some stretches.
#[derive(Clone, Copy)]
pub struct Entry {
    pub thread: ThreadId,
    pub stack: StackId,
    pub count: u32,
    pub company: Option<Company>,
    /// For a thread that was blocked.
    pub wait: Option<Wait>,
}

impl Entry {
    pub fn labelled(thread: ThreadId, label: Label, output: &mut Output) -> Self {
        Self { thread, stack: output.tree.label(EMPTY_STACK, label), count: 0, company: None, wait: None }
    }
}

#[derive(Default)]
pub struct Entries {
    pub waiters: Waiters,
    /// The next may go on where it ends.
    latest: Option<Sample>,
}

impl Entries {
    /// The same, under the line that was waiting for it.
    pub fn add_awaited(&mut self, entry: Entry, stretches: Vec<Range<u64>>, output: &mut Output) {
        let Some(last) = stretches.last().filter(|_| entry.company != Some(Company::Shared)) else {
            return self.add(entry, stretches, output);
        };
        let stack = self.waiters.above(entry.thread, entry.stack, last.start.midpoint(last.end), output);
        self.add(Entry { stack, ..entry }, stretches, output);
    }

    pub fn add(&mut self, entry: Entry, stretches: impl IntoIterator<Item = Range<u64>>, output: &mut Output) {
        let Entry { thread, stack, mut count, company, wait } = entry;
        for Range { start: time_ns, end } in stretches {
            let (reason, target) = wait.map_or((None, NO_ATTRIBUTES), |wait| (wait.reason, wait.target));
            let attributes = output.tree.attributes_of_path(reason, target, company);
            let sample_type = if wait.is_some() { SampleType::ElapsedBlocked } else { SampleType::Elapsed };
            let count = std::mem::take(&mut count);
            let sample = Sample { time_ns, weight: end - time_ns, thread, stack, count, sample_type, attributes };
            match &mut self.latest {
                Some(latest)
                    if Sample { time_ns: latest.time_ns + latest.weight, weight: sample.weight, count, ..*latest }
                        == sample =>
                {
                    latest.weight += sample.weight;
                    latest.count = latest.count.saturating_add(count);
                }
                latest => latest.replace(sample).into_iter().for_each(|earlier| output.add(earlier)),
            }
        }
    }

    pub fn finish(self, output: &mut Output) {
        self.latest.into_iter().for_each(|sample| output.add(sample));
    }
}
