//! Stands in for the kernel's switch records, where there are none.

use super::syscall::Syscall;
use crate::linux::procfs::{CachedFile, Status};
use crate::linux::sys::{self, MILLISECOND};
use rustc_hash::FxHashMap;
use scoville_events::{Budget, Event, EventKind, State, ThreadTable};

struct Thread {
    schedstat: CachedFile,
    syscall: CachedFile,
    /// Where it was blocked at the last look, and how much it had run by then.
    blocked: Option<(Syscall, Option<u64>)>,
    queued_ns: Option<u64>,
    cpu_ns: u64,
    /// How often it had blocked, if it was working at the last look.
    waits: Option<u64>,
    is_switching: bool,
}

pub struct Poller {
    threads: FxHashMap<u32, Thread>,
    budget: Budget,
    records_all: bool,
    polled_ns: u64,
}

impl Thread {
    /// Whether it has both worked and blocked by turns since the last look. One that only waits is seen well enough.
    fn is_switching(&mut self, tid: u32, cpu_ns: u64, since_ns: u64) -> bool {
        let has_worked = cpu_ns.saturating_sub(std::mem::replace(&mut self.cpu_ns, cpu_ns)) > since_ns / 8;
        let read = || Status::of(tid)?.field("voluntary_ctxt_switches")?.parse().ok();
        let waits = has_worked.then(read).flatten();
        let least = if self.is_switching { 1 } else { 2 };
        waits.zip(std::mem::replace(&mut self.waits, waits)).is_some_and(|(now, before)| now >= before + least)
    }
}

impl Poller {
    pub fn new(records_all: bool) -> Self {
        let budget = Budget::one_in(if records_all { 10 } else { 50 }).resting(4 * MILLISECOND, 200 * MILLISECOND);
        Self { threads: FxHashMap::default(), budget, records_all, polled_ns: 0 }
    }

    /// Makes up switch events by looking at threads now and then. Of their time without a CPU, it learns only the sum.
    /// `unseen` gets the threads that are blocked, and switch too often to be said so.
    pub fn poll(&mut self, table: &ThreadTable, unseen: &mut FxHashMap<u32, (u32, u64)>, out: &mut Vec<Event>) {
        let (began_ns, spent_ns) = (sys::now_ns(), sys::own_cpu_ns());
        if !self.budget.is_due(began_ns) {
            return;
        }
        let since_ns = began_ns - std::mem::replace(&mut self.polled_ns, began_ns);
        self.threads.retain(|tid, _| table.threads.contains_key(tid));
        for (&tid, live) in &table.threads {
            let new = || Thread {
                schedstat: CachedFile::new(tid, "schedstat"),
                syscall: Syscall::file(tid),
                blocked: None,
                queued_ns: None,
                cpu_ns: 0,
                waits: None,
                is_switching: false,
            };
            let thread = self.threads.entry(tid).or_insert_with(new);
            let cpu_ns = thread.schedstat.cpu_ns();
            let blocked = Syscall::read(&mut thread.syscall).filter(|call| call.number >= 0).map(|call| (call, cpu_ns));
            let mut emit = |kind| out.push(Event::new(sys::now_ns(), live.pid, tid, kind));
            let is_switching = !self.records_all && thread.is_switching(tid, cpu_ns.unwrap_or(0), since_ns);
            let was_switching = std::mem::replace(&mut thread.is_switching, is_switching);
            if is_switching {
                unseen.extend(blocked.is_some().then(|| (tid, (live.pid, sys::now_ns()))));
                if !was_switching {
                    emit(EventKind::Switch { cpu: None, state: State::Switching });
                }
                (thread.blocked, thread.queued_ns) = (blocked, None);
                continue;
            }
            if blocked != thread.blocked || was_switching {
                emit(EventKind::Switch {
                    cpu: None,
                    state: if blocked.is_some() { State::Blocked } else { State::Running },
                });
            } else if blocked.is_some() {
                continue;
            }
            // What a thread waited for a CPU between two waits of its own lies within the time that counts as blocked.
            let was_running = std::mem::replace(&mut thread.blocked, blocked).is_none();
            let queued_ns = thread.schedstat.queued_ns();
            match queued_ns.zip(thread.queued_ns).map(|(now, before)| now.saturating_sub(before)) {
                Some(weight_ns) if was_running && weight_ns < MILLISECOND => continue,
                Some(weight_ns) if was_running => emit(EventKind::Queued { weight_ns }),
                _ => {}
            }
            thread.queued_ns = queued_ns;
        }
        self.budget.charge(began_ns, sys::own_cpu_ns() - spent_ns);
    }
}
