//! What the samplers report, before it is put in order and accounted for.

use super::procfs::{self, MapEntry};
use super::sys;
use crate::{EventKind, Snapshot, State};
use scoville_profile::Finding;

pub struct Raw {
    pub time_ns: u64,
    pub pid: u32,
    pub tid: u32,
    pub kind: RawKind,
}

pub enum RawKind {
    /// A sample by the perf clock. A pause may stand in for it.
    Tick {
        cpu: u32,
        snapshot: Box<Snapshot>,
    },
    Switch {
        cpu: u32,
        state: State,
    },
    /// The buffer of this CPU overflowed.
    Overflow {
        cpu: u32,
        records: u64,
    },
    Map(MapEntry),
    Ready(EventKind),
}

impl Raw {
    pub fn ready(time_ns: u64, pid: u32, tid: u32, kind: EventKind) -> Self {
        Self { time_ns, pid, tid, kind: RawKind::Ready(kind) }
    }

    pub fn finding(pid: u32, tid: u32, finding: Finding) -> Self {
        Self::ready(sys::now_ns(), pid, tid, EventKind::Finding(finding.into()))
    }
}

/// Introduces a thread that began before we were looking.
pub fn introduce(time_ns: u64, pid: u32, tid: u32, out: &mut Vec<Raw>) {
    out.push(Raw::ready(time_ns, pid, tid, EventKind::Start { parent_pid: pid, parent_tid: pid }));
    out.extend(procfs::name(tid).map(|name| Raw::ready(time_ns, pid, tid, EventKind::Name(name))));
}
