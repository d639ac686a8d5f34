//! One instruction, by what it does.

use scoville_events::Registers;

/// General registers have DWARF's numbers, and vector registers follow them.
pub type Register = u8;
pub const FIRST_VECTOR: Register = 32;
pub const REGISTERS: usize = 64;

/// A bit for each register.
pub type Set = u64;

pub fn only(register: Register) -> Set {
    1 << register
}

pub fn members(set: Set) -> impl Iterator<Item = Register> {
    let rest = std::iter::successors(Some(set), |&rest| Some(rest & rest.wrapping_sub(1)));
    rest.take_while(|&rest| rest != 0).map(|rest| rest.trailing_zeros() as Register)
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Flow {
    #[default]
    Next,
    Branch(u64),
    Jump(u64),
    Call(Callee),
    /// A jump whose target is computed.
    Switch,
    /// A return, or a trap.
    Leave,
    /// It does many steps by itself, and a timer may interrupt it between any two.
    Repeat,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Callee {
    At(u64),
    /// This address holds the callee's.
    Through(u64),
    Unknown,
}

/// Where an instruction lies, and where it leads.
#[derive(Clone, Copy, Debug, Default)]
pub struct Step {
    pub address: u64,
    pub end: u64,
    pub flow: Flow,
}

impl Step {
    pub fn falls_through(&self) -> bool {
        !matches!(self.flow, Flow::Jump(_) | Flow::Switch | Flow::Leave)
    }

    pub fn target(&self) -> Option<u64> {
        match self.flow {
            Flow::Branch(target) | Flow::Jump(target) => Some(target),
            _ => None,
        }
    }

    pub fn successors(&self) -> impl Iterator<Item = u64> + use<> {
        self.falls_through().then_some(self.end).into_iter().chain(self.target())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Kind {
    #[default]
    Other,
    /// It adds integers.
    Sum,
    /// It adds floating-point numbers, perhaps after a multiplication.
    FloatSum,
    Division(Value),
    FloatDivision(Value),
    /// Any other computation on data.
    Arithmetic,
    Atomic,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value {
    Register(Register),
    Constant(i64),
    /// What its memory operand holds.
    Memory,
}

pub const ZERO: Value = Value::Constant(0);
pub const ONE: Value = Value::Constant(1);

/// What it computes, as far as that can lead to an address.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Effect {
    #[default]
    Opaque,
    /// `to = factors[0] * factors[1] + terms[0] + terms[1]`
    Linear {
        to: Value,
        factors: [Value; 2],
        terms: [Value; 2],
    },
    Select {
        to: Value,
        either: [Value; 2],
    },
    Compare([Value; 2]),
}

impl Effect {
    pub fn product(to: Value, factors: [Value; 2], term: Value) -> Self {
        Self::Linear { to, factors, terms: [term, ZERO] }
    }

    pub fn copy(to: Value, from: Value) -> Self {
        Self::product(to, [from, ONE], ZERO)
    }
}

/// A memory operand, at `base + index * scale + offset`.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Access {
    pub base: Option<Register>,
    pub index: Option<Register>,
    pub scale: i64,
    pub offset: i64,
    /// Whether the offset is an address of the binary's own.
    pub is_in_binary: bool,
    pub bytes: u16,
    pub reads: bool,
    pub writes: bool,
    /// What is added to the base afterwards.
    pub step: Option<Value>,
}

impl Access {
    pub fn registers(&self) -> Set {
        self.base.into_iter().chain(self.index).fold(0, |set, register| set | only(register))
    }

    pub fn address(&self, bias: u64, value: impl Fn(Register) -> Option<u64>) -> Option<u64> {
        let (base, index) = (self.base.map_or(Some(0), &value)?, self.index.map_or(Some(0), &value)?);
        let start = if self.is_in_binary { bias } else { base };
        Some(start.wrapping_add(index.wrapping_mul(self.scale as u64)).wrapping_add(self.offset as u64))
    }

    pub fn is_same_place(&self, other: &Self) -> bool {
        (self.base, self.index, self.scale, self.offset) == (other.base, other.index, other.scale, other.offset)
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Op {
    pub step: Step,
    pub(crate) kind: Kind,
    /// The width of its registers, if it computes on several numbers at once. Otherwise 0.
    pub(crate) vector_bytes: u8,
    /// With the registers of its address.
    pub(crate) reads: Set,
    pub(crate) writes: Set,
    pub(crate) access: Option<Access>,
    pub(crate) effect: Effect,
    /// Its integers have 32 bits or fewer.
    pub(crate) is_narrow: bool,
}

impl Op {
    /// The address that it has just used, by the registers that it has left.
    pub fn last_address(&self, registers: &Registers, bias: u64) -> Option<u64> {
        let access = self.access.filter(|access| access.registers() & self.writes == 0 && access.step.is_none())?;
        access.address(bias, |register| registers.get(register.into()))
    }

    /// The same for the divisor of an integer division.
    pub fn last_divisor(&self, registers: &Registers) -> Option<u64> {
        let Kind::Division(Value::Register(register)) = self.kind else { return None };
        let value = registers.get(register.into()).filter(|_| self.writes & only(register) == 0)?;
        Some(if self.is_narrow { value & u64::from(u32::MAX) } else { value })
    }

    pub fn stores(&self) -> bool {
        self.access.is_some_and(|access| access.writes)
    }
}
