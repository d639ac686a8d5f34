//! Disassembly: of each sampled instruction, and of the hottest functions in full.

use crate::lookup::Lookup;
use crate::named::{Disassembly, Named};
use crate::{Job, Shares};
use scoville_binary::disassemble::{self, Instruction};
use scoville_profile::FrameId;
use std::collections::{BTreeMap, BTreeSet};

const LONGEST_LISTING: u64 = 16 << 10;
const LONGEST_INSTRUCTION: usize = 16;

fn text(lookup: &Lookup, instruction: Instruction) -> String {
    let callee = instruction
        .target
        .and_then(|target| lookup.binary.symbols.at(target).filter(|symbol| symbol.range.start == target));
    match callee.map(|symbol| &*symbol.name).or_else(|| lookup.binary.symbols.referred_to(instruction.range)) {
        Some(name) => format!("{} <{}>", instruction.text, lookup.demangle(name, None).0),
        None => instruction.text,
    }
}

pub fn instruction_at(lookup: &Lookup, address: u64) -> Option<String> {
    let code = lookup.binary.image.bytes_from(address)?;
    let instruction =
        disassemble::instructions(lookup.binary.image.arch, &code[..code.len().min(LONGEST_INSTRUCTION)], address)
            .next()?;
    Some(text(lookup, instruction))
}

/// `named` has the frames of the job.
pub fn of_hot_functions(lookup: &Lookup, job: &Job, named: &[(FrameId, Named)], shares: &Shares) -> Vec<Disassembly> {
    let (mut by_function, image) = (BTreeMap::new(), lookup.binary.image);
    for &(address, frame) in job.frames.iter().filter(|&&(_, frame)| shares.executing(frame) > 0.0) {
        if let Some(range) = lookup.binary.function_range(address) {
            *by_function.entry((range.start, range.end)).or_insert(0.0) += shares.executing(frame);
        }
    }
    let loops = named.iter().filter_map(|(_, named)| named.hot.as_ref()?.in_loop.as_ref());
    let in_loops: BTreeSet<u64> = loops.flat_map(|hot_loop| &hot_loop.addresses).copied().collect();
    let list = |(start, end): (u64, u64)| {
        let code = |address| Some(disassemble::instructions(image.arch, image.bytes_in(address..end)?, address));
        let listed: Vec<Instruction> = match end - start <= LONGEST_LISTING {
            true => code(start)?.collect(),
            false => in_loops.range(start..end).filter_map(|&address| code(address)?.next()).collect(),
        };
        let instructions = Some(listed).filter(|listed| !listed.is_empty())?.into_iter().map(|instruction| {
            let address = instruction.range.start;
            let line = lookup
                .places(address)
                .into_iter()
                .rev()
                .find(|place| place.role == scoville_profile::Role::Code)
                .and_then(|place| place.line);
            (address, text(lookup, instruction), line)
        });
        Some(Disassembly { function: lookup.places(start).into_iter().next()?, instructions: instructions.collect() })
    };
    by_function.into_iter().filter(|&(_, share)| shares.is_hot(share)).filter_map(|(range, _)| list(range)).collect()
}
