//! The cause that a stack shows by what it calls. Each stack has at most one, so their shares never overlap.

use crate::signs::{self, Signs};
use crate::spot::{Shares, Spot, ratio};
use scoville_profile::phase::{COMPILING, DISPATCH, GARBAGE_COLLECTION, IMPORTING, STAND_INS};
use scoville_profile::{Frame, FrameId, Label, ModuleKind, Place, Profile, Role, StackId};
use scoville_report::{Cause, Entry, Selection, Stacks, fit, phases, text};
use scoville_runtimes::advice::{self, Reach, code};

pub const SPIN_WAITING: &str = "spin-waiting";
const LONGEST_NAME: usize = 40;
/// The kernel's entries for a page fault, on x86-64 and arm64.
const FAULT_HANDLERS: [&str; 5] =
    ["asm_exc_page_fault", "exc_page_fault", "do_page_fault", "do_mem_abort", "handle_mm_fault"];
/// The calls whose third argument is a size.
const TRANSFERS: [&str; 10] =
    ["read", "write", "pread", "pwrite", "pread64", "pwrite64", "recv", "send", "recvfrom", "sendto"];
const MAPPINGS: [&str; 6] = ["mmap", "mmap64", "munmap", "mremap", "madvise", "brk"];
/// Below this, a call costs more than its bytes do.
const SMALL_TRANSFER: u32 = 1024;

/// One way for a stack to have a cause.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Kind<'p> {
    pub code: &'static str,
    /// What the time goes to.
    pub what: &'p str,
    pub fix: Option<&'static str>,
    pub takes_its_line: bool,
}

pub struct Verdict<'p> {
    pub kind: Kind<'p>,
    pub own: Option<usize>,
    /// Words that narrow it down, such as the function's name.
    pub detail: Option<String>,
}

fn named(name: &str) -> String {
    format!("in `{}`", fit::function(name, LONGEST_NAME))
}

impl<'p> Verdict<'p> {
    fn new(own: Option<usize>, code: &'static str, what: &'p str, detail: Option<String>) -> Self {
        Self { kind: Kind { code, what, fix: None, takes_its_line: false }, own, detail }
    }
}

fn is_in(stacks: &Stacks, places: &[(FrameId, &Place)], phases: &[&str]) -> bool {
    places.iter().any(|(_, place)| stacks.function(place).phase.as_deref().is_some_and(|it| phases.contains(&it)))
}

/// By a runtime's phase or a language's sign. It takes the place of [`of_the_system`].
pub fn of_the_language<'p>(
    stacks: &Stacks<'p>,
    stack: StackId,
    entries: &[Entry],
    signs: &mut Signs,
) -> Option<Verdict<'p>> {
    let (profile, own) = (stacks.profile, stacks.innermost_own(entries));
    // The user's own work is no import, though a module of theirs does it as it is imported.
    // A compiler may import things as it works, and an import may compile its module.
    let mut phases_called =
        entries[own.map_or(0, |own| own + 1)..].iter().filter_map(|it| stacks.function(&it.place).phase.as_deref());
    let is_import = phases_called.find(|phase| [IMPORTING, COMPILING].contains(phase)) == Some(IMPORTING);
    let places = signs::places(profile, stack);
    // A compiler that is the program itself is simply at work.
    if !is_import
        && is_in(stacks, &places, &phases::OF_COMPILERS)
        && places.iter().any(|(_, it)| stacks.function(it).is_script)
    {
        let compiled = phases::compiled_in(profile, stack).map(|id| &*profile.names.functions[id as usize].name);
        let detail = compiled.map(|name| format!("for `{}`", fit::function(name, LONGEST_NAME)));
        return Some(Verdict::new(own, code::COMPILING, "compiling", detail));
    }
    if !is_import && phases::of(profile, stack).0 == DISPATCH {
        return Some(Verdict::new(
            own,
            code::DISPATCH,
            "finding methods for values whose types were not inferred",
            None,
        ));
    }
    let Some(signs::Found { sign, function, own }) = signs.find(stacks, &places, entries, is_import) else {
        return is_import.then(|| Verdict::new(own, code::IMPORTS, "importing", None));
    };
    let kind = Kind { code: sign.code, what: sign.what, fix: sign.fix, takes_its_line: sign.reach == Reach::WholeLine };
    Some(Verdict { kind, own, detail: Some(named(&function.name)) })
}

/// By what is executing: a collector, a runtime or the kernel.
pub fn of_the_system<'p>(stacks: &Stacks<'p>, stack: StackId, entries: &[Entry]) -> Option<Verdict<'p>> {
    let (profile, own, places) = (stacks.profile, stacks.innermost_own(entries), signs::places(stacks.profile, stack));
    let (verdict, functions) = (
        |code, what, detail| Verdict::new(own, code, what, detail),
        || places.iter().map(|(_, it)| stacks.function(it)),
    );
    if is_in(stacks, &places, &[GARBAGE_COLLECTION]) {
        let is_exit = entries.last().is_some_and(|last| stacks.function(&last.place).name == STAND_INS[1]);
        return Some(verdict(
            code::GARBAGE_COLLECTION,
            "collecting garbage",
            is_exit.then(|| "at the exit".to_owned()),
        ));
    }
    let is_in_kernel =
        |frame| frame == Frame::Label(Label::Kernel) || profile.module_kind(frame) == Some(ModuleKind::Kernel);
    if !is_in_kernel(profile.leaf_of(stack).1) {
        // What a library does with the runtime is not the line's doing.
        let is_runtimes = |it: &Entry| it.place.role() == Role::Plumbing || stacks.function(&it.place).is_system;
        let is_direct = entries[own? + 1..].iter().all(is_runtimes) && is_in_plumbing(profile, stack);
        let runtime = runtime_called_by(profile, &entries[own?].place).filter(|_| is_direct)?;
        let detail = Some(format!("into {runtime}"));
        return Some(verdict(code::RUNTIME_CALLS, "calls from a compiled line", detail));
    }
    let in_user = || places.iter().rev().filter(|&&(frame, _)| !is_in_kernel(profile.frames[frame as usize]));
    let &(frame, place) = in_user().next()?;
    let entered_from = &profile.names.frames[frame as usize];
    let has_no_kernel_frames = profile.leaf_of(stack).1 == Frame::Label(Label::Kernel);
    if functions().any(|it| FAULT_HANDLERS.contains(&&*it.name))
        || (has_no_kernel_frames && entered_from.makes_no_system_call)
    {
        return Some(verdict(code::PAGE_FAULTS, "the kernel's supply of new pages", None));
    }
    // The C library may make the call two frames further in.
    let mut callers = in_user().take(4).map(|(_, place)| &*stacks.function(place).name);
    let transfer =
        callers.find(|name| advice::is_among(name.trim_start_matches("__libc_").trim_start_matches('_'), &TRANSFERS));
    let bytes = entered_from.hot.as_ref().and_then(|hot| hot.operands?.transfer_bytes);
    Some(match transfer.zip(bytes).filter(|&(_, bytes)| bytes < SMALL_TRANSFER) {
        Some((name, bytes)) => {
            let detail = format!("{} with about {} each", named(name), text::count(bytes.into(), "byte"));
            verdict(code::SMALL_IO, "small reads or writes", Some(detail))
        }
        None if MAPPINGS.contains(&stacks.function(place).name.trim_start_matches('_')) => {
            let found = verdict(code::KERNEL, "getting memory from the kernel and giving it back", None);
            Verdict {
                kind: Kind { fix: Some("reuse large buffers in place of making new ones"), ..found.kind },
                ..found
            }
        }
        None => {
            let function = stacks.function(place);
            verdict(code::KERNEL, "the kernel", function.is_named().then(|| named(transfer.unwrap_or(&function.name))))
        }
    })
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

/// Its share is of the CPU time.
pub fn spinning(stacks: &Stacks, cpu: &Selection) -> Option<Cause> {
    let (profile, mut entries) = (stacks.profile, Vec::new());
    let fix = profile.findings.iter().find(|finding| finding.code == SPIN_WAITING)?.fix.as_ref()?;
    let by_stack: Shares<StackId> = cpu.samples().map(|sample| (sample.stack, sample.weight)).collect();
    let locate = |(&stack, weight)| {
        stacks.expand(stack, &mut entries);
        (Spot::of(stacks, stacks.innermost_own(&entries).map(|own| &entries[own])), weight)
    };
    let spots: Shares<Spot> = by_stack.iter().filter(|&(&stack, _)| profile.is_spinning(stack)).map(locate).collect();
    let share = Some(ratio(spots.total(), by_stack.total())).filter(|&share| share >= 0.1)?;
    let spot = spots.heaviest().filter(|&(_, weight)| weight > spots.total() / 2).map(|(&spot, _)| spot);
    let evidence = format!("threads spin as they wait, for {} of CPU time", text::duration(spots.total()));
    let mut letters = fix.split(". ").next().unwrap_or(fix).trim_end_matches('.').chars();
    let fix = letters.next().into_iter().flat_map(char::to_lowercase).chain(letters).collect();
    Some(Cause {
        finding: Some(SPIN_WAITING),
        ..spot.unwrap_or_default().cause(profile, code::SPINNING, share, evidence, fix)
    })
}
