//! Which CPUs the program may use. The kernel's affinity of a thread already heeds its cpuset.

use crate::linux::{live, procfs, sys};
use rustc_hash::FxHashMap;
use rustix::io::Errno;
use rustix::process::Pid;
use rustix::thread::{CpuSet, sched_getaffinity};
use scoville_events::{Event, EventKind};
use std::collections::BTreeSet;

pub type Cpus = BTreeSet<u32>;

/// Thread 0 is the calling one.
fn of_thread(tid: u32) -> Result<CpuSet, Errno> {
    sched_getaffinity(Pid::from_raw(tid as i32))
}

fn numbers(set: &CpuSet) -> impl Iterator<Item = u32> {
    (0..CpuSet::MAX_CPU).filter(|&cpu| set.is_set(cpu)).map(|cpu| cpu as u32)
}

/// In a container, lxcfs numbers the online CPUs from 0 whichever they are. Our affinity has their real numbers.
pub fn online() -> Cpus {
    let list = std::fs::read_to_string("/sys/devices/system/cpu/online").unwrap_or_default();
    let span = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.parse::<u32>().ok()?..=last.parse().ok()?)
    };
    list.trim().split(',').filter_map(span).flatten().chain(numbers(&of_thread(0).unwrap_or_default())).collect()
}

/// Every online CPU, if no thread tells.
pub fn of_threads(tids: impl IntoIterator<Item = u32>) -> Cpus {
    let mut sets: Vec<CpuSet> = tids.into_iter().filter_map(|tid| of_thread(tid).ok()).collect();
    sets.dedup();
    Some(sets.iter().flat_map(numbers).collect::<Cpus>()).filter(|cpus| !cpus.is_empty()).unwrap_or_else(online)
}

struct Thread {
    pid: u32,
    name: Vec<u8>,
    /// It was not there at the last look.
    is_missing: bool,
}

/// The threads that the records have told of.
#[derive(Default)]
pub struct Known(FxHashMap<u32, Thread>);

impl Known {
    pub fn observe(&mut self, &Event { pid, tid, ref kind, .. }: &Event) {
        match kind {
            EventKind::Start { parent_tid, .. } => {
                let name = self.0.get(parent_tid).map(|parent| parent.name.clone()).unwrap_or_default();
                self.0.entry(tid).or_insert(Thread { pid, name, is_missing: false });
            }
            EventKind::Name(name) => _ = self.0.insert(tid, Thread { pid, name: name.clone(), is_missing: false }),
            EventKind::Exit => _ = self.0.remove(&tid),
            _ => {}
        }
    }

    /// Empty if no thread is left. It also reports the threads whose end was in a record that was lost.
    pub fn allowed(&mut self, out: &mut Vec<Event>) -> Cpus {
        let (mut sets, time_ns) = (Vec::new(), sys::now_ns());
        for (&tid, thread) in &mut self.0 {
            let found = of_thread(tid);
            let is_missing = found == Err(Errno::SRCH);
            if std::mem::replace(&mut thread.is_missing, is_missing) && is_missing {
                out.push(Event::new(time_ns, thread.pid, tid, EventKind::Exit));
            }
            sets.extend(found.ok().filter(|set| !sets.contains(set)));
        }
        sets.iter().flat_map(numbers).collect()
    }

    pub fn pids(&self) -> BTreeSet<u32> {
        self.0.values().map(|thread| thread.pid).collect()
    }

    /// Tells of what a process has done on a CPU that had no buffer.
    pub fn catch_up(&self, pid: u32, time_ns: u64, out: &mut Vec<Event>) {
        match (self.0.get(&pid), procfs::name(pid)) {
            (Some(known), Some(name)) if known.name != name => {
                out.extend([EventKind::Exec, EventKind::Name(name)].map(|kind| Event::new(time_ns, pid, pid, kind)));
            }
            _ => {}
        }
        for tid in procfs::threads(pid).into_iter().filter(|tid| !self.0.contains_key(tid)) {
            live::introduce(time_ns, pid, tid, out);
        }
        live::introduce_code(time_ns, pid, out);
    }
}
