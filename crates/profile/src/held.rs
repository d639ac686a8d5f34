//! What each stack held at a given time, from the samples that say how that changed.

use crate::{Finding, HEAP_STILL_IN_USE, Profile, Sample, SampleType, StackId, ThreadId};
use rustc_hash::{FxHashMap, FxHashSet};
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

/// The changes of each process, in order of time.
pub fn histories(profile: &Profile) -> BTreeMap<ThreadId, Vec<Sample>> {
    let (processes, mut histories) = (processes(profile), BTreeMap::<_, Vec<_>>::new());
    for &sample in profile.samples.iter().filter(|sample| sample.sample_type.is_change()) {
        histories.entry(processes[sample.thread as usize]).or_default().push(sample);
    }
    histories.values_mut().for_each(|history| history.sort_by_key(|change| change.time_ns));
    histories
}

fn signed(change: &Sample, amount: u64) -> i128 {
    if change.sample_type == SampleType::Gained { amount.into() } else { -i128::from(amount) }
}

/// How many of these changes lead to the highest level, if at least `fewest` have happened.
pub fn changes_to_peak(changes: &[Sample], fewest: usize) -> usize {
    let (mut count, mut level, mut best) = (fewest, 0, (0, fewest));
    for moment in changes[fewest..].chunk_by(|a, b| a.time_ns == b.time_ns) {
        count += moment.len();
        level += moment.iter().map(|change| signed(change, change.weight)).sum::<i128>();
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

/// What each process held when its heap was largest within a range of time.
pub fn peak_within(profile: &Profile, range: Range<u64>) -> Vec<Sample> {
    if range.start > profile.summary.duration_ns {
        return Vec::new();
    }
    histories(profile).values().flat_map(|history| peak_of(history, &range)).collect()
}

/// A process's peak and its never-freed blocks are written at its end. Works them out where the file ends before that.
pub(crate) fn recover(profile: &mut Profile) {
    let processes = processes(profile);
    let peaks = profile.samples.iter().filter(|sample| sample.sample_type == SampleType::AtPeak);
    let ended: FxHashSet<ThreadId> = peaks.map(|sample| processes[sample.thread as usize]).collect();
    let (count, end_ns) = (profile.samples.len(), profile.summary.duration_ns);
    for (_, history) in histories(profile).iter().filter(|(process, _)| !ended.contains(process)) {
        profile.samples.extend(peak_of(history, &(0..u64::MAX)));
        profile.samples.extend(sum(history, SampleType::NeverFreed, end_ns));
    }
    if profile.samples.len() > count {
        let message = "The file ends before the program does, so never-freed bytes are those still in use then.";
        profile.findings.push(Finding::new(HEAP_STILL_IN_USE, message));
    }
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
