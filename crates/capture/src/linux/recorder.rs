//! The capture loop: serves stops and signals at once, and passes events on in time order.

use super::files::Files;
use super::ledger::Ledger;
use super::pause::Pauser;
use super::perf::Perf;
use super::procfs;
use super::raw::{Raw, RawKind};
use super::signals::{self, Signals};
use super::sys::{self, MILLISECOND, Waited};
use super::waits::Waits;
use crate::feed::Feed;
use crate::{Command, Ending, Event, EventKind, Options, State, Unplaced};
use rustc_hash::{FxHashMap, FxHashSet};

const DRAIN_EVERY: u64 = 10 * MILLISECOND;
/// After an exec, or where new threads must be paused, their first samples depend on our speed.
const EAGER_DRAIN_EVERY: u64 = MILLISECOND;
/// A wait shorter than this may end before its stack is read.
const WAITS_DRAIN_EVERY: u64 = 3 * MILLISECOND;
const EAGER_FOR: u64 = 30 * MILLISECOND;
const SETTLE_EVERY: u64 = 50 * MILLISECOND;
/// Tools such as `timeout` signal the process and then its group; the program should get one.
const FORWARD_AFTER: u64 = 20 * MILLISECOND;
const MENTION_DAEMON_AFTER: u64 = 100 * MILLISECOND;

#[derive(Clone, Copy)]
pub enum Subject {
    Child(u32),
    Other(u32),
}

impl Subject {
    pub fn pid(self) -> u32 {
        let (Self::Child(pid) | Self::Other(pid)) = self;
        pid
    }
}

/// Why the tracing thread ended.
enum Break {
    Done,
    Suspend(i32),
}

pub struct Recorder {
    subject: Subject,
    deadline_ns: u64,
    /// A shell that execs scoville passes on the account of its earlier children.
    earlier_children_ns: u64,
    signals: Signals,
    perf: Option<Perf>,
    pauser: Pauser,
    ledger: Ledger,
    waits: Option<Waits>,
    files: Files,
    feed: Feed,
    unordered: Vec<Raw>,
    /// The live threads of each process.
    processes: FxHashMap<u32, FxHashSet<u32>>,
    ending: Ending,
    has_children: bool,
    was_told_to_end: bool,
    must_stop: bool,
    to_forward: Vec<(i32, u64)>,
    mention_daemon_ns: Option<u64>,
    eager_until_ns: u64,
    next_send_ns: u64,
    next_settle_ns: u64,
}

impl Recorder {
    pub fn new(
        subject: Subject,
        options: Options,
        start_ns: u64,
        signals: Signals,
        perf: Option<Perf>,
        feed: Feed,
    ) -> Self {
        Self {
            subject,
            deadline_ns: options.deadline_ns(start_ns),
            earlier_children_ns: sys::children_cpu_ns(),
            signals,
            pauser: Pauser::new(options, perf.is_none()),
            ledger: Ledger::new(options.period_ns(), perf.as_ref().is_some_and(|perf| !perf.sees_kernel())),
            perf,
            waits: options.waits.then(Waits::default),
            files: Files::default(),
            feed,
            unordered: Vec::new(),
            processes: FxHashMap::default(),
            ending: Ending::NotSeen,
            has_children: true,
            was_told_to_end: false,
            must_stop: false,
            to_forward: Vec::new(),
            mention_daemon_ns: None,
            eager_until_ns: start_ns + EAGER_FOR,
            next_send_ns: 0,
            next_settle_ns: 0,
        }
    }

    pub fn run(mut self) -> Ending {
        // A tracer that stopped would freeze its tracees. Ending its thread releases them all, and
        // unlike detaching, wakes none; so each stretch between suspensions has a thread of its own.
        for stretch in 0.. {
            let traced = std::thread::scope(|scope| {
                std::thread::Builder::new()
                    .name("sampler".into())
                    .spawn_scoped(scope, || self.trace(stretch == 0))
                    .ok()?
                    .join()
                    .ok()
            });
            self.pauser.forget_tracees();
            match traced {
                Some(Break::Suspend(signal)) => self.signals.suspend(signal),
                Some(Break::Done) | None => break,
            }
        }
        self.close_books();
        self.ending
    }

    fn trace(&mut self, is_first: bool) -> Break {
        sys::ask_for_prompt_wakeups();
        self.reach_subject(is_first);
        let mut fds: Vec<_> =
            [self.signals.fd()].into_iter().chain(self.perf.iter().flat_map(Perf::fds)).map(sys::readable).collect();
        let mut next_drain_ns = 0;
        let reason = loop {
            let now_ns = sys::now_ns();
            if now_ns >= next_drain_ns || fds[1..].iter().any(|ring| ring.revents != 0) {
                self.drain();
                let is_eager = now_ns < self.eager_until_ns || self.pauser.is_eager();
                let usual = if self.waits.is_some() { WAITS_DRAIN_EVERY } else { DRAIN_EVERY };
                next_drain_ns = now_ns + if is_eager { EAGER_DRAIN_EVERY } else { usual };
            }
            if let Some(signal) = self.forward_signals(now_ns) {
                break Break::Suspend(signal);
            }
            if self.is_done(now_ns) {
                break Break::Done;
            }
            self.pauser.beat(now_ns, &mut self.unordered);
            let wake_ns = next_drain_ns.min(self.deadline_ns).min(self.pauser.next_beat_ns().unwrap_or(u64::MAX));
            sys::poll(&mut fds, wake_ns.saturating_sub(sys::now_ns()));
            if fds[0].revents != 0 {
                self.serve_signals();
            }
        };
        self.release_tracees();
        reason
    }

    /// A child inherits the perf events. Any other case needs each process to be found and followed.
    fn reach_subject(&mut self, is_first: bool) {
        const PASSES: usize = 8;
        let (pid, is_child) = (self.subject.pid(), matches!(self.subject, Subject::Child(_)));
        if self.perf.is_some() && (is_child || !is_first) {
            return;
        }
        let root = if is_child { std::process::id() } else { pid };
        let (mut reached, mut found) = (FxHashSet::default(), vec![pid]);
        // A process may fork just before it is reached, so look again, a few times at most.
        for _ in 0..PASSES {
            for pid in found.drain(..).filter(|&pid| reached.insert(pid)) {
                match &mut self.perf {
                    Some(perf) => perf.attach(pid, &mut self.unordered),
                    None => self.pauser.adopt(pid, is_child && is_first, &mut self.unordered),
                }
            }
            found = procfs::descendants(root, self.signals.witness_pid());
            if found.iter().all(|pid| reached.contains(pid)) {
                break;
            }
        }
    }

    fn release_tracees(&mut self) {
        self.pauser.disarm(&mut self.unordered);
        let give_up_ns = sys::now_ns() + 200 * MILLISECOND;
        while self.pauser.is_tracing() && sys::now_ns() < give_up_ns {
            sys::poll(&mut [], MILLISECOND / 4);
            self.collect_statuses();
            self.pauser.disarm(&mut self.unordered);
            if self.pauser.is_quiet() {
                break;
            }
        }
    }

    fn is_done(&self, now_ns: u64) -> bool {
        let is_over = match self.subject {
            Subject::Child(_) => !self.has_children || (self.was_told_to_end && self.ending != Ending::NotSeen),
            Subject::Other(_) => self.was_told_to_end || self.processes.is_empty(),
        };
        is_over || self.must_stop || now_ns >= self.deadline_ns
    }

    fn serve_signals(&mut self) {
        for received in self.signals.receive() {
            if received.signal == libc::SIGCHLD {
                // Asking for the one thread is quick however many are traced.
                if let Waited::Changed(tid, status) = sys::wait(Some(received.pid).filter(|&tid| tid != 0)) {
                    self.on_status(tid, status);
                }
                self.collect_statuses();
                continue;
            }
            self.was_told_to_end |= signals::ENDING.contains(&received.signal);
            let is_for_parent = received.pid == self.subject.pid() && !signals::SUSPENDING.contains(&received.signal);
            if !is_for_parent && self.to_forward.iter().all(|&(signal, _)| signal != received.signal) {
                self.to_forward.push((received.signal, sys::now_ns() + FORWARD_AFTER));
            }
        }
    }

    /// Returns a signal that should suspend scoville too.
    fn forward_signals(&mut self, now_ns: u64) -> Option<i32> {
        let (signal, _) =
            self.to_forward.first().is_some_and(|&(_, due_ns)| due_ns <= now_ns).then(|| self.to_forward.remove(0))?;
        let is_undone =
            signals::SUSPENDING.contains(&signal) && self.to_forward.iter().any(|&(later, _)| later == libc::SIGCONT);
        if let (Subject::Child(pid), Ending::NotSeen, false) = (self.subject, self.ending, is_undone) {
            self.signals.forward(signal, pid);
        }
        (signals::SUSPENDING.contains(&signal) && !is_undone).then_some(signal)
    }

    fn collect_statuses(&mut self) {
        // Bounded, so that threads that keep stopping cannot keep us from the buffers.
        for _ in 0..256 {
            match sys::wait(None) {
                Waited::Changed(tid, status) => self.on_status(tid, status),
                Waited::Nothing => return,
                Waited::NoChildren => return self.has_children = false,
            }
        }
        let _ = sys::kill(std::process::id(), libc::SIGCHLD);
    }

    fn on_status(&mut self, tid: u32, status: i32) {
        self.pauser.on_status(tid, status, &mut self.unordered);
        if matches!(self.subject, Subject::Child(pid) if pid == tid)
            && !libc::WIFSTOPPED(status)
            && self.ending == Ending::NotSeen
        {
            self.ending = if libc::WIFEXITED(status) {
                Ending::Exited(libc::WEXITSTATUS(status))
            } else {
                Ending::Signalled(libc::WTERMSIG(status))
            };
            self.mention_daemon_ns = Some(sys::now_ns() + MENTION_DAEMON_AFTER);
        }
    }

    /// Passes on everything up to now. Later records wait, since another CPU may yet report an earlier one.
    fn drain(&mut self) -> u64 {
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
        if self.mention_daemon_ns.take_if(|due_ns| *due_ns <= now_ns).is_some() && self.has_children {
            let notice = "the program went into the background; recording until it ends (Ctrl-C stops recording and leaves it running)";
            self.feed.push(Event { time_ns: now_ns, pid: 0, tid: 0, kind: EventKind::Notice(notice.to_owned()) });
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

    fn close_books(&mut self) {
        self.mention_daemon_ns = None;
        self.pauser.retire();
        let time_ns = self.drain();
        self.ledger.close_all(time_ns, &mut |event| self.feed.push(event));
        if let Subject::Child(pid) = self.subject {
            // What no sampler can see, such as the teardown of a process, is still in the kernel's account.
            let weight_ns = sys::children_cpu_ns().saturating_sub(self.earlier_children_ns + self.feed.charged_ns);
            if weight_ns > 0 && !self.has_children {
                self.feed.push(Event {
                    time_ns,
                    pid,
                    tid: pid,
                    kind: EventKind::Unplaced { weight_ns, cause: Unplaced::Unsampled },
                });
            }
        }
        self.feed.send(time_ns);
    }
}
