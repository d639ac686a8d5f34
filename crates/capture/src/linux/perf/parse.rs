//! Decodes the records that our one kind of event produces. See perf_event_open(2).

use crate::linux::procfs::MapEntry;
use crate::linux::raw::{Raw, RawKind};
use crate::{EventKind, Snapshot, State};
use perf_event_open_sys::bindings as perf;
use scoville_machine::{Arch, Fields, Region, Registers};

pub const SAMPLE_TYPE: u64 = (perf::PERF_SAMPLE_TID
    | perf::PERF_SAMPLE_TIME
    | perf::PERF_SAMPLE_ID
    | perf::PERF_SAMPLE_CALLCHAIN
    | perf::PERF_SAMPLE_REGS_USER
    | perf::PERF_SAMPLE_STACK_USER) as u64;

const PC: u16 = u16::MAX;

/// Which registers to sample, and the DWARF number of each in the order that they arrive.
pub const REGISTERS: (u64, &[u16]) = match Arch::HOST {
    Arch::X86_64 => (0xff_01ff, &[0, 3, 2, 1, 4, 5, 6, 7, PC, 8, 9, 10, 11, 12, 13, 14, 15]),
    Arch::Arm64 => (
        0x1_ffff_ffff,
        &[
            0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28,
            29, 30, 31, PC,
        ],
    ),
};

/// Where a record came from.
#[derive(Clone, Copy)]
pub struct Origin {
    pub tid: u32,
    pub event_id: u64,
}

/// Appends what a record means, if `admit` wants records of that origin.
pub fn record(
    bytes: &[u8],
    cpu: u32,
    period_ns: u64,
    admit: impl FnOnce(Origin) -> bool,
    out: &mut Vec<Raw>,
) -> Option<()> {
    let mut fields = Fields(bytes);
    let (kind, flags) = (fields.u32()?, fields.u32()? & 0xffff);
    // Samples begin with these fields; every other record ends with them.
    let mut identity =
        Fields(if kind == perf::PERF_RECORD_SAMPLE { fields.bytes(24)? } else { bytes.last_chunk::<24>()? });
    let (mut pid, mut tid, time_ns, event_id) = (identity.u32()?, identity.u32()?, identity.u64()?, identity.u64()?);
    if kind != perf::PERF_RECORD_LOST && !admit(Origin { tid, event_id }) {
        return None;
    }
    let kind = match kind {
        perf::PERF_RECORD_SAMPLE => RawKind::Tick { cpu, snapshot: Box::new(sample(fields, period_ns)?) },
        perf::PERF_RECORD_SWITCH => {
            let state =
                match (flags & perf::PERF_RECORD_MISC_SWITCH_OUT, flags & perf::PERF_RECORD_MISC_SWITCH_OUT_PREEMPT) {
                    (0, _) => State::Running,
                    (_, 0) => State::Blocked,
                    _ => State::Ready,
                };
            RawKind::Switch { cpu, state }
        }
        perf::PERF_RECORD_LOST => RawKind::Overflow { cpu, records: fields.u64().and(fields.u64())? },
        perf::PERF_RECORD_MMAP2 => {
            let (_ids, start, length, offset) = (fields.u64()?, fields.u64()?, fields.u64()?, fields.u64()?);
            let (_device, inode, _rest) = (fields.u64()?, fields.u64()?, fields.bytes(16)?);
            RawKind::Map(MapEntry {
                range: start..start.checked_add(length)?,
                offset,
                inode,
                is_executable: true,
                path: fields.text()?.to_vec(),
            })
        }
        perf::PERF_RECORD_COMM => {
            (pid, tid) = (fields.u32()?, fields.u32()?);
            if flags & perf::PERF_RECORD_MISC_COMM_EXEC != 0 {
                // Counting may begin here, with the thread already on its CPU.
                out.extend([State::Ready, State::Running].map(|state| Raw {
                    time_ns,
                    pid,
                    tid,
                    kind: RawKind::Switch { cpu, state },
                }));
                out.push(Raw::ready(time_ns, pid, tid, EventKind::Exec));
            }
            RawKind::Ready(EventKind::Name(fields.text()?.to_vec()))
        }
        perf::PERF_RECORD_FORK | perf::PERF_RECORD_EXIT => {
            let (parent_pid, parent_tid);
            (pid, parent_pid, tid, parent_tid) = (fields.u32()?, fields.u32()?, fields.u32()?, fields.u32()?);
            RawKind::Ready(if kind == perf::PERF_RECORD_FORK {
                EventKind::Start { parent_pid, parent_tid }
            } else {
                EventKind::Exit
            })
        }
        _ => return None,
    };
    out.push(Raw { time_ns, pid, tid, kind });
    Some(())
}

fn sample(mut fields: Fields, weight_ns: u64) -> Option<Snapshot> {
    let mut snapshot = Snapshot { weight_ns, ..Snapshot::default() };
    for _ in 0..fields.u64()? {
        // The topmost addresses are markers between parts of the chain.
        snapshot.kernel.extend(Some(fields.u64()?).filter(|&address| address < -4095i64 as u64));
    }
    let abi = fields.u64()?;
    if abi == u64::from(perf::PERF_SAMPLE_REGS_ABI_NONE) {
        return Some(snapshot);
    }
    let mut registers = Registers::default();
    for &number in REGISTERS.1 {
        match (number, fields.u64()?) {
            (PC, value) => registers.pc = value,
            (number, value) => registers.set(number, Some(value)),
        }
    }
    if abi == u64::from(perf::PERF_SAMPLE_REGS_ABI_64) {
        let room = fields.u64()? as usize;
        let (bytes, length) = (fields.bytes(room)?, fields.u64().unwrap_or(0) as usize);
        snapshot.stack.current =
            Region { start: registers.get(Arch::HOST.stack_pointer())?, bytes: bytes.get(..length)?.to_vec() };
        snapshot.registers = Some(registers);
    }
    Some(snapshot)
}
