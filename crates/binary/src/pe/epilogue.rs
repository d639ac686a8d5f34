//! What the function table leaves unsaid. Windows allows few forms of epilogue, so that the code itself can be read.

use super::DWARF_NUMBERS;
use super::unwind::Undoing;
use crate::{Image, UnwindRule, UnwindTables};
use iced_x86::{Code, Decoder, DecoderOptions, Mnemonic, Register};

fn number(register: Register) -> Option<u16> {
    DWARF_NUMBERS.get((register as usize).wrapping_sub(Register::RAX as usize)).copied()
}

/// The rule for a thread that was stopped in an epilogue, or in a leaf function, which has no table entry.
pub fn rule_between_calls(image: &Image, tables: &UnwindTables, address: u64) -> Option<UnwindRule> {
    let table = tables.function_table()?;
    let Some(function) = table.function_at(address) else {
        return image.is_code(address).then(|| Undoing::new().into_rule(address));
    };
    // A jump to another part of the same function arrives with a frame; a tail call arrives with none.
    let begins_function = |target| {
        let is_frameless = |rule: UnwindRule| rule.cfa == Undoing::new().into_rule(target).cfa;
        !function.contains(&target) && table.rule_at(target).is_none_or(is_frameless)
    };
    epilogue(image.bytes_from(address)?, address, begins_function).map(|rest| rest.into_rule(function.start))
}

/// Up to the release of the frame the prologue's rule holds, so only the pops and the last jump matter.
fn epilogue(code: &[u8], address: u64, begins_function: impl Fn(u64) -> bool) -> Option<Undoing> {
    const MOST_INSTRUCTIONS: usize = 17;
    let mut rest = Undoing::new();
    for instruction in Decoder::with_ip(64, code, address, DecoderOptions::NONE).into_iter().take(MOST_INSTRUCTIONS) {
        // An indirect jump that leaves a function bears a REX.W prefix, which one in a `switch` lacks.
        let has_prefix =
            || code.get(instruction.ip().wrapping_sub(address) as usize).is_some_and(|byte| byte >> 3 == 9);
        let leaves = match instruction.code() {
            Code::Pop_r64 => {
                rest.pop(number(instruction.op0_register())?);
                continue;
            }
            Code::Jmp_rel8_64 | Code::Jmp_rel32_64 => begins_function(instruction.near_branch_target()),
            Code::Jmp_rm64 => has_prefix() || instruction.is_ip_rel_memory_operand(),
            _ => instruction.mnemonic() == Mnemonic::Ret,
        };
        return leaves.then_some(rest);
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pops_count_only_before_a_return_or_a_tail_call() {
        let depth = |code: &[u8], is_tail_call| epilogue(code, 0, |_| is_tail_call).map(|rest| rest.depth);
        assert_eq!(depth(&[0x5b, 0x41, 0x5c, 0xc3], false), Some(16));
        assert_eq!(depth(&[0x5b, 0x48, 0xff, 0xe0], false), Some(8));
        assert_eq!(depth(&[0xeb, 0x10], true), Some(0));
        assert_eq!([&[0xeb, 0x10][..], &[0xff, 0xe0], &[0x5b, 0x90]].map(|code| depth(code, false)), [None; 3]);
    }
}
