//! Stacks as the page weighs them. Those that every view would count alike become one.

use super::data::{self, Data, Name};
use super::nodes;
use crate::calls::Calls;
use rustc_hash::FxHashMap;
use scoville_profile::{Frame, Link, ModuleId, Numbered, Sample, StackId, WAIT};
use scoville_report::waits::{self, Target};
use scoville_report::{Entry, Stacks, phases};

/// -1 stands for none.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Shown {
    node: u32,
    /// The node that `--mine` charges.
    mine: u32,
    callee: i64,
    phase: u32,
    wait: i64,
    wait_of_mine: i64,
    elsewhere: u8,
    instruction: i64,
}

/// Its kind and its target, where they are known.
type Wait<'p> = (Option<&'p str>, Option<Target<'p>>);

/// All of a sample that decides how it is shown, beside its stack.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Circumstances<'p> {
    is_blocked: bool,
    /// As it is, and as `--mine` counts it.
    waits: [Option<Wait<'p>>; 2],
}

pub struct ShownStacks<'p> {
    pub stacks: Stacks<'p>,
    pub calls: Calls,
    /// By binary and address, the number of each listed instruction.
    instructions: FxHashMap<(Option<ModuleId>, u64), i64>,
    shown: Numbered<Shown>,
    callees: Numbered<&'p str>,
    phases: Numbered<&'p str>,
    waits: Numbered<Wait<'p>>,
    readers: [waits::Reader<'p>; 2],
    /// By stack, and by whether it is on a main thread.
    of_running: Vec<[Option<u32>; 2]>,
    of_others: FxHashMap<(StackId, bool, Circumstances<'p>), u32>,
    entries: Vec<Entry>,
}

impl<'p> ShownStacks<'p> {
    pub fn new(stacks: Stacks<'p>) -> Self {
        let (profile, names) = (stacks.profile, &stacks.profile.names);
        let addresses = names.listings.iter().flat_map(|listing| {
            let module = listing.module_in(names);
            listing.instructions.iter().map(move |instruction| (module, instruction.address))
        });
        Self {
            calls: Calls::new(&stacks, profile.samples.iter().map(|sample| sample.stack)),
            stacks,
            instructions: addresses.zip(0..).collect(),
            shown: Numbered::default(),
            callees: Numbered::default(),
            phases: Numbered::default(),
            waits: Numbered::default(),
            readers: [false, true].map(|folds_children| waits::Reader::new(profile, folds_children)),
            of_running: vec![[None; 2]; profile.stacks.len()],
            of_others: FxHashMap::default(),
            entries: Vec::new(),
        }
    }

    /// `None` for a stack that no sample of the profile has.
    pub fn id(&mut self, sample: &Sample) -> Option<u32> {
        let (stack, thread) = (sample.stack, &self.stacks.profile.threads[sample.thread as usize]);
        let waits = self.readers.each_mut().map(|reader| reader.of(sample));
        let (is_on_main, around) =
            (thread.tid == thread.pid, Circumstances { is_blocked: sample.sample_type.is_blocked(), waits });
        let is_running = around == Circumstances::default();
        let known = match is_running {
            true => self.of_running[stack as usize][usize::from(is_on_main)],
            false => self.of_others.get(&(stack, is_on_main, around)).copied(),
        };
        if known.is_some() {
            return known;
        }
        let shown = self.show(sample, is_on_main, around)?;
        let id = self.shown.id(shown);
        match is_running {
            true => self.of_running[stack as usize][usize::from(is_on_main)] = Some(id),
            false => _ = self.of_others.insert((stack, is_on_main, around), id),
        }
        Some(id)
    }

    fn show(&mut self, sample: &Sample, is_on_main: bool, around: Circumstances<'p>) -> Option<Shown> {
        let Circumstances { is_blocked, waits } = around;
        let Self { stacks, calls, entries, .. } = self;
        let (profile, stack) = (stacks.profile, sample.stack);
        stacks.expand(stack, entries);
        let node_of = |index: usize| calls.ancestor(stack, entries.len().checked_sub(index + 1)?);
        let reasons = Vec::from_iter(profile.attribute(sample.attributes, WAIT));
        let length = if is_blocked { stacks.up_to_meaningful_call(entries, &reasons) } else { entries.len() };
        let is_suspended = profile.link_of(stack) == Some(Link::Suspended);
        let leaf = entries[..length].iter().rposition(|entry| !(is_suspended && stacks.is_handover(entry)))?;
        let charge = stacks.charge(entries);
        let instruction = match profile.leaf_of(stack).1 {
            Frame::Native { module, address } => self.instructions.get(&(Some(module), address)).copied(),
            _ => None,
        };
        let spinning = profile.is_spinning(stack).then_some((Some(phases::SPINNING), None));
        let [wait, wait_of_mine] = waits.map(|wait| spinning.or(wait).map_or(-1, |wait| self.waits.id(wait).into()));
        let elsewhere = match profile.link_of(stack) {
            _ if profile.has_link(stack, Link::FromAncestor) => 2,
            Some(link) if link.is_to_worker() && !is_on_main => 1,
            _ => 0,
        };
        Some(Shown {
            wait,
            wait_of_mine,
            elsewhere,
            node: node_of(leaf)?,
            mine: node_of(charge.as_ref().map_or(leaf, |charge| charge.index))?,
            callee: charge.and_then(|charge| charge.callee).map_or(-1, |name| self.callees.id(name).into()),
            phase: self.phases.id(phases::of(profile, stack).0),
            instruction: instruction.unwrap_or(-1),
        })
    }

    /// The part of the page's data that is about stacks.
    pub fn describe(&self) -> Data {
        let ((nodes, numbers), shown) = (nodes::depth_first(&self.calls.nodes.items), || self.shown.items.iter());
        let wait = |&(kind, target): &Wait| data::Wait {
            kind: kind.map(str::to_owned),
            target: target.map(|target| target.name(self.stacks.profile)),
        };
        let stacks = data::Stacks {
            node: shown().map(|it| numbers[it.node as usize]).collect(),
            mine: shown().map(|it| numbers[it.mine as usize]).collect(),
            callee: shown().map(|it| it.callee).collect(),
            phase: shown().map(|it| it.phase).collect(),
            wait: shown().map(|it| it.wait).collect(),
            wait_of_mine: shown().map(|it| it.wait_of_mine).collect(),
            elsewhere: shown().map(|it| it.elsewhere).collect(),
            instruction: shown().map(|it| it.instruction).collect(),
        };
        Data {
            nodes,
            stacks,
            callees: self.callees.items.iter().map(|name| Name::of(name)).collect(),
            phases: self.phases.items.iter().map(|&phase| phase.to_owned()).collect(),
            waits: self.waits.items.iter().map(wait).collect(),
            ..Data::default()
        }
    }
}
