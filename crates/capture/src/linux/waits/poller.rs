//! Stands in for the kernel's switch records, where there are none.

use super::syscall::Syscall;
use crate::linux::procfs;
use crate::linux::sys::{self, MILLISECOND};
use rustc_hash::FxHashMap;
use scoville_events::{Budget, Event, EventKind, State, ThreadTable};

pub struct Poller {
    /// Where each thread was blocked at the last look, and how much it had run by then.
    blocked: FxHashMap<u32, (Syscall, Option<u64>)>,
    budget: Budget,
}

impl Poller {
    pub fn new() -> Self {
        Self { blocked: FxHashMap::default(), budget: Budget::one_in(10).resting(5 * MILLISECOND, 200 * MILLISECOND) }
    }

    /// Makes up switch events by looking at threads now and then. It cannot see a thread being ready.
    pub fn poll(&mut self, table: &ThreadTable, out: &mut Vec<Event>) {
        let began_ns = sys::now_ns();
        if !self.budget.is_due(began_ns) {
            return;
        }
        let (spent_ns, mut earlier) = (sys::own_cpu_ns(), std::mem::take(&mut self.blocked));
        for (&tid, thread) in &table.threads {
            let call = Syscall::of(tid).filter(|call| call.number >= 0);
            let blocked = call.map(|call| (call, procfs::CachedFile::new(tid, "schedstat").cpu_ns()));
            if blocked != earlier.remove(&tid) {
                let state = if blocked.is_some() { State::Blocked } else { State::Running };
                out.push(Event::new(sys::now_ns(), thread.pid, tid, EventKind::Switch { cpu: None, state }));
            }
            self.blocked.extend(blocked.map(|blocked| (tid, blocked)));
        }
        self.budget.charge(began_ns, sys::own_cpu_ns() - spent_ns);
    }
}
