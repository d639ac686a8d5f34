//! Applies one unwind rule: from a frame's registers to its caller's.

use gimli::{EndianSlice, EvaluationResult, LittleEndian, Value};
use scoville_binary::{CfaRule, RegisterRule, UnwindRule};
use scoville_events::{Arch, Memory, Registers};
use scoville_profile::Gap;

/// Real expressions take a dozen steps; a damaged one may loop.
const MOST_STEPS: u32 = 200;

pub struct Frame<'a, M> {
    pub arch: Arch,
    pub registers: &'a Registers,
    pub stack: &'a M,
    /// Stopped at any instruction, rather than at a call.
    pub is_interrupted: bool,
}

impl<M: Memory> Frame<'_, M> {
    /// The canonical frame address: the caller's stack pointer before its call.
    pub fn cfa(&self, rule: &UnwindRule) -> Result<u64, Gap> {
        match &rule.cfa {
            CfaRule::Offset { register, offset } => Ok(self.register(*register)?.wrapping_add_signed(*offset)),
            CfaRule::Expression(code) => self.evaluate(code, None),
        }
    }

    pub fn caller(&self, rule: &UnwindRule, cfa: u64) -> Result<Registers, Gap> {
        let mut caller = *self.registers;
        caller.retain(self.arch.callee_saved());
        caller.set(self.arch.stack_pointer(), Some(cfa));
        let sp = self.register(self.arch.stack_pointer())?;
        for (number, register_rule) in &rule.registers {
            // Compilers do not describe an epilogue's pops. A slot below the stack pointer has been popped.
            let is_popped = self.is_interrupted
                && matches!(register_rule, RegisterRule::SavedAt(offset) if cfa.wrapping_add_signed(*offset) < sp);
            caller.set(
                *number,
                if is_popped { self.registers.get(*number) } else { self.value(register_rule, cfa).ok() },
            );
        }
        caller.pc = self.value(&rule.return_address, cfa)?;
        Ok(caller)
    }

    fn register(&self, number: u16) -> Result<u64, Gap> {
        const X86_PC: u16 = 16;
        if self.arch == Arch::X86_64 && number == X86_PC {
            Ok(self.registers.pc)
        } else {
            self.registers.get(number).ok_or(Gap::RegisterUnknown)
        }
    }

    fn load(&self, address: u64) -> Result<u64, Gap> {
        self.stack.u64_at(address).map_err(|_| Gap::StackNotCopied)
    }

    fn value(&self, rule: &RegisterRule, cfa: u64) -> Result<u64, Gap> {
        match rule {
            RegisterRule::SavedAt(offset) => self.load(cfa.wrapping_add_signed(*offset)),
            RegisterRule::Undefined => Err(Gap::RegisterUnknown),
            RegisterRule::Register(number) => self.register(*number),
            RegisterRule::CfaPlus(offset) => Ok(cfa.wrapping_add_signed(*offset)),
            RegisterRule::SavedAtExpression(code) => self.load(self.evaluate(code, Some(cfa))?),
            RegisterRule::Expression(code) => self.evaluate(code, Some(cfa)),
        }
    }

    fn evaluate(&self, code: &[u8], cfa: Option<u64>) -> Result<u64, Gap> {
        let encoding = gimli::Encoding { address_size: 8, format: gimli::Format::Dwarf32, version: 4 };
        let mut machine = gimli::Evaluation::new(EndianSlice::new(code, LittleEndian), encoding);
        machine.set_max_iterations(MOST_STEPS);
        if let Some(cfa) = cfa {
            machine.set_initial_value(cfa);
        }
        let mut state = machine.evaluate();
        loop {
            state = match state.map_err(|_| Gap::BadUnwindInfo)? {
                EvaluationResult::Complete => break,
                EvaluationResult::RequiresRegister { register, .. } => {
                    machine.resume_with_register(Value::Generic(self.register(register.0)?))
                }
                EvaluationResult::RequiresMemory { address, size: size @ 1..=8, .. } => {
                    machine.resume_with_memory(Value::Generic(self.load(address)? & u64::MAX >> (64 - 8 * size)))
                }
                _ => return Err(Gap::BadUnwindInfo),
            };
        }
        match machine.as_result() {
            [gimli::Piece { location: gimli::Location::Address { address }, .. }] => Ok(*address),
            _ => Err(Gap::BadUnwindInfo),
        }
    }
}
