//! Without perf events: learns of processes, threads and mappings from the agent and from /proc, and accounts for
//! the CPU time of the threads that have no agent.

use super::remainder::{Account, Remainder};
use super::threads::Threads;
use crate::linux::live::ProcessTree;
use crate::linux::maps::MapWatch;
use crate::linux::procfs;
use crate::linux::sys::{self, MILLISECOND};
use rustc_hash::{FxHashMap, FxHashSet};
use scoville_agent::{Messages, NoteKind};
use scoville_events::{Budget, Event, EventKind, State, Unplaced};

const COUNT_EVERY_NS: u64 = 20 * MILLISECOND;
/// A thread with no agent is reported once it has used this much.
const WORTH_REPORTING_NS: u64 = 30 * MILLISECOND;

struct Known {
    pid: u32,
    since_ns: u64,
    name: Vec<u8>,
    cpu_ns: u64,
    unsampled_ns: u64,
    had_agent: bool,
    stack_top: Option<u64>,
    /// The finding that it has no agent. It waits for the thread's end, since a program may be slow to load.
    complaint: Option<Event>,
}

/// A thread as /proc showed it.
struct Counted {
    pid: u32,
    tid: u32,
    name: Vec<u8>,
    cpu_ns: u64,
    /// For a main thread. An exec changes it.
    stack_top: Option<u64>,
}

/// Every live thread, parents first.
pub struct Count {
    began_ns: u64,
    ended_ns: u64,
    threads: Vec<Counted>,
    /// Only for an attach, which has no agent to tell of short threads.
    accounts: Vec<Account>,
}

#[derive(Default)]
pub struct Census {
    /// Processes that were running already. With none, the program is our descendants.
    running: Vec<u32>,
    /// Whether that is one process, which loads the agent itself.
    is_guest: bool,
    began_ns: u64,
    helpers: Vec<u32>,
    strangers: FxHashSet<u32>,
    threads: FxHashMap<u32, Known>,
    maps: FxHashMap<u32, MapWatch>,
    budget: Budget,
    remainder: Remainder,
}

impl Census {
    pub fn of_running(running: Vec<u32>, is_guest: bool) -> Self {
        Self { running, is_guest, began_ns: sys::now_ns(), ..Self::default() }
    }

    pub fn follow(&mut self, tree: &ProcessTree, out: &mut Vec<Event>) {
        self.helpers.clone_from(&tree.helpers);
        if !tree.is_first {
            return;
        }
        self.introduce(0, tree.pid, tree.pid, || tree.pid, out);
        if self.running.is_empty() {
            return out.push(Event::new(0, tree.pid, tree.pid, EventKind::Exec));
        }
        // What its threads have run so far is no part of the recording.
        let Some(count) = self.count() else { return };
        self.remainder.settle(&count.accounts);
        for Counted { pid, tid, name, cpu_ns, .. } in count.threads {
            self.introduce(0, pid, tid, || pid, out);
            self.rename(0, tid, &name, out);
            self.threads.entry(tid).and_modify(|known| known.cpu_ns = cpu_ns);
            if tid == pid {
                // A guest may have sent stacks already.
                let time_ns = if self.is_guest { self.began_ns } else { sys::now_ns() };
                self.maps.entry(pid).or_default().read(time_ns, pid, tid, out);
            }
        }
    }

    /// Makes the next count due.
    pub fn hurry(&mut self) {
        self.budget = Budget::default();
    }

    /// `None` if no count is due.
    pub fn count(&mut self) -> Option<Count> {
        let (began_ns, mut threads, mut accounts) = (sys::now_ns(), Vec::new(), Vec::new());
        if !self.budget.is_due(began_ns) {
            return None;
        }
        let spent_ns = sys::own_cpu_ns();
        let roots = if self.running.is_empty() { &[std::process::id()] } else { &self.running[..] };
        for pid in
            self.running.iter().copied().chain(procfs::descendants_again(roots, &self.helpers, &mut self.strangers))
        {
            if !self.running.is_empty() && !self.is_guest {
                accounts.extend(Account::of(pid));
            }
            for tid in procfs::threads(pid).into_iter().filter(|&tid| tid != pid || procfs::is_alive(tid)) {
                if let Some(name) = procfs::name(tid) {
                    let stack_top = (tid == pid).then(|| procfs::main_stack_top(tid)).flatten();
                    threads.push(Counted { pid, tid, name, cpu_ns: procfs::cpu_ns(tid).unwrap_or(0), stack_top });
                }
            }
        }
        let (ended_ns, cost_ns) = (sys::now_ns(), sys::own_cpu_ns() - spent_ns);
        self.budget = self.budget.resting(COUNT_EVERY_NS, 20 * COUNT_EVERY_NS);
        self.budget.charge(began_ns, cost_ns);
        Some(Count { began_ns, ended_ns, threads, accounts })
    }

    /// Reports a thread if it is new. `parent` is asked for only for a new process.
    fn introduce(&mut self, time_ns: u64, pid: u32, tid: u32, parent: impl FnOnce() -> u32, out: &mut Vec<Event>) {
        if self.threads.contains_key(&tid) {
            return;
        }
        let parent_pid = if pid == tid { parent() } else { pid };
        // A child that has run another program since its fork shows another stack.
        let stack_top = self.threads.get(&parent_pid).filter(|_| parent_pid != pid).and_then(|parent| parent.stack_top);
        if parent_pid != pid {
            let inherited = self.maps.get(&parent_pid).cloned().unwrap_or_default();
            self.maps.insert(pid, inherited);
        }
        self.threads.insert(
            tid,
            Known {
                pid,
                since_ns: time_ns,
                name: Vec::new(),
                cpu_ns: 0,
                unsampled_ns: 0,
                had_agent: false,
                stack_top,
                complaint: None,
            },
        );
        out.push(Event::new(time_ns, pid, tid, EventKind::Start { parent_pid, parent_tid: 0 }));
    }

    fn rename(&mut self, time_ns: u64, tid: u32, name: &[u8], out: &mut Vec<Event>) {
        if let Some(known) = self.threads.get_mut(&tid).filter(|known| known.name != name) {
            known.name = name.to_vec();
            out.push(Event::new(time_ns, known.pid, tid, EventKind::Name(name.to_vec())));
        }
    }

    /// Appends the events that must go with the agent's own. The notes are in order of time.
    pub fn report(&mut self, messages: &Messages, count: Option<Count>, threads: &mut Threads, out: &mut Vec<Event>) {
        let mut started = FxHashMap::default();
        for note in &messages.notes {
            let (time_ns, pid, tid) = (note.time_ns, note.pid, note.tid);
            match &note.kind {
                &NoteKind::Forked { parent_pid } => self.introduce(time_ns, pid, tid, || parent_pid, out),
                &NoteKind::Started { parent_pid } => {
                    self.introduce(time_ns, pid, tid, || parent_pid, out);
                    self.exec(time_ns, pid, out);
                    self.threads.entry(pid).and_modify(|known| (known.unsampled_ns, known.complaint) = (0, None));
                    started.insert(pid, time_ns);
                }
                NoteKind::Name(name) => {
                    // A sample's name comes with its last record, and the copies of its code just before.
                    self.introduce(time_ns.saturating_sub(MILLISECOND / 10), pid, tid, || pid, out);
                    self.rename(time_ns, tid, name, out);
                }
                NoteKind::Maps(text) => {
                    let entries = procfs::parse_maps(text).filter(|entry| entry.is_executable).collect();
                    self.maps.entry(pid).or_default().learn(entries, time_ns..=time_ns, pid, tid, out);
                }
                NoteKind::Refused(_) => {}
            }
        }
        self.read_maps(&messages.events, &started, out);
        if let Some(count) = count {
            self.apply(count, threads, out);
        }
    }

    fn exec(&mut self, time_ns: u64, pid: u32, out: &mut Vec<Event>) {
        // A count may have noticed this exec first, and reported it for a later time than the agent's.
        let since_ns = self.maps.get(&pid).map_or(0, |maps| maps.since_ns).max(time_ns);
        self.maps.insert(pid, MapWatch::after_exec(since_ns));
        if let Some(known) = self.threads.get_mut(&pid) {
            known.name.clear();
            known.stack_top = None;
        }
        out.push(Event::new(time_ns, pid, pid, EventKind::Exec));
    }

    /// Finds the code that the stacks in these events may need. `started` has each process's latest exec.
    fn read_maps(&mut self, events: &[Event], started: &FxHashMap<u32, u64>, out: &mut Vec<Event>) {
        // By process: its earliest stack, a thread, and whether any stack is in unknown code.
        let mut wanted: FxHashMap<u32, (u64, u32, bool)> = FxHashMap::default();
        for event in
            events.iter().filter(|event| started.get(&event.pid).is_none_or(|&time_ns| event.time_ns > time_ns))
        {
            let Some((registers, _)) = event.kind.snapshot().and_then(|snapshot| snapshot.copy()) else { continue };
            let (time_ns, _, is_unknown) = wanted.entry(event.pid).or_insert((event.time_ns, event.tid, false));
            *time_ns = event.time_ns.min(*time_ns);
            *is_unknown |= !self.maps.get(&event.pid).is_some_and(|maps| maps.holds(registers.pc));
        }
        for (pid, (time_ns, tid, is_unknown)) in wanted {
            let (maps, now_ns) = (self.maps.entry(pid).or_default(), sys::now_ns());
            if is_unknown || maps.is_due(now_ns) {
                maps.read_since(time_ns..=now_ns, pid, if procfs::name(tid).is_some() { tid } else { pid }, out);
            }
        }
    }

    fn apply(
        &mut self,
        Count { began_ns, ended_ns: time_ns, threads: counted, accounts }: Count,
        threads: &Threads,
        out: &mut Vec<Event>,
    ) {
        let live: FxHashSet<u32> = counted.iter().map(|thread| thread.tid).collect();
        for Counted { pid, tid, name, cpu_ns, stack_top } in counted {
            let is_new = !self.threads.contains_key(&tid);
            self.introduce(time_ns, pid, tid, || procfs::parent_of(pid).unwrap_or(pid), out);
            let entry = threads.entry(pid, tid);
            let has_agent = entry.is_some_and(|thread| thread.is_timed(u64::MAX));
            // If the agent told of its start after this count, nothing may be said of it before that.
            let Some(known) = self.threads.get_mut(&tid).filter(|known| known.since_ns <= time_ns) else { continue };
            // A guest stops its agent a moment before the recording ends.
            known.had_agent |= has_agent;
            let has_agent =
                has_agent || (known.had_agent && self.is_guest && self.running == [pid] && known.name == name);
            let ran_ns = cpu_ns.saturating_sub(std::mem::replace(&mut known.cpu_ns, cpu_ns));
            // A program that has only just begun may be about to load the agent.
            let is_refused = entry.is_none() && threads.is_refused(pid);
            if !has_agent && (!is_new || is_refused || ran_ns > COUNT_EVERY_NS) && ran_ns > 0 {
                out.push(Event::new(
                    time_ns,
                    pid,
                    tid,
                    EventKind::Unplaced { weight_ns: ran_ns, cause: Unplaced::Unsampled },
                ));
                self.remainder.tell(pid, ran_ns);
                // A thread that is ready only waits until it has run for a while.
                known.unsampled_ns += if entry.is_none() { ran_ns } else { 0 };
                // The last stretch before its end is never counted.
                let least_ns = WORTH_REPORTING_NS - if is_refused { COUNT_EVERY_NS } else { 0 };
                if known.unsampled_ns >= least_ns && known.complaint.is_none() {
                    known.complaint = Some(threads.unavailable(pid, "all its time is in [unsampled]"));
                }
            }
            // The agent tells of its own start. Any other exec shows only in /proc, where the name may have to do.
            let is_other_program = match (std::mem::replace(&mut known.stack_top, stack_top), stack_top) {
                (Some(before), Some(now)) => before != now,
                _ => tid == pid && !known.name.is_empty() && known.name != name,
            };
            if entry.is_none() && !has_agent && is_other_program {
                self.exec(time_ns, pid, out);
            }
            // Its code may hold an interpreter, whose frames can be read from outside.
            if entry.is_none() && ran_ns > 0 && self.maps.entry(pid).or_default().is_due(time_ns) {
                self.maps.entry(pid).or_default().read(time_ns, pid, tid, out);
            }
            if !has_agent || tid != pid {
                self.rename(time_ns, tid, &name, out);
            }
        }
        let ended: Vec<_> =
            self.threads.extract_if(|tid, known| known.since_ns < began_ns && !live.contains(tid)).collect();
        for (tid, Known { pid, complaint, .. }) in ended {
            out.extend(complaint);
            out.push(Event::new(time_ns, pid, tid, EventKind::Exit));
            if self.threads.values().all(|known| known.pid != pid) {
                self.maps.remove(&pid);
            }
        }
        for (pid, weight_ns) in self.remainder.settle(&accounts) {
            out.push(Event::new(time_ns, pid, pid, EventKind::Unplaced { weight_ns, cause: Unplaced::Unsampled }));
        }
    }

    /// The recording is over.
    pub fn close(&mut self, out: &mut Vec<Event>) {
        out.extend(self.threads.values_mut().filter_map(|known| known.complaint.take()));
    }

    /// A thread may block in code that no sample has met.
    pub fn observe(&mut self, event: &Event, out: &mut Vec<Event>) {
        if let (EventKind::Sample(_), Some(known)) = (&event.kind, self.threads.get_mut(&event.tid)) {
            known.had_agent = true;
        }
        if let EventKind::Switch { state: State::Blocked, .. } = event.kind {
            self.maps.entry(event.pid).or_default().read_if_grown(event.pid, event.tid, out);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use scoville_agent::Note;

    /// No process can have it.
    const PID: u32 = 1 << 30;

    fn count(time_ns: u64, stack_top: u64) -> Option<Count> {
        let thread = Counted { pid: PID, tid: PID, name: b"a".into(), cpu_ns: 0, stack_top: Some(stack_top) };
        Some(Count { began_ns: time_ns, ended_ns: time_ns, threads: vec![thread], accounts: Vec::new() })
    }

    fn started(time_ns: u64) -> Messages {
        let kinds = [NoteKind::Started { parent_pid: 1 }, NoteKind::Maps(b"1000-2000 r-xp 0 0:0 0\n".into())];
        let notes = kinds.into_iter().map(|kind| Note { time_ns, pid: PID, tid: PID, kind }).collect();
        Messages { notes, ..Messages::default() }
    }

    fn replay(rounds: Vec<(Messages, Option<Count>)>) -> Vec<EventKind> {
        let (mut census, mut threads) = (Census::default(), Threads::new(None, None, Default::default()));
        let mut events = Vec::new();
        for (messages, count) in rounds {
            census.report(&messages, count, &mut threads, &mut events);
        }
        events.sort_by_key(|event| event.time_ns);
        events.into_iter().map(|event| event.kind).collect()
    }

    #[test]
    fn a_process_starts_before_all_else_even_if_a_count_met_it_earlier() {
        let events = replay(vec![(started(20), count(10, 1))]);
        assert!(matches!(events[0], EventKind::Start { parent_pid: 1, .. }));
    }

    #[test]
    fn an_exec_that_a_count_noticed_first_costs_no_mapping() {
        let quiet = Messages::default;
        let events = replay(vec![(quiet(), count(10, 1)), (quiet(), count(30, 2)), (started(20), None)]);
        assert!(matches!(events.last(), Some(EventKind::Map(_))));
    }
}
