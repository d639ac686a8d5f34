//! What one sample's registers tell of the loop that it was taken in.

use crate::cycle::Cycle;
use crate::emulate::{self, PASSES, Pass};
use crate::op::{Access, Flow, Kind};
use scoville_events::{Memory, Registers};

/// A store that lands less far ahead of a load would feed the same vector.
const LARGEST_VECTOR: i64 = 64;

#[derive(Debug, Default, PartialEq)]
pub struct Probe {
    /// Where the instruction reads or writes. Without a memory operand, where its loop will next.
    pub address: Option<u64>,
    /// By how many bytes the instruction's address moves in each pass, before any unrolling.
    pub stride: Option<i64>,
    /// It leaves out no byte, together with its neighbours in an unrolled loop.
    pub is_dense: bool,
    /// That holds for some access of its loop that moves.
    pub has_dense_array: bool,
    /// It moves by no even steps.
    pub is_scattered: bool,
    /// Each pass takes the next elements of its arrays, and needs no result of the pass before but for a sum of integers.
    pub is_elementwise: bool,
    pub passes_left: Option<u64>,
}

/// One run for each seed.
struct Runs([[Pass; PASSES]; 2]);

impl Runs {
    /// By run: the even step of a value from pass to pass.
    fn steps(&self, of: impl Fn(&Pass) -> Option<u64>) -> [Option<i64>; 2] {
        self.0.each_ref().map(|[first, second, third]| {
            let step = of(second)?.wrapping_sub(of(first)?);
            (of(third)?.wrapping_sub(of(second)?) == step).then_some(step as i64)
        })
    }

    fn real_step(&self, of: impl Fn(&Pass) -> Option<u64>) -> Option<i64> {
        let [one, other] = self.steps(of);
        one.filter(|_| one == other)
    }

    fn real(&self, of: impl Fn(&Pass) -> Option<u64>) -> Option<u64> {
        of(&self.0[0][0]).filter(|&value| Some(value) == of(&self.0[1][0]))
    }

    fn stride(&self, index: usize) -> Option<i64> {
        self.real_step(|pass| pass.addresses[index])
    }
}

struct Stream {
    /// Of its instruction.
    index: usize,
    access: Access,
    address: u64,
    stride: i64,
}

impl Stream {
    /// How far it is ahead of another that moves alike.
    fn ahead_of(&self, other: &Self) -> Option<i64> {
        let distance = self.address.wrapping_sub(other.address) as i64;
        (self.stride == other.stride).then(|| distance.saturating_mul(self.stride.signum()))
    }

    /// Its stride as the loop was written. An unrolled loop has copies of it at even distances within one stride.
    fn step_among(&self, all: &[Self]) -> i64 {
        let is_alike = |it: &&Self| (it.access.bytes, it.access.writes) == (self.access.bytes, self.access.writes);
        let distances = all.iter().filter(is_alike).filter_map(|other| other.ahead_of(self)).map(i64::saturating_abs);
        let step = distances.filter(|&it| it >= LARGEST_VECTOR && self.stride % it == 0).min();
        step.filter(|&step| step < self.stride.saturating_abs()).map_or(self.stride, |step| step * self.stride.signum())
    }

    /// Whether it leaves no byte out, together with its neighbours in an unrolled loop.
    fn is_dense(&self, all: &[Self]) -> bool {
        let is_near =
            |other: &&Self| other.ahead_of(self).is_some_and(|it| it.unsigned_abs() < self.stride.unsigned_abs());
        let near: std::collections::BTreeMap<_, _> =
            all.iter().filter(is_near).map(|it| (it.address, it.access.bytes)).collect();
        near.values().map(|&bytes| u64::from(bytes)).sum::<u64>() >= self.stride.unsigned_abs()
    }
}

impl Cycle {
    /// The registers are those that its last instruction has left. `bias` leads from the binary's addresses to the process's.
    pub fn probe(&self, registers: &Registers, stack: &dyn Memory, bias: u64) -> Probe {
        let runs = Runs([0, 1].map(|seed| emulate::passes(self, registers, stack, bias, seed)));
        let own = self.ops.len() - 1;
        let has_access = self.ops[own].access.is_some();
        let moving = (0..own).find(|&index| runs.stride(index).is_some_and(|stride| stride != 0));
        let stream = |index: usize| {
            let (access, address) = self.ops[index].access.zip(runs.0[0][0].addresses[index])?;
            Some(Stream { index, access, address, stride: runs.stride(index)? })
        };
        let streams: Vec<Stream> = (0..=own).filter_map(stream).collect();
        let next = if has_access { Some(own) } else { moving }.and_then(|index| runs.real(|it| it.addresses[index]));
        Probe {
            is_dense: stream(own).is_some_and(|own| own.is_dense(&streams)),
            address: self.ops[own].last_address(registers, bias).or(next),
            stride: stream(own).map(|own| own.step_among(&streams)),
            has_dense_array: streams.iter().any(|it| it.stride != 0 && it.is_dense(&streams)),
            is_scattered: has_access && runs.steps(|pass| pass.addresses[own]) == [None; 2],
            is_elementwise: self.is_elementwise(&runs, &streams),
            passes_left: self.passes_left(&runs),
        }
    }

    fn is_elementwise(&self, runs: &Runs, streams: &[Stream]) -> bool {
        let feeds_a_load = |store: &Stream| {
            let feeds = |load: &Stream| {
                let least = i64::from(load.index <= store.index);
                load.access.reads && store.ahead_of(load).is_some_and(|lead| (least..LARGEST_VECTOR).contains(&lead))
            };
            store.stride == 0 || streams.iter().any(feeds)
        };
        let is_counter = |register| runs.steps(|pass| Some(pass.registers[usize::from(register)]))[0].is_some();
        let has_no_vector_form = |op: &crate::Op| {
            matches!(op.kind, Kind::Division(_) | Kind::Atomic) || matches!(op.step.flow, Flow::Call(_) | Flow::Repeat)
        };
        !self.ops.iter().any(has_no_vector_form)
            && streams.len() == self.ops.iter().filter(|op| op.access.is_some()).count()
            && streams.iter().any(|stream| stream.stride != 0)
            && streams.iter().all(|stream| stream.is_dense(streams) && !(stream.access.writes && feeds_a_load(stream)))
            && self.dependences().carried().all(|it| is_counter(it) || self.only_adds_to(it, Kind::Sum))
    }

    /// By the first of its tests to run out.
    fn passes_left(&self, runs: &Runs) -> Option<u64> {
        let is_tested = |&index: &usize| matches!(self.ops[(index + 1) % self.ops.len()].step.flow, Flow::Branch(_));
        let is_compared = |&index: &usize| matches!(self.ops[index].effect, crate::op::Effect::Compare(_));
        let left = |index: usize| {
            let difference = |pass: &Pass| pass.differences[index].map(|it| it as u64);
            let (now, step) = (runs.real(difference)? as i64, runs.real_step(difference)?);
            u64::try_from(now.checked_div(step)?.checked_neg()?).ok()
        };
        (0..self.ops.len()).filter(|index| is_tested(index) || is_compared(index)).filter_map(left).min()
    }
}
