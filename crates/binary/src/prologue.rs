//! Unwind rules for x86-64 functions that have no unwind table and call nothing, such as the kernels of a BLAS.
//!
//! It follows the straight run of instructions that opens a function, and then checks that nothing but an
//! epilogue changes the register from which the frame is found.

use crate::{CfaRule, Image, RegisterRule, UnwindRule, inspect};
use iced_x86::{
    Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind, Register,
};
use scoville_events::Arch;
use std::collections::BTreeMap;
use std::ops::Range;

/// The stack pointer and the registers that a callee saves, with their numbers in DWARF.
const NUMBERS: [(Register, u16); 7] = [
    (Register::RSP, 7),
    (Register::RBX, 3),
    (Register::RBP, 6),
    (Register::R12, 12),
    (Register::R13, 13),
    (Register::R14, 14),
    (Register::R15, 15),
];

fn number(register: Register) -> Option<u16> {
    NUMBERS.iter().find(|(known, _)| *known == register).map(|&(_, number)| number)
}

fn writes(instruction: &Instruction, register: Register, factory: &mut InstructionInfoFactory) -> bool {
    let mut used = factory.info(instruction).used_registers().iter();
    used.any(|used| {
        used.register().full_register() == register
            && !matches!(used.access(), OpAccess::Read | OpAccess::CondRead | OpAccess::None | OpAccess::NoMemAccess)
    })
}

/// What a prologue has done so far.
#[derive(Clone)]
struct Frame {
    /// The canonical frame address is this register plus `offset`.
    base: Register,
    offset: i64,
    /// How far below that address the stack pointer is, while that is known.
    depth: Option<i64>,
    saved: BTreeMap<u16, i64>,
}

impl Frame {
    /// `None` for an instruction after which the frame cannot be found.
    fn after(mut self, one: &Instruction, factory: &mut InstructionInfoFactory) -> Option<Self> {
        let is_to_register = one.op0_kind() == OpKind::Register;
        let is_to_stack = one.op0_kind() == OpKind::Memory
            && one.memory_base() == Register::RSP
            && one.memory_index() == Register::None;
        let moves_base = writes(one, self.base, factory);
        match (one.mnemonic(), one.op0_register(), one.op1_register()) {
            (Mnemonic::Push, register, _) => {
                self.depth = self.depth.and_then(|depth| depth.checked_add(8));
                self.save(register, 0);
            }
            (Mnemonic::Sub, Register::RSP, _) if is_to_register && let Ok(amount) = one.try_immediate(1) => {
                self.depth = self.depth.and_then(|depth| depth.checked_add(amount as i64));
            }
            (Mnemonic::Mov, _, register) if is_to_stack => self.save(register, one.memory_displacement64() as i64),
            (Mnemonic::Mov, register, Register::RSP)
                if self.base == Register::RSP && is_to_register && number(register).is_some() =>
            {
                self.base = register;
            }
            _ if moves_base => return None,
            _ if writes(one, Register::RSP, factory) => self.depth = None,
            _ => {}
        }
        if self.base == Register::RSP {
            self.offset = self.depth?;
        }
        Some(self)
    }

    fn save(&mut self, register: Register, above_sp: i64) {
        if let Some((number, depth)) = number(register).filter(|_| register != Register::RSP).zip(self.depth) {
            self.saved.entry(number).or_insert(above_sp.wrapping_sub(depth));
        }
    }

    fn rule(&self, function_start: u64) -> Option<UnwindRule> {
        Some(UnwindRule {
            cfa: CfaRule::Offset { register: number(self.base)?, offset: self.offset },
            return_address: RegisterRule::SavedAt(-8),
            registers: self.saved.iter().map(|(&number, &offset)| (number, RegisterRule::SavedAt(offset))).collect(),
            is_signal_frame: false,
            function_start,
        })
    }
}

/// From each address on, the frame. It is `None` inside an epilogue.
type Frames = Vec<(u64, Option<Frame>)>;

fn follow(code: &[u8], start: u64) -> Option<Frames> {
    let (mut frame, mut factory) = (
        Frame { base: Register::RSP, offset: 8, depth: Some(8), saved: BTreeMap::new() },
        InstructionInfoFactory::new(),
    );
    let mut frames = vec![(start, Some(frame.clone()))];
    let mut instructions = Decoder::with_ip(64, code, start, DecoderOptions::NONE).into_iter().peekable();
    let mut body_start = start;
    while let Some(one) = instructions.next_if(|one| one.flow_control() == FlowControl::Next) {
        if writes(&one, Register::RSP, &mut factory) || writes(&one, frame.base, &mut factory) {
            body_start = one.next_ip();
        }
        frame = frame.after(&one, &mut factory)?;
        frames.push((one.next_ip(), Some(frame.clone())));
    }
    let (body, mut is_in_epilogue) = (body_start..start.checked_add(code.len() as u64)?, false);
    for one in instructions {
        match one.flow_control() {
            FlowControl::Return => {
                frames.push((one.next_ip(), Some(frame.clone())));
                is_in_epilogue = false;
            }
            FlowControl::Next if !is_in_epilogue && writes(&one, frame.base, &mut factory) => {
                frames.push((one.next_ip(), None));
                is_in_epilogue = true;
            }
            FlowControl::Next => {}
            FlowControl::ConditionalBranch | FlowControl::UnconditionalBranch
                if !is_in_epilogue && body.contains(&one.near_branch_target()) => {}
            _ => return None,
        }
    }
    (!is_in_epilogue).then_some(frames)
}

/// The functions of one binary that have a symbol. Each is decoded when it is first asked about.
pub struct Prologues {
    functions: Vec<Range<u64>>,
    known: BTreeMap<u64, Option<Frames>>,
}

impl Prologues {
    pub fn of(image: &Image) -> Self {
        let mut functions = inspect::functions_where(image, |_| image.arch == Arch::X86_64);
        functions.retain(|function| !function.is_empty());
        functions.sort_by_key(|function| function.start);
        Self { functions, known: BTreeMap::new() }
    }

    pub fn rule_at(&mut self, image: &Image, address: u64) -> Option<UnwindRule> {
        let before = &self.functions[..self.functions.partition_point(|function| function.start <= address)];
        let function = before.last().filter(|function| function.contains(&address))?;
        let frames = self
            .known
            .entry(function.start)
            .or_insert_with(|| follow(image.bytes_in(function.clone())?, function.start));
        frame_at(frames.as_ref()?, address)?.rule(function.start)
    }
}

fn frame_at(frames: &Frames, address: u64) -> Option<&Frame> {
    frames[..frames.partition_point(|&(from, _)| from <= address)].last()?.1.as_ref()
}

#[cfg(test)]
mod tests {
    use super::*;

    const OPEN: [u8; 15] = [
        0x48, 0x83, 0xec, 0x10, // sub rsp, 16
        0x48, 0x89, 0x1c, 0x24, // mov [rsp], rbx
        0x48, 0x89, 0xe3, // mov rbx, rsp
        0x48, 0x83, 0xe4, 0xc0, // and rsp, -64
    ];
    /// `dec rdi`, and `jne` back to it.
    const LOOP: [u8; 5] = [0x48, 0xff, 0xcf, 0x75, 0xfb];
    /// `mov rsp, rbx`, `pop rbx`, `pop rax`, `ret`
    const CLOSE: [u8; 6] = [0x48, 0x89, 0xdc, 0x5b, 0x58, 0xc3];

    #[test]
    fn a_kernel_that_aligns_its_stack_is_found_from_the_register_that_keeps_it() {
        let frames = follow(&[&OPEN[..], &LOOP, &CLOSE].concat(), 0).unwrap();
        let cfa_at = |address| Some(frame_at(&frames, address)?.rule(0)?.cfa);
        assert_eq!(cfa_at(0), Some(CfaRule::Offset { register: 7, offset: 8 }));
        assert_eq!(cfa_at(8), Some(CfaRule::Offset { register: 7, offset: 24 }));
        assert_eq!(cfa_at(18), Some(CfaRule::Offset { register: 3, offset: 24 }));
        assert_eq!(cfa_at(24), None);
        assert_eq!(frame_at(&frames, 18).unwrap().rule(0).unwrap().registers, [(3, RegisterRule::SavedAt(-24))]);
    }

    #[test]
    fn a_function_that_calls_or_moves_its_frame_in_a_loop_has_no_rule() {
        let (call, push_in_loop) = ([0xe8, 0, 0, 0, 0], [0x50, 0x75, 0xfd]);
        assert!(follow(&[&OPEN[..], &LOOP, &call, &CLOSE].concat(), 0).is_none());
        assert!(follow(&[&LOOP[..], &push_in_loop, &[0xc3]].concat(), 0).is_none());
        assert!(follow(&[&push_in_loop[..], &[0xc3]].concat(), 0).is_none());
    }
}
