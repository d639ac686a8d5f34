//! Adds the selected samples up into the rows of a view.

use crate::select::functions_called;
use crate::waits::{self, Waits};
use crate::{Amount, Callee, Extra, Row, Site, Table, Total};
use crate::{Entry, MeasureName, Query, QueryError, Selection, Sort, Stacks, View, callers, caveats, phases, spans};
use rustc_hash::FxHashMap;
use scoville_profile::{
    FileId, Finding, Frame, FunctionId, Gap, Label, Link, ModuleId, ModuleKind, Place, Profile, StackId, Thread,
    ThreadId, held,
};
use std::cmp::Reverse;

/// A line, whether it is inlined, and whether it is logical.
type FrameKey = (FunctionId, Option<FileId>, Option<u32>, bool, bool);

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Key<'p> {
    Line(FunctionId, Option<FileId>, Option<u32>),
    Function(FunctionId),
    Address(ModuleId, u64),
    Stack(Vec<FrameKey>),
    Module(ModuleId),
    Thread(ThreadId),
    Phase(&'p str),
    /// The label of the stacks that lack what the view groups by.
    Lacking(&'static str),
    /// `None` where the function is not known.
    Compiled(Option<FunctionId>),
}

#[derive(Default)]
struct Sum<'p> {
    own: Amount,
    total: u64,
    /// The last stack that counted toward `total`, so that recursion counts once.
    counted_for: StackId,
    /// By name: a line's callees, a phase's steps, a compiled function's phases or a nameless one's callers.
    parts: FxHashMap<&'p str, u64>,
    /// By callee and operator.
    operators: FxHashMap<(&'p str, &'p str), u64>,
    /// The heaviest of the stacks behind the row.
    example: StackId,
    example_weight: u64,
    waits: Waits<'p>,
    on_other_threads: u64,
    in_other_processes: u64,
    spinning: u64,
    is_own: bool,
}

impl<'p> Sum<'p> {
    fn add_part(&mut self, name: &'p str, weight: u64) {
        let sum = self.parts.entry(name).or_default();
        *sum = sum.saturating_add(weight);
    }

    fn heaviest_parts(&self) -> Vec<Callee<'p>> {
        let part = |(&function, &weight): (&&'p str, &u64)| {
            let its_own = self.operators.iter().filter(|((callee, _), _)| *callee == function);
            let mut operators: Vec<_> = its_own.map(|(&(_, operator), &weight)| (operator, weight)).collect();
            operators.sort_by_key(|&(operator, weight)| (Reverse(weight), operator));
            Callee { function, weight, operators }
        };
        let mut parts: Vec<Callee> = self.parts.iter().map(part).collect();
        parts.sort_by_key(|part| (Reverse(part.weight), part.function));
        parts
    }
}

/// What one stack's samples add up to.
#[derive(Default)]
struct Spent<'p> {
    waits: Waits<'p>,
    is_blocked: bool,
    on_main_threads: u64,
}

fn spent_by_stack<'p>(profile: &'p Profile, view: View, selection: &Selection) -> FxHashMap<StackId, Spent<'p>> {
    let mut by_stack = FxHashMap::<StackId, Spent>::default();
    if selection.measure.name.shows_waits() {
        let mut reader = waits::Reader::new(profile, view == View::Mine);
        for sample in selection.samples() {
            let Some((kind, target)) = reader.of(&sample) else { continue };
            let spent = by_stack.entry(sample.stack).or_default();
            spent.is_blocked |= sample.sample_type.is_blocked() || selection.measure.name == MeasureName::Wait;
            spent.waits.add(kind, target, sample.weight);
        }
    }
    // A scheduler runs some of its tasks on the very thread that launched the first.
    if view == View::Mine && !profile.pools.is_empty() {
        let is_main = |thread: &Thread| thread.tid == thread.pid;
        for sample in selection.samples().filter(|sample| is_main(&profile.threads[sample.thread as usize])) {
            let spent = by_stack.entry(sample.stack).or_default();
            spent.on_main_threads = spent.on_main_threads.saturating_add(sample.weight);
        }
    }
    by_stack
}

fn line_key(place: &Place) -> Key<'static> {
    Key::Line(place.function, place.file, place.line)
}

/// A script's frames stand inside the binary that runs them.
fn executing_module(stacks: &Stacks, stack: StackId) -> Option<ModuleId> {
    let profile = stacks.profile;
    let is_script = |frame| matches!(frame, Frame::Script { .. } | Frame::Gap(Gap::ScriptNotRead));
    let id = profile.frames_of(stack).find(|&id| !is_script(profile.frames[id as usize]))? as usize;
    let Frame::Native { module, .. } = profile.frames[id] else { return None };
    // Naming counts all of a JIT's code as one module.
    Some(profile.names.frames[id].places.first().and_then(|place| stacks.function(place).module).unwrap_or(module))
}

pub(crate) fn by_stack(profile: &Profile, selection: &Selection) -> Vec<(StackId, Amount)> {
    let mut amounts = vec![Amount::default(); profile.stacks.len()];
    selection.samples().for_each(|sample| amounts[sample.stack as usize].add(Amount::of(&sample)));
    (0..).zip(amounts).filter(|&(_, amount)| amount != Amount::default()).collect()
}

fn total_and_findings(
    profile: &Profile,
    query: &Query,
    selection: &Selection,
    amounts: &[(StackId, Amount)],
) -> (Total, Vec<Finding>) {
    let mut total = Total { lost: profile.summary.lost_samples, ..Total::default() };
    for &(stack, amount) in amounts {
        total.amount.add(amount);
        if let Some(gap) = profile.gap_of(stack) {
            *total.truncated.entry(gap).or_default() += amount.samples;
        }
        total.incomplete += if profile.has_gap(stack) { amount.samples } else { 0 };
    }
    let mut findings = caveats::findings(profile, query, &selection.measure, &total, amounts);
    findings.extend(caveats::shared_path(profile, selection, &total));
    (total, findings)
}

/// Those of its [`table`], without the cost of the rows.
pub fn findings_of(profile: &Profile, query: &Query) -> Result<Vec<Finding>, QueryError> {
    let selection = Selection::new(profile, query)?;
    Ok(total_and_findings(profile, query, &selection, &by_stack(profile, &selection)).1)
}

pub fn table<'p>(profile: &'p Profile, query: &Query) -> Result<Table<'p>, QueryError> {
    let (stacks, selection) = (Stacks::new(profile, query)?, Selection::new(profile, query)?);
    let mut sums: FxHashMap<Key, Sum> = FxHashMap::default();
    let (mut entries, is_by_thread) = (Vec::new(), matches!(query.view, View::Threads | View::Processes));
    let (amounts, spent) = (by_stack(profile, &selection), spent_by_stack(profile, query.view, &selection));
    let called = functions_called(profile, query.callee.as_slice())?;
    for &(stack, amount) in &amounts {
        if query.view == View::Compiled {
            add_compiling(profile, stack, amount, &mut sums);
        } else if query.view == View::Callers {
            stacks.expand(stack, &mut entries);
            for place in callers::in_stack(&stacks, &entries, &called, query.is_own_only) {
                let sum = sums.entry(line_key(&place)).or_default();
                sum.own.add(amount);
                sum.is_own = stacks.is_own(&place);
            }
        } else if !is_by_thread && query.view != View::Spans {
            stacks.expand(stack, &mut entries);
            add_stack(query, &stacks, &entries, stack, amount, spent.get(&stack), &mut sums);
        }
    }
    if is_by_thread {
        let (processes, mut is_spinning) = (held::processes(profile), FxHashMap::default());
        for sample in selection.samples() {
            let thread = if query.view == View::Threads { sample.thread } else { processes[sample.thread as usize] };
            let sum = sums.entry(Key::Thread(thread)).or_default();
            sum.own.add(Amount::of(&sample));
            if *is_spinning.entry(sample.stack).or_insert_with(|| profile.is_spinning(sample.stack)) {
                sum.spinning = sum.spinning.saturating_add(sample.weight);
            }
        }
    }
    let mut sums: Vec<(Key, Sum)> = sums.into_iter().collect();
    let rank = |sum: &Sum| Reverse((if query.sort == Sort::ByTotal { sum.total } else { 0 }, sum.own, sum.total));
    sums.sort_unstable_by(|(a_key, a), (b_key, b)| (rank(a), a_key).cmp(&(rank(b), b_key)));
    let of_spans = if query.view == View::Spans { spans::rows(&stacks, &selection) } else { Vec::new() };
    let count = sums.len() + of_spans.len();
    let all = sums.iter().map(|(key, sum)| row(query.view, &stacks, key, sum)).chain(of_spans);
    let rows: Vec<Row> = all.take(query.limit.unwrap_or(usize::MAX)).collect();
    let (total, findings) = total_and_findings(profile, query, &selection, &amounts);
    Ok(Table {
        profile,
        view: query.view,
        measure: selection.measure,
        total,
        hidden_rows: count - rows.len(),
        rows,
        findings,
    })
}

fn add_compiling<'p>(profile: &'p Profile, stack: StackId, amount: Amount, sums: &mut FxHashMap<Key<'p>, Sum<'p>>) {
    let (function, (phase, _)) = (phases::compiled_in(profile, stack), phases::of(profile, stack));
    if function.is_some() || phases::OF_COMPILERS.contains(&phase) {
        let sum = sums.entry(Key::Compiled(function)).or_default();
        sum.own.add(amount);
        sum.add_part(phase, amount.weight);
    }
}

fn add_stack<'p>(
    &Query { view, is_own_only, .. }: &Query,
    stacks: &Stacks<'p>,
    entries: &[Entry],
    stack: StackId,
    amount: Amount,
    spent: Option<&Spent<'p>>,
    sums: &mut FxHashMap<Key<'p>, Sum<'p>>,
) {
    let charge = (view == View::Mine).then(|| stacks.charge(entries)).flatten();
    let charged = charge.as_ref().map(|charge| &entries[charge.index]);
    let entries = match spent.filter(|spent| spent.is_blocked && view != View::Stacks) {
        Some(spent) => &entries[..stacks.up_to_meaningful_call(entries, &spent.waits.kinds())],
        None => entries,
    };
    // An event loop is blocked on behalf of the `await` that stands before it.
    let is_suspended = !stacks.is_raw && stacks.profile.link_of(stack) == Some(Link::Suspended);
    let is_leaf = |entry: &&Entry| !(is_suspended && stacks.is_handover(entry));
    let Some(leaf) = entries.iter().rfind(is_leaf) else { return };
    let profile = stacks.profile;
    let (_, executing) = profile.leaf_of(stack);
    let phase = (view == View::Phases).then(|| phases::of(profile, stack));
    let is_row = |entry: &&Entry| {
        let is_listed =
            (view == View::Procedures || !entry.place.inlined) && (!is_own_only || stacks.is_own(&entry.place));
        is_listed && !stacks.is_gap(entry) && is_leaf(entry)
    };
    let charged = match view {
        View::Procedures | View::Regions => entries.iter().rfind(is_row),
        View::Stacks if is_own_only => stacks.innermost_own(entries).map(|index| &entries[index]),
        _ => charged,
    };
    if is_own_only && charged.is_none() {
        return;
    }
    let place = charged.unwrap_or(leaf).place;
    let key = match (view, executing) {
        (View::Procedures | View::Regions, _) => Key::Function(place.function),
        _ if let Some((name, _)) = phase => Key::Phase(name),
        (View::Addresses, Frame::Native { module, address }) if address != scoville_profile::UNKNOWN_ADDRESS => {
            Key::Address(module, address)
        }
        (View::Modules, _) if let Some(module) = executing_module(stacks, stack) => Key::Module(module),
        (View::Modules, Frame::Script { .. }) => Key::Lacking("[no native frames]"),
        (View::Modules, Frame::Label(Label::Kernel))
            if let Some(kernel) = profile.modules.iter().position(|module| module.kind() == ModuleKind::Kernel) =>
        {
            Key::Module(kernel as ModuleId)
        }
        (View::Stacks, _) => {
            let part =
                |&Entry { place, is_logical, .. }| (place.function, place.file, place.line, place.inlined, is_logical);
            Key::Stack(entries.iter().filter(|entry| !is_own_only || stacks.is_own(&entry.place)).map(part).collect())
        }
        (View::Tasks, _) => {
            stacks.task_root(entries).map_or(Key::Lacking("[no task]"), |root| Key::Function(root.place.function))
        }
        _ => line_key(&place),
    };
    let sum = sums.entry(key).or_default();
    if amount.weight >= sum.example_weight {
        (sum.example, sum.example_weight) = (stack, amount.weight);
    }
    sum.own.add(amount);
    sum.is_own |= stacks.is_own(&place);
    spent.iter().for_each(|spent| sum.waits.add_all(&spent.waits));
    if profile.is_spinning(stack) {
        sum.waits.add(Some(phases::SPINNING), None, amount.weight);
    }
    if view == View::Mine && profile.has_link(stack, Link::FromAncestor) {
        sum.in_other_processes = sum.in_other_processes.saturating_add(amount.weight);
    } else if view == View::Mine && profile.link_of(stack).is_some_and(Link::is_to_worker) {
        let elsewhere = amount.weight.saturating_sub(spent.map_or(0, |spent| spent.on_main_threads));
        sum.on_other_threads = sum.on_other_threads.saturating_add(elsewhere);
    }
    if let Some(pair) = charge.as_ref().and_then(|charge| charge.callee.zip(charge.operator)) {
        let weight = sum.operators.entry(pair).or_default();
        *weight = weight.saturating_add(amount.weight);
    }
    if let Some(part) = charge.and_then(|charge| charge.callee).or(phase.and_then(|(_, step)| step)) {
        sum.add_part(part, amount.weight);
    }
    if let Some(caller) =
        stacks.innermost_named(entries).filter(|_| view == View::Regions && !stacks.function(&place).is_named())
    {
        sum.add_part(caller, amount.weight);
    }
    if matches!(view, View::Procedures | View::Regions) {
        for entry in entries.iter().filter(is_row) {
            let sum = sums.entry(Key::Function(entry.place.function)).or_default();
            if std::mem::replace(&mut sum.counted_for, stack) != stack {
                sum.total = sum.total.saturating_add(amount.weight);
            }
        }
    }
}

fn row<'p>(view: View, stacks: &Stacks<'p>, key: &Key<'p>, sum: &Sum<'p>) -> Row<'p> {
    let profile = stacks.profile;
    let site =
        |function, file, line, inlined| Site::of(profile, Place { function, file, line, inlined, ..Place::default() });
    let (site, extra) = match *key {
        Key::Line(function, file, line) => (
            site(function, file, line, false),
            match view {
                View::Mine => Extra::Mine {
                    callees: sum.heaviest_parts(),
                    on_other_threads: sum.on_other_threads,
                    in_other_processes: sum.in_other_processes,
                },
                View::Addresses => Extra::Address { address: None, instruction: None },
                _ => Extra::Nothing,
            },
        ),
        Key::Function(id) => {
            let function = &profile.names.functions[id as usize];
            let extra = if view == View::Tasks { Extra::Nothing } else { Extra::Total(sum.total) };
            (Site { text: None, ..site(id, function.file, function.line, false) }, extra)
        }
        Key::Compiled(id) => {
            let of = |id: FunctionId| {
                let function = &profile.names.functions[id as usize];
                Site { text: None, ..site(id, function.file, function.line, false) }
            };
            (
                id.map_or(Site { function: Some("[function unknown]"), ..Site::default() }, of),
                Extra::Compiled(sum.heaviest_parts()),
            )
        }
        Key::Lacking(label) => (Site { function: Some(label), ..Site::default() }, Extra::Nothing),
        Key::Address(_, address) => {
            let frame = &profile.names.frames[profile.leaf_of(sum.example).0 as usize];
            let site = frame.places.last().map(|&place| Site::of(profile, place)).unwrap_or_default();
            (site, Extra::Address { address: Some(address), instruction: frame.instruction.as_deref() })
        }
        Key::Stack(ref places) => {
            let frame =
                |&(function, file, line, inlined, logical)| Site { logical, ..site(function, file, line, inlined) };
            let frames: Vec<Site> = places.iter().map(frame).collect();
            let is_walked = sum.own.samples > 0 || frames.len() > 1;
            (
                frames.last().cloned().unwrap_or_default(),
                Extra::Stack { complete: is_walked && !profile.has_gap(sum.example), frames },
            )
        }
        Key::Module(module) => {
            (Site { module: Some(profile.modules[module as usize].name()), ..Site::default() }, Extra::Nothing)
        }
        Key::Phase(name) => (Site::default(), Extra::Phase { name, parts: sum.heaviest_parts() }),
        Key::Thread(main) if view == View::Processes => {
            (Site::default(), Extra::Process { main: &profile.threads[main as usize], spinning: sum.spinning })
        }
        Key::Thread(thread) => (Site::default(), Extra::Thread(&profile.threads[thread as usize])),
    };
    let is_most = |caller: &&Callee| view == View::Regions && caller.weight > sum.own.weight / 2;
    let under = sum.heaviest_parts().first().filter(is_most).map(|caller| caller.function);
    let (waited_for, target) = sum.waits.main(sum.own.weight);
    let wait_target = target.map(|target| target.name(profile));
    Row { amount: sum.own, site, extra, is_own: sum.is_own, under, waited_for, wait_target }
}
