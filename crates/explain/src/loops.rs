//! Gathers the hot instructions of the user's code into their loops, and gives each loop at most one cause.

use crate::counted::{self, Counts, Rates};
use crate::spot::{Shares, Spot, ratio};
use crate::tally::Scope;
use crate::{arithmetic, fixes, memory};
use scoville_profile::{
    Frame, FrameId, HotInstruction, InstructionKind, Loop, ModuleId, ModuleKind, Operands, Profile, Sharing, StackId,
};
use scoville_report::{Cause, Entry, ListedInstruction, Stacks};
use std::collections::BTreeMap;

const LONGEST_LISTED: usize = 40;
const NEAR_BYTES: u64 = 8;

/// One instruction under one line.
pub struct Hot<'p> {
    frame: FrameId,
    address: u64,
    pub facts: &'p HotInstruction,
    pub operands: Operands,
    pub spot: Spot<'p>,
    pub weight: u64,
}

pub struct HotLoop<'p> {
    pub profile: &'p Profile,
    instructions: Vec<Hot<'p>>,
    pub weight: u64,
    pub rates: Rates,
}

pub struct Diagnosis<'p> {
    pub code: &'static str,
    pub spot: Spot<'p>,
    pub weight: u64,
    pub evidence: String,
    /// Without one, the line's language has it.
    pub fix: Option<String>,
}

/// By module, and the lowest address of a loop.
#[derive(Default)]
pub struct Loops<'p>(BTreeMap<(ModuleId, u64), Shares<(FrameId, Spot<'p>)>>);

impl<'p> Loops<'p> {
    /// `entries` begin with the user's innermost line.
    pub fn add(&mut self, stacks: &Stacks<'p>, stack: StackId, entries: &[Entry], spot: Spot<'p>, weight: u64) {
        let (frame, Frame::Native { module, address }) = stacks.profile.leaf_of(stack) else { return };
        let Some(hot) = &stacks.profile.names.frames[frame as usize].hot else { return };
        let language = |entry: &Entry| &stacks.function(&entry.place).language;
        // Others' loops are not the user's to change, but the data that two threads share is.
        let is_shared = hot.operands.is_some_and(|operands| operands.sharing() != Sharing::Nothing)
            && entries.iter().all(|entry| !stacks.function(&entry.place).is_script || entry.frame == frame)
            && entries.last().is_some_and(|leaf| !stacks.function(&leaf.place).is_system);
        // A JIT that gives no lines has still compiled the user's function.
        let is_compiled_for_it = stacks.profile.modules[module as usize].kind() == ModuleKind::Jit
            && entries.last().is_some_and(|leaf| leaf.place.line.is_none() && language(leaf) == language(&entries[0]));
        if entries[0].frame == frame || is_shared || is_compiled_for_it {
            let first = hot.in_loop.as_ref().and_then(|it| it.addresses.first().copied());
            self.0.entry((module, first.unwrap_or(address))).or_default().add((frame, spot), weight);
        }
    }

    pub fn causes(self, profile: &'p Profile, counts: &Counts, total: u64, scope: Scope) -> Vec<Cause> {
        let mut causes: Vec<Cause> = Vec::new();
        for ((module, first), weights) in self.0 {
            let hot = |(&(frame, spot), weight): (&(FrameId, Spot<'p>), u64)| {
                let Frame::Native { address, .. } = profile.frames[frame as usize] else { return None };
                let facts = profile.names.frames[frame as usize].hot.as_ref()?;
                Some(Hot { frame, address, facts, operands: facts.operands.unwrap_or_default(), spot, weight })
            };
            let instructions: Vec<Hot> = weights.iter().filter_map(hot).collect();
            let last = instructions.iter().map(|hot| hot.address).fold(first, u64::max);
            let rates = counts.rates(module, first..=last);
            let hot_loop = HotLoop { profile, instructions, weight: weights.total(), rates };
            let found = memory::diagnose(&hot_loop)
                .or_else(|| counted::diagnose(&hot_loop))
                .or_else(|| arithmetic::diagnose(&hot_loop));
            let Some(Diagnosis { code, spot, weight, evidence, fix }) = found else { continue };
            let fix = fix.unwrap_or_else(|| fixes::of(code, spot.language(profile)));
            let mut cause = spot.cause(profile, code, ratio(weight, total), evidence, fix);
            cause.instructions = hot_loop.listed(module, total);
            // A compiler may have made several loops of one.
            match causes.iter_mut().find(|it| (it.code, &it.file, it.line) == (code, &cause.file, cause.line)) {
                Some(known) if known.share >= cause.share => known.share += cause.share,
                Some(known) => *known = Cause { share: known.share + cause.share, ..cause },
                None => causes.push(cause),
            }
        }
        causes.retain(|cause| cause.share >= scope.least_share());
        causes
    }
}

impl<'p> HotLoop<'p> {
    /// The heaviest of these instructions with the weight of all, if they have this part of the loop's.
    pub fn part(&self, least: f64, is_meant: impl Fn(&Hot) -> bool) -> Option<(&Hot<'p>, u64)> {
        let meant = || self.instructions.iter().filter(|hot| is_meant(hot));
        let weight = meant().fold(0, |sum, hot| hot.weight.saturating_add(sum));
        meant().max_by_key(|hot| hot.weight).filter(|_| ratio(weight, self.weight) >= least).map(|hot| (hot, weight))
    }

    pub fn of_kind(&self, least: f64, kind: InstructionKind) -> Option<(&Hot<'p>, u64)> {
        self.part(least, |hot| hot.facts.kind() == kind)
    }

    pub fn shape(&self) -> Option<&'p Loop> {
        self.part(0.0, |_| true)?.0.facts.in_loop.as_ref()
    }

    pub fn footprint_bytes(&self) -> Option<u64> {
        self.instructions.iter().filter_map(|hot| hot.operands.footprint_bytes).max()
    }

    /// Its heaviest line, where possible one that does not only open it.
    pub fn body(&self) -> Option<Spot<'p>> {
        let opens = |spot: &Spot| self.source_loops(spot).last().copied() == spot.line;
        let spots: Shares<Spot> = self.instructions.iter().map(|hot| (hot.spot, hot.weight)).collect();
        spots.iter().max_by_key(|&(spot, weight)| (!opens(spot), weight)).map(|(&spot, _)| spot)
    }

    /// The first lines of the loops in the source around a line, outermost first.
    pub fn source_loops(&self, spot: &Spot) -> Vec<u32> {
        let lines = spot.file.into_iter().flat_map(|file| &self.profile.names.files[file as usize].lines);
        let around =
            lines.filter(|it| it.loop_end.zip(spot.line).is_some_and(|(end, line)| (it.number..=end).contains(&line)));
        around.map(|line| line.number).collect()
    }

    /// As `for (…) for (…)` and `for i in a, j in b` do.
    pub fn opens_several_loops(&self, spot: &Spot, line: u32) -> bool {
        let text = spot.file.and_then(|file| self.profile.names.files[file as usize].text_of(line)).unwrap_or_default();
        let words = || text.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
        ["for", "in"].iter().any(|keyword| words().filter(|word| word == keyword).count() > 1)
    }

    /// Whether its instructions were chosen by hand, so that no option of the compiler changes them.
    pub fn has_intrinsics(&self) -> bool {
        let names = &self.profile.names;
        let places = self.instructions.iter().flat_map(|hot| &names.frames[hot.frame as usize].places);
        let mut paths = places.filter_map(|place| place.file).map(|file| &names.files[file as usize].path);
        paths.any(|path| ["intrin.h", "/core_arch/", "arm_neon.h"].iter().any(|part| path.contains(part)))
    }

    fn listed(&self, module: ModuleId, total: u64) -> Vec<ListedInstruction> {
        let names = &self.profile.names;
        let weights: Shares<u64> = self.instructions.iter().map(|hot| (hot.address, hot.weight)).collect();
        let whole = self.shape().map_or(&[][..], |it| &it.addresses);
        let is_near_samples = |address: u64| weights.iter().any(|(sampled, _)| sampled.abs_diff(address) <= NEAR_BYTES);
        // A long loop's shortest way may pass through a branch that never ran.
        let is_in_loop = |address| match whole.len() {
            1..=LONGEST_LISTED => weights.of(&address) > 0 || whole.contains(&address),
            _ => is_near_samples(address),
        };
        let listings = names.listings.iter().filter(|it| it.module_in(names) == Some(module));
        let in_loop = listings.flat_map(|listing| &listing.instructions).filter(|one| is_in_loop(one.address));
        let listed = |one: &scoville_profile::Instruction| ListedInstruction {
            address: one.address,
            text: one.text.clone(),
            share: ratio(weights.of(&one.address), total),
        };
        in_loop.map(listed).collect()
    }
}
