//! Reasons that a stack shows by itself. Each stack has at most one, so their shares never overlap.

use super::{Reason, SPIN_WAITING, percent};
use crate::{Amount, Entry, Selection, Site, Stacks, fit, phases, processes};
use scoville_profile::phase::{COMPILING, DISPATCH, GARBAGE_COLLECTION, IMPORTING, STAND_INS};
use scoville_profile::text::file_name;
use scoville_profile::{Frame, Label, ModuleKind, Place, Profile, Role, StackId};
use std::collections::BTreeMap;

const REAL_SHARE: f64 = 0.1;
const LONGEST_NAME: usize = 40;
/// The kernel's entries for a page fault, on x86-64 and arm64.
const FAULT_HANDLERS: [&str; 5] =
    ["asm_exc_page_fault", "exc_page_fault", "do_page_fault", "do_mem_abort", "handle_mm_fault"];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Cause<'p> {
    Imports,
    Spinning,
    Compiling,
    Collecting,
    Dispatch,
    PageFaults,
    /// Any other time in the kernel.
    Kernel,
    /// A compiled line calls into the runtime of this name.
    Runtime(&'p str),
    /// None of those: the line is simply hot.
    Work,
}

/// Weight by a name.
#[derive(Default)]
pub struct Shares(BTreeMap<String, u64>);

impl Shares {
    pub fn add(&mut self, name: String, weight: u64) {
        let sum = self.0.entry(name).or_default();
        *sum = sum.saturating_add(weight);
    }

    pub fn heaviest(&self) -> Option<(&str, u64)> {
        self.0.iter().max_by_key(|&(_, weight)| weight).map(|(name, &weight)| (&**name, weight))
    }
}

#[derive(Default)]
struct Evidence {
    weight: u64,
    places: Shares,
    /// By place.
    callees: BTreeMap<String, Shares>,
}

pub fn of(stacks: &Stacks, selection: &Selection) -> Vec<Reason> {
    let profile = stacks.profile;
    let (mut by_cause, mut entries, mut total) = (BTreeMap::<Cause, Evidence>::new(), Vec::new(), 0.0);
    let mut lines = Shares::default();
    let (mut by_stack, of_time) =
        (BTreeMap::<StackId, Amount>::new(), selection.measure.describe().replacen("of", "of the", 1));
    for sample in selection.samples() {
        total += sample.weight as f64;
        if !sample.sample_type.is_blocked() {
            by_stack.entry(sample.stack).or_default().add(Amount::of(&sample));
        }
    }
    for (stack, amount) in by_stack {
        stacks.expand(stack, &mut entries);
        let own = stacks.innermost_own(&entries);
        let cause = cause_of(stacks, stack, &entries, own);
        let evidence = by_cause.entry(cause).or_default();
        evidence.weight = evidence.weight.saturating_add(amount.weight);
        let Some(place) = place_of(stacks, stack, cause, &entries, own) else { continue };
        if let Some(callee) = stacks.charge(&entries).and_then(|charge| charge.callee) {
            evidence.callees.entry(place.clone()).or_default().add(callee.to_owned(), amount.weight);
        }
        evidence.places.add(place.clone(), amount.weight);
        lines.add(place, amount.weight);
    }
    let work = by_cause.remove(&Cause::Work).unwrap_or_default();
    by_cause.retain(|_, evidence| evidence.weight as f64 >= REAL_SHARE * total);
    // A line that is slow for a known cause needs no second sentence, unless that is its smaller part.
    let is_explained = |(place, weight): (&str, u64)| {
        by_cause.values().any(|evidence| evidence.places.0.get(place).is_some_and(|&part| part >= weight))
    };
    let hot_line =
        hot_line(&work, &lines, total, &of_time).filter(|_| !work.places.heaviest().is_some_and(is_explained));
    by_cause
        .iter()
        .filter_map(|(&cause, evidence)| explain(profile, cause, evidence, total, &of_time))
        .chain(hot_line)
        .collect()
}

fn cause_of<'p>(stacks: &Stacks<'p>, stack: StackId, entries: &[Entry], own: Option<usize>) -> Cause<'p> {
    let profile = stacks.profile;
    // The user's own work is no import, though a module of theirs does it as it is imported.
    // A compiler may import things as it works, and an import may compile its module.
    let mut phases_called = entries[own.map_or(0, |own| own + 1)..]
        .iter()
        .filter_map(|entry| stacks.function(&entry.place).phase.as_deref());
    if phases_called.find(|phase| [IMPORTING, COMPILING].contains(phase)) == Some(IMPORTING) {
        return Cause::Imports;
    }
    if profile.is_spinning(stack) {
        return Cause::Spinning;
    }
    let places = || profile.frames_of(stack).flat_map(|frame| &profile.names.frames[frame as usize].places);
    let functions = || places().map(|place| stacks.function(place));
    let is_in = |phases: &[&str]| functions().any(|one| one.phase.as_deref().is_some_and(|it| phases.contains(&it)));
    let is_in_kernel = |frame| profile.module_kind(frame) == Some(ModuleKind::Kernel);
    let (_, leaf) = profile.leaf_of(stack);
    // A compiler that is the program itself is simply at work.
    if is_in(&phases::OF_COMPILERS) && functions().any(|function| function.is_script) {
        Cause::Compiling
    } else if is_in(&[GARBAGE_COLLECTION]) {
        Cause::Collecting
    } else if phases::of(profile, stack).0 == DISPATCH {
        Cause::Dispatch
    } else if is_in_kernel(leaf) && functions().any(|function| FAULT_HANDLERS.contains(&&*function.name)) {
        Cause::PageFaults
    } else if leaf == Frame::Label(Label::Kernel) {
        let mut frames = profile.frames_of(stack).map(|id| id as usize);
        let entered_from = frames.find(|&id| matches!(profile.frames[id], Frame::Native { .. }));
        let is_fault = entered_from.is_some_and(|id| profile.names.frames[id].makes_no_system_call);
        if is_fault { Cause::PageFaults } else { Cause::Kernel }
    } else if is_in_kernel(leaf) {
        Cause::Kernel
    } else {
        let runtime = own.and_then(|own| runtime_called_by(profile, &entries[own].place));
        runtime.filter(|_| is_in_plumbing(profile, stack)).map_or(Cause::Work, Cause::Runtime)
    }
}

fn runtime_called_by<'p>(profile: &'p Profile, place: &Place) -> Option<&'p str> {
    let file = &profile.names.files[place.file? as usize];
    let line = &file.lines[file.lines.binary_search_by_key(&place.line?, |line| line.number).ok()?];
    (line.translation.as_ref()?.score > 0).then_some(&file.score_name)
}

/// Whether a runtime's own code was executing, or a system library on its behalf.
fn is_in_plumbing(profile: &Profile, stack: StackId) -> bool {
    let mut places = profile.frames_of(stack).filter_map(|frame| profile.names.frames[frame as usize].places.last());
    let executing = places.find(|place| !profile.names.functions[place.function as usize].is_system);
    executing.is_some_and(|place| place.role() == Role::Plumbing)
}

/// Where a stack's cause lies, as the words that follow "mostly".
fn place_of(stacks: &Stacks, stack: StackId, cause: Cause, entries: &[Entry], own: Option<usize>) -> Option<String> {
    let profile = stacks.profile;
    let line = |site: &Site| Some(format!("{}:{}", file_name(site.file?), site.line?));
    if cause == Cause::Compiling
        && let Some(id) = phases::compiled_in(profile, stack)
    {
        let function = &profile.names.functions[id as usize];
        let site =
            Site::of(profile, Place { function: id, file: function.file, line: function.line, ..Place::default() });
        let line = line(&site).map(|line| format!(" ({line})")).unwrap_or_default();
        return Some(format!("for {}{line}", fit::function(&function.name, LONGEST_NAME)));
    }
    let Some(own) = own else {
        let is_exit = stacks.function(&entries.last()?.place).name == STAND_INS[1];
        return (is_exit && cause != Cause::Work).then(|| "at the exit".to_owned());
    };
    Some(words_for(&Site::of_entry(profile, &entries[own])))
}

pub fn words_for(site: &Site) -> String {
    match site.file.zip(site.line) {
        Some((file, line)) => format!("at {}:{line}", file_name(file)),
        None => format!("in {}", fit::function(site.function.unwrap_or_default(), LONGEST_NAME)),
    }
}

fn explain(profile: &Profile, cause: Cause, evidence: &Evidence, total: f64, of_time: &str) -> Option<Reason> {
    let spin_fix = profile.findings.iter().find(|finding| finding.code == SPIN_WAITING).and_then(|it| it.fix.as_ref());
    let (what, step) = match cause {
        // Nobody can act on these in a program of others.
        Cause::Kernel | Cause::PageFaults if evidence.places.0.is_empty() => return None,
        Cause::Imports => ("Imports take".into(), "import less, or only where it is needed.".into()),
        Cause::Spinning => ("Threads that spin as they wait take".into(), continuing(spin_fix?)),
        Cause::Compiling if profile.scripts.iter().any(|script| script.is_being_compiled) => {
            ("Compiling takes".into(), "`--compiled` lists the methods to precompile or to specialize less.".into())
        }
        Cause::Compiling => {
            ("Compiling takes".into(), "have the JIT cache its code if it can, as with `cache=True`.".into())
        }
        Cause::Collecting => {
            ("Garbage collection takes".into(), "make or keep fewer objects (see `--mine --phase gc`).".into())
        }
        Cause::Dispatch => {
            ("Dynamic dispatch takes".into(), "give the values there concrete types, and avoid untyped globals.".into())
        }
        Cause::PageFaults => {
            ("Page faults take".into(), "reuse memory, or touch less of it (record with `--measure touched`).".into())
        }
        Cause::Kernel => ("The kernel takes".into(), "make fewer and larger system calls (see `--stacks`).".into()),
        Cause::Runtime(name) => (
            format!("Calls into {name} from compiled lines take"),
            "give their variables C types (see `scoville annotate`).".to_owned(),
        ),
        Cause::Work => return None,
    };
    let place = match evidence.places.heaviest() {
        Some((place, weight)) if weight > evidence.weight / 3 * 2 => format!(", mostly {place}"),
        Some((place, weight)) if weight > evidence.weight / 5 => format!(", much of it {place}"),
        _ => String::new(),
    };
    let share = evidence.weight as f64 / total;
    let text = format!("{what} {} {of_time}{place}: {step}", percent(share));
    Some(Reason { finding: (cause == Cause::Spinning).then_some(SPIN_WAITING), ..Reason::new(share, text) })
}

/// A fix as the second half of one sentence.
fn continuing(fix: &str) -> String {
    let first = fix.split(". ").next().unwrap_or(fix).trim_end_matches('.');
    let mut letters = first.chars();
    letters.next().into_iter().flat_map(char::to_lowercase).chain(letters).chain(['.']).collect()
}

/// `lines` has each line's whole weight, as the table shows it.
fn hot_line(work: &Evidence, lines: &Shares, total: f64, of_time: &str) -> Option<Reason> {
    let (place, weight) = work.places.heaviest().filter(|&(_, weight)| weight as f64 >= 2.0 * REAL_SHARE * total)?;
    let callee = work.callees.get(place).and_then(Shares::heaviest).filter(|&(_, part)| part > weight / 3 * 2);
    let rest = match callee {
        Some((callee, _)) if callee.len() > LONGEST_NAME || callee.contains([' ', '[', '<', '\'']) => {
            format!(", mostly in {}: see inside it with `--stacks`.", fit::function(callee, LONGEST_NAME))
        }
        Some((callee, _)) => {
            format!(", mostly in {callee}: see inside it with `--focus {}`.", processes::quoted(callee))
        }
        None => ": `scoville annotate` shows the loop or the function around it.".to_owned(),
    };
    let share = *lines.0.get(place)? as f64 / total;
    let text = format!("The work {place} takes {} {of_time}{rest}", percent(share));
    Some(Reason { place: Some(place.to_owned()), is_a_cause: false, ..Reason::new(share, text) })
}
