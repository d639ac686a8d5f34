//! Reasons that the critical path shows: what it waited for, and what the other threads did meanwhile.

use super::causes::{Shares, words_for};
use super::{Reason, SPIN_WAITING, percent};
use crate::waits::{self, Waits};
use crate::{Entry, Selection, Site, Stacks, phases, processes};
use rustc_hash::FxHashMap;
use scoville_profile::phase::IMPORTING;
use scoville_profile::{Company, Frame, FunctionId, PATH, Profile, Sample, StackId, ThreadId, WaitReason, held};
use std::collections::{BTreeMap, BTreeSet};

/// In a shorter run, starting and ending the process outweigh all else.
const SHORTEST_RUN_NS: u64 = 100_000_000;
const REAL_SHARE: f64 = 0.1;
/// A thread with less of some work only helps.
const PART: f64 = 0.05;

/// A line of the user's, and the function that was executing under it.
type Work = (Option<String>, Option<FunctionId>);
/// Without such a line, the name of its program comes first.
type Job<'p> = (Option<&'p str>, Work);

#[derive(Clone, Default)]
struct Where<'p> {
    work: Work,
    /// The user's line that handed this work to the pool that runs another line of theirs.
    launcher: Option<String>,
    stage: Option<&'p str>,
    /// It is no label, no spinning and no import.
    is_work: bool,
    is_openmp: bool,
}

#[derive(Default)]
struct Part<'p> {
    weight: u64,
    places: Shares,
    waits: BTreeMap<String, Waits<'p>>,
}

impl Part<'_> {
    fn add(&mut self, place: &str, weight: u64) {
        self.weight = self.weight.saturating_add(weight);
        self.places.add(place.to_owned(), weight);
    }
}

/// How the threads shared one piece of work.
#[derive(Default)]
struct Sharing {
    cpu: BTreeMap<ThreadId, f64>,
    /// On the path: by the place of its thread, while no other thread worked; and while others did.
    alone: BTreeMap<(String, Option<String>), u64>,
    beside: f64,
    /// The part of `alone` in which other threads waited in the same function.
    unhelped: f64,
    is_openmp: bool,
}

impl Sharing {
    /// Threads that take turns at it use no more CPU time than elapsed time.
    fn is_uneven(&self) -> bool {
        let (whole, alone) = (self.cpu.values().sum::<f64>(), self.alone.values().map(|&it| it as f64).sum::<f64>());
        self.cpu.values().filter(|&&part| part >= PART * whole).count() >= 2
            && self.beside >= PART * alone
            && whole >= (1.0 + PART) * (alone + self.beside)
    }
}

fn locate<'p>(stacks: &Stacks<'p>, stack: StackId, entries: &mut Vec<Entry>) -> Where<'p> {
    let profile = stacks.profile;
    stacks.expand(stack, entries);
    let words = |index: usize| words_for(&Site::of_entry(profile, &entries[index]));
    let own = stacks.innermost_own(entries);
    let handover = entries[..own.unwrap_or(0)].iter().rposition(|entry| stacks.is_handover(entry));
    let is_executing = |entry: &&Entry| {
        stacks.function(&entry.place).is_named() && !stacks.function(&entry.place).is_system && !stacks.is_gap(entry)
    };
    let is_openmp = |entry: &Entry| stacks.is_handover(entry) && stacks.function(&entry.place).name.contains("OpenMP");
    let is_in = |phase| entries.iter().any(|entry| stacks.function(&entry.place).phase.as_deref() == Some(phase));
    Where {
        work: (own.map(words), entries.iter().rfind(is_executing).map(|entry| entry.place.function)),
        launcher: handover.and_then(|handover| stacks.innermost_own(&entries[..handover])).map(words),
        stage: stacks.stage(entries),
        is_work: !matches!(profile.leaf_of(stack).1, Frame::Label(_) if entries.len() == 1)
            && phases::of(profile, stack).0 != phases::SPINNING
            && !(is_in(IMPORTING)
                && own.is_none_or(|own| {
                    entries[own..].iter().any(|entry| stacks.function(&entry.place).phase.is_some())
                })),
        is_openmp: entries.iter().any(is_openmp),
    }
}

fn company(profile: &Profile, sample: &Sample) -> Option<Company> {
    let name = profile.attribute(sample.attributes, PATH)?;
    Company::ALL.into_iter().find(|it| it.name() == name)
}

pub fn of(stacks: &Stacks, elapsed: &Selection, cpu: &Selection) -> Vec<Reason> {
    let (profile, mut entries, mut located) = (stacks.profile, Vec::new(), FxHashMap::default());
    let mut locate = |stack| located.entry(stack).or_insert_with(|| locate(stacks, stack, &mut entries)).clone();
    let (main_threads, mut reader) = (held::processes(profile), waits::Reader::new(profile, true));
    let ([mut waiting, mut holding, mut in_loop], mut total) = (<[Part; 3]>::default(), 0u64);
    let (mut staged, mut stage_workers) = (Part::default(), BTreeSet::new());
    let mut sharing = BTreeMap::<Job, Sharing>::new();
    let threaded: BTreeSet<_> = main_threads.iter().zip(0..).filter(|&(&main, id)| main != id).map(|it| it.0).collect();
    // Different programs share no work. Of one that has neither the user's lines nor threads, all work is one piece.
    let job = |thread: ThreadId, (line, function): Work| {
        let process = main_threads[thread as usize];
        let function = function.filter(|_| line.is_some() || threaded.contains(&process));
        (line.is_none().then_some(&*profile.threads[process as usize].process_name), (line, function))
    };
    for sample in added_up(elapsed) {
        let (at, weight) = (locate(sample.stack), sample.weight);
        let process =
            || format!("in `{}`", processes::gist(&profile.threads[main_threads[sample.thread as usize] as usize], 40));
        let place = at.work.0.clone().unwrap_or_else(process);
        total = total.saturating_add(weight);
        match (company(profile, &sample), reader.of(&sample)) {
            (Some(Company::Holder | Company::Alone | Company::Unhelped), None) if let Some(stage) = at.stage => {
                staged.add(&format!("in `{stage}`"), weight)
            }
            (Some(Company::Holder), _) => holding.add(&place, weight),
            (Some(Company::InLoop), _) => in_loop.add(&place, weight),
            (_, Some((kind @ Some(_), target))) => {
                waiting.add(&place, weight);
                waiting.waits.entry(place).or_default().add(kind, target, weight);
            }
            _ if !at.is_work || sample.sample_type.is_blocked() => {}
            (Some(company @ (Company::Alone | Company::Unhelped)), _) => {
                let shared = sharing.entry(job(sample.thread, at.work)).or_default();
                shared.unhelped += if company == Company::Unhelped { weight as f64 } else { 0.0 };
                let alone = shared.alone.entry((place, at.launcher)).or_default();
                *alone = alone.saturating_add(weight);
            }
            _ => sharing.entry(job(sample.thread, at.work)).or_default().beside += weight as f64,
        }
    }
    for sample in added_up(cpu) {
        let at = locate(sample.stack);
        stage_workers.extend(at.stage.map(|_| sample.thread));
        if let Some(known) = sharing.get_mut(&job(sample.thread, at.work)).filter(|_| at.is_work) {
            *known.cpu.entry(sample.thread).or_default() += sample.weight as f64;
            known.is_openmp |= at.is_openmp;
        }
    }
    if total < SHORTEST_RUN_NS {
        return Vec::new();
    }
    let reason = |part: &Part, least: f64, text: &dyn Fn(&str, &str) -> String| {
        let (share, (place, weight)) = (part.weight as f64 / total as f64, part.places.heaviest()?);
        let how = match weight as f64 / part.weight as f64 {
            0.9.. => "",
            0.5.. => "mostly ",
            _ => "the largest part ",
        };
        let text = text(&percent(share), &format!("{how}{place}"));
        (share >= least).then(|| Reason { place: Some(place.to_owned()), ..Reason::new(share, text) })
    };
    let mut reasons = vec![
        reason(&waiting, REAL_SHARE, &|share, place| {
            let waits = waiting.places.heaviest().and_then(|(place, _)| waiting.waits.get(place));
            format!("waiting: {share} of the elapsed time is spent waiting, {place}{}", advice(profile, waits))
        }),
        reason(&holding, REAL_SHARE, &|share, place| {
            let global = if profile.scripts.is_empty() { "" } else { ", or use processes if it is the GIL or the GVL" };
            format!(
                "lock-contention: For {share} of the elapsed time, threads wait for a lock that is held {place}: do less while holding it{global}."
            )
        }),
        reason(&in_loop, REAL_SHARE, &|share, place| {
            format!(
                "blocked-event-loop: For {share} of the elapsed time, one task keeps the others of its loop waiting, {place}: await there, or hand that work to a thread or a process."
            )
        }),
        reason(&staged, 3.0 * REAL_SHARE, &|share, place| {
            format!(
                "serial: For {share} of the elapsed time, the pipeline's workers wait for one of them, {place}: more threads will not help, so choose a format or a setting that makes that stage cheaper."
            )
        })
        .filter(|_| stage_workers.len() > 1),
    ];
    // Threads that take turns at a lock work alone for that reason.
    if reasons[1].is_none() {
        reasons.extend(of_sharing(&sharing, total as f64, &reason));
    }
    let mut reasons: Vec<Reason> = reasons.into_iter().flatten().collect();
    // That a line waits says least.
    let is_said =
        |first: &Reason| first.text.starts_with("waiting") && reasons[1..].iter().any(|it| it.place == first.place);
    if reasons.first().is_some_and(is_said) {
        reasons.remove(0);
    }
    reasons
}

type Phrase<'a> = &'a dyn Fn(&str, &str) -> String;

fn of_sharing(
    sharing: &BTreeMap<Job, Sharing>,
    total: f64,
    reason: &dyn Fn(&Part, f64, Phrase) -> Option<Reason>,
) -> [Option<Reason>; 3] {
    let ([mut uneven, mut awaited, mut serial], mut launchers) = (<[Part; 3]>::default(), Shares::default());
    let (mut cpu, mut is_openmp) = (BTreeMap::<ThreadId, f64>::new(), false);
    for shared in sharing.values() {
        let is_uneven = shared.is_uneven();
        for ((place, launcher), &weight) in &shared.alone {
            match launcher {
                _ if is_uneven => uneven.add(place, weight),
                Some(launcher) => {
                    awaited.add(place, weight);
                    launchers.add(launcher.clone(), weight);
                }
                None => serial.add(place, weight),
            }
        }
        for (&thread, weight) in shared.cpu.iter().filter(|_| is_uneven) {
            *cpu.entry(thread).or_default() += weight;
        }
        is_openmp |= is_uneven && shared.is_openmp;
    }
    let has_workers = sharing.values().map(|shared| shared.beside + shared.unhelped).sum::<f64>() >= REAL_SHARE * total;
    let imbalance = reason(&uneven, 2.0 * REAL_SHARE, &|share, place| {
        let whole = cpu.values().sum::<f64>();
        let most = percent(cpu.values().copied().fold(0.0, f64::max) / whole);
        let fix = if is_openmp {
            "give the loop `schedule(dynamic)`"
        } else {
            "cut it into smaller pieces, and start the longest first"
        };
        format!(
            "imbalance: For {share} of the elapsed time, one worker goes on alone, {place}. The busiest of {} does {most} of that work: {fix}.",
            cpu.values().filter(|&&part| part >= PART * whole).count().max(2)
        )
    });
    [
        // The others spin because they have nothing to do.
        imbalance.map(|reason| Reason { finding: Some(SPIN_WAITING), ..reason }),
        reason(&awaited, 3.0 * REAL_SHARE, &|share, place| {
            let launcher = launchers.heaviest().map_or("", |(launcher, _)| launcher);
            format!("waiting: For {share} of the elapsed time, the line {launcher} waits for a single worker, {place}: use more workers, or make that faster.")
        }),
        reason(&serial, 3.0 * REAL_SHARE, &|share, place| {
            format!("serial: For {share} of the elapsed time, one thread works alone, {place}: share that work among more threads or processes.")
        })
        .filter(|_| has_workers),
    ]
}

/// One sample for each thread, stack, type and set of attributes.
fn added_up(selection: &Selection) -> Vec<Sample> {
    let mut sums = BTreeMap::new();
    for sample in selection.samples() {
        let key = (sample.thread, sample.stack, sample.sample_type.number(), sample.attributes);
        sums.entry(key)
            .and_modify(|sum: &mut Sample| sum.weight = sum.weight.saturating_add(sample.weight))
            .or_insert(sample);
    }
    sums.into_values().collect()
}

/// The end of a sentence.
fn advice(profile: &Profile, waits: Option<&Waits>) -> String {
    let (kind, target) = waits.map_or((None, None), |waits| waits.main(0));
    let target = target.map(|target| crate::text::shortened(&target.name(profile), 60));
    match (WaitReason::ALL.into_iter().find(|reason| Some(reason.name()) == kind), target) {
        (Some(WaitReason::Sleep), _) => ", in a sleep: shorten it, or wait for the event itself.".to_owned(),
        (Some(WaitReason::Child), Some(command)) => {
            format!(", for `{command}`: speed that up, or run it beside other work.")
        }
        (Some(WaitReason::Io), Some(target)) => {
            format!(", for {target}: ask less often, or for several things at once.")
        }
        (Some(WaitReason::Io), None) => {
            ", for I/O or a timer: ask less often, or for several things at once.".to_owned()
        }
        _ => ": `--measure elapsed --stacks` shows the calls that wait.".to_owned(),
    }
}
