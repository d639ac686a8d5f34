//! Serves the signals that come to scoville, and knows when the program is over.

use super::pid;
use super::signals::{ENDING, Received, SUSPENDING, Signals};
use crate::Ending;
use rustix::process::{Signal, WaitOptions, getpid, kill_process, wait, waitpid};

const MILLISECOND: u64 = 1_000_000;
/// Tools such as `timeout` signal the process and then its group; the program should get one.
const FORWARD_AFTER: u64 = 20 * MILLISECOND;
const MENTION_DAEMON_AFTER: u64 = 100 * MILLISECOND;
const CHANGES: WaitOptions = WaitOptions::NOHANG.union(WaitOptions::UNTRACED).union(WaitOptions::CONTINUED);
const DAEMON_NOTICE: &str =
    "the program went into the background; recording until it ends (Ctrl-C stops recording and leaves it running)";

/// Is told the id and the wait status of each child or traced thread that changed state. Returns whether it traces that thread.
type OnStatus<'a> = &'a mut dyn FnMut(u32, i32) -> bool;

pub struct Supervisor {
    pub signals: Signals,
    /// The process that was launched or attached to.
    pub pid: u32,
    pub is_child: bool,
    pub ending: Ending,
    pub has_children: bool,
    /// Once the program has ended, whatever it left behind is not waited for.
    pub was_told_to_end: bool,
    /// The signal that has stopped the program, until scoville has stopped too.
    stopped_by: Option<i32>,
    /// Each signal, with the time at which it is due.
    to_forward: Vec<(Received, u64)>,
    mention_daemon_ns: Option<u64>,
}

impl Supervisor {
    pub fn new(signals: Signals, pid: u32, is_child: bool) -> Self {
        Self {
            signals,
            pid,
            is_child,
            ending: Ending::NotSeen,
            has_children: true,
            was_told_to_end: false,
            stopped_by: None,
            to_forward: Vec::new(),
            mention_daemon_ns: None,
        }
    }

    /// A program that we started decides for itself what Ctrl-C means.
    pub fn is_over(&self) -> bool {
        if self.is_child {
            !self.has_children || (self.was_told_to_end && self.ending != Ending::NotSeen)
        } else {
            self.was_told_to_end
        }
    }

    /// A line for the user, once, if the program has ended and left processes behind.
    pub fn take_notice(&mut self, now_ns: u64) -> Option<&'static str> {
        self.mention_daemon_ns.take_if(|due_ns| *due_ns <= now_ns)?;
        self.has_children.then_some(DAEMON_NOTICE)
    }

    pub fn serve(&mut self, received: Received, now_ns: u64, on_status: OnStatus) {
        if received.signal == libc::SIGCHLD {
            // Asking for the one thread is quick however many are traced.
            if let Some(sender) = pid(received.pid)
                && let Ok(Some((_, status))) = waitpid(Some(sender), CHANGES)
            {
                self.note_status(received.pid, status.as_raw(), now_ns, on_status);
            }
            return self.collect_statuses(now_ns, on_status);
        }
        if received.is_about_us() || received.pid == self.signals.witness_pid() {
            return;
        }
        self.was_told_to_end |= ENDING.contains(&received.signal);
        let is_for_parent = received.pid == self.pid && !SUSPENDING.contains(&received.signal);
        if !is_for_parent && self.to_forward.iter().all(|(waiting, _)| !waiting.merges_with(&received)) {
            self.to_forward.push((received, now_ns + FORWARD_AFTER));
        }
    }

    fn has_program(&self) -> bool {
        self.is_child && self.ending == Ending::NotSeen
    }

    /// Stops this process, for a signal that [`Supervisor::forward_signal`] gave.
    pub fn suspend(&mut self, signal: i32, now_ns: u64) {
        let program = self.has_program().then_some(self.pid);
        // The program may have been continued since, or killed.
        self.collect_statuses(now_ns, &mut |_, _| false);
        if self.stopped_by.take().is_some() || program.is_none() {
            self.signals.suspend(signal, program);
        }
    }

    /// Passes on the next signal that is due. Returns a signal if scoville should suspend itself: the one that has
    /// stopped the program. A program may handle Ctrl-Z and go on, or stop with no signal to scoville.
    pub fn forward_signal(&mut self, now_ns: u64) -> Option<i32> {
        if self.stopped_by.is_some() {
            self.to_forward.retain(|(waiting, _)| !SUSPENDING.contains(&waiting.signal));
            if self.to_forward.is_empty() {
                return self.stopped_by;
            }
        }
        let &(received @ Received { signal, .. }, due_ns) = self.to_forward.first()?;
        if due_ns > now_ns {
            return None;
        }
        self.to_forward.remove(0);
        let suspends = SUSPENDING.contains(&signal);
        if suspends && self.to_forward.iter().any(|&(later, _)| later.signal == libc::SIGCONT) {
            return None;
        }
        if self.has_program() {
            self.signals.forward(received, self.pid);
        }
        (suspends && !self.has_program()).then_some(signal)
    }

    pub fn collect_statuses(&mut self, now_ns: u64, on_status: OnStatus) {
        // Bounded, so that threads that keep stopping cannot keep the caller from its other work.
        for _ in 0..256 {
            match wait(CHANGES) {
                Ok(Some((tid, status))) => {
                    self.note_status(tid.as_raw_pid() as u32, status.as_raw(), now_ns, on_status)
                }
                Ok(None) => return,
                Err(_) => return self.has_children = false,
            }
        }
        let _ = kill_process(getpid(), Signal::CHILD);
    }

    fn note_status(&mut self, tid: u32, status: i32, now_ns: u64, on_status: OnStatus) {
        let is_program = tid == self.pid && self.has_program();
        if libc::WIFCONTINUED(status) {
            self.stopped_by.take_if(|_| is_program);
            return;
        }
        let is_traced = on_status(tid, status);
        if is_program && libc::WIFSTOPPED(status) {
            // A tracer also hears of a signal that is only on its way.
            let (signal, has_stopped) = (libc::WSTOPSIG(status), !is_traced || status >> 16 == libc::PTRACE_EVENT_STOP);
            if has_stopped && (signal == libc::SIGSTOP || SUSPENDING.contains(&signal)) {
                self.stopped_by = Some(signal);
            }
        } else if is_program {
            self.stopped_by = None;
            self.ending = if libc::WIFEXITED(status) {
                Ending::Exited(libc::WEXITSTATUS(status))
            } else {
                Ending::Signalled(libc::WTERMSIG(status))
            };
            self.mention_daemon_ns = Some(now_ns + MENTION_DAEMON_AFTER);
        }
    }
}
