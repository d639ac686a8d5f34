//! The capture loop: serves stops and signals at once, and decides when the recording ends.

use super::perf::Perf;
use super::procfs;
use super::signals::{self, Received, Signals};
use super::stream::Stream;
use super::sys::{self, MILLISECOND, Waited};
use crate::{Ending, Options};
use rustc_hash::FxHashSet;

/// Tools such as `timeout` signal the process and then its group; the program should get one.
const FORWARD_AFTER: u64 = 20 * MILLISECOND;
/// A little more than the time between two pauses of a busy thread at the default rate.
const SHORT_WAIT: u64 = 3 * MILLISECOND / 2;
const MENTION_DAEMON_AFTER: u64 = 100 * MILLISECOND;
const DAEMON_NOTICE: &str =
    "the program went into the background; recording until it ends (Ctrl-C stops recording and leaves it running)";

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
    stream: Stream,
    ending: Ending,
    has_children: bool,
    was_told_to_end: bool,
    to_forward: Vec<(i32, u64)>,
    mention_daemon_ns: Option<u64>,
}

impl Recorder {
    pub fn new(subject: Subject, options: Options, start_ns: u64, signals: Signals, stream: Stream) -> Self {
        Self {
            subject,
            deadline_ns: options.deadline_ns(start_ns),
            earlier_children_ns: sys::children_cpu_ns(),
            signals,
            stream,
            ending: Ending::NotSeen,
            has_children: true,
            was_told_to_end: false,
            to_forward: Vec::new(),
            mention_daemon_ns: None,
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
            self.stream.pauser.forget_tracees();
            match traced {
                Some(Break::Suspend(signal)) => self.signals.suspend(signal),
                Some(Break::Done) | None => break,
            }
        }
        let has_whole_account = matches!(self.subject, Subject::Child(_)) && !self.has_children;
        let cpu_ns = sys::children_cpu_ns().saturating_sub(self.earlier_children_ns);
        self.stream.close(has_whole_account.then_some((self.subject.pid(), cpu_ns)));
        self.ending
    }

    fn trace(&mut self, is_first: bool) -> Break {
        sys::ask_for_prompt_wakeups();
        self.reach_subject(is_first);
        let mut fds: Vec<_> = [self.signals.fd()]
            .into_iter()
            .chain(self.stream.perf.iter().flat_map(Perf::fds))
            .map(sys::readable)
            .collect();
        let (mut next_drain_ns, mut next_stop_ns) = (0, 0);
        // A fork that was under way when its parent was seized is not traced, and shows up a little later.
        let mut second_looks = [200, 20].map(|delay| sys::now_ns() + delay * MILLISECOND).to_vec();
        let reason = loop {
            let now_ns = sys::now_ns();
            let has_buffer_asked = fds[1..].iter().any(|ring| ring.revents != 0);
            if now_ns >= next_drain_ns || has_buffer_asked {
                self.stream.drain();
                next_drain_ns = self.stream.next_drain_ns(now_ns, has_buffer_asked);
            }
            if second_looks.pop_if(|due_ns| *due_ns <= now_ns).is_some() {
                self.reach_subject(false);
            }
            if self.mention_daemon_ns.take_if(|due_ns| *due_ns <= now_ns).is_some() && self.has_children {
                self.stream.notify(DAEMON_NOTICE);
            }
            if let Some(signal) = self.forward_signals(now_ns) {
                break Break::Suspend(signal);
            }
            if self.is_done(now_ns) {
                break Break::Done;
            }
            self.stream.pauser.beat(now_ns, &mut self.stream.unordered);
            // A wake-up costs more than a drain, so a drain that is due waits a little for the next stop.
            let beat_ns = self.stream.pauser.next_beat_ns().unwrap_or(u64::MAX);
            let wake_ns = next_drain_ns.max(next_stop_ns).min(self.deadline_ns).min(beat_ns);
            if let Some(received) = self.wait(&mut fds, wake_ns.saturating_sub(sys::now_ns())) {
                self.serve_signal(received);
                next_stop_ns = sys::now_ns() + SHORT_WAIT;
            }
        };
        self.release_tracees();
        reason
    }

    /// Sleeps until a signal comes, a perf buffer needs draining or the time is up. The first of `fds` is the signals'.
    fn wait(&mut self, fds: &mut [libc::pollfd], timeout_ns: u64) -> Option<Received> {
        // Watching the buffers would make each pause longer, and they outlast a short wait.
        if (timeout_ns <= SHORT_WAIT && self.stream.pauser.is_tracing()) || fds.len() == 1 {
            fds.iter_mut().for_each(|fd| fd.revents = 0);
            return self.signals.receive(timeout_ns);
        }
        sys::poll(fds, timeout_ns);
        (fds[0].revents != 0).then(|| self.signals.receive(0))?
    }

    /// A child inherits the perf events. Any other case needs each process to be found and followed.
    fn reach_subject(&mut self, is_first: bool) {
        const PASSES: usize = 8;
        let (pid, is_child) = (self.subject.pid(), matches!(self.subject, Subject::Child(_)));
        if self.stream.perf.is_some() && (is_child || !is_first) {
            return;
        }
        let root = if is_child { std::process::id() } else { pid };
        let (mut reached, mut found) = (FxHashSet::default(), vec![pid]);
        // A process may fork just before it is reached, so look again, a few times at most.
        for _ in 0..PASSES {
            for pid in found.drain(..).filter(|&pid| reached.insert(pid)) {
                match &mut self.stream.perf {
                    Some(perf) => perf.attach(pid, &mut self.stream.unordered),
                    None => self.stream.pauser.adopt(pid, is_child && is_first, &mut self.stream.unordered),
                }
            }
            found = procfs::descendants(root, self.signals.witness_pid());
            if found.iter().all(|pid| reached.contains(pid)) {
                break;
            }
        }
    }

    fn release_tracees(&mut self) {
        self.stream.pauser.disarm(&mut self.stream.unordered);
        let give_up_ns = sys::now_ns() + 200 * MILLISECOND;
        while self.stream.pauser.is_tracing() && sys::now_ns() < give_up_ns {
            sys::poll(&mut [], MILLISECOND / 4);
            self.collect_statuses();
            self.stream.pauser.disarm(&mut self.stream.unordered);
            if self.stream.pauser.is_quiet() {
                break;
            }
        }
    }

    fn is_done(&self, now_ns: u64) -> bool {
        let is_over = match self.subject {
            Subject::Child(_) => !self.has_children || (self.was_told_to_end && self.ending != Ending::NotSeen),
            Subject::Other(_) => self.was_told_to_end || self.stream.processes.is_empty(),
        };
        is_over || self.stream.must_stop || now_ns >= self.deadline_ns
    }

    fn serve_signal(&mut self, received: Received) {
        if received.signal == libc::SIGCHLD {
            // Asking for the one thread is quick however many are traced.
            if let Waited::Changed(tid, status) = sys::wait(Some(received.pid).filter(|&tid| tid != 0)) {
                self.on_status(tid, status);
            }
            return self.collect_statuses();
        }
        self.was_told_to_end |= signals::ENDING.contains(&received.signal);
        let is_for_parent = received.pid == self.subject.pid() && !signals::SUSPENDING.contains(&received.signal);
        if !is_for_parent && self.to_forward.iter().all(|&(signal, _)| signal != received.signal) {
            self.to_forward.push((received.signal, sys::now_ns() + FORWARD_AFTER));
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
        self.stream.pauser.on_status(tid, status, &mut self.stream.unordered);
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
}
