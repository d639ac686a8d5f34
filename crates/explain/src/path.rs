//! Causes that the critical path shows: what it waited for, and what the other threads did meanwhile.

use crate::calls::SPIN_WAITING;
use crate::spot::{Shares, Spot, percent, ratio};
use rustc_hash::FxHashMap;
use scoville_profile::phase::IMPORTING;
use scoville_profile::{Company, Frame, FunctionId, Label, PATH, Profile, Sample, StackId, ThreadId, WaitReason, held};
use scoville_report::waits::{self, Waits};
use scoville_report::{Cause, Entry, Selection, Stacks, phases, processes, text};
use scoville_runtimes::advice::code;
use scoville_runtimes::language;
use std::collections::{BTreeMap, BTreeSet};

/// In a shorter run, starting and ending the process outweigh all else.
const SHORTEST_RUN_NS: u64 = 100_000_000;
const REAL_SHARE: f64 = 0.1;
/// A thread with less of some work only helps.
const PART: f64 = 0.05;

/// A line of the user's, and the function that was executing under it.
type Work<'p> = (Spot<'p>, Option<FunctionId>);
/// A line of the user's, or else the command of a process.
type Place<'p> = (Spot<'p>, Option<String>);
/// Without such a line, the name of its program comes first.
type Job<'p> = (Option<&'p str>, Work<'p>);

#[derive(Clone, Default)]
struct Where<'p> {
    work: Work<'p>,
    /// The user's line that handed this work to the pool that runs another line of theirs.
    launcher: Option<Spot<'p>>,
    stage: Option<&'p str>,
    /// It is no label, no spinning and no import.
    is_work: bool,
    is_openmp: bool,
    /// Its thread is one of a runtime's, which may give the same work to another at any moment.
    is_on_any_thread: bool,
    /// A notebook runs each cell inside an event loop of its own.
    is_in_cell: bool,
}

#[derive(Default)]
struct Part<'p> {
    weight: u64,
    places: Shares<Place<'p>>,
    waits: BTreeMap<Place<'p>, Waits<'p>>,
}

impl<'p> Part<'p> {
    fn add(&mut self, place: &Place<'p>, weight: u64) {
        self.weight = self.weight.saturating_add(weight);
        self.places.add(place.to_owned(), weight);
    }
}

/// How the threads shared one piece of work.
#[derive(Default)]
struct Sharing<'p> {
    cpu: BTreeMap<ThreadId, f64>,
    /// On the path: by the place of its thread, while no other thread worked; and while others did.
    alone: BTreeMap<(Place<'p>, Option<Spot<'p>>), u64>,
    beside: f64,
    /// The part of `alone` in which other threads waited in the same function.
    unhelped: f64,
    is_openmp: bool,
}

/// The CPU time of all these threads, and how many of them do more than help.
fn workers(cpu: &BTreeMap<ThreadId, f64>) -> (f64, usize) {
    let whole = cpu.values().sum::<f64>();
    (whole, cpu.values().filter(|&&part| part >= PART * whole).count())
}

impl Sharing<'_> {
    fn alone_ns(&self) -> f64 {
        self.alone.values().map(|&it| it as f64).sum()
    }

    /// Threads that take turns at it use no more CPU time than elapsed time.
    fn is_uneven(&self) -> bool {
        let ((whole, count), alone) = (workers(&self.cpu), self.alone_ns());
        count >= 2 && self.beside >= PART * alone && whole >= (1.0 + PART) * (alone + self.beside)
    }

    /// Equal parts are parallel work, though one ended late for lack of a CPU. `ready_ns` is that of the whole path.
    fn excuse_a_starved_thread(&mut self, ready_ns: u64) {
        let (whole, count) = workers(&self.cpu);
        let is_even = count >= 2 && self.cpu.values().all(|&part| part * count as f64 <= 1.25 * whole);
        if is_even && ready_ns as f64 >= self.alone_ns() / 2.0 {
            self.beside += self.alone_ns();
            self.alone.clear();
        }
    }
}

fn locate<'p>(stacks: &Stacks<'p>, stack: StackId, entries: &mut Vec<Entry>) -> Where<'p> {
    let profile = stacks.profile;
    stacks.expand(stack, entries);
    let spot = |index: Option<usize>| Spot::of(stacks, index.map(|index| &entries[index]));
    let own = stacks.innermost_own(entries);
    let handover = entries[..own.unwrap_or(0)].iter().rposition(|entry| stacks.is_handover(entry));
    let is_executing = |entry: &&Entry| {
        stacks.function(&entry.place).is_named() && !stacks.function(&entry.place).is_system && !stacks.is_gap(entry)
    };
    let is_openmp = |entry: &Entry| stacks.is_handover(entry) && stacks.function(&entry.place).name.contains("OpenMP");
    let is_in = |phase| entries.iter().any(|entry| stacks.function(&entry.place).phase.as_deref() == Some(phase));
    Where {
        work: (spot(own), entries.iter().rfind(is_executing).map(|entry| entry.place.function)),
        launcher: handover.and_then(|handover| stacks.innermost_own(&entries[..handover])).map(|own| spot(Some(own))),
        stage: stacks.stage(entries),
        is_work: !matches!(profile.leaf_of(stack).1, Frame::Label(_) if entries.len() == 1)
            && phases::of(profile, stack).0 != phases::SPINNING
            && !(is_in(IMPORTING)
                && own.is_none_or(|own| {
                    entries[own..].iter().any(|entry| stacks.function(&entry.place).phase.is_some())
                })),
        is_openmp: entries.iter().any(is_openmp),
        is_on_any_thread: entries
            .iter()
            .filter_map(|entry| language(&stacks.function(&entry.place).language))
            .any(|it| it.hides_its_threads),
        is_in_cell: entries.iter().any(|Entry { place, .. }| {
            stacks.function(place).name == "<module>"
                && place.file.is_some_and(|file| profile.names.files[file as usize].is_cell())
        }),
    }
}

fn company(profile: &Profile, sample: &Sample) -> Option<Company> {
    let name = profile.attribute(sample.attributes, PATH)?;
    Company::ALL.into_iter().find(|it| it.name() == name)
}

pub fn of<'p>(stacks: &Stacks<'p>, elapsed: &Selection, cpu: &Selection) -> Vec<Cause> {
    let (profile, mut entries, mut located) = (stacks.profile, Vec::new(), FxHashMap::default());
    let mut locate = |stack| located.entry(stack).or_insert_with(|| locate(stacks, stack, &mut entries)).clone();
    let (main_threads, mut reader) = (held::processes(profile), waits::Reader::new(profile, true));
    let ([mut waiting, mut holding, mut in_loop], mut total) = (<[Part; 3]>::default(), 0u64);
    let (mut staged, mut stage_workers, mut is_stage_awaited) = (Part::default(), BTreeSet::new(), false);
    let mut sharing = BTreeMap::<Job, Sharing>::new();
    let threaded: BTreeSet<_> = main_threads.iter().zip(0..).filter(|&(&main, id)| main != id).map(|it| it.0).collect();
    // Different programs share no work. Of one that has neither the user's lines nor threads, all work is one piece.
    let job = |thread: ThreadId, (line, function): Work<'p>| {
        let process = main_threads[thread as usize];
        let function = function.filter(|_| line.is_known() || threaded.contains(&process));
        ((!line.is_known()).then_some(&*profile.threads[process as usize].process_name), (line, function))
    };
    let mut ready_ns = 0u64;
    for sample in added_up(elapsed) {
        let (at, weight) = (locate(sample.stack), sample.weight);
        let process = || processes::gist(&profile.threads[main_threads[sample.thread as usize] as usize], 40);
        let place = (at.work.0, (!at.work.0.is_known()).then(process));
        total = total.saturating_add(weight);
        if profile.leaf_of(sample.stack).1 == Frame::Label(Label::Ready) {
            ready_ns = ready_ns.saturating_add(weight);
        }
        match (company(profile, &sample), reader.of(&sample)) {
            (_, wait) if at.is_on_any_thread && (wait.is_none() || !at.work.0.is_known()) => {}
            (Some(company @ (Company::Holder | Company::Alone | Company::Unhelped)), None)
                if let Some(stage) = at.stage =>
            {
                is_stage_awaited |= company != Company::Alone;
                staged.add(&(at.work.0, Some(stage.to_owned())), weight)
            }
            (Some(Company::Holder), _) => holding.add(&place, weight),
            (Some(Company::InLoop), _) if !at.is_in_cell => in_loop.add(&place, weight),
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
    sharing.values_mut().for_each(|shared| shared.excuse_a_starved_thread(ready_ns));
    if total < SHORTEST_RUN_NS {
        return Vec::new();
    }
    let judge = Judge { profile, total };
    let global = if profile.scripts.is_empty() { "" } else { ", or use processes if it is the GIL or the GVL" };
    let contention = judge.cause(
        code::LOCK_CONTENTION,
        &holding,
        REAL_SHARE,
        "threads wait for a lock that is held here",
        &format!("do less while holding it{global}"),
    );
    // Threads that take turns at a lock work alone for that reason.
    let mut causes = if contention.is_none() { judge.of_sharing(&sharing) } else { Vec::new() };
    causes.extend(contention);
    let fix = "await there, or hand that work to a thread or a process";
    causes.extend(judge.cause(
        code::BLOCKED_EVENT_LOOP,
        &in_loop,
        REAL_SHARE,
        "one task keeps the others of its loop waiting",
        fix,
    ));
    let fix = "more threads will not help, so choose a format or a setting that makes that stage cheaper";
    let stage =
        judge.cause(code::SERIAL, &staged, 3.0 * REAL_SHARE, "the pipeline's workers wait for one of them", fix);
    // A worker may wait from start to end, and so get no sample.
    causes.extend(stage.filter(|_| is_stage_awaited || stage_workers.len() > 1));
    let (what, fix) = advice(profile, waiting.places.heaviest().and_then(|(place, _)| waiting.waits.get(place)));
    // That a line waits says least.
    let is_new =
        |wait: &Cause| wait.line.is_none() || causes.iter().all(|it| (&it.file, it.line) != (&wait.file, wait.line));
    let wait = judge.cause(code::WAITING, &waiting, REAL_SHARE, &what, fix).filter(is_new);
    causes.extend(wait);
    causes
}

struct Judge<'p> {
    profile: &'p Profile,
    total: u64,
}

impl Judge<'_> {
    fn cause(&self, code: &'static str, part: &Part, least: f64, what: &str, fix: &str) -> Option<Cause> {
        let (share, ((spot, name), weight)) = (ratio(part.weight, self.total), part.places.heaviest()?);
        let here = match (name, ratio(weight, part.weight)) {
            (None, 0.9..) => String::new(),
            (None, here) => format!("; this line has {} of that", percent(here)),
            (Some(name), 0.9..) => format!(", in `{name}`"),
            (Some(name), here) => format!("; `{name}` has {} of that", percent(here)),
        };
        let evidence = format!("for {}, {what}{here}", text::duration(part.weight));
        (share >= least).then(|| spot.cause(self.profile, code, share, evidence, fix.to_owned()))
    }

    fn of_sharing(&self, sharing: &BTreeMap<Job, Sharing>) -> Vec<Cause> {
        let ([mut uneven, mut awaited, mut serial], mut launchers) = (<[Part; 3]>::default(), Shares::default());
        let (mut cpu, mut is_openmp) = (BTreeMap::<ThreadId, f64>::new(), false);
        for shared in sharing.values() {
            let is_uneven = shared.is_uneven();
            for ((place, launcher), &weight) in &shared.alone {
                match launcher {
                    _ if is_uneven => uneven.add(place, weight),
                    Some(launcher) => {
                        awaited.add(place, weight);
                        launchers.add(launcher, weight);
                    }
                    None => serial.add(place, weight),
                }
            }
            for (&thread, weight) in shared.cpu.iter().filter(|_| is_uneven) {
                *cpu.entry(thread).or_default() += weight;
            }
            is_openmp |= is_uneven && shared.is_openmp;
        }
        let (whole, count) = workers(&cpu);
        let count = count.max(2);
        let most = percent(cpu.values().copied().fold(0.0, f64::max) / whole);
        let what = format!("one worker goes on alone, and the busiest of {count} does {most} of that work");
        let fix = if is_openmp {
            "give the loop `schedule(dynamic)`"
        } else {
            "cut it into smaller pieces, and start the longest first"
        };
        // The others spin because they have nothing to do.
        let imbalance = self
            .cause(code::IMBALANCE, &uneven, 2.0 * REAL_SHARE, &what, fix)
            .map(|it| Cause { finding: Some(SPIN_WAITING), ..it });
        let launcher = launchers.heaviest().map(|(launcher, _)| launcher.words(self.profile)).unwrap_or_default();
        let what = format!("{launcher} waits for a single worker");
        let single =
            self.cause(code::WAITING, &awaited, 3.0 * REAL_SHARE, &what, "use more workers, or make that faster");
        let has_workers =
            sharing.values().map(|it| it.beside + it.unhelped).sum::<f64>() >= REAL_SHARE * self.total as f64;
        let alone = self.cause(
            code::SERIAL,
            &serial,
            3.0 * REAL_SHARE,
            "one thread works alone",
            "share that work among more threads or processes",
        );
        [imbalance, single, alone.filter(|_| has_workers)].into_iter().flatten().collect()
    }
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

/// What the run does, and the fix.
fn advice(profile: &Profile, waits: Option<&Waits>) -> (String, &'static str) {
    const FOR_IO: &str = "ask less often, or for several things at once";
    let (kind, target) = waits.map_or((None, None), |waits| waits.main(0));
    let target = target.map(|target| text::shortened(&target.name(profile), 60));
    match (WaitReason::ALL.into_iter().find(|reason| Some(reason.name()) == kind), target) {
        (Some(WaitReason::Sleep), _) => {
            ("the run sleeps".to_owned(), "shorten the sleep, or wait for the event itself")
        }
        (Some(WaitReason::Child), Some(command)) => {
            (format!("the run waits for `{command}`"), "speed that up, or run it beside other work")
        }
        (Some(WaitReason::Io), Some(target)) => (format!("the run waits for {target}"), FOR_IO),
        (Some(WaitReason::Io), None) => ("the run waits for I/O or a timer".to_owned(), FOR_IO),
        _ => ("the run waits".to_owned(), "`--measure elapsed --stacks` shows the calls that wait"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_parts_with_a_starved_thread_are_parallel_work_and_no_imbalance() {
        let alone_and_beside = |parts: [f64; 2], ready_ns| {
            let (cpu, alone) = ((0..).zip(parts).collect(), [(Default::default(), 90)].into());
            let mut shared = Sharing { cpu, alone, ..Sharing::default() };
            shared.excuse_a_starved_thread(ready_ns);
            [shared.alone_ns(), shared.beside]
        };
        assert_eq!(alone_and_beside([183.0, 182.0], 95), [0.0, 90.0]);
        assert_eq!([alone_and_beside([183.0, 182.0], 5), alone_and_beside([180.0, 90.0], 95)], [[90.0, 0.0]; 2]);
    }
}
