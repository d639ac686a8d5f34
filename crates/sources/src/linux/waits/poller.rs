//! Stands in for the kernel's switch records, where there are none.

use super::syscall::Syscall;
use crate::linux::procfs;
use crate::linux::sys::{self, MILLISECOND};
use rustc_hash::FxHashMap;
use scoville_events::{Event, EventKind, State};

const POLL_EVERY_NS: u64 = 5 * MILLISECOND;

#[derive(Default)]
pub struct Poller {
    threads: FxHashMap<u32, Polled>,
    next_poll_ns: u64,
}

struct Polled {
    pid: u32,
    /// Where it was blocked at the last look, and how much it had run by then.
    blocked: Option<(Syscall, Option<u64>)>,
}

impl Poller {
    pub fn add(&mut self, pid: u32, tid: u32) {
        self.threads.insert(tid, Polled { pid, blocked: None });
    }

    pub fn remove(&mut self, tid: u32) {
        self.threads.remove(&tid);
    }

    /// Makes up switch events by looking at threads now and then. It cannot see a thread being ready.
    pub fn poll(&mut self, is_wanted: impl Fn(u32, u32) -> bool, out: &mut Vec<Event>) {
        let began_ns = sys::now_ns();
        if began_ns < self.next_poll_ns {
            return;
        }
        let spent_ns = sys::own_cpu_ns();
        for (&tid, thread) in self.threads.iter_mut().filter(|(tid, thread)| is_wanted(thread.pid, **tid)) {
            let call = Syscall::of(tid).filter(|call| call.number >= 0);
            let blocked = call.map(|call| (call, procfs::CachedFile::new(tid, "schedstat").cpu_ns()));
            if blocked != thread.blocked {
                let state = if blocked.is_some() { State::Blocked } else { State::Running };
                out.push(Event::new(sys::now_ns(), thread.pid, tid, EventKind::Switch { cpu: None, state }));
                thread.blocked = blocked;
            }
        }
        self.next_poll_ns = began_ns + POLL_EVERY_NS.max((sys::own_cpu_ns() - spent_ns).min(20 * MILLISECOND) * 10);
    }
}
