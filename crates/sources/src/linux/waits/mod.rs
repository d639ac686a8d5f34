//! Decides which blocked threads to look at: all of them with `--waits`, and otherwise those that may have
//! launched the work of a pool that is running.

pub mod locks;
pub mod look;
mod poller;
mod syscall;
mod tasks;

pub use syscall::Syscall;
pub use tasks::TaskReader;

use super::live::LiveSource;
use super::scripts;
use super::sys::{self, MILLISECOND};
use poller::Poller;
use rustc_hash::{FxHashMap, FxHashSet};
use scoville_events::{AwaitedLock, Command, Event, EventKind, Source, State};

const MOST_PER_ROUND: usize = 64;
/// A wait shorter than this may end before its stack is read.
const LOOK_EVERY_NS: u64 = 3 * MILLISECOND;
/// A launcher's shorter waits are placed by the sightings around them, so fewer wake-ups do.
const LOOK_FOR_LAUNCHERS_EVERY_NS: u64 = 5 * MILLISECOND;
/// A pool counts as running for this long after a sample of one of its workers.
const BUSY_FOR_NS: u64 = 100 * MILLISECOND;

/// A wait that has been looked at.
struct Seen {
    pid: u32,
    since_ns: u64,
    call: Syscall,
    lock: Option<AwaitedLock>,
    /// When its lock is to be read again.
    due_ns: u64,
}

/// The pools that have workers.
#[derive(Default)]
struct Pools {
    workers: FxHashSet<u32>,
    /// By process.
    busy_until_ns: FxHashMap<u32, u64>,
}

impl Pools {
    fn may_be_launcher(&self, pid: u32, tid: u32) -> bool {
        self.busy_until_ns.contains_key(&pid) && !self.workers.contains(&tid)
    }
}

pub struct Waits {
    scripts: scripts::Shared,
    records_all: bool,
    pools: Pools,
    /// The threads whose current wait has not been looked at: their process, and when it began.
    unseen: FxHashMap<u32, (u32, u64)>,
    seen: FxHashMap<u32, Seen>,
    poller: Option<Poller>,
}

impl Waits {
    pub fn new(scripts: scripts::Shared, records_all: bool, has_switch_records: bool) -> Self {
        let (unseen, seen, pools) = Default::default();
        Self { scripts, records_all, pools, unseen, seen, poller: (!has_switch_records).then(Poller::default) }
    }

    fn wake(&mut self, &Event { time_ns, pid, tid, .. }: &Event, out: &mut Vec<Event>) {
        self.unseen.remove(&tid);
        if self.seen.remove(&tid).is_some() {
            out.push(Event::new(time_ns, pid, tid, EventKind::Woke));
        }
    }

    /// The event is stamped after the reading, so a thread that woke meanwhile is seen to have woken first.
    fn look(&mut self, pid: u32, tid: u32, since_ns: u64, out: &mut Vec<Event>) {
        let Some(call) = Syscall::of(tid) else { return };
        let mut scripts = self.scripts.lock();
        let mut wait = look::at(pid, tid, &call, since_ns, &mut scripts, out);
        if self.records_all {
            wait.lock = locks::awaited_by(pid, tid, &call, &mut scripts);
        }
        let now_ns = sys::now_ns();
        // An interpreter may queue a thread for its lock without waking it.
        let may_change = self.records_all && (wait.lock.is_some() || scripts.queues_for_lock(pid));
        self.seen.insert(
            tid,
            Seen { pid, since_ns, call, lock: wait.lock, due_ns: if may_change { now_ns } else { u64::MAX } },
        );
        out.push(Event::new(now_ns, pid, tid, EventKind::Wait(wait.into())));
    }

    /// Reads the locks of waits that go on: less often the longer they last.
    fn follow_locks(&mut self, out: &mut Vec<Event>) {
        let now_ns = sys::now_ns();
        for (&tid, seen) in self.seen.iter_mut().filter(|(_, seen)| seen.due_ns <= now_ns).take(MOST_PER_ROUND) {
            let lock = locks::awaited_by(seen.pid, tid, &seen.call, &mut self.scripts.lock());
            seen.due_ns = now_ns + (now_ns.saturating_sub(seen.since_ns) / 16).min(100 * MILLISECOND);
            if std::mem::replace(&mut seen.lock, lock) != lock {
                out.push(Event::new(sys::now_ns(), seen.pid, tid, EventKind::AwaitedLock(lock)));
            }
        }
    }
}

impl Source for Waits {
    fn observe(&mut self, event: &mut Event, out: &mut Vec<Event>) {
        let Event { time_ns, pid, tid, .. } = *event;
        match (&event.kind, &mut self.poller) {
            (EventKind::Start { .. } | EventKind::Exec, Some(poller)) => poller.add(pid, tid),
            // A new thread waits for its first turn. One that we attach to may have been blocked all along.
            (EventKind::Start { .. }, None) => {
                self.unseen.insert(tid, (pid, time_ns));
                if self.records_all {
                    out.push(Event::new(time_ns, pid, tid, EventKind::Switch { cpu: None, state: State::Ready }));
                }
            }
            (EventKind::Switch { cpu: None, state: State::Ready }, _) => {}
            (EventKind::Switch { state, .. }, _) => {
                self.wake(event, out);
                if *state == State::Blocked {
                    self.unseen.insert(tid, (pid, time_ns));
                }
            }
            (EventKind::Sample(_), _) => {
                self.wake(event, out);
                if self.pools.workers.contains(&tid) {
                    self.pools.busy_until_ns.insert(pid, time_ns + BUSY_FOR_NS);
                }
            }
            // The thread woke while it was being read.
            (EventKind::Wait(wait), _) if self.seen.get(&tid).is_none_or(|seen| seen.since_ns != wait.since_ns) => {
                event.kind = EventKind::Woke;
            }
            (EventKind::AwaitedLock(_), _) if !self.seen.contains_key(&tid) => event.kind = EventKind::Woke,
            (EventKind::Exit, poller) => {
                if let Some(poller) = poller {
                    poller.remove(tid);
                }
                self.wake(event, out);
                self.pools.workers.remove(&tid);
                self.scripts.lock().forget_thread(pid, tid);
            }
            _ => {}
        }
    }

    fn obey(&mut self, command: &Command, _: &mut Vec<Event>) {
        match *command {
            Command::WatchLaunchers { pid, worker } => {
                self.pools.workers.insert(worker);
                self.pools.busy_until_ns.insert(pid, sys::now_ns() + BUSY_FOR_NS);
            }
            // What was read before lacks its script frames.
            Command::ReadScripts { pid, .. } => {
                let stale = self.seen.iter().filter(|(_, seen)| seen.pid == pid);
                self.unseen.extend(stale.map(|(&tid, seen)| (tid, (pid, seen.since_ns))));
            }
            _ => {}
        }
    }

    fn caught_up(&mut self, out: &mut Vec<Event>) {
        let now_ns = sys::now_ns();
        self.pools.busy_until_ns.retain(|_, until_ns| now_ns < *until_ns);
        if !self.records_all && self.pools.busy_until_ns.is_empty() {
            return;
        }
        self.follow_locks(out);
        let is_wanted = |pid, tid| self.records_all || self.pools.may_be_launcher(pid, tid);
        let due: Vec<_> =
            self.unseen.extract_if(|&tid, &mut (pid, _)| is_wanted(pid, tid)).take(MOST_PER_ROUND).collect();
        for (tid, (pid, since_ns)) in due {
            self.look(pid, tid, since_ns, out);
        }
        if let Some(poller) = &mut self.poller {
            poller.poll(|pid, tid| self.records_all || self.pools.may_be_launcher(pid, tid), out);
        }
    }
}

impl LiveSource for Waits {
    fn poll_every_ns(&self) -> Option<u64> {
        if self.records_all {
            return Some(LOOK_EVERY_NS);
        }
        (!self.pools.busy_until_ns.is_empty()).then_some(LOOK_FOR_LAUNCHERS_EVERY_NS)
    }
}
