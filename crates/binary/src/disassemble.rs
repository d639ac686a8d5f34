//! Machine code as text and as control flow.

pub(crate) mod arm64;

use iced_x86::{Decoder, DecoderOptions, FlowControl, Formatter, IntelFormatter, Mnemonic, OpKind, Register};
use scoville_events::Arch;
use std::collections::BTreeMap;
use std::ops::Range;

#[derive(Clone, Debug, PartialEq)]
pub struct Instruction {
    pub range: Range<u64>,
    pub text: String,
    /// Where a direct call or jump goes.
    pub target: Option<u64>,
}

fn x86(arch: Arch, code: &[u8], address: u64) -> impl Iterator<Item = iced_x86::Instruction> {
    let code = if arch == Arch::X86_64 { code } else { &[] };
    Decoder::with_ip(64, code, address, DecoderOptions::NONE).into_iter()
}

fn direct_target(instruction: &iced_x86::Instruction) -> Option<u64> {
    (instruction.op0_kind() == OpKind::NearBranch64).then(|| instruction.near_branch_target())
}

/// The instructions of `code`, which begins at `address`.
pub fn instructions(arch: Arch, code: &[u8], address: u64) -> impl Iterator<Item = Instruction> {
    let mut formatter = IntelFormatter::new();
    let options = formatter.options_mut();
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_branch_leading_zeros(false);
    options.set_show_branch_size(false);
    options.set_space_after_operand_separator(true);
    let on_x86 = x86(arch, code, address).map(move |instruction| {
        let mut text = String::new();
        formatter.format(&instruction, &mut text);
        Instruction { range: instruction.ip()..instruction.next_ip(), text, target: direct_target(&instruction) }
    });
    on_x86.chain(arm64::instructions(if arch == Arch::Arm64 { code } else { &[] }, address))
}

/// The span of each backward jump within a function: its loops, as the compiler laid them out.
pub fn loops(arch: Arch, code: &[u8], address: u64) -> Vec<Range<u64>> {
    if arch == Arch::Arm64 {
        return arm64::loops(code, address);
    }
    let jumps = x86(arch, code, address).filter(|instruction| instruction.flow_control() != FlowControl::Call);
    jumps
        .filter_map(|jump| {
            Some(direct_target(&jump).filter(|target| (address..=jump.ip()).contains(target))?..jump.next_ip())
        })
        .collect()
}

/// The target of a function that consists of one jump.
pub fn sole_jump(arch: Arch, code: &[u8], address: u64) -> Option<u64> {
    if arch == Arch::Arm64 {
        return arm64::sole_jump(code, address);
    }
    let first = x86(arch, code, address).find(|instruction| instruction.mnemonic() != Mnemonic::Endbr64)?;
    direct_target(&first).filter(|_| first.flow_control() == FlowControl::UnconditionalBranch)
}

/// Each jump through a fixed slot, with that slot. The range starts at the stub's landing pad.
pub fn indirect_jumps(arch: Arch, code: &[u8], address: u64) -> Vec<(Range<u64>, u64)> {
    if arch == Arch::Arm64 {
        return arm64::indirect_jumps(code, address);
    }
    let mut jumps = Vec::new();
    let mut stub = None;
    for instruction in x86(arch, code, address) {
        let start = stub.take().unwrap_or(instruction.ip());
        if instruction.flow_control() == FlowControl::IndirectBranch && instruction.is_ip_rel_memory_operand() {
            jumps.push((start..instruction.next_ip(), instruction.ip_rel_memory_address()));
        } else if matches!(instruction.mnemonic(), Mnemonic::Endbr64 | Mnemonic::Mov) {
            stub = Some(start);
        }
    }
    jumps
}

/// For the call at `at` in a function, its first argument, where that is a constant address. For x86-64 only.
pub fn first_argument(arch: Arch, code: &[u8], address: u64, at: u64) -> Option<u64> {
    let mut constants = BTreeMap::new();
    for instruction in x86(arch, code, address) {
        let flow = instruction.flow_control();
        if at < instruction.next_ip() {
            return constants.remove(&Register::RDI).filter(|_| instruction.mnemonic() == Mnemonic::Call);
        }
        // A jump forward may enter a loop. What follows any other is reached from some place unknown.
        let jumps_forward = direct_target(&instruction).is_some_and(|target| target > instruction.ip());
        if flow == FlowControl::Return || (instruction.mnemonic() == Mnemonic::Jmp && !jumps_forward) {
            constants.clear();
        }
        let value = match (instruction.mnemonic(), instruction.op1_kind()) {
            (Mnemonic::Push | Mnemonic::Cmp | Mnemonic::Test, _) => continue,
            (Mnemonic::Lea, _) if instruction.is_ip_rel_memory_operand() => Some(instruction.ip_rel_memory_address()),
            (Mnemonic::Mov, OpKind::Register) => constants.get(&instruction.op1_register().full_register()).copied(),
            (Mnemonic::Mov, _) => instruction.try_immediate(1).ok(),
            _ => None,
        };
        let is_call = instruction.mnemonic() == Mnemonic::Call;
        let written = if is_call { Register::RDI } else { instruction.op0_register().full_register() };
        match value.filter(|_| written != Register::None) {
            Some(value) => constants.insert(written, value),
            None => constants.remove(&written),
        };
    }
    None
}

/// How many bytes [`ends_with_call`] needs.
pub const LONGEST_CALL: usize = 8;

/// Whether `code` can end in a call, as the code before every true return address does.
pub fn ends_with_call(arch: Arch, code: &[u8]) -> bool {
    if arch == Arch::Arm64 {
        return arm64::ends_with_call(code);
    }
    (2..=code.len().min(LONGEST_CALL)).any(|length| {
        x86(arch, &code[code.len() - length..], 0)
            .next()
            .is_some_and(|instruction| instruction.mnemonic() == Mnemonic::Call && instruction.len() == length)
    })
}

pub(crate) fn ends_with_indirect_call(arch: Arch, code: &[u8]) -> bool {
    (2..=code.len().min(LONGEST_CALL)).any(|length| {
        let first = x86(arch, &code[code.len() - length..], 0).next();
        first.is_some_and(|call| call.flow_control() == FlowControl::IndirectCall && call.len() == length)
    })
}

/// Where the x86 function at the start of `code` ends: at the first return or jump that no branch passes.
pub(crate) fn end_of_function(arch: Arch, code: &[u8], address: u64) -> Option<u64> {
    const LONGEST: usize = 4096;
    let mut furthest = address;
    for instruction in x86(arch, &code[..code.len().min(LONGEST)], address) {
        let flow = instruction.flow_control();
        if flow == FlowControl::ConditionalBranch {
            furthest = furthest.max(instruction.near_branch_target());
        }
        let leaves = [FlowControl::Return, FlowControl::UnconditionalBranch, FlowControl::IndirectBranch];
        if instruction.is_invalid() || (leaves.contains(&flow) && instruction.ip() >= furthest) {
            return (!instruction.is_invalid()).then(|| instruction.next_ip());
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    const COUNT_DOWN: [u8; 7] = [0x90, 0x48, 0xff, 0xc8, 0x75, 0xfb, 0xc3];

    #[test]
    fn instructions_read_as_intel_syntax() {
        let texts: Vec<_> = instructions(Arch::X86_64, &COUNT_DOWN, 0x1000).map(|one| one.text).collect();
        assert_eq!(texts, ["nop", "dec rax", "jne 0x1001", "ret"]);
    }

    #[test]
    fn a_backward_jump_is_a_loop() {
        assert_eq!(loops(Arch::X86_64, &COUNT_DOWN, 0x1000), vec![0x1001..0x1006]);
    }

    #[test]
    fn a_constant_argument_is_followed_through_a_register() {
        // lea rbp, [rip+0x100]; mov rdi, rbp; call; call
        let code = [0x48, 0x8d, 0x2d, 0, 1, 0, 0, 0x48, 0x89, 0xef, 0xe8, 0, 0, 0, 0, 0xe8, 0, 0, 0, 0];
        let at = |offset: u64| first_argument(Arch::X86_64, &code, 0x1000, 0x1000 + offset);
        assert_eq!([at(14), at(19), at(8)], [Some(0x1107), None, None]);
    }

    #[test]
    fn only_a_call_precedes_a_return_address() {
        assert!(ends_with_call(Arch::X86_64, &[0x90, 0xe8, 1, 2, 3, 4]));
        assert!(ends_with_call(Arch::X86_64, &[0x90, 0xff, 0xd0]));
        assert!(!ends_with_call(Arch::X86_64, &COUNT_DOWN));
    }
}
