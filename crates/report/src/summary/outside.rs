//! Says how much of the time is under none of the user's lines, and what that mostly is.

use crate::{Entry, MeasureName, Selection, Stacks, fit, processes};
use rustc_hash::FxHashMap;
use scoville_profile::phase::STAND_INS;
use scoville_profile::{Frame, Label, Link, StackId, ThreadId, Unit, held};
use std::collections::BTreeMap;

const NOTABLE_SHARE: f64 = 0.05;
const LONGEST_NAME: usize = 40;

/// `None` for a stack that has one of the user's lines, and for time in which the program did nothing.
fn describe(stacks: &Stacks, entries: &[Entry], stack: StackId) -> Option<String> {
    let profile = stacks.profile;
    if stacks.innermost_own(entries).is_some() {
        return None;
    }
    let is_telling = |entry: &&Entry| !stacks.is_gap(entry) && !stacks.function(&entry.place).is_system;
    let first = entries.iter().find(is_telling).or(entries.last())?;
    let function = stacks.function(&first.place);
    Some(match profile.frames[first.frame as usize] {
        _ if function.name == STAND_INS[0] => "the interpreter's start-up".to_owned(),
        _ if function.name == STAND_INS[1] => "the interpreter's exit".to_owned(),
        Frame::Handover { to, link } => match (&profile.pools[to as usize], link) {
            (pool, Link::Idle) => format!("idle threads of the {pool}"),
            (pool, _) if profile.is_spinning(stack) => format!("spinning in the {pool}"),
            (pool, _) => format!("work of the {pool} whose launcher is unknown"),
        },
        Frame::Label(Label::Idle | Label::Ready) => return None,
        Frame::Label(Label::Kernel) => "time in the kernel that has no stack".to_owned(),
        Frame::Label(Label::Unsampled) => "time that was never sampled".to_owned(),
        Frame::Label(_) | Frame::Gap(_) => function.name.clone(),
        Frame::Native { .. } | Frame::Script { .. } => {
            let module_of =
                |entry: &Entry| stacks.function(&entry.place).module.map(|id| &profile.modules[id as usize]);
            let executing = entries.iter().rev().filter(is_telling).filter_map(module_of);
            let executing = executing.into_iter().find(|module| module.kind() != scoville_profile::ModuleKind::Kernel);
            let name = executing
                .map_or_else(|| stacks.function(&entries[entries.len() - 1].place).name.clone(), |it| it.name());
            format!("in {}", fit::function(&name, LONGEST_NAME))
        }
    })
}

pub fn sentence(stacks: &Stacks, selection: &Selection) -> Option<String> {
    let (profile, mut entries) = (stacks.profile, Vec::new());
    let (main_threads, mut weights) = (held::processes(profile), FxHashMap::<(StackId, ThreadId), f64>::default());
    let mut parts = BTreeMap::<String, f64>::new();
    for sample in selection.samples().filter(|_| selection.measure.unit == Unit::Nanoseconds) {
        let thread = &profile.threads[sample.thread as usize];
        let sum = match thread.is_io_uring_worker() {
            true => parts.entry(format!("in io_uring's kernel worker {}", thread.name)).or_default(),
            false => weights.entry((sample.stack, main_threads[sample.thread as usize])).or_default(),
        };
        *sum += sample.weight as f64;
    }
    let (mut described, mut has_own) = (FxHashMap::default(), vec![false; main_threads.len()]);
    for &(stack, process) in weights.keys() {
        let what = described.entry(stack).or_insert_with(|| {
            stacks.expand(stack, &mut entries);
            describe(stacks, &entries, stack)
        });
        has_own[process as usize] |= what.is_none();
    }
    let total = parts.values().chain(weights.values()).sum::<f64>();
    for (&(stack, process), weight) in &weights {
        let program = || processes::quoted(&fit::start(&profile.threads[process as usize].process_name, LONGEST_NAME));
        match &described[&stack] {
            Some(_) if process != 0 && !has_own[process as usize] && profile.link_of(stack).is_none() => {
                *parts.entry(format!("in other processes, named {}", program())).or_default() += weight;
            }
            Some(what) => *parts.entry(what.clone()).or_default() += weight,
            None => {}
        }
    }
    let outside = parts.values().sum::<f64>();
    let (what, &largest) = parts.iter().max_by(|a, b| a.1.total_cmp(b.1))?;
    let time = match selection.measure.name {
        MeasureName::Cpu => "CPU time",
        MeasureName::Elapsed => "elapsed time",
        _ => "time",
    };
    let how = if largest > outside / 2.0 { "It is mostly" } else { "Its largest part is" };
    let percent = 100.0 * outside / total;
    (outside > NOTABLE_SHARE * total)
        .then(|| format!("{percent:.0}% of the {time} is under no line of yours. {how} {what}."))
}
