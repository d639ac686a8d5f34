//! Decides which blocked threads to look at: all of them with `--waits`, and otherwise as many as a budget allows.

mod awaited;
mod descriptors;
pub mod locks;
pub mod look;
mod poller;
mod syscall;
mod tasks;

pub use syscall::Syscall;
pub use tasks::TaskReader;

use super::live::LiveSource;
use super::procfs::CachedFile;
use super::scripts;
use super::stack::StackPlan;
use super::sys::{self, MILLISECOND};
use descriptors::Descriptors;
use poller::Poller;
use rustc_hash::FxHashMap;
use scoville_events::{AwaitedLock, Budget, Command, Event, EventKind, Origin, Source, State, ThreadTable};

const MOST_PER_ROUND: usize = 64;
const MOST_ON_A_BUDGET: usize = 8;
/// A wait shorter than this may end before its stack is read.
const LOOK_EVERY_NS: u64 = 3 * MILLISECOND;
/// A launcher's shorter waits are placed by the sightings around them, so fewer wake-ups do.
const LOOK_FOR_LAUNCHERS_EVERY_NS: u64 = 5 * MILLISECOND;
/// Threads count as being at work for this long after a sample.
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

/// A thread that has been looked at.
struct Known {
    looked_ns: u64,
    syscall: CachedFile,
    plan: StackPlan,
}

pub struct Waits {
    scripts: scripts::Shared,
    records_all: bool,
    /// The threads whose current wait has not been looked at: their process, and when it began.
    unseen: FxHashMap<u32, (u32, u64)>,
    seen: FxHashMap<u32, Seen>,
    known: FxHashMap<u32, Known>,
    poller: Option<Poller>,
    descriptors: Descriptors,
    /// The first thread of the recording, which works for nobody.
    first_tid: Option<u32>,
    /// The latest sample of any other thread.
    work_ns: u64,
    /// The latest time at which a wait began while such a thread was at work.
    overlap_ns: u64,
    budget: Budget,
}

impl Waits {
    pub fn new(scripts: scripts::Shared, records_all: bool, has_switch_records: bool) -> Self {
        let (unseen, seen, known, descriptors) = Default::default();
        let (poller, budget) = ((!has_switch_records).then(|| Poller::new(records_all)), Budget::one_in(100));
        Self {
            scripts,
            records_all,
            unseen,
            seen,
            known,
            poller,
            descriptors,
            first_tid: None,
            work_ns: 0,
            overlap_ns: 0,
            budget,
        }
    }

    /// Launchers are older than their workers, so the oldest comes first. The others take turns, within a budget.
    fn look_at_some(&mut self, table: &ThreadTable, out: &mut Vec<Event>) {
        let mut due: Vec<u32> = self.unseen.keys().copied().collect();
        let oldest = due.iter().copied().min_by_key(|tid| (table.threads.get(tid).map(|thread| thread.start_ns), *tid));
        due.sort_by_key(|&tid| (Some(tid) != oldest, self.known.get(&tid).map(|known| known.looked_ns)));
        let (now_ns, spent_ns) = (sys::now_ns(), sys::own_cpu_ns());
        let has_budget = self.budget.is_due(now_ns);
        for tid in due.into_iter().take(if has_budget { MOST_ON_A_BUDGET } else { 1 }) {
            if let Some((pid, since_ns)) = self.unseen.remove(&tid) {
                self.look(pid, tid, since_ns, table, out);
            }
        }
        if has_budget {
            self.budget.charge(now_ns, sys::own_cpu_ns() - spent_ns);
        }
    }

    fn wake(&mut self, &Event { time_ns, pid, tid, .. }: &Event, out: &mut Vec<Event>) {
        self.unseen.remove(&tid);
        if self.seen.remove(&tid).is_some() {
            out.push(Event::new(time_ns, pid, tid, EventKind::Woke));
        }
    }

    /// The event is stamped after the reading, so a thread that woke meanwhile is seen to have woken first.
    fn look(&mut self, pid: u32, tid: u32, since_ns: u64, table: &ThreadTable, out: &mut Vec<Event>) {
        let new = || Known { looked_ns: 0, syscall: Syscall::file(tid), plan: StackPlan::generous(pid, tid) };
        let known = self.known.entry(tid).or_insert_with(new);
        known.looked_ns = sys::now_ns();
        let Some(call) = Syscall::read(&mut known.syscall) else { return };
        let mut scripts = self.scripts.lock();
        let mut wait = look::at((pid, tid), &call, since_ns, known.plan.clone(), &mut scripts, out);
        wait.lock = locks::awaited_by(pid, tid, &call, &mut scripts);
        let now_ns = sys::now_ns();
        wait.awaited = awaited::by(tid, &call, since_ns, &mut self.descriptors, table);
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
        if let EventKind::Start { .. } | EventKind::Exec = event.kind {
            self.first_tid.get_or_insert(pid);
            self.known.remove(&tid);
        }
        match (&event.kind, &self.poller) {
            // A new thread waits for its first turn. One that we attach to may have been blocked all along.
            (&EventKind::Start { parent_tid, .. }, None) => {
                let state = if parent_tid == 0 { State::Blocked } else { State::Ready };
                self.unseen.insert(tid, (pid, time_ns));
                out.push(Event::new(time_ns, pid, tid, EventKind::Switch { cpu: None, state }));
            }
            (EventKind::Switch { cpu: None, state: State::Ready | State::Switching }, _) => {}
            (EventKind::Switch { state, .. }, _) => {
                self.wake(event, out);
                if *state == State::Blocked {
                    self.unseen.insert(tid, (pid, time_ns));
                    if time_ns < self.work_ns + BUSY_FOR_NS {
                        self.overlap_ns = time_ns;
                    }
                }
            }
            (EventKind::Sample(sample), poller) => {
                // A reading from outside tells of earlier work, and may come just after the thread has blocked.
                if sample.snapshot.origin != Origin::Outside || poller.is_some() {
                    self.wake(event, out);
                }
                if Some(tid) != self.first_tid {
                    self.work_ns = time_ns;
                }
            }
            // The thread woke while it was being read.
            (EventKind::Wait(wait), _) if self.seen.get(&tid).is_none_or(|seen| seen.since_ns != wait.since_ns) => {
                event.kind = EventKind::Woke;
            }
            (EventKind::AwaitedLock(_), _) if !self.seen.contains_key(&tid) => event.kind = EventKind::Woke,
            (EventKind::Exit, _) => {
                self.wake(event, out);
                self.known.remove(&tid);
                self.scripts.lock().forget_thread(pid, tid);
            }
            _ => {}
        }
    }

    fn obey(&mut self, command: &Command, _: &mut Vec<Event>) {
        // What was read before lacks its script frames.
        if let Command::ReadScripts { pid, .. } = *command {
            let stale = self.seen.iter().filter(|(_, seen)| seen.pid == pid);
            self.unseen.extend(stale.map(|(&tid, seen)| (tid, (pid, seen.since_ns))));
        }
    }

    fn caught_up(&mut self, table: &ThreadTable, out: &mut Vec<Event>) {
        if self.records_all {
            self.follow_locks(out);
            for (tid, (pid, since_ns)) in self.unseen.extract_if(|_, _| true).take(MOST_PER_ROUND).collect::<Vec<_>>() {
                self.look(pid, tid, since_ns, table, out);
            }
        } else if !self.unseen.is_empty() {
            self.look_at_some(table, out);
        }
        if let Some(poller) = &mut self.poller {
            poller.poll(table, &mut self.unseen, out);
        }
    }
}

impl LiveSource for Waits {
    fn poll_every_ns(&self) -> Option<u64> {
        if self.records_all {
            return Some(LOOK_EVERY_NS);
        }
        (sys::now_ns() < self.overlap_ns + BUSY_FOR_NS).then_some(LOOK_FOR_LAUNCHERS_EVERY_NS)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use scoville_events::{Snapshot, UserStack};

    #[test]
    fn a_late_reading_from_outside_does_not_end_a_wait() {
        for (origin, still_waits) in [(Origin::Outside, true), (Origin::Signal, false)] {
            let mut waits = Waits::new(scripts::Shared::default(), false, true);
            let blocked = EventKind::Switch { cpu: Some(0), state: State::Blocked };
            for kind in [blocked, EventKind::cpu_sample(1, Snapshot::new(origin, UserStack::Absent))] {
                waits.observe(&mut Event::new(1, 1, 1, kind), &mut Vec::new());
            }
            assert_eq!(waits.unseen.contains_key(&1), still_waits);
        }
    }
}
