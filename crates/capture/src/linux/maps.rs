//! Follows a process's code mappings through /proc, for when perf events do not report them.

use crate::linux::procfs::{self, MapEntry};
use crate::linux::sys;
use scoville_events::{Backing, Budget, Event, EventKind, Mapping};
use std::ops::RangeInclusive;
use std::os::unix::ffi::OsStrExt;

#[derive(Clone, Default)]
pub struct MapWatch {
    known: Vec<MapEntry>,
    /// The process's latest exec. A mapping that was reported for an earlier time would be lost with the old program.
    pub since_ns: u64,
    budget: Budget,
    /// How much code the process had, when that was last asked.
    code_bytes: Option<u64>,
}

impl MapWatch {
    pub fn after_exec(since_ns: u64) -> Self {
        Self { since_ns, ..Self::default() }
    }

    /// Whether the code at `pc` is still what was last reported.
    pub fn knows(&self, tid: u32, pc: u64) -> bool {
        self.known.iter().find(|entry| entry.range.contains(&pc)).is_some_and(|entry| {
            entry.inode == 0
                || std::fs::read_link(procfs::mapped_file_link(tid, &entry.range))
                    .is_ok_and(|path| path.as_os_str().as_bytes() == entry.path)
        })
    }

    pub fn is_due(&self, now_ns: u64) -> bool {
        self.budget.is_due(now_ns)
    }

    pub fn holds(&self, pc: u64) -> bool {
        self.known.iter().any(|entry| entry.range.contains(&pc))
    }

    /// For a thread that has blocked, perhaps in code that no sample has met.
    pub fn read_if_grown(&mut self, pid: u32, tid: u32, out: &mut Vec<Event>) {
        let code_bytes = procfs::Status::of(tid).and_then(|status| status.bytes("VmLib"));
        if std::mem::replace(&mut self.code_bytes, code_bytes) != code_bytes {
            self.read(sys::now_ns(), pid, tid, out);
        }
    }

    /// Reports the mappings that are new since the last reading. The thread stands still since `time_ns`.
    pub fn read(&mut self, time_ns: u64, pid: u32, tid: u32, out: &mut Vec<Event>) {
        self.read_since(time_ns..=time_ns, pid, tid, out);
    }

    /// The thread has run during `window`. Where one file has replaced another, either may have been running
    /// then, so neither is reported for it.
    pub fn read_since(&mut self, window: RangeInclusive<u64>, pid: u32, tid: u32, out: &mut Vec<Event>) {
        let (began_ns, spent_ns) = (sys::now_ns(), sys::own_cpu_ns());
        let entries = procfs::code_maps(tid);
        // A process that has ended has none.
        if !entries.is_empty() {
            self.learn(entries, window, pid, tid, out);
        }
        self.budget.charge(began_ns, (sys::own_cpu_ns() - spent_ns).min(5 * sys::MILLISECOND));
    }

    pub fn learn(
        &mut self,
        entries: Vec<MapEntry>,
        window: RangeInclusive<u64>,
        pid: u32,
        tid: u32,
        out: &mut Vec<Event>,
    ) {
        let mut report = |time_ns: u64, mapping: Mapping| {
            out.push(Event::new(time_ns.max(self.since_ns), pid, tid, EventKind::Map(mapping.into())))
        };
        for entry in &entries {
            let first = self.known.partition_point(|known| known.range.end <= entry.range.start);
            let mut overlapped = self.known[first..].iter().take_while(|known| known.range.start < entry.range.end);
            if self.known.get(first) == Some(entry) {
                continue;
            }
            if window.start() < window.end() && overlapped.any(|known| known.inode != entry.inode) {
                report(*window.start(), Mapping { backing: Backing::Gone, ..entry.mapping() });
                report(*window.end(), entry.mapping());
            } else {
                report(*window.start(), entry.mapping());
            }
        }
        self.known = entries;
    }
}
