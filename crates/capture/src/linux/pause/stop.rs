//! Serves each stop of a traced thread: takes a sample if the stop is ours, and hides it from the program.

use super::ptrace::{self, Context};
use super::{Method, Pauser, Tracee, stack::StackPlan};
use crate::linux::memory::ProcessMemory;
use crate::linux::procfs::Status;
use crate::linux::raw::Raw;
use crate::linux::sys;
use crate::{EventKind, Sampler, Snapshot};
use scoville_machine::{Arch, StoppedThread};

/// Taking back a clock signal that the thread has blocked, so that the program never finds it pending.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Recall {
    NotNeeded,
    Wanted,
    /// Only that signal is let through, until this mask is put back.
    UnderWay(u64),
}

impl Tracee {
    pub(super) fn has_clock_signal_pending(&self, tid: u32) -> bool {
        self.clock_signal.zip(Status::of(tid)).is_some_and(|((signal, _), status)| status.has_signal("SigPnd", signal))
    }

    fn advance_recall(&mut self, tid: u32, is_interrupt: bool) {
        self.recall = match (self.recall, self.clock_signal) {
            (Recall::UnderWay(mask), _) => {
                ptrace::swap_signal_mask(tid, mask);
                Recall::NotNeeded
            }
            (Recall::Wanted, Some((signal, _))) if is_interrupt && self.has_clock_signal_pending(tid) => {
                ptrace::swap_signal_mask(tid, !(1 << (signal - 1))).map_or(Recall::NotNeeded, Recall::UnderWay)
            }
            _ => Recall::NotNeeded,
        };
    }
}

/// An ignored signal is normally dropped when it is sent. For a traced thread it is not, and breaks a blocked call.
fn is_ignored(tid: u32, signal: i32) -> bool {
    let by_default = [libc::SIGCHLD, libc::SIGURG, libc::SIGWINCH, libc::SIGCONT].contains(&signal);
    Status::of(tid).is_some_and(|status| {
        status.has_signal("SigIgn", signal) || (by_default && !status.has_signal("SigCgt", signal))
    })
}

impl Pauser {
    /// Serves one result of `waitpid`.
    pub fn on_status(&mut self, tid: u32, status: i32, out: &mut Vec<Raw>) {
        if !libc::WIFSTOPPED(status) {
            if self.is_alone {
                self.report_exit(tid, out);
            }
            self.timer.remove(tid, out);
            self.tracees.remove(&tid);
            return;
        }
        let (signal, event) = (libc::WSTOPSIG(status), status >> 16);
        if self.is_alone && event != libc::PTRACE_EVENT_EXEC {
            self.on_birth(tid, out);
        }
        let is_interrupt = event == libc::PTRACE_EVENT_STOP && signal == libc::SIGTRAP;
        // Any stop answers a pending interrupt.
        let was_asked = self.tracees.get_mut(&tid).is_some_and(|tracee| {
            tracee.advance_recall(tid, is_interrupt);
            std::mem::take(&mut tracee.is_interrupted)
        });
        match event {
            0 => self.on_signal(tid, signal, was_asked, out),
            _ if is_interrupt && was_asked => self.on_own_stop(tid, out),
            libc::PTRACE_EVENT_STOP if !is_interrupt => ptrace::listen(tid),
            libc::PTRACE_EVENT_EXEC => self.on_exec_stop(tid, out),
            libc::PTRACE_EVENT_FORK | libc::PTRACE_EVENT_VFORK | libc::PTRACE_EVENT_CLONE => {
                ptrace::event_thread(tid).into_iter().for_each(|child| self.on_birth(child, out));
                ptrace::resume(tid, 0);
            }
            libc::PTRACE_EVENT_EXIT => {
                self.report_exit(tid, out);
                ptrace::resume(tid, 0);
            }
            // A birth, or the notice that the process was sent SIGCONT, which wakes a traced thread.
            _ => {
                Context::of(tid).into_iter().for_each(Context::restart_broken_call);
                ptrace::resume(tid, 0);
            }
        }
    }

    fn on_signal(&mut self, tid: u32, signal: i32, was_asked: bool, out: &mut Vec<Raw>) {
        let clock = self.tracees.get(&tid).and_then(|tracee| tracee.clock_signal);
        if clock.is_some_and(|(ours, fd)| ours == signal && ptrace::signalling_fd(tid) == Some(fd)) {
            return self.on_own_stop(tid, out);
        }
        if let Some(context) =
            Context::of(tid).filter(|context| context.broke_a_call() && (was_asked || is_ignored(tid, signal)))
        {
            context.restart_broken_call();
        }
        ptrace::resume(tid, signal);
    }

    fn on_exec_stop(&mut self, pid: u32, out: &mut Vec<Raw>) {
        let former_tid = ptrace::event_thread(pid).unwrap_or(pid);
        self.interpreters.remove(&pid);
        if self.is_alone {
            self.report_exec(pid, former_tid, out);
        } else if self.sampler == Sampler::Auto || former_tid != pid {
            for tid in [former_tid, pid] {
                self.timer.remove(tid, out);
                self.tracees.remove(&tid);
            }
            return ptrace::detach(pid);
        }
        if let Some(tracee) = self.tracees.get_mut(&pid) {
            tracee.stack = StackPlan::new(pid, pid);
        }
        ptrace::resume(pid, 0);
    }

    fn on_own_stop(&mut self, tid: u32, out: &mut Vec<Raw>) {
        let time_ns = sys::now_ns();
        let context = Context::of(tid);
        // A thread caught waiting was not spending the time that its sample would stand for.
        let taken = context
            .as_ref()
            .filter(|context| !context.broke_a_call())
            .and_then(|context| self.snapshot(tid, context, time_ns, out));
        context.into_iter().for_each(Context::restart_broken_call);
        ptrace::resume(tid, 0);

        let Some((pid, snapshot)) = taken else { return };
        if let Some(maps) = self.maps.get_mut(&pid).filter(|maps| maps.is_due(time_ns)) {
            maps.read(time_ns, pid, tid, out);
            self.report_name(tid, time_ns, out);
        }
        out.push(Raw::ready(time_ns, pid, tid, EventKind::Sample(snapshot)));
    }

    fn snapshot(
        &mut self,
        tid: u32,
        context: &Context,
        time_ns: u64,
        out: &mut Vec<Raw>,
    ) -> Option<(u32, Box<Snapshot>)> {
        let tracee = self.tracees.get_mut(&tid)?;
        let weight_ns = match tracee.method {
            Method::Nothing => return None,
            Method::Clock(_) => self.clock_period_ns,
            Method::Timer if !self.timer.was_running(tid, time_ns) => return None,
            Method::Timer => self.timer.weigh(tid, context.call().is_some(), out),
        };
        tracee.note_pause(time_ns, context.registers().pc);
        let (pid, memory, registers, thread_pointer) =
            (tracee.pid, ProcessMemory(tid), context.registers(), context.thread_pointer());
        self.thread_pointers.extend(thread_pointer.map(|pointer| (tid, pointer)));
        let stack = tracee.stack.copy(memory, registers.get(Arch::HOST.stack_pointer())?, thread_pointer);
        let script = self.interpreters.get_mut(&pid).and_then(|interpreter| {
            interpreter.walk(StoppedThread { tid, thread_pointer: thread_pointer? }, &tracee.prefetch.begin(memory))
        });
        if self.is_alone {
            let maps = self.maps.entry(pid).or_default();
            if !maps.knows(tid, registers.pc) {
                maps.read(time_ns, pid, tid, out);
            }
        }
        Some((
            pid,
            Box::new(Snapshot {
                weight_ns,
                registers: Some(registers),
                stack,
                kernel: Vec::new(),
                script,
                was_paused: true,
            }),
        ))
    }
}
