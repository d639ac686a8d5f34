//! Stands in for the kernel's switch records, where there are none.

use super::syscall::Syscall;
use crate::linux::procfs::CachedFile;
use crate::linux::sys::{self, MILLISECOND};
use rustc_hash::FxHashMap;
use scoville_events::{Budget, Event, EventKind, State, ThreadTable};

struct Thread {
    schedstat: CachedFile,
    /// Where it was blocked at the last look, and how much it had run by then.
    blocked: Option<(Syscall, Option<u64>)>,
    queued_ns: Option<u64>,
}

pub struct Poller {
    threads: FxHashMap<u32, Thread>,
    budget: Budget,
}

impl Poller {
    pub fn new(records_all: bool) -> Self {
        let budget = Budget::one_in(if records_all { 10 } else { 50 }).resting(4 * MILLISECOND, 200 * MILLISECOND);
        Self { threads: FxHashMap::default(), budget }
    }

    /// Makes up switch events by looking at threads now and then. Of their time without a CPU, it learns only the sum.
    pub fn poll(&mut self, table: &ThreadTable, out: &mut Vec<Event>) {
        let (began_ns, spent_ns) = (sys::now_ns(), sys::own_cpu_ns());
        if !self.budget.is_due(began_ns) {
            return;
        }
        self.threads.retain(|tid, _| table.threads.contains_key(tid));
        for (&tid, live) in &table.threads {
            let new = || Thread { schedstat: CachedFile::new(tid, "schedstat"), blocked: None, queued_ns: None };
            let thread = self.threads.entry(tid).or_insert_with(new);
            let cpu_ns = thread.schedstat.cpu_ns();
            let blocked = Syscall::of(tid).filter(|call| call.number >= 0).map(|call| (call, cpu_ns));
            let mut emit = |kind| out.push(Event::new(sys::now_ns(), live.pid, tid, kind));
            if blocked != thread.blocked {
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
