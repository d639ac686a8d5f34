//! Takes single threads over from the perf sampler. A thread is traced only once it has run, so an
//! idle one is never touched.

use super::stop::Recall;
use super::{Method, Pauser, Tracee, ptrace};
use crate::linux::perf::Trigger;
use crate::linux::procfs::Status;
use crate::linux::raw::Raw;
use crate::linux::{permission, sys};
use crate::{Sampler, Snapshot};

/// Both are ignored by default, so one that a killed profiler leaves behind does nothing.
const CLOCK_SIGNALS: [i32; 2] = [libc::SIGURG, libc::SIGWINCH];
const MOST_UNANSWERED_TICKS: u32 = 3;

impl Tracee {
    pub(super) fn note_pause(&mut self, time_ns: u64, pc: u64) {
        const REMEMBERED: usize = 32;
        self.unanswered_ticks = 0;
        if self.pauses.len() == REMEMBERED {
            self.pauses.pop_front();
        }
        self.pauses.push_back((time_ns, pc));
    }

    /// Whether time in the kernel was our doing: spent on the way into or out of a pause.
    fn was_pausing(&self, time_ns: u64, pc: u64) -> bool {
        self.pauses
            .iter()
            .any(|&(paused_ns, paused_pc)| paused_pc == pc && paused_ns.abs_diff(time_ns) < 5 * sys::MILLISECOND)
    }
}

impl Pauser {
    fn wants(&self, pid: u32, tid: u32) -> bool {
        self.sampler == Sampler::Pause || self.interpreters.contains_key(&pid) || self.insisted.contains(&tid)
    }

    /// Hears of a perf sample. Returns whether pauses stand in for it.
    pub fn on_tick(&mut self, pid: u32, tid: u32, time_ns: u64, snapshot: &Snapshot, out: &mut Vec<Raw>) -> bool {
        let Some(tracee) = self.tracees.get_mut(&tid).filter(|tracee| !matches!(tracee.method, Method::Nothing)) else {
            if let Some(ticks @ 1..) = self.deferred.get_mut(&tid) {
                *ticks -= 1;
            } else if self.wants(pid, tid) {
                self.take_over(pid, tid, out);
            }
            return false;
        };
        let is_timed = matches!(tracee.method, Method::Timer);
        if time_ns < tracee.since_ns || is_timed {
            return is_timed && time_ns >= tracee.since_ns;
        }
        if !snapshot.kernel.is_empty() {
            return snapshot.registers.is_some_and(|registers| tracee.was_pausing(time_ns, registers.pc));
        }
        tracee.unanswered_ticks += u32::from(tracee.pauses.back().is_none_or(|&(paused_ns, _)| time_ns > paused_ns));
        if tracee.unanswered_ticks > MOST_UNANSWERED_TICKS {
            tracee.unanswered_ticks = 0;
            let is_blocked = |(signal, _)| Status::of(tid).is_some_and(|status| status.has_signal("SigBlk", signal));
            if tracee.clock_signal.is_some_and(is_blocked) {
                self.stop_method(tid, out);
            }
        }
        true
    }

    pub fn on_thread_start(&mut self, pid: u32, tid: u32, out: &mut Vec<Raw>) {
        if pid == tid && self.sampler == Sampler::Auto {
            // A traced thread cannot gain privileges by exec, so give a new process time to get there.
            self.deferred.insert(tid, 1);
        } else if self.wants(pid, tid) && sys::now_ns() >= self.next_birth_ns {
            // Births can come faster than clocks can be set up. The rest are taken over if they prove busy.
            let began_ns = sys::now_ns();
            self.start_clock(pid, tid, out);
            self.next_birth_ns = began_ns + ((sys::now_ns() - began_ns) * 8).min(3 * sys::MILLISECOND);
        }
    }

    pub fn on_thread_end(&mut self, tid: u32) {
        self.thread_pointers.remove(&tid);
        self.insisted.remove(&tid);
        self.deferred.remove(&tid);
    }

    /// Hears from perf events that a process runs another program.
    pub fn on_exec(&mut self, pid: u32, out: &mut Vec<Raw>) {
        if !self.is_alone && self.sampler == Sampler::Auto {
            self.interpreters.remove(&pid);
            self.on_thread_end(pid);
            self.stop_method(pid, out);
        } else if self.sampler == Sampler::Pause {
            self.interpreters.remove(&pid);
            self.start_clock(pid, pid, out);
        }
    }

    pub(super) fn take_over(&mut self, pid: u32, tid: u32, out: &mut Vec<Raw>) {
        if self.is_alone || self.start_clock(pid, tid, out) {
            return;
        }
        // The timer can cut a system call short, so it is only for threads that need it.
        if self.sampler != Sampler::Pause && !self.insisted.contains(&tid) {
            self.deferred.entry(tid).and_modify(|ticks| *ticks = 20).or_insert(0);
        } else if let Some(tracee) = self.trace(pid, tid, out) {
            (tracee.method, tracee.since_ns) = (Method::Timer, sys::now_ns());
            self.timer.add(pid, tid, false);
        }
    }

    /// False if this thread needs the timer instead.
    fn start_clock(&mut self, pid: u32, tid: u32, out: &mut Vec<Raw>) -> bool {
        let is_busy = |tracee: &Tracee| !matches!(tracee.method, Method::Nothing) || tracee.recall != Recall::NotNeeded;
        if self.is_alone || self.tracees.get(&tid).is_some_and(is_busy) {
            return true;
        }
        let Some(status) = Status::of(tid).filter(|status| !status.has_exited()) else { return true };
        // Signals of one kind merge, so prefer one that the program has no use for.
        let usable = CLOCK_SIGNALS.into_iter().filter(|&signal| !status.has_signal("SigBlk", signal));
        let Some(signal) = usable.min_by_key(|&signal| status.has_signal("SigCgt", signal)) else { return false };
        let period_ns = self.clock_period_ns;
        let Some(tracee) = self.trace(pid, tid, out) else { return true };
        let Ok(trigger) = Trigger::start(tid, period_ns, signal) else { return false };
        tracee.clock_signal = Some((signal, trigger.fd()));
        (tracee.method, tracee.since_ns) = (Method::Clock(trigger), sys::now_ns());
        true
    }

    fn trace(&mut self, pid: u32, tid: u32, out: &mut Vec<Raw>) -> Option<&mut Tracee> {
        if !self.tracees.contains_key(&tid) {
            if let Err(error) = ptrace::seize(tid, false) {
                self.deferred.insert(tid, u32::MAX);
                if crate::linux::procfs::is_alive(tid) {
                    out.push(Raw::finding(pid, tid, permission::cannot_pause(tid, &error)));
                }
                return None;
            }
            self.tracees.insert(tid, Tracee::new(pid, tid, Method::Nothing));
        }
        self.tracees.get_mut(&tid)
    }

    pub(super) fn stop_method(&mut self, tid: u32, out: &mut Vec<Raw>) {
        let Some(tracee) = self.tracees.get_mut(&tid) else { return };
        match std::mem::replace(&mut tracee.method, Method::Nothing) {
            Method::Nothing => {}
            Method::Timer => self.timer.remove(tid, out),
            Method::Clock(trigger) => {
                drop(trigger);
                if tracee.has_clock_signal_pending(tid) {
                    tracee.recall = Recall::Wanted;
                    tracee.interrupt(tid);
                }
            }
        }
    }
}
