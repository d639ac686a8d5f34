//! What each register holds part of the way to a `ret`, in terms of the registers where that way began.

use crate::{CfaRule, RegisterRule, UnwindRule};
use gimli::leb128::write::signed;
use iced_x86::{FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register};
use scoville_events::Arch;

const SP: usize = 7;
const FRAME_POINTER: usize = 6;
/// Beside one bit for each register, this one stands for the stack's contents.
const STACK: u32 = 1 << REGISTERS;
const REGISTERS: usize = 16;

/// In DWARF, for a general register or a part of one.
fn number(register: Register) -> Option<usize> {
    const FIRST_EIGHT: [usize; 8] = [0, 2, 1, 3, 7, 6, 4, 5];
    let encoded = register.is_gpr().then(|| register.full_register().number())?;
    Some(FIRST_EIGHT.get(encoded).copied().unwrap_or(encoded))
}

fn is_callee_saved(number: usize) -> bool {
    number != SP && Arch::X86_64.callee_saved() >> number & 1 == 1
}

/// A register's first value, read through memory at each of `loads`, plus `offset`.
#[derive(Clone, Copy, PartialEq)]
struct Value {
    /// From [`REGISTERS`] on, it stands for an address that was aligned on the way, and is otherwise unknown.
    register: usize,
    loads: [Option<i64>; 2],
    offset: i64,
}

impl Value {
    fn first(register: usize) -> Self {
        Self { register, loads: [None; 2], offset: 0 }
    }

    fn plus(self, amount: i64) -> Self {
        Self { offset: self.offset.wrapping_add(amount), ..self }
    }

    fn above(self, other: Self) -> Option<i64> {
        ((self.register, self.loads) == (other.register, other.loads)).then(|| self.offset.wrapping_sub(other.offset))
    }

    fn loaded(mut self) -> Option<Self> {
        *self.loads.iter_mut().find(|load| load.is_none())? = Some(self.offset);
        Some(Self { offset: 0, ..self })
    }

    /// The address that it was read from.
    fn source(mut self) -> Option<Self> {
        let offset = self.loads.iter_mut().rev().find_map(Option::take).filter(|_| self.offset == 0)?;
        Some(Self { offset, ..self })
    }

    fn as_cfa(self) -> Option<CfaRule> {
        let Some(address) = Self { offset: 0, ..self }.source() else {
            return Some(CfaRule::Offset { register: self.register as u16, offset: self.offset });
        };
        let mut code = vec![gimli::DW_OP_breg0.0 + self.register as u8];
        signed(&mut code, address.offset).ok()?;
        code.extend([gimli::DW_OP_deref.0, gimli::DW_OP_consts.0]);
        signed(&mut code, self.offset).ok()?;
        code.push(gimli::DW_OP_plus.0);
        address.source().is_none().then(|| CfaRule::Expression(code.into()))
    }
}

pub(super) struct Found {
    pub rule: UnwindRule,
    /// The registers that the rule rests on, a bit for each.
    pub reads: u32,
}

#[derive(Clone)]
pub(super) struct State {
    registers: [Option<Value>; REGISTERS],
    /// The words that were stored on the way, by their address.
    stored: Vec<(Value, Option<Value>)>,
    /// The stack pointer at the last call.
    at_call: Option<Value>,
    alignments: usize,
    changed: u32,
}

impl State {
    pub fn new(follows_a_call: bool) -> Self {
        let registers = std::array::from_fn(|number| Some(Value::first(number)));
        Self {
            registers,
            stored: Vec::new(),
            at_call: follows_a_call.then(|| Value::first(SP)),
            alignments: 0,
            changed: 0,
        }
    }

    pub fn is_as_it_began(&self, in_these: u32) -> bool {
        self.changed & in_these == 0
    }

    /// The stack is aligned at a call, and is not at a `ret`. So it shows that the call before does not return.
    pub fn has_run_into_another_function(&self) -> bool {
        let since_the_call = self.registers[SP].zip(self.at_call).and_then(|(now, then)| now.above(then));
        since_the_call.is_some_and(|bytes| bytes % 16 == 0)
    }

    fn value(&self, register: Register) -> Option<Value> {
        self.registers[number(register).filter(|_| register.is_gpr64())?]
    }

    fn address(&self, one: &Instruction) -> Option<Value> {
        let is_plain = one.memory_index() == Register::None && !one.has_segment_prefix();
        Some(self.value(one.memory_base()).filter(|_| is_plain)?.plus(one.memory_displacement64() as i64))
    }

    fn load(&self, address: Option<Value>) -> Option<Value> {
        let stored = self.stored.iter().find(|(at, _)| Some(*at) == address);
        stored.map_or_else(|| address?.loaded(), |&(_, value)| value)
    }

    /// Returns [`STACK`] if it may have saved a register there.
    fn store(&mut self, address: Option<Value>, value: Option<Value>) -> u32 {
        let is_on_the_stack = |it: &Value| [SP, FRAME_POINTER].contains(&it.register) || it.register >= REGISTERS;
        let Some(address) = address.filter(is_on_the_stack) else { return 0 };
        self.stored.retain(|&(at, _)| at != address);
        self.stored.push((address, value));
        if value.is_some() { STACK } else { 0 }
    }

    /// Returns what it changed.
    pub fn run(&mut self, one: &Instruction, factory: &mut InstructionInfoFactory) -> u32 {
        let (sp, mut changes) = (self.registers[SP], 0);
        let below = |bytes: i64| sp.map(|sp| sp.plus(-bytes));
        let target = number(one.op0_register()).filter(|_| one.op0_register().is_gpr64());
        let (first, second) = (self.value(one.op0_register()), self.value(one.op1_register()));
        let amount = one.try_immediate(1).ok().map(|amount| amount as i64);
        let is_call = matches!(one.flow_control(), FlowControl::Call | FlowControl::IndirectCall);
        let mut results = [None; 2];
        match (one.mnemonic(), target) {
            _ if is_call => (self.at_call, results[0]) = (sp, Some((SP, sp))),
            (Mnemonic::Push | Mnemonic::Pushfq, _) => {
                changes = self.store(below(8), first);
                results[0] = Some((SP, below(8)));
            }
            (Mnemonic::Pop | Mnemonic::Popfq, _) => {
                results = [Some((SP, below(-8))), target.map(|target| (target, self.load(sp)))];
            }
            (Mnemonic::Leave, _) => {
                let frame = self.registers[FRAME_POINTER];
                results = [Some((SP, frame.map(|frame| frame.plus(8)))), Some((FRAME_POINTER, self.load(frame)))];
            }
            (Mnemonic::Mov, Some(target)) if one.op1_kind() == OpKind::Memory => {
                results[0] = Some((target, self.load(self.address(one))));
            }
            (Mnemonic::Mov, Some(target)) => results[0] = Some((target, second)),
            (Mnemonic::Mov, None) if one.op0_kind() == OpKind::Memory => {
                changes = self.store(self.address(one), second)
            }
            (Mnemonic::Lea, Some(target)) => results[0] = Some((target, self.address(one))),
            (Mnemonic::Add | Mnemonic::Sub, Some(target)) if let Some(amount) = amount => {
                let amount = if one.mnemonic() == Mnemonic::Add { amount } else { amount.wrapping_neg() };
                results[0] = Some((target, first.map(|value| value.plus(amount))));
            }
            (Mnemonic::And, Some(SP)) => {
                results[0] = Some((SP, Some(Value::first(REGISTERS + self.alignments))));
                self.alignments += 1;
            }
            _ => {}
        }
        let is_written = |access| !matches!(access, OpAccess::Read | OpAccess::CondRead | OpAccess::None);
        let written = factory.info(one).used_registers().iter().filter(|used| is_written(used.access()));
        let clobbered = (0..REGISTERS).filter(|&number| is_call && !is_callee_saved(number));
        let lost = written.filter_map(|used| number(used.register())).chain(clobbered).map(|number| (number, None));
        let earlier = self.registers;
        for (number, value) in lost.chain(results.into_iter().flatten()) {
            self.registers[number] = value;
        }
        changes |= (0..REGISTERS)
            .filter(|&it| self.registers[it].is_none() || self.registers[it] != earlier[it])
            .fold(0, |bits, number| bits | 1 << number);
        self.changed |= changes;
        changes
    }

    /// At a `ret`.
    pub fn found(&self) -> Option<Found> {
        let cfa = self.registers[SP]?.plus(8);
        if cfa.register >= REGISTERS || self.stored.iter().any(|&(at, _)| at == cfa.plus(-8)) {
            return None;
        }
        let (mut registers, mut reads) = (Vec::new(), STACK | 1 << cfa.register);
        for number in (0..REGISTERS).filter(|&number| is_callee_saved(number)) {
            let rule = match self.registers[number] {
                Some(value) if let Some(offset) = value.source().and_then(|slot| slot.above(cfa)) => {
                    RegisterRule::SavedAt(offset)
                }
                Some(value) if value.register < REGISTERS && value == Value::first(value.register) => {
                    reads |= 1 << value.register;
                    RegisterRule::Register(value.register as u16)
                }
                _ => RegisterRule::Undefined,
            };
            if rule != RegisterRule::Register(number as u16) {
                registers.push((number as u16, rule));
            }
        }
        let return_address = RegisterRule::SavedAt(-8);
        let rule =
            UnwindRule { cfa: cfa.as_cfa()?, return_address, registers, is_signal_frame: false, function_start: 0 };
        Some(Found { rule, reads })
    }
}
