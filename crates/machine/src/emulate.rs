//! Runs a few passes of a loop from a sample's registers, to learn the addresses that it will use.
//!
//! Most memory was not copied, and most instructions are not understood. Their results are made up from their inputs and
//! a seed, so what does not change from pass to pass stays the same. Whatever comes out alike for two seeds is real.

use crate::cycle::Cycle;
use crate::op::{Effect, Flow, Op, REGISTERS, Value, members};
use rustc_hash::FxHashMap;
use scoville_events::{Memory, Registers};
use std::hash::{DefaultHasher, Hash, Hasher};

pub const PASSES: usize = 3;

/// One pass through the loop.
pub struct Pass {
    /// By instruction.
    pub addresses: Vec<Option<u64>>,
    /// By instruction, the difference of the two values that it compares.
    pub differences: Vec<Option<i64>>,
    pub registers: [u64; REGISTERS],
}

struct Machine<'a> {
    seed: u64,
    registers: [u64; REGISTERS],
    stored: FxHashMap<u64, u64>,
    stack: &'a dyn Memory,
}

fn made_up(from: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    from.hash(&mut hasher);
    hasher.finish()
}

/// A zero would do as well as the sign, except for a step backwards.
fn widened(value: u64, is_narrow: bool) -> u64 {
    if is_narrow { value as i32 as u64 } else { value }
}

impl Machine<'_> {
    fn load(&self, address: u64) -> u64 {
        let mut word = [0; 8];
        let copied = || self.stack.read(address, &mut word).ok().map(|()| u64::from_le_bytes(word));
        self.stored.get(&address).copied().or_else(copied).unwrap_or_else(|| made_up((self.seed, address)))
    }

    fn get(&self, value: Value, address: Option<u64>) -> u64 {
        match value {
            Value::Register(register) => self.registers[usize::from(register)],
            Value::Constant(constant) => constant as u64,
            Value::Memory => address.map_or(self.seed, |address| self.load(address)),
        }
    }

    fn set(&mut self, to: Value, address: Option<u64>, value: u64) {
        match (to, address) {
            (Value::Register(register), _) => self.registers[usize::from(register)] = value,
            (Value::Memory, Some(address)) => _ = self.stored.insert(address, value),
            _ => {}
        }
    }

    /// Returns the address that it uses, and the difference that it compares.
    fn run(&mut self, op: &Op, written: u64, pass: usize, bias: u64) -> (Option<u64>, Option<i64>) {
        let address = op.access.and_then(|it| it.address(bias, |register| Some(self.registers[usize::from(register)])));
        let get = |value| self.get(value, address);
        let stepped = op.access.and_then(|access| {
            let base = Value::Register(access.base?);
            Some((base, get(base).wrapping_add(get(access.step?))))
        });
        let mut difference = None;
        match op.effect {
            Effect::Linear { to, factors: [a, b], terms: [c, d] } => {
                let value = get(a).wrapping_mul(get(b)).wrapping_add(get(c)).wrapping_add(get(d));
                // A counter that runs down to zero needs no comparison.
                difference = Some(widened(value, op.is_narrow) as i64);
                self.set(to, address, widened(value, op.is_narrow));
            }
            Effect::Select { to, either } => self.set(to, address, get(either[self.seed as usize % 2])),
            Effect::Compare([a, b]) => difference = Some(widened(get(a).wrapping_sub(get(b)), op.is_narrow) as i64),
            Effect::Opaque if written == 0 && !op.stores() => {}
            Effect::Opaque => {
                let inputs = members(op.reads).fold(0, |all, register| made_up((all, get(Value::Register(register)))));
                let call = matches!(op.step.flow, Flow::Call(_)).then_some(pass);
                let result = made_up((self.seed, op.step.address, inputs, address.map(|at| self.load(at)), call));
                members(written)
                    .for_each(|it| self.registers[usize::from(it)] = result.wrapping_mul(2 * u64::from(it) + 1));
                self.set(Value::Memory, address.filter(|_| op.stores()), result);
            }
        }
        if let Some((base, value)) = stepped {
            self.set(base, None, value);
        }
        (address, difference)
    }
}

/// The registers are those that the loop's last instruction has left.
pub fn passes(cycle: &Cycle, registers: &Registers, stack: &dyn Memory, bias: u64, seed: u64) -> [Pass; PASSES] {
    let registers =
        std::array::from_fn(|number| registers.get(number as u16).unwrap_or_else(|| made_up((seed, number))));
    let mut machine = Machine { seed, registers, stored: FxHashMap::default(), stack };
    std::array::from_fn(|pass| {
        let (addresses, differences) =
            cycle.ops.iter().map(|op| machine.run(op, cycle.written_by(op), pass, bias)).unzip();
        Pass { addresses, differences, registers: machine.registers }
    })
}
