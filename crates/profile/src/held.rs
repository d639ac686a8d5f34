//! What each stack held at a given time, from the samples that say how that changed.

use crate::{Finding, HEAP_STILL_IN_USE, Profile, Sample, SampleType, StackId, ThreadId};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::ops::Range;

/// By thread, the main thread of its process. Profiles that were added up may have used one process id twice.
pub fn processes(profile: &Profile) -> Vec<ThreadId> {
    let mut main_threads = FxHashMap::default();
    let process = |(thread, id): (&crate::Thread, ThreadId)| {
        if thread.tid == thread.pid {
            main_threads.insert(thread.pid, id);
        }
        *main_threads.entry(thread.pid).or_insert(id)
    };
    profile.threads.iter().zip(0..).map(process).collect()
}

/// The changes on some threads, in order of time.
pub fn history(profile: &Profile, has_thread: impl Fn(ThreadId) -> bool) -> Vec<Sample> {
    let is_wanted = |sample: &&Sample| sample.sample_type.is_change() && has_thread(sample.thread);
    let mut history: Vec<Sample> = profile.samples.iter().filter(is_wanted).copied().collect();
    history.sort_by_key(|change| change.time_ns);
    history
}

/// By how much a moment's changes raise the level.
pub fn rise(changes: &[Sample]) -> i128 {
    changes.iter().map(|change| signed(change, change.weight)).sum()
}

fn signed(change: &Sample, amount: u64) -> i128 {
    if change.sample_type == SampleType::Gained { amount.into() } else { -i128::from(amount) }
}

/// How many of these changes lead to the highest level, if at least `fewest` have happened.
pub fn changes_to_peak(changes: &[Sample], fewest: usize) -> usize {
    let (mut count, mut level, mut best) = (fewest, 0, (0, fewest));
    for moment in changes[fewest..].chunk_by(|a, b| a.time_ns == b.time_ns) {
        count += moment.len();
        level += rise(moment);
        if level > best.0 {
            best = (level, count);
        }
    }
    best.1
}

/// What is held after these changes, as samples of one type and time.
fn sum(changes: &[Sample], sample_type: SampleType, time_ns: u64) -> impl Iterator<Item = Sample> {
    let mut sums = BTreeMap::<(ThreadId, StackId), (i128, i128)>::new();
    for change in changes {
        let (bytes, blocks) = sums.entry((change.thread, change.stack)).or_default();
        *bytes += signed(change, change.weight);
        *blocks += signed(change, change.count.into());
    }
    sums.into_iter().filter(|(_, (bytes, _))| *bytes > 0).map(move |((thread, stack), (bytes, blocks))| {
        let (weight, count) = (bytes.min((crate::MAX_AMOUNT - 1).into()) as u64, blocks.try_into().unwrap_or(0));
        Sample { time_ns, weight, thread, stack, count, sample_type, attributes: crate::NO_ATTRIBUTES }
    })
}

fn peak_of(history: &[Sample], range: &Range<u64>) -> impl Iterator<Item = Sample> {
    let history = &history[..history.partition_point(|change| change.time_ns < range.end)];
    let changes = &history[..changes_to_peak(history, history.partition_point(|change| change.time_ns <= range.start))];
    sum(changes, SampleType::AtPeak, changes.last().map_or(0, |last| last.time_ns).max(range.start))
}

/// What some processes held when their heaps together were largest within a range of time.
pub fn peak_within(profile: &Profile, range: Range<u64>, has_thread: impl Fn(ThreadId) -> bool) -> Vec<Sample> {
    if range.start > profile.summary.duration_ns {
        return Vec::new();
    }
    peak_of(&history(profile, has_thread), &range).collect()
}

/// Format 2 wrote the peak and the never-freed blocks at the end. Works them out where such a file ends before that.
pub(crate) fn recover(profile: &mut Profile) {
    let history = history(profile, |_| true);
    if history.is_empty() || profile.samples.iter().any(|sample| sample.sample_type == SampleType::AtPeak) {
        return;
    }
    profile.samples.extend(peak_of(&history, &(0..u64::MAX)));
    profile.samples.extend(sum(&history, SampleType::NeverFreed, profile.summary.duration_ns));
    profile.findings.push(ends_before_the_program());
}

pub fn ends_before_the_program() -> Finding {
    let message = "The file ends before the program does, so never-freed bytes are those still in use then.";
    Finding::new(HEAP_STILL_IN_USE, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_peak_of_a_range_may_have_been_reached_before_it() {
        let change = |(time_ns, stack, bytes): (u64, StackId, i64)| {
            let sample_type = if bytes > 0 { SampleType::Gained } else { SampleType::Released };
            Sample { time_ns, weight: bytes.unsigned_abs(), thread: 0, stack, count: 1, sample_type, attributes: 0 }
        };
        let history = [(10, 1, 64), (20, 2, 8), (20, 1, -64), (30, 3, 4), (40, 2, -8), (40, 3, -4)].map(change);
        let peak = |range| peak_of(&history, &range).map(|held| (held.stack, held.weight)).collect::<Vec<_>>();
        assert_eq!(peak(0..10), []);
        assert_eq!(peak(0..99), [(1, 64)]);
        assert_eq!(peak(12..18), [(1, 64)]);
        assert_eq!(peak(20..99), [(2, 8), (3, 4)]);
        assert_eq!(peak(40..99), []);
    }
}
