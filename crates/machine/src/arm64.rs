//! arm64 instructions as [`Op`]s.

use crate::op::*;
use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64::{InstDecoder, Instruction, Opcode, Operand, SIMDSizeCode, ShiftStyle, SizeCode};

/// As a plain register, this number reads as zero. As a base, it is the stack pointer.
const ZERO_REGISTER: u16 = 31;

fn instruction(bytes: &[u8]) -> Option<Instruction> {
    InstDecoder::default().decode(&mut U8Reader::new(bytes)).ok()
}

fn step(it: Option<&Instruction>, address: u64) -> Step {
    let mut operands = it.into_iter().flat_map(|it| it.operands);
    let offset = operands.find_map(|operand| if let Operand::PCOffset(offset) = operand { Some(offset) } else { None });
    let target = address.wrapping_add_signed(offset.unwrap_or(0));
    let flow = match it.map(|it| it.opcode) {
        Some(Opcode::B) => Flow::Jump(target),
        Some(Opcode::Bcc(_) | Opcode::CBZ | Opcode::CBNZ | Opcode::TBZ | Opcode::TBNZ) => Flow::Branch(target),
        Some(Opcode::BL) => Flow::Call(Callee::At(target)),
        Some(Opcode::BLR | Opcode::BLRAA | Opcode::BLRAAZ | Opcode::SVC) => Flow::Call(Callee::Unknown),
        Some(Opcode::BR | Opcode::BRAA | Opcode::BRAAZ) => Flow::Switch,
        Some(Opcode::RET | Opcode::RETAA | Opcode::RETAB | Opcode::BRK | Opcode::UDF) => Flow::Leave,
        _ => Flow::Next,
    };
    Step { address, end: address.saturating_add(4), flow }
}

pub fn steps(bytes: &[u8], address: u64) -> impl Iterator<Item = Step> {
    let words = bytes.chunks_exact(4).zip(0..);
    words.map(move |(word, index)| step(instruction(word).as_ref(), address.wrapping_add(4 * index)))
}

fn value(operand: Operand) -> Option<Value> {
    use Operand::*;
    Some(match operand {
        Register(_, ZERO_REGISTER) | RegShift(.., ZERO_REGISTER) => ZERO,
        Register(_, number) | RegisterOrSP(_, number) | RegShift(.., number) => Value::Register(number as u8),
        SIMDRegister(_, number)
        | SIMDRegisterElements(_, number, _)
        | SIMDRegisterElementsLane(_, number, ..)
        | SIMDRegisterGroup(_, number, ..) => Value::Register(FIRST_VECTOR + number as u8),
        Immediate(constant) => Value::Constant(constant.into()),
        Imm64(constant) => Value::Constant(constant as i64),
        ImmShift(constant, bits) => Value::Constant(i64::from(constant) << (bits & 63)),
        _ => return None,
    })
}

/// A second operand with its factor.
fn scaled(operand: Operand, sign: i64) -> Option<[Value; 2]> {
    let bits = match operand {
        Operand::RegShift(ShiftStyle::LSR | ShiftStyle::ASR | ShiftStyle::ROR, 1.., ..) => return None,
        Operand::RegShift(_, bits, ..) => bits & 63,
        _ => 0,
    };
    Some([value(operand)?, Value::Constant(sign << bits)])
}

fn effect(it: &Instruction) -> Option<Effect> {
    let [first, second, third, fourth] = it.operands;
    let (to, from) = (value(first)?, value(second)?);
    Some(match (it.opcode, third, fourth) {
        (Opcode::SUBS, ..) if to == ZERO => Effect::Compare([from, value(third)?]),
        (Opcode::ADD | Opcode::ADDS, ..) => Effect::product(to, scaled(third, 1)?, from),
        (Opcode::SUB | Opcode::SUBS, ..) => Effect::product(to, scaled(third, -1)?, from),
        (Opcode::ORR, ..) if from == ZERO => Effect::product(to, scaled(third, 1)?, ZERO),
        (Opcode::MOVZ, ..) => Effect::copy(to, from),
        (Opcode::MADD | Opcode::SMADDL | Opcode::UMADDL, ..) => {
            Effect::product(to, [from, value(third)?], value(fourth)?)
        }
        (Opcode::CSEL, ..) => Effect::Select { to, either: [from, value(third)?] },
        // These forms extend a word, or shift to the left.
        (Opcode::SBFM | Opcode::UBFM, Operand::Immediate(0), Operand::Immediate(31)) => Effect::copy(to, from),
        (Opcode::SBFM | Opcode::UBFM, Operand::Immediate(rotation), Operand::Immediate(last)) if last < rotation => {
            let width = if bytes_of(first) == 4 { 32u32 } else { 64 };
            Effect::product(to, [from, Value::Constant(1 << (width.wrapping_sub(rotation) & 63))], ZERO)
        }
        _ => return None,
    })
}

fn bytes_of(operand: Operand) -> u16 {
    let of_vector = |size| match size {
        SIMDSizeCode::B => 1,
        SIMDSizeCode::H => 2,
        SIMDSizeCode::S => 4,
        SIMDSizeCode::D => 8,
        SIMDSizeCode::Q => 16,
    };
    match operand {
        Operand::Register(SizeCode::W, _) | Operand::RegisterOrSP(SizeCode::W, _) => 4,
        Operand::SIMDRegister(size, _) | Operand::SIMDRegisterElements(size, ..) => of_vector(size),
        Operand::SIMDRegisterGroup(size, .., count) => of_vector(size) * u16::from(count),
        _ => 8,
    }
}

fn place(operand: Operand) -> Option<Access> {
    let at = |base: u16| Access { base: Some(base as u8), ..Access::default() };
    let by = |offset: i32| Some(Value::Constant(offset.into()));
    Some(match operand {
        Operand::RegRegOffset(base, index, .., bits) => {
            Access { index: Some(index as u8), scale: 1 << (bits & 63), ..at(base) }
        }
        Operand::RegPreIndex(base, offset, steps) => {
            Access { offset: offset.into(), step: by(offset).filter(|_| steps), ..at(base) }
        }
        Operand::RegPostIndex(base, offset) => Access { step: by(offset).filter(|_| offset != 0), ..at(base) },
        Operand::RegPostIndexReg(base, step) => Access { step: Some(Value::Register(step as u8)), ..at(base) },
        _ => return None,
    })
}

fn kind(it: &Instruction, name: &str) -> Kind {
    const ATOMICS: [&str; 9] = ["ldadd", "ldclr", "ldeor", "ldset", "swp", "cas", "ldx", "ldax", "stlx"];
    use Opcode::*;
    let divisor = || value(it.operands[2]).unwrap_or(Value::Memory);
    match it.opcode {
        ADD | SUB => Kind::Sum,
        FADD | FSUB | FMADD | FMSUB | FMLA | FMLS => Kind::FloatSum,
        UDIV | SDIV => Kind::Division(divisor()),
        FDIV => Kind::FloatDivision(divisor()),
        MADD | MUL | MLA | AND | FMUL | FMAX | FMIN | FMAXNM | FMINNM | FSQRT => Kind::Arithmetic,
        _ if ATOMICS.iter().any(|start| name.starts_with(start)) => Kind::Atomic,
        _ => Kind::Other,
    }
}

fn set_of(operands: &[Operand]) -> Set {
    let register = |&operand| if let Value::Register(register) = value(operand)? { Some(only(register)) } else { None };
    operands.iter().filter_map(register).fold(0, |set, register| set | register)
}

pub fn decode(bytes: &[u8], address: u64) -> Option<Op> {
    let it = instruction(bytes)?;
    let (name, step, first) = (it.opcode.to_string(), step(Some(&it), address), it.operands[0]);
    let kind = kind(&it, &name);
    let (is_store, is_pair) = (name.starts_with("st"), matches!(&*name, "ldp" | "stp" | "ldnp" | "stnp"));
    let element = match name.bytes().next_back() {
        Some(b'b') => 1,
        Some(b'h') => 2,
        Some(b'w') => 4,
        _ => bytes_of(first),
    };
    let access = it.operands.into_iter().find_map(place).filter(|_| !name.starts_with("prf")).map(|access| Access {
        bytes: element << u16::from(is_pair),
        reads: !is_store,
        writes: is_store || kind == Kind::Atomic,
        ..access
    });
    let only_reads = step.flow != Flow::Next || is_store || matches!(&*name, "fcmp" | "fcmpe" | "ccmp" | "ccmn");
    let (written, read) = it.operands.split_at(if only_reads { 0 } else { 1 + usize::from(is_pair) });
    let accumulates = matches!(it.opcode, Opcode::FMLA | Opcode::FMLS | Opcode::MLA | Opcode::MOVK | Opcode::BFM);
    let stepped = access.and_then(|access| access.step.and(access.base)).map_or(0, only);
    let effect = match value(first).zip(access).filter(|_| element >= 4 && !is_pair && kind != Kind::Atomic) {
        Some((from, _)) if is_store => Some(Effect::copy(Value::Memory, from)),
        Some((to, _)) => Some(Effect::copy(to, Value::Memory)),
        None => effect(&it).filter(|_| access.is_none()),
    };
    let is_packed = matches!(first, Operand::SIMDRegisterElements(..)) && kind != Kind::Other;
    Some(Op {
        step,
        kind,
        vector_bytes: if is_packed { bytes_of(first) as u8 } else { 0 },
        reads: set_of(read) | access.map_or(0, |it| it.registers()) | if accumulates { set_of(written) } else { 0 },
        writes: set_of(written) | stepped,
        access,
        effect: effect.unwrap_or_default(),
        is_narrow: bytes_of(first) <= 4,
    })
}
