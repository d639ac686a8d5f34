//! Disassembly: of each sampled instruction, and of the hottest functions in full.

use crate::native::Binary;
use crate::resolved::Disassembly;
use crate::{Heat, Job};
use scoville_binary::disassemble::{self, Instruction};
use std::collections::BTreeMap;

/// A function with a smaller share of the time than this is not listed.
const HOT_SHARE: f64 = 0.005;
const LONGEST_LISTING: u64 = 16 << 10;
const LONGEST_INSTRUCTION: usize = 16;

fn text(binary: &Binary, instruction: Instruction) -> String {
    let callee =
        instruction.target.and_then(|target| binary.symbols.at(target).filter(|symbol| symbol.range.start == target));
    match callee {
        Some(symbol) => format!("{} <{}>", instruction.text, binary.spell(&symbol.name, binary.has_nim).0),
        None => instruction.text,
    }
}

pub fn instruction_at(binary: &Binary, address: u64) -> Option<String> {
    let code = binary.image.bytes_from(address)?;
    let instruction =
        disassemble::instructions(binary.image.arch, &code[..code.len().min(LONGEST_INSTRUCTION)], address).next()?;
    Some(text(binary, instruction))
}

pub fn of_hot_functions(binary: &Binary, job: &Job, heat: &Heat) -> Vec<Disassembly> {
    let mut shares = BTreeMap::new();
    for &(address, frame) in job.frames.iter().filter(|&&(_, frame)| heat.executing(frame) > 0.0) {
        if let Some(range) = binary.function_range(address).filter(|range| range.end - range.start <= LONGEST_LISTING) {
            *shares.entry((range.start, range.end)).or_insert(0.0) += heat.executing(frame);
        }
    }
    let list = |(start, end)| {
        let instructions = disassemble::instructions(binary.image.arch, binary.image.bytes_in(start..end)?, start).map(
            |instruction| {
                let address = instruction.range.start;
                let line = binary
                    .places(address)
                    .into_iter()
                    .rev()
                    .find(|place| place.role == scoville_profile::Role::Code)
                    .and_then(|place| place.line);
                (address, text(binary, instruction), line)
            },
        );
        Some(Disassembly { function: binary.places(start).into_iter().next()?, instructions: instructions.collect() })
    };
    shares.into_iter().filter(|&(_, share)| share >= HOT_SHARE).filter_map(|(range, _)| list(range)).collect()
}
