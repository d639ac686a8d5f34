//! How much memory the processes have, with each page that they share counted once.
//!
//! A process's own total is cheap to read, and is read often. Which of its pages another process has too takes a walk
//! over its page tables, so a thread does that now and then. Those pages are taken off all but one of their processes.

use super::procfs::{self, Status};
use super::sys;
use rustc_hash::FxHashMap;
use scoville_events::{Budget, Event, EventKind, ThreadTable};
use std::thread::JoinHandle;

/// Sharing matters only if the processes besides the largest have this part of the total.
const LEAST_SHARE: u64 = 20;
/// The agent's channel is shared memory too. The program's own part is measured after each growth by this much.
const SHARED_STEP_BYTES: u64 = 1 << 20;

#[derive(Clone, Copy, Default)]
struct Process {
    exec_ns: Option<u64>,
    bytes: u64,
    /// The part of that which counts for another process.
    elsewhere: u64,
    high_water: u64,
    /// All its shared memory when the program's own part was last measured, and that part.
    shared: (u64, u64),
}

/// One process's part of a walk.
#[derive(Clone, Copy)]
struct Sharing {
    pid: u32,
    exec_ns: Option<u64>,
    /// Its pages that any other process has too.
    shared: u64,
    /// What is left of those when each is divided evenly among its processes.
    surplus: u64,
}

pub struct Resident {
    processes: FxHashMap<u32, Process>,
    walk: Option<JoinHandle<(Vec<Sharing>, u64)>>,
    budget: Budget,
    /// Whether to tell shared memory from the agent's.
    measures_shared: bool,
}

fn walk(processes: Vec<(u32, u32, Option<u64>)>) -> Vec<Sharing> {
    let read = |&(pid, tid, exec_ns): &(u32, u32, Option<u64>)| {
        let sums = Status::of_file(tid, "smaps_rollup")?;
        let (shared, surplus) = (
            sums.bytes("Shared_Clean")? + sums.bytes("Shared_Dirty")?,
            sums.bytes("Rss")?.saturating_sub(sums.bytes("Pss")?),
        );
        Some((tid, Sharing { pid, exec_ns, shared, surplus }))
    };
    let mut all: Vec<_> = processes.iter().filter_map(read).collect();
    // The share of one that has ended meanwhile has passed to those that were read after it.
    all.retain(|&(tid, _)| Status::of(tid).is_some_and(|status| status.bytes("VmRSS").is_some()));
    all.into_iter().map(|(_, sharing)| sharing).collect()
}

/// How much of each process counts for another. The first keeps all of its own, since it outlasts its children.
fn elsewhere(walked: &[Sharing]) -> impl Iterator<Item = u64> {
    let most_shared = walked.iter().map(|it| it.shared).max().unwrap_or(0);
    let keeper = walked.iter().position(|it| it.shared >= most_shared / 2).unwrap_or(0);
    let whole: u128 = walked.iter().map(|it| u128::from(it.surplus)).sum();
    let of_others = whole - walked.get(keeper).map_or(0, |it| u128::from(it.surplus));
    walked.iter().enumerate().map(move |(index, it)| match index == keeper {
        true => 0,
        false => (u128::from(it.surplus) * whole / of_others.max(1)).min(it.shared.into()) as u64,
    })
}

/// Mapped memory that has a name, so that other processes can map it too.
fn named_shared_bytes(tid: u32) -> Option<u64> {
    let is_named = |path: &[u8]| [&b"/dev/shm/"[..], b"/memfd:", b"/SYSV"].iter().any(|start| path.starts_with(start));
    let is_wanted = |entry: &procfs::MapEntry| is_named(&entry.path) && !entry.path.starts_with(b"/memfd:scoville-");
    let ranges: Vec<_> = procfs::maps(tid)
        .into_iter()
        .filter(is_wanted)
        .map(|entry| entry.range)
        .filter(|range| range.end - range.start < 1 << 38)
        .collect();
    Some(procfs::touched_bytes(tid, &ranges)?.iter().sum())
}

impl Resident {
    pub fn new(measures_shared: bool) -> Self {
        Self { processes: FxHashMap::default(), walk: None, budget: Budget::one_in(30), measures_shared }
    }

    /// Returns the processes that have ended with no event.
    pub fn measure(&mut self, time_ns: u64, table: &ThreadTable, emit: &mut impl FnMut(Event)) -> Vec<u32> {
        self.finish_walk(time_ns);
        self.processes.retain(|pid, known| table.processes.get(pid).is_some_and(|live| live.exec_ns == known.exec_ns));
        let (mut gone, mut read) = (Vec::new(), Vec::new());
        let mut by_age: Vec<_> = table.processes.iter().collect();
        by_age.sort_by_key(|(pid, _)| table.threads.get(pid).map(|thread| thread.start_ns));
        for (&pid, live) in by_age {
            let with_memory =
                |&tid: &u32| Status::of(tid).and_then(|status| Some((tid, status.bytes("VmRSS")?, status)));
            let Some((tid, bytes, status)) = live.threads.iter().find_map(with_memory) else {
                gone.extend((!procfs::threads(pid).into_iter().any(procfs::is_alive)).then_some(pid));
                continue;
            };
            let [anonymous, all_shared, high_water] =
                ["RssAnon", "RssShmem", "VmHWM"].map(|name| status.bytes(name).unwrap_or(0));
            // A fork begins with nothing but its parent's pages.
            let inherited = live
                .forked_from
                .and_then(|parent| self.processes.get(&parent))
                .map_or(0, |parent| parent.bytes.min(bytes));
            let first_high_water = if live.exec_ns.is_some() { 0 } else { high_water };
            let new = Process {
                exec_ns: live.exec_ns,
                elsewhere: inherited,
                high_water: first_high_water,
                ..Process::default()
            };
            let process = self.processes.entry(pid).or_insert(new);
            if self.measures_shared && all_shared > process.shared.0 + SHARED_STEP_BYTES {
                process.shared = (all_shared, named_shared_bytes(tid).unwrap_or(0).min(all_shared));
            }
            let elsewhere = if table.processes.len() == 1 { 0 } else { process.elsewhere };
            // An inherited page becomes its own once it writes there.
            let anonymous = anonymous.saturating_sub(if live.forked_from.is_some() { elsewhere } else { 0 });
            let resident = |bytes| EventKind::Resident { bytes, anonymous, shared: process.shared.1 };
            // The kernel knows a peak between two readings, but not what other processes had then.
            if table.processes.len() == 1 && high_water > process.high_water.max(bytes) {
                emit(Event::new(time_ns - 1, pid, tid, resident(high_water)));
            }
            emit(Event::new(time_ns, pid, tid, resident(bytes.saturating_sub(elsewhere))));
            (process.bytes, process.high_water) = (bytes, high_water);
            read.push((pid, tid, live.exec_ns));
        }
        self.start_walk(time_ns, read);
        gone
    }

    fn start_walk(&mut self, time_ns: u64, processes: Vec<(u32, u32, Option<u64>)>) {
        let sizes = || self.processes.values().map(|process| process.bytes);
        let (total, largest) = (sizes().sum::<u64>(), sizes().max().unwrap_or(0));
        if self.walk.is_none() && self.budget.is_due(time_ns) && total - largest > total / LEAST_SHARE {
            let timed = || {
                let walked = walk(processes);
                (walked, sys::own_cpu_ns())
            };
            let thread = std::thread::Builder::new().name("pages".into()).spawn(timed);
            self.walk = thread.inspect_err(|error| log::info!("cannot start a thread: {error}")).ok();
        }
    }

    fn finish_walk(&mut self, time_ns: u64) {
        let Some(Ok((walked, cost_ns))) = self.walk.take_if(|walk| walk.is_finished()).map(JoinHandle::join) else {
            return;
        };
        self.budget.charge(time_ns, cost_ns);
        for (sharing, elsewhere) in walked.iter().zip(elsewhere(&walked)) {
            if let Some(process) = self.processes.get_mut(&sharing.pid).filter(|known| known.exec_ns == sharing.exec_ns)
            {
                process.elsewhere = elsewhere;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shared_page_counts_for_the_parent_or_else_for_one_of_its_sharers() {
        let of = |parts: &[(u64, u64)]| {
            let walked: Vec<_> =
                parts.iter().map(|&(shared, surplus)| Sharing { pid: 1, exec_ns: None, shared, surplus }).collect();
            elsewhere(&walked).collect::<Vec<_>>()
        };
        assert_eq!(of(&[(200, 150); 4]), [0, 200, 200, 200]);
        assert_eq!(of(&[(0, 0), (100, 50), (100, 50)]), [0, 0, 100]);
        assert_eq!(of(&[]), []);
    }
}
