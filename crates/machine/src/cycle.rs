//! The innermost loop around an instruction, as the shortest way from it back to itself.
//!
//! That needs no function's extent, and no layout: a compiler may have moved a part of the loop anywhere.

use crate::code::Code;
use crate::op::{self, Op, REGISTERS, Register, Set, members, only};
use rustc_hash::FxHashMap;
use scoville_events::Arch;
use std::collections::VecDeque;

const LONGEST: usize = 200;
const MOST_VISITED: usize = 1000;

pub struct Cycle {
    pub(crate) arch: Arch,
    /// In the order in which they run. The instruction that it was found for is the last.
    pub(crate) ops: Vec<Op>,
}

/// What one pass through a loop makes of the values that the registers had before it.
pub(crate) struct Dependences {
    /// By register.
    pub on: [Set; REGISTERS],
    /// The part of `on` that serves as the address of a load.
    pub through_loads: [Set; REGISTERS],
    pub written: Set,
}

impl Cycle {
    pub fn through(code: Code, address: u64) -> Option<Self> {
        let (mut reached_from, mut queue) = (FxHashMap::default(), VecDeque::from([(address, 0)]));
        while !reached_from.contains_key(&address) {
            let (from, length) = queue.pop_front().filter(|it| it.1 < LONGEST && reached_from.len() < MOST_VISITED)?;
            for next in code.step_at(from).into_iter().flat_map(|step| step.successors()) {
                reached_from.entry(next).or_insert_with(|| {
                    queue.push_back((next, length + 1));
                    from
                });
            }
        }
        let earlier = |later: &u64| reached_from.get(later).copied().filter(|&earlier| earlier != address);
        let ops: Option<Vec<Op>> = std::iter::successors(Some(address), earlier).map(|at| code.op_at(at)).collect();
        Some(Self { arch: code.arch, ops: ops?.into_iter().rev().collect() })
    }

    /// Whether the loop writes to the memory that its last instruction uses.
    pub fn updates_its_operand(&self) -> bool {
        let mut stores = self.ops.iter().filter(|op| op.stores()).filter_map(|op| op.access);
        self.ops.last().and_then(|op| op.access).is_some_and(|own| stores.any(|store| store.is_same_place(&own)))
    }

    /// For a call, all that the callee may change.
    pub(crate) fn written_by(&self, op: &Op) -> Set {
        let kept = Set::from(self.arch.callee_saved()) | 1 << self.arch.stack_pointer();
        if matches!(op.step.flow, op::Flow::Call(_)) { !kept } else { op.writes }
    }

    /// For the pass that begins with the last instruction.
    pub(crate) fn dependences(&self) -> Dependences {
        let on = std::array::from_fn(|register| only(register as Register));
        let mut found = Dependences { on, through_loads: [0; REGISTERS], written: 0 };
        let union = |table: &[Set; REGISTERS], set| members(set).fold(0, |all, it| all | table[usize::from(it)]);
        for op in self.ops.iter().cycle().skip(self.ops.len() - 1).take(self.ops.len()) {
            let load = op.access.filter(|access| access.reads).map_or(0, |access| access.registers());
            let on = union(&found.on, op.reads);
            let through_loads = union(&found.through_loads, op.reads) | union(&found.on, load);
            let stepped = op.access.and_then(|access| access.step.and(access.base)).map_or(0, only);
            for register in members(self.written_by(op) & !stepped).map(usize::from) {
                (found.on[register], found.through_loads[register]) = (on, through_loads);
            }
            found.written |= self.written_by(op);
        }
        found
    }

    /// How many steps of one pass lead from this register's value to its next one.
    pub(crate) fn chain_of(&self, register: Register) -> u32 {
        let mut depths = [None; REGISTERS];
        depths[usize::from(register)] = Some(0);
        for op in self.ops.iter().cycle().skip(self.ops.len() - 1).take(self.ops.len()) {
            let steps = match op.effect {
                // It also waits for a comparison, whose flags are not followed.
                op::Effect::Select { .. } => 2,
                op::Effect::Linear { factors: [_, op::ONE], terms: [op::ZERO, op::ZERO], .. } => 0,
                _ => 1,
            };
            let depth =
                members(op.reads).filter_map(|it| depths[usize::from(it)]).max().map(|depth: u32| depth + steps);
            members(self.written_by(op)).for_each(|it| depths[usize::from(it)] = depth);
        }
        depths[usize::from(register)].unwrap_or(0)
    }

    /// Whether the loop only ever adds to this register, with instructions of this kind.
    pub(crate) fn only_adds_to(&self, register: Register, kind: op::Kind) -> bool {
        let mut users = self.ops.iter().filter(|op| (op.reads | self.written_by(op)) & only(register) != 0);
        users.all(|op| op.kind == kind && op.reads & op.writes & only(register) != 0)
    }
}

impl Dependences {
    /// The registers whose values one pass takes from the one before, and changes.
    pub fn carried(&self) -> impl Iterator<Item = Register> {
        members(self.written).filter(|&register| self.on[usize::from(register)] & only(register) != 0)
    }
}
