//! A timer interrupts a thread once its slow instruction has finished, so a sample has the address of the next one.

use crate::code::steps;
use crate::op::Flow;
use scoville_events::Arch;

/// For each instruction of one function, the only one that can have run before it.
pub struct Predecessors {
    start: u64,
    /// By offset: the length of the instruction that falls through to it, or 0 if none does, or a jump leads there too.
    lengths: Vec<u8>,
    /// Each instruction that only one jump leads to, with that jump. In order.
    jumps: Vec<(u64, u64)>,
}

impl Predecessors {
    pub fn of(arch: Arch, function: &[u8], start: u64) -> Self {
        let (mut lengths, mut jumps, mut has_switch) = (vec![0; function.len()], Vec::new(), false);
        let offset = |address: u64| usize::try_from(address.wrapping_sub(start)).unwrap_or(usize::MAX);
        let mut repeating = Vec::new();
        for step in steps(arch, function, start) {
            if let Some(length) = lengths.get_mut(offset(step.end)).filter(|_| step.falls_through()) {
                *length = step.end.wrapping_sub(step.address) as u8;
            }
            jumps.extend(step.target().map(|target| (target, step.address)));
            has_switch |= step.flow == Flow::Switch;
            repeating.extend((step.flow == Flow::Repeat).then_some(step.address));
        }
        jumps.sort_unstable();
        let mut only_jumps = Vec::new();
        for to_one in jumps.chunk_by(|a, b| a.0 == b.0) {
            let target = to_one[0].0;
            let falls_through = lengths.get_mut(offset(target)).map(std::mem::take) != Some(0);
            if to_one.len() == 1 && !falls_through && !has_switch && target != start && !repeating.contains(&target) {
                only_jumps.push(to_one[0]);
            }
        }
        for address in repeating {
            lengths.get_mut(offset(address)).map(std::mem::take);
        }
        Self { start, lengths, jumps: only_jumps }
    }

    /// `None` where that is in doubt, or where the instruction at this address may itself be under way.
    pub fn before(&self, address: u64) -> Option<u64> {
        match self.lengths.get(usize::try_from(address.checked_sub(self.start)?).ok()?)? {
            0 => self.jumps.binary_search_by_key(&address, |jump| jump.0).ok().map(|index| self.jumps[index].1),
            &length => address.checked_sub(length.into()),
        }
    }
}
