//! x86-64 instructions as [`Op`]s.

use crate::op::*;
use iced_x86::{
    Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind,
    Register as X86, UsedMemory,
};

fn decoder(bytes: &[u8], address: u64) -> impl Iterator<Item = Instruction> {
    Decoder::with_ip(64, bytes, address, DecoderOptions::NONE).into_iter().take_while(|it| !it.is_invalid())
}

fn step(it: &Instruction) -> Step {
    let flow = match it.flow_control() {
        FlowControl::Next if it.is_string_instruction() && (it.has_rep_prefix() || it.has_repne_prefix()) => {
            Flow::Repeat
        }
        FlowControl::Next | FlowControl::XbeginXabortXend => Flow::Next,
        FlowControl::ConditionalBranch => Flow::Branch(it.near_branch_target()),
        FlowControl::UnconditionalBranch => Flow::Jump(it.near_branch_target()),
        FlowControl::IndirectBranch => Flow::Switch,
        FlowControl::Call if it.is_call_near() => Flow::Call(Callee::At(it.near_branch_target())),
        FlowControl::IndirectCall if it.is_ip_rel_memory_operand() => {
            Flow::Call(Callee::Through(it.ip_rel_memory_address()))
        }
        FlowControl::Call | FlowControl::IndirectCall => Flow::Call(Callee::Unknown),
        FlowControl::Return | FlowControl::Interrupt | FlowControl::Exception => Flow::Leave,
    };
    Step { address: it.ip(), end: it.next_ip(), flow }
}

pub fn steps(bytes: &[u8], address: u64) -> impl Iterator<Item = Step> {
    decoder(bytes, address).map(|it| step(&it))
}

fn register(register: X86) -> Option<Register> {
    /// RAX, RCX, RDX, RBX, RSP, RBP, RSI and RDI.
    const FIRST: [Register; 8] = [0, 2, 1, 3, 7, 6, 4, 5];
    let number = register.full_register().number();
    match register {
        _ if register.is_gpr() => Some(FIRST.get(number).copied().unwrap_or(number as Register)),
        _ if register.is_vector_register() => Some(FIRST_VECTOR + number as Register),
        _ => None,
    }
}

fn is_read(access: OpAccess) -> bool {
    !matches!(access, OpAccess::None | OpAccess::Write | OpAccess::NoMemAccess)
}

fn is_written(access: OpAccess) -> bool {
    matches!(access, OpAccess::Write | OpAccess::CondWrite | OpAccess::ReadWrite | OpAccess::ReadCondWrite)
}

fn access(it: &Instruction, memory: &UsedMemory) -> Option<Access> {
    // A thread's own storage has the same offsets in every thread.
    (![X86::FS, X86::GS].contains(&memory.segment())).then(|| Access {
        base: register(memory.base()),
        index: register(memory.index()),
        scale: memory.scale().into(),
        offset: memory.displacement() as i64,
        is_in_binary: it.is_ip_rel_memory_operand(),
        bytes: memory.memory_size().size() as u16,
        reads: is_read(memory.access()),
        writes: is_written(memory.access()),
        step: None,
    })
}

fn value(it: &Instruction, operand: u32) -> Option<Value> {
    match it.try_op_kind(operand).ok().filter(|_| operand < it.op_count())? {
        OpKind::Register => register(it.op_register(operand)).map(Value::Register),
        OpKind::Memory => Some(Value::Memory),
        _ => it.try_immediate(operand).ok().map(|constant| Value::Constant(constant as i64)),
    }
}

fn effect(it: &Instruction, name: &str) -> Option<Effect> {
    let (to, minus) = (value(it, 0)?, Value::Constant(-1));
    Some(match (it.mnemonic(), value(it, 1), value(it, 2)) {
        (Mnemonic::Mov | Mnemonic::Movsxd, Some(from), _) => Effect::copy(to, from),
        (Mnemonic::Xor | Mnemonic::Sub, Some(from), _) if from == to => Effect::copy(to, ZERO),
        (Mnemonic::Add, Some(term), _) => Effect::product(to, [term, ONE], to),
        (Mnemonic::Sub, Some(term), _) => Effect::product(to, [term, minus], to),
        (Mnemonic::Inc, ..) => Effect::product(to, [ONE, ONE], to),
        (Mnemonic::Dec, ..) => Effect::product(to, [ONE, minus], to),
        (Mnemonic::Neg, ..) => Effect::product(to, [to, minus], ZERO),
        (Mnemonic::Imul, Some(first), second) => Effect::product(to, [first, second.unwrap_or(to)], ZERO),
        (Mnemonic::Shl, Some(Value::Constant(bits)), _) => {
            Effect::product(to, [to, Value::Constant(1 << (bits & 63))], ZERO)
        }
        (Mnemonic::Lea, ..) if !it.is_ip_rel_memory_operand() => {
            let [base, index] =
                [it.memory_base(), it.memory_index()].map(|it| register(it).map_or(ZERO, Value::Register));
            let [scale, offset] =
                [it.memory_index_scale().into(), it.memory_displacement64() as i64].map(Value::Constant);
            Effect::Linear { to, factors: [index, scale], terms: [base, offset] }
        }
        (Mnemonic::Cmp, Some(other), _) => Effect::Compare([to, other]),
        (_, Some(other), _) if name.starts_with("cmov") => Effect::Select { to, either: [to, other] },
        _ => return None,
    })
}

/// With whether it works on a whole vector.
fn kind(it: &Instruction, name: &str) -> (Kind, bool) {
    const PACKED_INTEGERS: [&str; 8] = ["psub", "pmul", "pmadd", "pmin", "pmax", "pavg", "psad", "pabs"];
    let last = || value(it, it.op_count().saturating_sub(1)).unwrap_or(Value::Memory);
    let name = name.strip_prefix('v').unwrap_or(name);
    let (stem, is_packed) = match name.split_at_checked(name.len().saturating_sub(2)) {
        Some((stem, "ss" | "sd")) => (stem, false),
        Some((stem, "ps" | "pd")) => (stem, true),
        _ => ("", false),
    };
    match (name, stem) {
        _ if it.has_lock_prefix() || (name == "xchg" && it.op0_kind() == OpKind::Memory) => (Kind::Atomic, false),
        ("add" | "sub", _) => (Kind::Sum, false),
        ("div" | "idiv", _) => (Kind::Division(last()), false),
        ("imul" | "mul" | "and" | "or" | "shl" | "shr" | "sar", _) => (Kind::Arithmetic, false),
        _ if name.starts_with("padd") => (Kind::Sum, true),
        _ if PACKED_INTEGERS.iter().any(|start| name.starts_with(start)) => (Kind::Arithmetic, true),
        (_, "add" | "sub") => (Kind::FloatSum, is_packed),
        _ if ["fmadd", "fmsub", "fnmadd"].iter().any(|start| stem.starts_with(start)) => (Kind::FloatSum, is_packed),
        (_, "div") => (Kind::FloatDivision(last()), is_packed),
        (_, "mul" | "min" | "max" | "sqrt") => (Kind::Arithmetic, is_packed),
        _ => (Kind::Other, false),
    }
}

pub fn decode(bytes: &[u8], address: u64) -> Option<Op> {
    let (it, mut factory) = (decoder(bytes, address).next()?, InstructionInfoFactory::new());
    let (info, name) = (factory.info(&it), format!("{:?}", it.mnemonic()).to_ascii_lowercase());
    let used = |is_meant: fn(OpAccess) -> bool| {
        let meant = info.used_registers().iter().filter(|used| is_meant(used.access()));
        meant.filter_map(|used| register(used.register())).fold(0, |set, register| set | only(register))
    };
    let (kind, is_packed) = kind(&it, &name);
    let size = if it.op0_kind() == OpKind::Register { it.op0_register().size() } else { it.memory_size().size() };
    let has_operand = it.op_kinds().any(|kind| kind == OpKind::Memory);
    let effect = match it.mnemonic() {
        Mnemonic::Cdqe => Some(Effect::copy(Value::Register(0), Value::Register(0))),
        _ => effect(&it, &name).filter(|_| size >= 4),
    };
    Some(Op {
        step: step(&it),
        kind,
        vector_bytes: if is_packed { size as u8 } else { 0 },
        reads: used(is_read),
        writes: used(is_written),
        access: info.used_memory().first().filter(|_| has_operand).and_then(|memory| access(&it, memory)),
        effect: effect.unwrap_or_default(),
        is_narrow: size <= 4 || it.mnemonic() == Mnemonic::Movsxd,
    })
}
