//! What a hot instruction and its loop do, as far as the code alone tells.

use crate::code::Code;
use crate::cycle::{Cycle, Dependences};
use crate::op::{Effect, Flow, Kind, Op, Value, members, only};
use scoville_profile::{HotInstruction, InstructionKind, Loop};

/// A failed check calls its handler within so many instructions.
const LONGEST_FAILURE: usize = 24;

/// `failure` gives the name of the function that a call or a jump enters, if that reports a failed check.
pub fn describe(code: Code, address: u64, failure: &dyn Fn(&Op) -> Option<String>) -> Option<HotInstruction> {
    let (op, cycle) = (code.op_at(address)?, Cycle::through(code, address));
    let kind = match (op.kind, &cycle) {
        (Kind::Atomic, _) => InstructionKind::Atomic,
        (Kind::Division(_), None) => InstructionKind::Division,
        (_, Some(cycle)) => kind_in(&op, cycle, &cycle.dependences()),
        _ => InstructionKind::Other,
    };
    let in_loop = cycle.map(|cycle| loop_of(code, &cycle, failure));
    Some(HotInstruction { kind: kind as i32, in_loop, operands: None })
}

fn kind_in(op: &Op, cycle: &Cycle, dependences: &Dependences) -> InstructionKind {
    let address = op.access.map_or(0, |access| access.registers());
    let is_fixed = |value| match value {
        Value::Register(register) => dependences.written & only(register) == 0,
        _ => address & dependences.written == 0 && !cycle.updates_its_operand(),
    };
    let is_chained = |it: u8| dependences.through_loads[usize::from(it)] & only(it) != 0;
    let follows_a_chain = |it: u8| members(dependences.on[usize::from(it)] | only(it)).any(is_chained);
    match op.kind {
        Kind::Division(divisor) if is_fixed(divisor) => InstructionKind::FixedDivision,
        Kind::Division(_) => InstructionKind::Division,
        Kind::FloatDivision(divisor) if is_fixed(divisor) => InstructionKind::FixedFloatDivision,
        _ if members(address).any(follows_a_chain) => InstructionKind::ChainedAccess,
        _ if is_serial_sum(op, cycle) => InstructionKind::SerialSum,
        _ => InstructionKind::Other,
    }
}

fn is_serial_sum(op: &Op, cycle: &Cycle) -> bool {
    op.kind == Kind::FloatSum && op.vector_bytes == 0 && members(op.writes).any(|it| cycle.only_adds_to(it, op.kind))
}

/// The handler that a branch out of a loop leads to. It may pass one more branch, as a test for a negative index does.
fn failure_from(
    code: Code,
    cycle: &Cycle,
    mut address: u64,
    may_branch: bool,
    failure: &dyn Fn(&Op) -> Option<String>,
) -> Option<String> {
    for _ in 0..LONGEST_FAILURE {
        let op = code.op_at(address).filter(|_| cycle.ops.iter().all(|op| op.step.address != address))?;
        address = match op.step.flow {
            Flow::Next => op.step.end,
            Flow::Jump(_) | Flow::Call(_) if let Some(name) = failure(&op) => return Some(name),
            Flow::Jump(target) => target,
            Flow::Call(_) => op.step.end,
            Flow::Branch(_) if may_branch => {
                return op.step.successors().find_map(|next| failure_from(code, cycle, next, false, failure));
            }
            _ => return None,
        };
    }
    None
}

fn loop_of(code: Code, cycle: &Cycle, failure: &dyn Fn(&Op) -> Option<String>) -> Loop {
    let (ops, mut found) = (&cycle.ops, Loop::default());
    let count = |is_meant: &dyn Fn(&Op) -> bool| ops.iter().filter(|op| is_meant(op)).count() as u32;
    for (index, op) in ops.iter().enumerate().filter(|(_, op)| matches!(op.step.flow, Flow::Branch(_))) {
        let (before, next) = (&ops[(index + ops.len() - 1) % ops.len()], &ops[(index + 1) % ops.len()]);
        let mut ways_out = op.step.successors().filter(|&address| address != next.step.address);
        match ways_out.find_map(|address| failure_from(code, cycle, address, true, failure)) {
            Some(name) => {
                let is_only_a_test = matches!(before.effect, Effect::Compare(_)) || before.writes == 0;
                let is_a_branch = before.step.flow != Flow::Next;
                found.checks += 1;
                found.check_instructions += 1 + u32::from(is_only_a_test && !is_a_branch && !before.stores());
                found.failure = name;
            }
            None => found.branches += 1,
        }
    }
    // The loop's own end then leads to a later check.
    if found.branches == 0 && found.checks > 0 {
        (found.branches, found.checks) = (1, found.checks - 1);
        found.check_instructions = found.check_instructions.saturating_sub(2);
    }
    let mut addresses: Vec<u64> = ops.iter().map(|op| op.step.address).collect();
    addresses.sort_unstable();
    let is_counting = |op: &Op| op.vector_bytes == 0 && op.access.is_none() && op.effect != Effect::Opaque;
    let sums = || ops.iter().filter(|op| is_serial_sum(op, cycle));
    Loop {
        addresses,
        vector_bytes: ops.iter().map(|op| op.vector_bytes.into()).max().unwrap_or(0),
        computations: count(&|op| op.kind != Kind::Other && !is_counting(op)),
        accesses: count(&|op| op.access.is_some()),
        calls: count(&|op| matches!(op.step.flow, Flow::Call(_))),
        longest_sum: sums()
            .map(|one| sums().filter(|other| other.writes == one.writes).count() as u32)
            .max()
            .unwrap_or(0),
        longest_chain: cycle.dependences().carried().map(|it| cycle.chain_of(it)).max().unwrap_or(0),
        ..found
    }
}
