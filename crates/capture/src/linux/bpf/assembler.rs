//! The few BPF instructions that the program needs, as <https://www.rfc-editor.org/rfc/rfc9669> encodes them.

use std::os::fd::{AsRawFd, OwnedFd};

/// R0 holds results, R1 to R5 arguments, R6 to R9 outlast a call, and R10 is the top of the stack.
#[derive(Clone, Copy)]
pub enum Register {
    R0,
    R1,
    R2,
    R3,
    R4,
    R5,
    R6,
    R7,
    R8,
    R9,
    R10,
}

#[derive(Clone, Copy)]
pub enum Operand {
    Register(Register),
    Number(i32),
}

impl From<Register> for Operand {
    fn from(register: Register) -> Self {
        Self::Register(register)
    }
}

impl From<i32> for Operand {
    fn from(number: i32) -> Self {
        Self::Number(number)
    }
}

#[derive(Clone, Copy)]
pub enum Operation {
    Add = 0x00,
    Subtract = 0x10,
    Multiply = 0x20,
    Or = 0x40,
    And = 0x50,
    ShiftLeft = 0x60,
    ShiftRight = 0x70,
    Xor = 0xa0,
    Move = 0xb0,
}

/// Comparisons are unsigned.
#[derive(Clone, Copy)]
pub enum Condition {
    Always = 0x00,
    Equal = 0x10,
    Above = 0x20,
    Below = 0xa0,
}

#[derive(Clone, Copy)]
pub enum Width {
    Byte = 0x10,
    Word = 0x18,
}

#[derive(Clone, Copy)]
pub struct Label(usize);

#[derive(Default)]
pub struct Assembler {
    instructions: Vec<u64>,
    /// Where each label stands.
    labels: Vec<usize>,
    jumps: Vec<(usize, Label)>,
}

impl Assembler {
    fn emit(&mut self, code: u8, target: Register, operand: Operand, offset: i16) {
        let (source, number) = match operand {
            Operand::Register(register) => (register as u64, 0),
            Operand::Number(number) => (0, u64::from(number as u32)),
        };
        let registers = target as u64 | source << 4;
        self.instructions.push(u64::from(code) | registers << 8 | u64::from(offset as u16) << 16 | number << 32);
    }

    pub fn compute(&mut self, operation: Operation, target: Register, operand: impl Into<Operand>) {
        const ALU64: u8 = 0x07;
        const FROM_REGISTER: u8 = 0x08;
        let operand = operand.into();
        let source = if let Operand::Register(_) = operand { FROM_REGISTER } else { 0 };
        self.emit(ALU64 | operation as u8 | source, target, operand, 0);
    }

    pub fn set(&mut self, target: Register, operand: impl Into<Operand>) {
        self.compute(Operation::Move, target, operand);
    }

    pub fn set_sum(&mut self, target: Register, base: Register, offset: i32) {
        self.set(target, base);
        self.compute(Operation::Add, target, offset);
    }

    /// It takes the room of two instructions.
    pub fn set_map(&mut self, target: Register, map: &OwnedFd) {
        const LOAD_64_BITS: u8 = 0x18;
        const PSEUDO_MAP_FD: u64 = 1 << 12;
        self.emit(LOAD_64_BITS, target, map.as_raw_fd().into(), 0);
        self.instructions.last_mut().into_iter().for_each(|last| *last |= PSEUDO_MAP_FD);
        self.instructions.push(0);
    }

    pub fn load(&mut self, width: Width, target: Register, base: Register, offset: i16) {
        const LDX_MEM: u8 = 0x61;
        self.emit(LDX_MEM | width as u8, target, base.into(), offset);
    }

    pub fn store(&mut self, base: Register, offset: i16, value: impl Into<Operand>) {
        const ST_MEM: u8 = 0x62;
        const STX_MEM: u8 = 0x63;
        let value = value.into();
        let code = if let Operand::Register(_) = value { STX_MEM } else { ST_MEM };
        self.emit(code | Width::Word as u8, base, value, offset);
    }

    pub fn call(&mut self, helper: i32) {
        self.emit(0x85, Register::R0, helper.into(), 0);
    }

    pub fn exit(&mut self) {
        self.emit(0x95, Register::R0, 0.into(), 0);
    }

    pub fn label(&mut self) -> Label {
        self.labels.push(0);
        Label(self.labels.len() - 1)
    }

    pub fn place(&mut self, label: Label) {
        self.labels[label.0] = self.instructions.len();
    }

    pub fn jump(&mut self, condition: Condition, register: Register, number: i32, to: Label) {
        const JMP: u8 = 0x05;
        self.jumps.push((self.instructions.len(), to));
        self.emit(JMP | condition as u8, register, number.into(), 0);
    }

    pub fn finish(mut self) -> Vec<u64> {
        for (index, label) in self.jumps {
            let distance = self.labels[label.0].wrapping_sub(index + 1) as u16;
            self.instructions[index] |= u64::from(distance) << 16;
        }
        self.instructions
    }
}
