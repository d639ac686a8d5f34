//! Stands in for the kernel's switch records, where there are none.

use super::syscall::Syscall;
use crate::linux::procfs::{CachedFile, Status};
use crate::linux::sys::{self, MILLISECOND};
use rustc_hash::FxHashMap;
use scoville_events::{Budget, Event, EventKind, State, ThreadTable};

struct Thread {
    schedstat: CachedFile,
    /// Where it was blocked at the last look, and how much it had run by then.
    blocked: Option<(Syscall, Option<u64>)>,
    queued_ns: Option<u64>,
    /// How often it had been given a CPU, and how often it had blocked when that was last asked.
    turns: u64,
    waits: u64,
    is_switching: bool,
}

pub struct Poller {
    threads: FxHashMap<u32, Thread>,
    budget: Budget,
    records_all: bool,
}

impl Thread {
    /// Since the last look.
    fn has_blocked_often(&mut self, tid: u32, turns: Option<u64>) -> bool {
        const OFTEN: u64 = 2;
        let (turns, least) = (turns.unwrap_or(0), if self.is_switching { 1 } else { OFTEN });
        if turns < std::mem::replace(&mut self.turns, turns) + least {
            return false;
        }
        let waits =
            Status::of(tid).and_then(|status| status.field("voluntary_ctxt_switches")?.parse().ok()).unwrap_or(0);
        waits >= std::mem::replace(&mut self.waits, waits) + least
    }
}

impl Poller {
    pub fn new(records_all: bool) -> Self {
        let budget = Budget::one_in(if records_all { 10 } else { 50 }).resting(4 * MILLISECOND, 200 * MILLISECOND);
        Self { threads: FxHashMap::default(), budget, records_all }
    }

    /// Makes up switch events by looking at threads now and then. Of their time without a CPU, it learns only the sum.
    /// `unseen` gets the threads that are blocked, and switch too often to be said so.
    pub fn poll(&mut self, table: &ThreadTable, unseen: &mut FxHashMap<u32, (u32, u64)>, out: &mut Vec<Event>) {
        let (began_ns, spent_ns) = (sys::now_ns(), sys::own_cpu_ns());
        if !self.budget.is_due(began_ns) {
            return;
        }
        self.threads.retain(|tid, _| table.threads.contains_key(tid));
        for (&tid, live) in &table.threads {
            let new = || Thread {
                schedstat: CachedFile::new(tid, "schedstat"),
                blocked: None,
                queued_ns: None,
                turns: 0,
                waits: 0,
                is_switching: false,
            };
            let thread = self.threads.entry(tid).or_insert_with(new);
            let (cpu_ns, turns) = thread.schedstat.cpu_ns_and_turns().unzip();
            let blocked = Syscall::of(tid).filter(|call| call.number >= 0).map(|call| (call, cpu_ns));
            let mut emit = |kind| out.push(Event::new(sys::now_ns(), live.pid, tid, kind));
            let is_switching = !self.records_all && thread.has_blocked_often(tid, turns.flatten());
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
