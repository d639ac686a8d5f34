//! Follows a process's code mappings through /proc, for when perf events do not report them.

use crate::linux::procfs::{self, MapEntry};
use crate::linux::sys;
use scoville_events::{Event, EventKind};
use std::os::unix::ffi::OsStrExt;

/// Reading the list takes at most one part in this many of the time.
const TIME_SHARE: u64 = 20;

#[derive(Default)]
pub struct MapWatch {
    known: Vec<MapEntry>,
    next_read_ns: u64,
}

impl MapWatch {
    /// Whether the code at `pc` is still what was last reported.
    pub fn knows(&self, tid: u32, pc: u64) -> bool {
        self.known.iter().find(|entry| entry.range.contains(&pc)).is_some_and(|entry| {
            entry.inode == 0
                || std::fs::read_link(procfs::mapped_file_link(tid, &entry.range))
                    .is_ok_and(|path| path.as_os_str().as_bytes() == entry.path)
        })
    }

    pub fn is_due(&self, now_ns: u64) -> bool {
        now_ns >= self.next_read_ns
    }

    /// Reports the mappings that are new since the last reading.
    pub fn read(&mut self, time_ns: u64, pid: u32, tid: u32, out: &mut Vec<Event>) {
        let began_ns = sys::now_ns();
        let entries = procfs::code_maps(tid);
        let is_new = |entry: &&MapEntry| {
            !self
                .known
                .binary_search_by_key(&entry.range.start, |known| known.range.start)
                .is_ok_and(|index| self.known[index] == **entry)
        };
        for entry in entries.iter().filter(is_new) {
            out.push(Event::new(time_ns, pid, tid, EventKind::Map(entry.mapping().into())));
        }
        self.known = entries;
        self.next_read_ns = began_ns + (sys::now_ns() - began_ns).min(5 * sys::MILLISECOND) * TIME_SHARE;
    }
}
