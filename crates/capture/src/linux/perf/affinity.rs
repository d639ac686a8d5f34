//! Which CPUs the program may use. The kernel's affinity of a thread already heeds its cpuset.

use crate::linux::{live, procfs, sys};
use rustix::io::Errno;
use rustix::process::Pid;
use rustix::thread::{CpuSet, sched_getaffinity};
use scoville_events::{Event, EventKind, ThreadTable};
use std::collections::BTreeSet;

pub type Cpus = BTreeSet<u32>;

/// Thread 0 is the calling one.
fn of_thread(tid: u32) -> Result<CpuSet, Errno> {
    sched_getaffinity(Pid::from_raw(tid as i32))
}

fn numbers(set: &CpuSet) -> impl Iterator<Item = u32> {
    (0..CpuSet::MAX_CPU).filter(|&cpu| set.is_set(cpu)).map(|cpu| cpu as u32)
}

/// The CPUs of a list such as `0-3,8`.
pub fn listed(list: &str) -> impl Iterator<Item = u32> {
    let span = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.parse::<u32>().ok()?..=last.parse().ok()?)
    };
    list.trim().split(',').filter_map(span).flatten()
}

/// In a container, lxcfs numbers the online CPUs from 0 whichever they are. Our affinity has their real numbers.
pub fn online() -> Cpus {
    let list = std::fs::read_to_string("/sys/devices/system/cpu/online").unwrap_or_default();
    listed(&list).chain(numbers(&of_thread(0).unwrap_or_default())).collect()
}

pub fn of_live_thread(tid: u32) -> Cpus {
    numbers(&of_thread(tid).unwrap_or_default()).collect()
}

/// Every online CPU, if no thread tells.
pub fn of_threads(tids: impl IntoIterator<Item = u32>) -> Cpus {
    let mut sets: Vec<CpuSet> = tids.into_iter().filter_map(|tid| of_thread(tid).ok()).collect();
    sets.dedup();
    Some(sets.iter().flat_map(numbers).collect::<Cpus>()).filter(|cpus| !cpus.is_empty()).unwrap_or_else(online)
}

/// The CPUs that the threads may use: none if no thread is left. It also reports the threads whose end was in a record
/// that was lost. `missing` are those that were not there at the last look.
pub fn allowed(table: &ThreadTable, missing: &mut BTreeSet<u32>, out: &mut Vec<Event>) -> Cpus {
    let (mut sets, earlier, time_ns) = (Vec::new(), std::mem::take(missing), sys::now_ns());
    for (&tid, thread) in &table.threads {
        match of_thread(tid) {
            Err(Errno::SRCH) if earlier.contains(&tid) => {
                out.push(Event::new(time_ns, thread.pid, tid, EventKind::Exit))
            }
            Err(Errno::SRCH) => _ = missing.insert(tid),
            found => sets.extend(found.ok().filter(|set| !sets.contains(set))),
        }
    }
    sets.iter().flat_map(numbers).collect()
}

/// Tells of what a process has done on a CPU that had no buffer.
pub fn catch_up(table: &ThreadTable, pid: u32, time_ns: u64, out: &mut Vec<Event>) {
    if let Some((known, name)) = table.threads.get(&pid).zip(procfs::name(pid))
        && known.name != name
    {
        out.extend([EventKind::Exec, EventKind::Name(name)].map(|kind| Event::new(time_ns, pid, pid, kind)));
    }
    for tid in procfs::threads(pid).into_iter().filter(|tid| !table.threads.contains_key(tid)) {
        live::introduce(time_ns, pid, tid, out);
    }
    live::introduce_code(time_ns, pid, out);
}
