//! Leaves the code that an interpreter's JIT made of its bytecode. That has no unwind tables, but its frames are small
//! and it is entered through an indirect call in the interpreter. For x86-64 only.

use crate::AddressSpace;
use crate::code::{Step, by_frame_pointer};
use scoville_binary::{CfaRule, RegisterRule, UnwindRule, inspect};
use scoville_events::{Arch, Memory, Registers};
use scoville_profile::ModuleId;

const LARGEST_FRAME: u64 = 256;

pub trait BytecodeJit {
    /// The interpreter's.
    fn module(&self) -> ModuleId;

    /// Whether an indirect call at this address of that module may enter the JIT's code.
    fn is_entered_from(&self, address: u64) -> bool;

    /// Whether its code leaves the frame pointer alone, or else sets it up as usual.
    fn keeps_frame_pointer(&self) -> bool;
}

pub(crate) fn rule(space: &AddressSpace, registers: &Registers, sp: u64, stack: &impl Memory) -> Option<UnwindRule> {
    let arch = Arch::X86_64;
    let frame_pointer = registers.get(arch.frame_pointer());
    let may_be_framed = space.bytecode_jits.iter().any(|jit| jit.keeps_frame_pointer());
    if space.bytecode_jits.is_empty() {
        return None;
    }
    for offset in (0..LARGEST_FRAME).step_by(8) {
        let slot = sp.wrapping_add(offset);
        let word = stack.u64_at(slot).ok()?;
        let Some(caller) = space.at(word.wrapping_sub(1)) else { continue };
        let is_framed = may_be_framed && frame_pointer == Some(slot.wrapping_sub(8));
        if caller.code.is_generated() && is_framed {
            return Some(by_frame_pointer(arch, 0));
        }
        let address = word.wrapping_sub(caller.bias);
        if caller.code.is_generated() || !matches!(*caller.code.step(address, true), Step::Unwind(_)) {
            continue;
        }
        // A way back into any other binary may be the true one, of another JIT's code.
        let jit = space.bytecode_jits.iter().find(|jit| jit.module() == caller.code.module())?;
        let (image, _) = caller.code.tables()?;
        if !jit.is_entered_from(address.wrapping_sub(1)) || !inspect::follows_indirect_call(image, address) {
            continue;
        }
        let mut rule = by_frame_pointer(arch, 0);
        if is_framed {
            return Some(rule);
        }
        rule.cfa = CfaRule::Offset { register: arch.stack_pointer(), offset: offset as i64 + 8 };
        rule.registers.retain(|&(number, _)| number != arch.frame_pointer());
        if !jit.keeps_frame_pointer() && !frame_pointer.is_some_and(|value| is_frame_above(slot, value, space, stack)) {
            let is_saved_at = |below: &u64| {
                stack.u64_at(slot.wrapping_sub(*below)).is_ok_and(|value| is_frame_above(slot, value, space, stack))
            };
            let below = (8..=offset).step_by(8).find(is_saved_at);
            let saved = below.map_or(RegisterRule::Undefined, |below| RegisterRule::SavedAt(-8 - below as i64));
            rule.registers.push((arch.frame_pointer(), saved));
        }
        return Some(rule);
    }
    None
}

/// Whether a value is the frame pointer of the function whose return address lies at `slot`.
fn is_frame_above(slot: u64, value: u64, space: &AddressSpace, stack: &impl Memory) -> bool {
    const LARGEST_CALLER: u64 = 4096;
    let returns = |address: u64| {
        space
            .at(address)
            .is_some_and(|to| matches!(*to.code.step(address.wrapping_sub(to.bias), true), Step::Unwind(_)))
    };
    value.wrapping_sub(slot) < LARGEST_CALLER && value.is_multiple_of(16) && stack.field(value, 8).is_ok_and(returns)
}
