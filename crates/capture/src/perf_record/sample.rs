//! `PERF_RECORD_SAMPLE`, up to its copy of the user's stack. The fields after that are not needed.

use super::*;
use scoville_events::{Origin, Region, Registers, Snapshot, StackCopy, UserStack};

const PERF_FORMAT_TOTAL_TIME_ENABLED: u64 = 1 << 0;
const PERF_FORMAT_TOTAL_TIME_RUNNING: u64 = 1 << 1;
const PERF_FORMAT_ID: u64 = 1 << 2;
const PERF_FORMAT_GROUP: u64 = 1 << 3;
const PERF_FORMAT_LOST: u64 = 1 << 4;
const PERF_SAMPLE_BRANCH_HW_INDEX: u64 = 1 << 17;
const PERF_SAMPLE_BRANCH_COUNTERS: u64 = 1 << 19;
const PERF_SAMPLE_REGS_ABI_NONE: u64 = 0;
const PERF_SAMPLE_REGS_ABI_64: u64 = 2;
/// Entries of a call chain from here up are markers between its parts.
const PERF_CONTEXT_MAX: u64 = -4095i64 as u64;
const PERF_CONTEXT_KERNEL: u64 = -128i64 as u64;
const PERF_CONTEXT_USER: u64 = -512i64 as u64;

/// The running total of one event of a group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Counter {
    pub id: u64,
    pub value: u64,
}

pub struct SampleRecord<'a> {
    pub period: Option<u64>,
    pub counters: Vec<Counter>,
    cpu_mode: u16,
    ip: Option<u64>,
    chain: &'a [[u8; 8]],
    /// Those of a 64-bit thread, with the copy of its stack.
    copy: Option<(Registers, &'a [u8])>,
    /// Whether the event records the callers in user space, by a copy or by a chain.
    has_copies: bool,
    has_user_callers: bool,
}

enum Register {
    ProgramCounter,
    Dwarf(u16),
    Unused,
}

/// By its bit in `sample_regs_user`; see `arch/*/include/uapi/asm/perf_regs.h`.
fn register(arch: Arch, bit: u16) -> Register {
    /// AX, BX, CX, DX, SI, DI, BP and SP.
    const X86_FIRST: [u16; 8] = [0, 3, 2, 1, 4, 5, 6, 7];
    match (arch, bit) {
        (Arch::X86_64, 0..8) => Register::Dwarf(X86_FIRST[usize::from(bit)]),
        (Arch::X86_64, 16..24) => Register::Dwarf(bit - 8),
        (Arch::Arm64, 0..32) => Register::Dwarf(bit),
        (Arch::X86_64, 8) | (Arch::Arm64, 32) => Register::ProgramCounter,
        _ => Register::Unused,
    }
}

fn words<'a>(fields: &mut Fields<'a>, count: u64) -> Option<&'a [[u8; 8]]> {
    Some(fields.bytes(usize::try_from(count.checked_mul(8)?).ok()?)?.as_chunks().0)
}

/// `struct read_format`
fn counters(format: u64, fields: &mut Fields) -> Option<Vec<Counter>> {
    let is_group = format & PERF_FORMAT_GROUP != 0;
    // A lone event has its value where a group has its count.
    let first = fields.u64()?;
    let mut word = |bit: u64| if format & bit != 0 { fields.u64() } else { Some(0) };
    word(PERF_FORMAT_TOTAL_TIME_ENABLED)?;
    word(PERF_FORMAT_TOTAL_TIME_RUNNING)?;
    let mut counters = Vec::new();
    for _ in 0..if is_group { first } else { 1 } {
        let value = if is_group { word(PERF_FORMAT_GROUP)? } else { first };
        counters.push(Counter { id: word(PERF_FORMAT_ID)?, value });
        word(PERF_FORMAT_LOST)?;
    }
    Some(counters)
}

fn skip_branches(kinds: u64, fields: &mut Fields) -> Option<()> {
    const WORDS_PER_ENTRY: u64 = 3;
    let count = fields.u64()?;
    let per_entry = WORDS_PER_ENTRY + u64::from(kinds & PERF_SAMPLE_BRANCH_COUNTERS != 0);
    words(fields, u64::from(kinds & PERF_SAMPLE_BRANCH_HW_INDEX != 0))?;
    words(fields, count.checked_mul(per_entry)?)?;
    Some(())
}

/// The inner option is `None` for a thread that has no user registers, or is not 64-bit.
fn user_copy<'a>(layout: &Layout, fields: &mut Fields<'a>) -> Option<Option<(Registers, &'a [u8])>> {
    let abi = fields.u64()?;
    if abi == PERF_SAMPLE_REGS_ABI_NONE {
        return Some(None);
    }
    let (mut registers, mut mask) = (Registers::default(), layout.sample_regs_user);
    while mask != 0 {
        let value = fields.u64()?;
        match register(layout.arch, mask.trailing_zeros() as u16) {
            Register::ProgramCounter => registers.pc = value,
            Register::Dwarf(number) => registers.set(number, Some(value)),
            Register::Unused => {}
        }
        mask &= mask - 1;
    }
    let size = fields.u64()?;
    let room = fields.bytes(usize::try_from(size).ok()?)?;
    let dyn_size = if size == 0 { 0 } else { fields.u64()? };
    let stack = room.get(..usize::try_from(dyn_size).ok()?)?;
    Some((abi == PERF_SAMPLE_REGS_ABI_64).then_some((registers, stack)))
}

impl<'a> SampleRecord<'a> {
    pub(super) fn parse(layout: &Layout, record: RawRecord<'a>) -> Option<Self> {
        const BETWEEN_IP_AND_PERIOD: u64 = SAMPLE_ID_FIELDS & !PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_ADDR;
        let mut fields = Fields(record.body);
        layout.word(PERF_SAMPLE_IDENTIFIER, &mut fields)?;
        let ip = layout.word(PERF_SAMPLE_IP, &mut fields)?;
        words(&mut fields, (layout.sample_type & BETWEEN_IP_AND_PERIOD).count_ones().into())?;
        let period = layout.word(PERF_SAMPLE_PERIOD, &mut fields)?;
        let counters =
            if layout.has(PERF_SAMPLE_READ) { counters(layout.read_format, &mut fields)? } else { Vec::new() };
        let chain_length = layout.word(PERF_SAMPLE_CALLCHAIN, &mut fields)?;
        let chain = words(&mut fields, chain_length)?;
        if layout.has(PERF_SAMPLE_RAW) {
            let size = fields.u32()?;
            fields.bytes(size as usize)?;
        }
        if layout.has(PERF_SAMPLE_BRANCH_STACK) {
            skip_branches(layout.branch_sample_type, &mut fields)?;
        }
        let has_copies = layout.has(PERF_SAMPLE_REGS_USER) && layout.has(PERF_SAMPLE_STACK_USER);
        Some(Self {
            period: layout.has(PERF_SAMPLE_PERIOD).then_some(period),
            counters,
            cpu_mode: record.cpu_mode(),
            ip: layout.has(PERF_SAMPLE_IP).then_some(ip),
            chain,
            copy: if has_copies { user_copy(layout, &mut fields)? } else { None },
            has_copies,
            has_user_callers: has_copies || (layout.has(PERF_SAMPLE_CALLCHAIN) && !layout.exclude_callchain_user),
        })
    }

    /// The entries of the call chain that follow one marker.
    fn chain_part(&self, context: u64) -> Vec<u64> {
        let entries = self.chain.iter().map(|&word| u64::from_le_bytes(word));
        entries.skip_while(|&entry| entry != context).skip(1).take_while(|&entry| entry < PERF_CONTEXT_MAX).collect()
    }

    pub fn snapshot(&self, arch: Arch, origin: Origin) -> Snapshot {
        let mut kernel = self.chain_part(PERF_CONTEXT_KERNEL);
        let lacks_kernel_callers = kernel.is_empty() && self.cpu_mode == PERF_RECORD_MISC_KERNEL;
        if lacks_kernel_callers {
            kernel.extend(self.ip);
        }
        let user = match self.copy {
            Some((registers, bytes)) => {
                let start = registers.get(arch.stack_pointer()).unwrap_or_default();
                let stack = StackCopy::of(Region { start, bytes: bytes.to_vec() });
                UserStack::Copied { registers, stack: StackCopy { chain: self.chain_part(PERF_CONTEXT_USER), ..stack } }
            }
            None if self.has_copies && self.ip.is_none() => UserStack::Absent,
            None => {
                match (self.chain_part(PERF_CONTEXT_USER), self.ip.filter(|_| self.cpu_mode == PERF_RECORD_MISC_USER)) {
                    (chain, _) if !chain.is_empty() => UserStack::Chain(chain),
                    (_, None) if self.has_user_callers => UserStack::Absent,
                    (_, pc) => UserStack::Leaf(pc),
                }
            }
        };
        Snapshot { kernel, lacks_kernel_callers, ..Snapshot::new(origin, user) }
    }
}
