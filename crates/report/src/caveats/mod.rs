//! Findings that follow from the numbers themselves.

mod threads;

pub use threads::shared_path;

use crate::text::{count, duration};
use crate::{Amount, Measure, MeasureName, Query, Total, View};
use scoville_profile::{FileId, Finding, Frame, FrameId, Gap, Label, ModuleId, ModuleKind, Profile, StackId, Unit};
use std::collections::BTreeMap;

/// With fewer samples than this, the order of the rows is mostly chance.
const FEW_SAMPLES: u64 = 10;
/// In a shorter one, starting and ending the process outweigh all else.
const SHORTEST_RUN_NS: u64 = 100_000_000;
pub const MOSTLY_IDLE: &str = "mostly-idle";
const USE_THE_AGENT: &str = "Start the program directly under scoville, with no --sampler.";

/// The stored findings, then those of this selection.
pub fn findings(
    profile: &Profile,
    query: &Query,
    measure: &Measure,
    total: &Total,
    amounts: &[(StackId, Amount)],
) -> Vec<Finding> {
    let is_imported = profile.meta.is_imported();
    let lacks_agent = has_finding(profile, "agent-unavailable");
    let unread = unread_scripts(profile, measure, total, amounts);
    let mut derived =
        vec![lost(total, measure, is_imported), truncated(profile, total, amounts), past_the_end(profile, query)];
    if measure.name == MeasureName::Cpu && query.filter.is_empty() && is_imported {
        derived.push(too_short(total).map(|finding| finding.with_fix("Record for longer, or at a higher rate.")));
    } else if measure.name == MeasureName::Cpu && query.filter.is_empty() {
        let labelled = |label| {
            let is_alone = |stack: StackId| profile.stacks[stack as usize].parent == scoville_profile::EMPTY_STACK;
            let labelled = amounts
                .iter()
                .filter(|&&(stack, _)| is_alone(stack) && profile.leaf_of(stack).1 == Frame::Label(label));
            total.percent(labelled.fold(0, |sum, (_, amount)| amount.weight.saturating_add(sum)))
        };
        let unplaced = (total.amount.weight > 50_000_000).then(|| {
            [
                kernel(labelled(Label::Kernel), profile, unread.is_some()),
                unsampled(labelled(Label::Unsampled), profile, total),
            ]
        });
        // A long run with few samples has another cause.
        let is_short = total.amount.weight / (10 * FEW_SAMPLES) < profile.meta.period_ns.max(1_000_000) && !lacks_agent;
        let starved = starved(profile, total);
        let idle = idle(profile, total).filter(|_| starved.is_none());
        derived.extend([starved, idle.or_else(|| too_short(total).filter(|_| is_short))]);
        derived.extend(unplaced.into_iter().flatten());
        derived.push(threads::brief(profile, total));
    }
    if is_imported && query.measure.is_none() {
        derived.push(other_measures(profile, measure));
    }
    derived.extend([
        unread,
        peak_of_span(query, measure),
        no_spans(profile, query),
        peak_without_history(profile, query, measure),
    ]);
    derived.extend(threads::findings(profile, query, measure, total, amounts));
    // The agent was tried, and its own finding says what to do.
    for finding in derived.iter_mut().flatten().filter(|_| lacks_agent) {
        finding.fix.take_if(|fix| fix == USE_THE_AGENT);
    }
    // The clock's rate has no part in what is counted in bytes or events.
    let applies = |finding: &&Finding| finding.code != "rate-lowered" || measure.unit == Unit::Nanoseconds;
    let stored = profile.findings.iter().chain(&profile.names.findings).filter(applies);
    let mut findings = Vec::new();
    for finding in stored.cloned().chain(derived.into_iter().flatten()) {
        if !findings.contains(&finding) {
            findings.push(finding);
        }
    }
    findings
}

fn other_measures(profile: &Profile, shown: &Measure) -> Option<Finding> {
    let others = Measure::all_in(profile).into_iter().filter(|measure| measure != shown);
    let names: Vec<String> = others.map(|measure| measure.name.to_string()).collect();
    let message = format!("This is {}. The file also holds {}.", shown.name, names.join(", "));
    (!names.is_empty()).then(|| Finding::new("other-measures", message).with_fix("Choose one with --measure."))
}

fn lost(total: &Total, measure: &Measure, is_imported: bool) -> Option<Finding> {
    if is_imported && total.lost > 0 {
        let message = format!("perf lost {} records, so the totals are too low.", total.lost);
        let fix = "Give `perf record` a lower rate with -F, or larger buffers with -m.";
        return Some(Finding::new("lost-samples", message).with_fix(fix));
    }
    let counted = match measure.name {
        MeasureName::Touched => " The page faults among them are missing.",
        MeasureName::Event(_) => " The events among them are missing.",
        _ => "",
    };
    let message = format!(
        "{} samples and other records were lost because scoville fell behind. Their time is in [unsampled].{counted}",
        total.lost
    );
    (total.lost > 0).then(|| {
        Finding::new("lost-samples", message)
            .with_fix("Lower --rate, raise `ulimit -l`, or leave scoville a free core.")
    })
}

fn peak_without_history(profile: &Profile, query: &Query, measure: &Measure) -> Option<Finding> {
    let message = "This profile does not say what was held over time. These are the blocks of the whole run's peak \
                   that were allocated in this range.";
    let is_ranged = query.filter.has_range();
    (measure.name == MeasureName::Peak && is_ranged && !profile.meta.has_heap_history)
        .then(|| Finding::new("peak-of-whole-run", message).with_fix("Record it again for the peak within the range."))
}

fn peak_of_span(query: &Query, measure: &Measure) -> Option<Finding> {
    let message =
        "These are the blocks of the whole run's peak that were allocated in a span, and not the peak within it.";
    (measure.name == MeasureName::Peak && (!query.filter.spans.is_empty() || query.view == View::Spans))
        .then(|| Finding::new("peak-of-whole-run", message).with_fix("Give the span's times in --from and --to."))
}

fn no_spans(profile: &Profile, query: &Query) -> Option<Finding> {
    (query.view == View::Spans && profile.spans.is_empty())
        .then(|| Finding::new("no-spans", "The program marked no span."))
}

fn past_the_end(profile: &Profile, query: &Query) -> Option<Finding> {
    let (from_ns, end_ns) = (query.filter.from_ns?, profile.summary.duration_ns);
    let message = format!("--from is {}, and the recording ends at {}.", duration(from_ns), duration(end_ns));
    (from_ns > end_ns)
        .then(|| Finding::new("empty-range", message).with_fix("Give seconds since the start, as in 0.5."))
}

fn truncated(profile: &Profile, total: &Total, amounts: &[(StackId, Amount)]) -> Option<Finding> {
    let (&gap, _) = total.truncated.iter().max_by_key(|&(_, samples)| samples)?;
    let share = total.truncated_samples() as f64 / total.amount.samples.max(1) as f64;
    let result = match gap == Gap::StackNotCopied && !profile.scripts.is_empty() {
        true => "Native callers' totals are too low. Script frames do not depend on that copy",
        false => "Callers' totals are too low",
    };
    let message = format!(
        "{:.0}% of the stacks do not reach their root, mostly for this reason: {}. {result}.",
        share * 100.0,
        gap.reason()
    );
    let finding = Finding::new("truncated-stacks", message);
    (share >= 0.05 && total.truncated_samples() > 2).then(|| match gap {
        Gap::NoCallGraph | Gap::NoFramePointer => finding.with_fix("Record with `perf record --call-graph dwarf`."),
        Gap::JitCodeNotRecorded => finding.with_fix("Record with scoville, which reads the JIT's code."),
        Gap::StackNotCopied if profile.meta.is_imported() => {
            finding.with_fix("Record with `perf record --call-graph dwarf,65528`, or with scoville.")
        }
        Gap::StackNotCopied => finding.with_fix(USE_THE_AGENT),
        Gap::NoUnwindInfo => without_tables(finding, profile, amounts),
        _ => finding,
    })
}

/// Names the code in which most of those stacks end. Only the user's own can be given unwind tables.
fn without_tables(finding: Finding, profile: &Profile, amounts: &[(StackId, Amount)]) -> Finding {
    let mut by_module = BTreeMap::<ModuleId, u64>::new();
    for &(stack, amount) in amounts.iter().filter(|&&(stack, _)| profile.gap_of(stack) == Some(Gap::NoUnwindInfo)) {
        let modules = profile.physical_frames_of(stack).filter_map(|frame| match profile.frames[frame as usize] {
            Frame::Native { module, .. } => Some(module),
            _ => None,
        });
        if let Some(outermost) = modules.last() {
            *by_module.entry(outermost).or_default() += amount.samples;
        }
    }
    let Some((&id, _)) = by_module.iter().max_by_key(|&(_, samples)| samples) else { return finding };
    let module = &profile.modules[id as usize];
    let is_generated = [ModuleKind::Jit, ModuleKind::Anonymous].contains(&module.kind());
    let name = if is_generated { "code that a JIT made".to_owned() } else { module.name() };
    let fix = "Build it with `-fasynchronous-unwind-tables`, and give hand-written assembly `.cfi` directives.";
    let fix = (!is_generated && is_own_module(profile, &name)).then(|| fix.to_owned());
    Finding { message: format!("{} Most end in {name}.", finding.message), fix, ..finding }
}

/// Whether a binary holds some of the user's own code.
pub fn is_own_module(profile: &Profile, name: &str) -> bool {
    let names = &profile.names;
    let is_own = |file: Option<FileId>| file.is_some_and(|file| names.files[file as usize].own);
    let is_named: Vec<bool> = profile.modules.iter().map(|module| module.name() == name).collect();
    names.frames.iter().flat_map(|frame| &frame.places).any(|place| {
        let function = &names.functions[place.function as usize];
        function.module.is_some_and(|module| is_named[module as usize]) && (function.own || is_own(place.file))
    })
}

/// perf's own samples of the kernel never have script frames, and are not counted here.
fn unread_scripts(
    profile: &Profile,
    measure: &Measure,
    total: &Total,
    amounts: &[(StackId, Amount)],
) -> Option<Finding> {
    let mark = profile.frames.iter().position(|&frame| frame == Frame::Gap(Gap::ScriptNotRead))? as FrameId;
    let is_in_kernel = |frame: FrameId| profile.module_kind(profile.frames[frame as usize]) == Some(ModuleKind::Kernel);
    let is_unread = |&&(stack, _): &&(StackId, Amount)| {
        profile.physical_frames_of(stack).take_while(|&frame| !is_in_kernel(frame)).any(|frame| frame == mark)
    };
    let unread: u64 = amounts.iter().filter(is_unread).map(|(_, amount)| amount.samples).sum();
    let (why, fix) = match measure.name {
        MeasureName::Event(_) if !profile.meta.is_imported() => (
            "Where an event cannot signal its thread, it gets them only from BPF or from a native call that still \
             runs at the next timer sample.",
            "Raise --rate. Root can start the program with BPF, for any event but a tracepoint.",
        ),
        _ if threads::are_mostly_young(profile) => (
            "Most of the time is in brief processes. The agent leaves a process alone for its first 10 ms of CPU time, or 30 \
             after a fork, and a reading from outside gets only a part of that.",
            "Give each process more work, or start fewer.",
        ),
        _ => (
            "The agent or a pause reads them all, BPF only those whose code is still there a moment later, and a \
             reading from outside none in a thread's first few milliseconds.",
            USE_THE_AGENT,
        ),
    };
    let message = format!("{unread} of {} samples lack script frames. {why}", total.amount.samples);
    (unread > FEW_SAMPLES.max(total.amount.samples / 10))
        .then(|| Finding::new("script-frames-missing", message).with_fix(fix))
}

fn too_short(total: &Total) -> Option<Finding> {
    let message = format!(
        "The run was too short to sample well: {} of CPU time gave {}.",
        duration(total.amount.weight),
        count(total.amount.samples, "sample")
    );
    (total.amount.samples < FEW_SAMPLES)
        .then(|| Finding::new("too-short", message).with_fix("Give the program more work, or raise --rate."))
}

fn starved(profile: &Profile, total: &Total) -> Option<Finding> {
    let (cpu_ns, wall_ns) = (total.amount.weight, profile.summary.duration_ns);
    let ready_ns = profile.summary.ready_ns?.min(wall_ns.saturating_sub(cpu_ns));
    let message = format!(
        "The program was ready to run and had no CPU for {} of its {}, so its wall time is not its own.",
        duration(ready_ns),
        duration(wall_ns)
    );
    let fix = "Run it on a quieter machine, or give it more CPU: check `nice`, `taskset` and a container's quota.";
    (wall_ns > SHORTEST_RUN_NS && ready_ns > wall_ns / 10 * 3)
        .then(|| Finding::new("cpu-starved", message).with_fix(fix))
}

fn idle(profile: &Profile, total: &Total) -> Option<Finding> {
    let (cpu_ns, wall_ns) = (total.amount.weight, profile.summary.duration_ns);
    let is_known = profile.summary.ready_ns.is_some() || total.amount.samples < FEW_SAMPLES;
    let what = if is_known { "slept or waited" } else { "slept, waited or had no CPU" };
    let message =
        format!("The program mostly {what}: it used {} of CPU time in {}.", duration(cpu_ns), duration(wall_ns));
    let fix = "To see what it waited for, give `--measure elapsed`.";
    (!profile.meta.has_waits && wall_ns > SHORTEST_RUN_NS && cpu_ns < wall_ns / 5).then(|| {
        Finding::new(MOSTLY_IDLE, message).with_fix(if profile.meta.has_elapsed { fix } else { "Record it again." })
    })
}

fn has_finding(profile: &Profile, code: &str) -> bool {
    profile.findings.iter().any(|finding| finding.code == code)
}

fn kernel(percent: f64, profile: &Profile, lacks_scripts: bool) -> Option<Finding> {
    let message = format!("{percent:.0}% of the CPU time is in the kernel, and stands under no line.");
    if let Some(worker) = threads::busy_io_uring_worker(profile).filter(|_| percent >= 20.0) {
        let message = format!("{message} Most of it is in io_uring's worker {worker}, which no line calls.");
        return Some(Finding::new("kernel-not-sampled", message));
    }
    // perf's samples of the kernel have no script frames, whoever takes them.
    let fix = if lacks_scripts || has_finding(profile, "traced") {
        USE_THE_AGENT
    } else {
        "On Linux, run with sudo or with CAP_PERFMON to see which lines called it."
    };
    (percent >= 20.0).then(|| Finding::new("kernel-not-sampled", message).with_fix(fix))
}

fn unsampled(percent: f64, profile: &Profile, total: &Total) -> Option<Finding> {
    let message = format!(
        "{percent:.0}% of the CPU time was never sampled, as happens in threads and processes that live for less than one period."
    );
    let fix = match &*profile.meta.sampler {
        "agent" => "Raise --rate, with perf events allowed.",
        sampler if sampler == "outside" || has_finding(profile, "native-frames-missing") => {
            "A short thread's script frames need the agent in the program, or an attach with sudo."
        }
        _ => "Raise --rate.",
    };
    let is_explained = total.lost > 0 || has_finding(profile, "agent-unavailable");
    (percent >= 20.0 && !is_explained).then(|| Finding::new("unsampled-time", message).with_fix(fix))
}
