//! Joins what the samplers report into one stream of events: in time order, and fully accounted for.

use super::files::Files;
use super::ledger::Ledger;
use super::pause::Pauser;
use super::perf::Perf;
use super::procfs;
use super::raw::{Raw, RawKind};
use super::sys::{self, MILLISECOND};
use super::waits::Waits;
use crate::feed::Feed;
use crate::{Command, Event, EventKind, Options, State, Unplaced};
use rustc_hash::{FxHashMap, FxHashSet};

const DRAIN_EVERY: u64 = 10 * MILLISECOND;
/// A buffer that asked to be drained will ask again by then, at the default rate. A timer would only add wake-ups.
const BUSY_DRAIN_EVERY: u64 = 20 * MILLISECOND;
/// After an exec, or where new threads must be paused, their first samples depend on our speed.
const EAGER_DRAIN_EVERY: u64 = MILLISECOND;
const EAGER_FOR: u64 = 30 * MILLISECOND;
/// A wait shorter than this may end before its stack is read.
const WAITS_DRAIN_EVERY: u64 = 3 * MILLISECOND;
const SETTLE_EVERY: u64 = 50 * MILLISECOND;

pub struct Stream {
    pub perf: Option<Perf>,
    pub pauser: Pauser,
    pub unordered: Vec<Raw>,
    /// The live threads of each process.
    pub processes: FxHashMap<u32, FxHashSet<u32>>,
    /// The consumer has asked for the end, or has gone.
    pub must_stop: bool,
    ledger: Ledger,
    waits: Option<Waits>,
    files: Files,
    feed: Feed,
    eager_until_ns: u64,
    next_send_ns: u64,
    next_settle_ns: u64,
}

impl Stream {
    pub fn new(options: Options, start_ns: u64, perf: Option<Perf>, feed: Feed) -> Self {
        Self {
            pauser: Pauser::new(options, perf.is_none()),
            ledger: Ledger::new(options.period_ns(), perf.as_ref().is_some_and(|perf| !perf.sees_kernel())),
            perf,
            unordered: Vec::new(),
            processes: FxHashMap::default(),
            must_stop: false,
            waits: options.waits.then(Waits::default),
            files: Files::default(),
            feed,
            eager_until_ns: start_ns + EAGER_FOR,
            next_send_ns: 0,
            next_settle_ns: 0,
        }
    }

    pub fn next_drain_ns(&self, now_ns: u64, has_buffer_asked: bool) -> u64 {
        let usual = match self.waits {
            Some(_) => WAITS_DRAIN_EVERY,
            None if has_buffer_asked => BUSY_DRAIN_EVERY,
            None => DRAIN_EVERY,
        };
        now_ns + if now_ns < self.eager_until_ns || self.pauser.is_eager() { EAGER_DRAIN_EVERY } else { usual }
    }

    pub fn notify(&mut self, line: &str) {
        self.feed.tell(EventKind::Notice(line.to_owned()));
    }

    /// Passes on everything up to now. Later records wait, since another CPU may yet report an earlier one.
    pub fn drain(&mut self) -> u64 {
        while let Ok(command) = self.feed.commands.try_recv() {
            self.must_stop |= matches!(command, Command::Stop);
            self.pauser.obey(command, &mut self.unordered);
        }
        let now_ns = sys::now_ns();
        self.perf.iter_mut().for_each(|perf| perf.drain(&mut self.unordered));
        self.unordered.sort_by_key(|raw| raw.time_ns);
        let later = self.unordered.split_off(self.unordered.partition_point(|raw| raw.time_ns <= now_ns));
        for raw in std::mem::replace(&mut self.unordered, later) {
            self.pass_on(raw);
        }
        if let Some(waits) = &mut self.waits {
            waits.look(&mut self.pauser, &mut self.unordered);
            if self.perf.is_none() {
                waits.poll(
                    self.processes.iter().flat_map(|(&pid, threads)| threads.iter().map(move |&tid| (pid, tid))),
                    &mut self.unordered,
                );
            }
        }
        if now_ns >= self.next_settle_ns {
            self.ledger.settle(now_ns, sys::process_cpu_ns, &mut |event| self.feed.push(event));
            self.measure_memory(now_ns);
            self.next_settle_ns = now_ns + SETTLE_EVERY.max((sys::now_ns() - now_ns) * 50).min(10 * SETTLE_EVERY);
        }
        if now_ns >= self.next_send_ns || self.feed.has_news() {
            self.must_stop |= !self.feed.send(now_ns);
            self.next_send_ns = now_ns + DRAIN_EVERY - MILLISECOND;
        }
        now_ns
    }

    fn pass_on(&mut self, Raw { time_ns, pid, tid, kind }: Raw) {
        let kind = match kind {
            RawKind::Switch { cpu, state } => {
                match state {
                    State::Running => self.ledger.switch_in(cpu, pid, tid, time_ns),
                    State::Ready | State::Blocked => self.ledger.switch_out(cpu, tid, time_ns),
                }
                if self.waits.is_none() {
                    return;
                }
                EventKind::Switch(state)
            }
            RawKind::Overflow { cpu, records } => {
                self.ledger.overflow(cpu, records);
                self.reread_maps(time_ns);
                EventKind::Lost(records)
            }
            RawKind::Tick { cpu, snapshot } => {
                self.ledger.tick(cpu, pid, tid, time_ns);
                if self.pauser.on_tick(pid, tid, time_ns, &snapshot, &mut self.unordered) {
                    return;
                }
                EventKind::Sample(snapshot)
            }
            RawKind::Map(entry) => EventKind::Map(self.files.resolve(tid, &entry, time_ns).into()),
            RawKind::Ready(kind) => kind,
        };
        self.take_note(time_ns, pid, tid, &kind);
        let is_start = matches!(kind, EventKind::Start { .. });
        self.feed.push(Event { time_ns, pid, tid, kind });
        // A new thread waits for its first turn. One that we attach to may have been blocked all along.
        if let Some(waits) = self.waits.as_mut().filter(|_| is_start && self.perf.is_some()) {
            waits.begin(pid, tid, time_ns);
            self.feed.push(Event { time_ns, pid, tid, kind: EventKind::Switch(State::Ready) });
        }
    }

    fn take_note(&mut self, time_ns: u64, pid: u32, tid: u32, kind: &EventKind) {
        match (&mut self.waits, kind) {
            (Some(waits), EventKind::Switch(State::Blocked)) => waits.begin(pid, tid, time_ns),
            (Some(waits), EventKind::Switch(_) | EventKind::Sample(_) | EventKind::Exit) => waits.end(tid),
            _ => {}
        }
        match kind {
            EventKind::Sample(snapshot) if self.perf.is_some() => self.ledger.charge(pid, tid, snapshot.weight_ns),
            EventKind::Unplaced { weight_ns, .. } if self.perf.is_some() => self.ledger.charge(pid, tid, *weight_ns),
            EventKind::Start { parent_pid, .. } => {
                self.processes.entry(pid).or_default().insert(tid);
                if self.perf.is_some() {
                    if *parent_pid != pid {
                        self.pauser.on_fork(*parent_pid, pid);
                    }
                    self.pauser.on_thread_start(pid, tid, &mut self.unordered);
                }
            }
            EventKind::Exec => {
                self.processes.insert(pid, [tid].into_iter().collect());
                self.eager_until_ns = time_ns + EAGER_FOR;
                if self.perf.is_some() {
                    self.pauser.on_exec(pid, &mut self.unordered);
                }
            }
            EventKind::Exit => {
                self.ledger.close(tid, time_ns, &mut |event| self.feed.push(event));
                self.pauser.on_thread_end(tid);
                self.perf.iter_mut().for_each(|perf| perf.forget(tid));
                if self.processes.get_mut(&pid).is_some_and(|threads| threads.remove(&tid) && threads.is_empty()) {
                    self.processes.remove(&pid);
                    self.pauser.on_process_end(pid);
                    self.ledger.on_process_end(pid);
                }
            }
            _ => {}
        }
    }

    /// The lost records may have told of new code.
    fn reread_maps(&mut self, time_ns: u64) {
        for (&pid, &tid) in self.processes.iter().filter_map(|(pid, threads)| Some((pid, threads.iter().next()?))) {
            for entry in procfs::maps(tid).into_iter().filter(|entry| entry.is_executable) {
                self.feed.push(Event {
                    time_ns,
                    pid,
                    tid,
                    kind: EventKind::Map(self.files.resolve(tid, &entry, time_ns).into()),
                });
            }
        }
    }

    /// Also notices processes whose end was not reported.
    fn measure_memory(&mut self, time_ns: u64) {
        self.processes.retain(|&pid, threads| {
            match threads.iter().find_map(|&tid| Some((tid, procfs::resident_bytes(tid)?))) {
                Some((tid, bytes)) => {
                    self.feed.push(Event { time_ns, pid, tid, kind: EventKind::ResidentBytes(bytes) });
                    true
                }
                None => procfs::threads(pid).into_iter().any(procfs::is_alive),
            }
        });
    }

    /// Passes on the rest. `account` is a process, and the kernel's count of its whole family's CPU time.
    pub fn close(&mut self, account: Option<(u32, u64)>) {
        self.pauser.retire();
        let time_ns = self.drain();
        self.ledger.close_all(time_ns, &mut |event| self.feed.push(event));
        // What no sampler can see, such as the teardown of a process, is still in the kernel's account.
        if let Some((pid, cpu_ns)) = account.filter(|&(_, cpu_ns)| cpu_ns > self.feed.charged_ns) {
            let kind = EventKind::Unplaced { weight_ns: cpu_ns - self.feed.charged_ns, cause: Unplaced::Unsampled };
            self.feed.push(Event { time_ns, pid, tid: pid, kind });
        }
        self.feed.send(time_ns);
    }
}
