//! Derives facts about hot instructions from the registers of their samples. The registers go no further than here.

use rustc_hash::FxHashMap;
use scoville_events::{Arch, Registers, StackCopy};
use scoville_machine::{Code, Cycle, Op, Probe};
use scoville_profile::{Divisor, ModuleId, Operands, Sharing};

/// An instruction is decoded once it has so many samples.
const LEAST_SAMPLES: u64 = 4;
const MOST_INSTRUCTIONS: usize = 1024;
/// So many samples in a row are probed, and ever fewer of the later ones.
const FIRST_PROBES: u64 = 32;
const MOST_VALUES: usize = 256;
const CACHE_LINE: u64 = 64;
const RECENT_LINES: usize = 1024;
/// A footprint is counted in pieces of this size.
const PIECE: u64 = 64 << 10;
const LARGEST_TRANSFER: u64 = 1 << 20;

/// A sample, once the instruction that ran last is known.
pub struct Executed<'a> {
    pub place: (ModuleId, u64),
    pub code: &'a dyn Fn() -> Option<Code<'a>>,
    pub bias: u64,
    pub registers: &'a Registers,
    pub stack: &'a StackCopy,
}

#[derive(Clone, Copy, Default)]
pub struct Toucher {
    pub pid: u32,
    pub tid: u32,
    pub time_ns: u64,
}

#[derive(Clone, Copy, Default)]
struct Touch {
    by: Toucher,
    address: u64,
    writes: bool,
}

#[derive(Default)]
struct Tally {
    op: Op,
    cycle: Option<Cycle>,
    writes: bool,
    samples: u64,
    probes: Vec<Probe>,
    divisors: Vec<u64>,
    /// In the order of [`Sharing`].
    sharing: [u64; 3],
}

#[derive(Default)]
pub struct Tallies {
    /// Of every instruction.
    counts: FxHashMap<(ModuleId, u64), u64>,
    tallies: FxHashMap<(ModuleId, u64), Tally>,
    transfers: FxHashMap<(ModuleId, u64), Vec<u64>>,
    /// The latest use of some cache lines.
    recent: FxHashMap<usize, Touch>,
}

fn push_some<T>(values: &mut Vec<T>, value: Option<T>) {
    values.extend(value.filter(|_| values.len() < MOST_VALUES));
}

/// The value that four in five have.
fn usual<T: Copy + Ord>(values: impl Iterator<Item = T>) -> Option<T> {
    let mut values: Vec<T> = values.collect();
    values.sort_unstable();
    let middle = *values.get(values.len() / 2)?;
    (values.iter().filter(|&&value| value == middle).count() * 5 >= values.len() * 4).then_some(middle)
}

/// By how often two addresses fall into the same piece.
fn footprint(addresses: impl Iterator<Item = u64>) -> Option<u64> {
    const LEAST: u64 = 12;
    let mut pieces: Vec<u64> = addresses.map(|address| address / PIECE).collect();
    pieces.sort_unstable();
    let pairs = |count: usize| (count * count.saturating_sub(1) / 2) as u64;
    let alike: u64 = pieces.chunk_by(|a, b| a == b).map(|same| pairs(same.len())).sum();
    (pieces.len() as u64 >= LEAST).then(|| PIECE * (pairs(pieces.len()) / alike.max(1)))
}

impl Tallies {
    pub fn add(&mut self, executed: Executed, by: Toucher, period_ns: u64) {
        let Executed { place, code, bias, registers, stack } = executed;
        let count = self.counts.entry(place).or_default();
        *count += 1;
        if *count == LEAST_SAMPLES
            && self.tallies.len() < MOST_INSTRUCTIONS
            && let Some(code) = code()
            && let Some(op) = code.op_at(place.1)
        {
            let cycle = Cycle::through(code, place.1);
            let writes = op.stores() || cycle.as_ref().is_some_and(Cycle::updates_its_operand);
            self.tallies.insert(place, Tally { op, cycle, writes, ..Tally::default() });
        }
        let Some(tally) = self.tallies.get_mut(&place) else { return };
        tally.samples += 1;
        if tally.samples.is_multiple_of((tally.samples / FIRST_PROBES + 1).next_power_of_two()) {
            push_some(&mut tally.probes, tally.cycle.as_ref().map(|cycle| cycle.probe(registers, stack, bias)));
            push_some(&mut tally.divisors, tally.op.last_divisor(registers));
        }
        let Some(address) = tally.op.last_address(registers, bias) else { return };
        let touch = Touch { by, address, writes: tally.writes };
        let earlier = self.recent.insert((address / CACHE_LINE) as usize % RECENT_LINES, touch).unwrap_or_default();
        let is_meanwhile = earlier.by.pid == by.pid
            && earlier.by.tid != by.tid
            && by.time_ns.abs_diff(earlier.by.time_ns) < 2 * period_ns;
        let sharing = match is_meanwhile && (earlier.writes || touch.writes) {
            true if earlier.address == address => Sharing::Address,
            true if earlier.address / CACHE_LINE == address / CACHE_LINE => Sharing::CacheLine,
            _ => Sharing::Nothing,
        };
        tally.sharing[sharing as usize] += 1;
    }

    /// For a sample of time in the kernel.
    pub fn add_system_call(&mut self, place: (ModuleId, u64), arch: Arch, registers: &Registers) {
        /// RDX or X2.
        const THIRD_ARGUMENT: [u16; 2] = [1, 2];
        push_some(self.transfers.entry(place).or_default(), registers.get(THIRD_ARGUMENT[arch as usize]));
    }

    pub fn finish(self) -> FxHashMap<(ModuleId, u64), Operands> {
        let mut all: FxHashMap<_, _> =
            self.tallies.into_iter().map(|(place, tally)| (place, tally.operands())).collect();
        for (place, mut sizes) in self.transfers.into_iter().filter(|(_, sizes)| sizes.len() as u64 >= LEAST_SAMPLES) {
            sizes.sort_unstable();
            // One function makes the calls of every line, so a few large ones may be all of some line's.
            let (middle, large) = (sizes[sizes.len() / 2], sizes[sizes.len() * 9 / 10]);
            all.entry(place).or_default().transfer_bytes =
                (large <= LARGEST_TRANSFER && large <= 8 * middle).then_some(middle as u32);
        }
        all
    }
}

impl Tally {
    fn operands(self) -> Operands {
        let probes = || self.probes.iter();
        let divisor =
            match usual(self.divisors.iter().copied()).filter(|_| self.divisors.len() as u64 >= FIRST_PROBES / 2) {
                Some(divisor) if divisor.is_power_of_two() => Divisor::SamePowerOfTwo,
                Some(_) => Divisor::Same,
                None => Divisor::Any,
            };
        let [_, on_the_line, at_the_address] = self.sharing;
        // The threads may have shared one core for much of the time.
        let sharing = match on_the_line + at_the_address >= (self.samples / 4).max(FIRST_PROBES / 2) {
            true if on_the_line >= 4 * at_the_address => Sharing::CacheLine,
            true if at_the_address >= on_the_line => Sharing::Address,
            _ => Sharing::Nothing,
        };
        let mut passes: Vec<u64> = probes().filter_map(|probe| probe.passes_left).collect();
        passes.sort_unstable();
        Operands {
            stride: usual(probes().map(|probe| probe.stride)).flatten(),
            is_dense: usual(probes().map(|probe| probe.is_dense)) == Some(true),
            has_dense_array: usual(probes().map(|probe| probe.has_dense_array)) == Some(true),
            is_scattered: usual(probes().map(|probe| probe.is_scattered)) == Some(true),
            footprint_bytes: footprint(probes().filter_map(|probe| probe.address)),
            is_elementwise: usual(probes().map(|probe| probe.is_elementwise)) == Some(true),
            passes: passes.get(passes.len() * 3 / 4).map(|&left| 1 << left.max(1).ilog2()),
            divisor: divisor as i32,
            sharing: sharing as i32,
            transfer_bytes: None,
        }
    }
}
