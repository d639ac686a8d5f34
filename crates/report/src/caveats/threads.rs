//! Findings about work on other threads, tasks and locks.

use crate::phases::{self, SPINNING};
use crate::text::duration;
use crate::{Amount, Measure, MeasureName, Query, Selection, Total};
use scoville_profile::phase::EXIT;
use scoville_profile::{
    Company, Finding, Frame, Label, Link, PATH, Profile, Sample, SampleType, StackId, Thread, Unit, WAIT, WaitReason,
};

/// A smaller share changes no ranking.
const REAL_PERCENT: f64 = 5.0;

pub fn findings(
    profile: &Profile,
    query: &Query,
    measure: &Measure,
    total: &Total,
    amounts: &[(StackId, Amount)],
) -> Vec<Option<Finding>> {
    let weight_where = |is_counted: &dyn Fn(StackId) -> bool| {
        let counted = amounts.iter().filter(|&&(stack, _)| is_counted(stack));
        counted.fold(0, |sum, (_, amount)| amount.weight.saturating_add(sum))
    };
    match measure.name {
        MeasureName::Blocking => {
            let unknown = weight_where(&|stack| profile.leaf_of(stack).1 == Frame::Label(Label::UnknownHolder));
            vec![unknown_holder(total.percent(unknown)), locks_without_holder(profile)]
        }
        MeasureName::Await => vec![no_tasks(profile)],
        _ if query.raw || profile.pools.is_empty() => Vec::new(),
        _ => {
            let percent = |links: &[Link]| {
                let is_work = |stack| {
                    links.iter().any(|&link| profile.has_link(stack, link))
                        && ![SPINNING, EXIT].contains(&phases::of(profile, stack).0)
                };
                total.percent(weight_where(&is_work))
            };
            let whole = match (&measure.name, measure.unit) {
                (MeasureName::Cpu, _) => "the CPU time",
                (_, Unit::Nanoseconds) => "the time",
                _ => "the total",
            };
            let has_own_code = profile.names.files.iter().any(|file| file.own);
            vec![
                inferred(percent(&[Link::Inferred, Link::FromAncestor]), whole).filter(|_| has_own_code),
                unlinked(percent(&[Link::Unknown]), whole),
            ]
        }
    }
}

/// One of io_uring's workers, if they have most of the kernel's time that has no stack.
pub fn busy_io_uring_worker(profile: &Profile) -> Option<&str> {
    let is_in_kernel = |sample: &&Sample| {
        sample.sample_type == SampleType::Cpu && profile.leaf_of(sample.stack).1 == Frame::Label(Label::Kernel)
    };
    let thread = |sample: &Sample| &profile.threads[sample.thread as usize];
    let (of_workers, others): (Vec<_>, Vec<_>) =
        profile.samples.iter().filter(is_in_kernel).partition(|sample| thread(sample).is_io_uring_worker());
    let weight = |samples: &[&Sample]| samples.iter().map(|sample| sample.weight as f64).sum::<f64>();
    (weight(&of_workers) > weight(&others)).then(|| &*thread(of_workers[0]).name)
}

/// A thread is first sampled after a whole period, and its last sample stands for the rest of its life.
pub fn brief(profile: &Profile, total: &Total) -> Option<Finding> {
    const FEW_SAMPLES: u64 = 6;
    const LARGE_PERCENT: f64 = 30.0;
    let mut by_thread = vec![Amount::default(); profile.threads.len()];
    for sample in profile.samples.iter().filter(|sample| sample.sample_type == SampleType::Cpu) {
        by_thread[sample.thread as usize].add(Amount::of(sample));
    }
    let is_brief = |(amount, thread): &(Amount, &Thread)| {
        let is_coarse = amount.weight >= (profile.meta.period_ns / 2).saturating_mul(amount.samples);
        thread.age_ns == 0 && thread.end_ns.is_some() && (1..=FEW_SAMPLES).contains(&amount.samples) && is_coarse
    };
    let brief: Vec<_> = by_thread.into_iter().zip(&profile.threads).filter(is_brief).collect();
    let percent = total.percent(brief.iter().fold(0, |sum, (amount, _)| amount.weight.saturating_add(sum)));
    let message = format!(
        "{percent:.0}% of the CPU time is in threads or processes with only a few samples each. \
         Their first lines get too little of it, and their last lines too much."
    );
    (percent >= LARGE_PERCENT && brief.len() >= 10)
        .then(|| Finding::new("brief-threads", message).with_fix("Raise --rate."))
}

pub fn shared_path(profile: &Profile, selection: &Selection, total: &Total) -> Option<Finding> {
    let is_shared = |sample: &Sample| profile.attribute(sample.attributes, PATH) == Some(Company::Shared.name());
    let samples = selection.samples().take_while(|_| selection.measure.name == MeasureName::Elapsed);
    let percent = total.percent(samples.filter(is_shared).fold(0, |sum, sample| sample.weight.saturating_add(sum)));
    let message = format!(
        "For {percent:.0}% of the elapsed time, nothing shows which thread the run was waiting for. \
         That time is shared among the threads that were at work."
    );
    (percent >= REAL_PERCENT).then(|| Finding::new("shared-path", message))
}

fn inferred(percent: f64, whole: &str) -> Option<Finding> {
    let message = format!(
        "{percent:.0}% of {whole} is a pool's work whose launching line is inferred: \
         it is the only line that was inside the pool's library then."
    );
    (percent >= REAL_PERCENT).then(|| Finding::new("inferred-launcher", message))
}

fn unlinked(percent: f64, whole: &str) -> Option<Finding> {
    let message = format!(
        "{percent:.0}% of {whole} is a pool's work that stands under no launching line, \
         because several lines were using the pool at once, or none was seen to."
    );
    (percent >= REAL_PERCENT).then(|| Finding::new("unknown-launcher", message))
}

fn unknown_holder(percent: f64) -> Option<Finding> {
    let message = format!("For {percent:.0}% of the time, the lock's holder or its stack could not be read.");
    (percent >= REAL_PERCENT).then(|| Finding::new("unknown-holder", message))
}

fn locks_without_holder(profile: &Profile) -> Option<Finding> {
    let on_locks = |wanted| {
        let samples = profile.samples.iter().filter(|sample| {
            sample.sample_type == wanted
                && profile.attribute(sample.attributes, WAIT) == Some(WaitReason::Lock.name())
                && profile.link_of(sample.stack) != Some(Link::Idle)
        });
        samples.fold(0, |sum, sample| sample.weight.saturating_add(sum))
    };
    let left_out = on_locks(SampleType::Blocked).saturating_sub(on_locks(SampleType::Blocking));
    let message = format!(
        "The holder is unknown for another {} of waiting, which is left out. It is read only for an interpreter's \
         global lock, a script's own lock and a pthread mutex; not for other locks, conditions or joins.",
        duration(left_out)
    );
    (left_out > profile.summary.duration_ns / 20)
        .then(|| Finding::new("unknown-holder", message).with_fix("`--measure wait` shows where the threads waited."))
}

fn no_tasks(profile: &Profile) -> Option<Finding> {
    let has_tasks = profile.samples.iter().any(|sample| sample.sample_type == SampleType::Awaiting);
    (!has_tasks)
        .then(|| Finding::new("no-tasks", "No suspended task was seen. scoville reads those of asyncio, from 3.11 on."))
}

/// Whether most of the CPU time is in processes for which their start without the agent counts.
pub fn are_mostly_young(profile: &Profile) -> bool {
    const YOUNG_NS: u64 = 200_000_000;
    let mut by_process = rustc_hash::FxHashMap::<u32, u64>::default();
    for sample in profile.samples.iter().filter(|sample| sample.sample_type == SampleType::Cpu) {
        let time_ns = by_process.entry(profile.threads[sample.thread as usize].pid).or_default();
        *time_ns = time_ns.saturating_add(sample.weight);
    }
    let sum = |is_young| {
        by_process.values().filter(|&&it| (it < YOUNG_NS) == is_young).fold(0, |sum, it| it.saturating_add(sum))
    };
    by_process.len() > 1 && sum(true) > sum(false)
}
