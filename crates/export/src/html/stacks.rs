//! Stacks as the page weighs them. Those that every view would count alike become one.

use crate::calls::Calls;
use rustc_hash::FxHashMap;
use scoville_profile::{AttributesId, Frame, Link, ModuleId, Numbered, Sample, StackId, WAIT};
use scoville_report::{Entry, Stacks, phases};
use serde_json::{Value, json};

/// -1 stands for none.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Shown {
    node: u32,
    /// The node that `--mine` charges.
    mine: u32,
    callee: i64,
    phase: u32,
    instruction: i64,
}

pub struct ShownStacks<'p> {
    pub stacks: Stacks<'p>,
    pub calls: Calls,
    /// By binary and address, the number of each listed instruction.
    instructions: FxHashMap<(Option<ModuleId>, u64), i64>,
    shown: Numbered<Shown>,
    callees: Numbered<&'p str>,
    phases: Numbered<&'p str>,
    of_running: Vec<Option<u32>>,
    of_blocked: FxHashMap<(StackId, AttributesId), u32>,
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
            of_running: vec![None; profile.stacks.len()],
            of_blocked: FxHashMap::default(),
            entries: Vec::new(),
        }
    }

    /// `None` for a stack that no sample of the profile has.
    pub fn id(&mut self, sample: &Sample) -> Option<u32> {
        let (stack, is_blocked) = (sample.stack, sample.sample_type.is_blocked());
        let known = match is_blocked {
            true => self.of_blocked.get(&(stack, sample.attributes)).copied(),
            false => self.of_running[stack as usize],
        };
        if known.is_some() {
            return known;
        }
        let shown = self.show(sample, is_blocked)?;
        let id = self.shown.id(shown);
        match is_blocked {
            true => _ = self.of_blocked.insert((stack, sample.attributes), id),
            false => self.of_running[stack as usize] = Some(id),
        }
        Some(id)
    }

    fn show(&mut self, sample: &Sample, is_blocked: bool) -> Option<Shown> {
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
        Some(Shown {
            node: node_of(leaf)?,
            mine: node_of(charge.as_ref().map_or(leaf, |charge| charge.index))?,
            callee: charge.and_then(|charge| charge.callee).map_or(-1, |name| self.callees.id(name).into()),
            phase: self.phases.id(phases::of(profile, stack).0),
            instruction: instruction.unwrap_or(-1),
        })
    }

    pub fn add_to(&self, data: &mut Value) {
        let column = |cell: fn(&Shown) -> i64| self.shown.items.iter().map(cell).collect::<Value>();
        data["callees"] = json!(self.callees.items);
        data["phases"] = json!(self.phases.items);
        data["stacks"] = json!({
            "node": column(|shown| shown.node.into()),
            "mine": column(|shown| shown.mine.into()),
            "callee": column(|shown| shown.callee),
            "phase": column(|shown| shown.phase.into()),
            "instruction": column(|shown| shown.instruction),
        });
    }
}
