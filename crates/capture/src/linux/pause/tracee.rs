//! One traced thread.

use super::ptrace;
use crate::linux::perf::Trigger;
use crate::linux::procfs::Status;
use crate::linux::stack::StackPlan;
use crate::linux::sys::MILLISECOND;
use scoville_events::Registers;
use std::collections::VecDeque;
use std::os::fd::RawFd;

/// What makes it stop for a sample.
pub enum Method {
    Nothing,
    /// A perf clock of its own sends it a signal, which stops it.
    Clock(Trigger),
    /// We interrupt it whenever /proc shows it running.
    Timer,
}

/// Cancels a clock signal that the thread has blocked, so that the program never finds it pending.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Cancel {
    NotNeeded,
    Wanted,
    /// Only that signal is let through, until this mask is put back.
    UnderWay(u64),
}

pub struct Tracee {
    pub pid: u32,
    tid: u32,
    pub method: Method,
    /// When the method began.
    pub since_ns: u64,
    /// The time and registers of the latest pauses, newest last.
    pauses: VecDeque<(u64, Registers)>,
    /// The signal that our clock sends or sent, and the descriptor that marks it as ours.
    pub clock_signal: Option<(i32, RawFd)>,
    /// Where page faults are sampled, their counter sends the clock's signal too. Its descriptor outlives it here.
    pub fault_trigger: Option<Trigger>,
    pub fault_fd: Option<RawFd>,
    /// Perf ticks since the last pause. Many mean that the clock's signal is not getting through.
    unanswered_ticks: u32,
    is_interrupted: bool,
    /// While it makes a call again: how many stops at that call are still to come. Nothing may interrupt it.
    pub call_stops_left: u8,
    cancel: Cancel,
    pub stack: StackPlan,
}

impl Tracee {
    pub fn new(pid: u32, tid: u32) -> Self {
        Self {
            pid,
            tid,
            method: Method::Nothing,
            since_ns: 0,
            pauses: VecDeque::new(),
            clock_signal: None,
            fault_trigger: None,
            fault_fd: None,
            unanswered_ticks: 0,
            is_interrupted: false,
            call_stops_left: 0,
            cancel: Cancel::NotNeeded,
            stack: StackPlan::new(pid, tid),
        }
    }

    /// False if a stop is already on its way.
    pub fn interrupt(&mut self) -> bool {
        let is_new = !self.is_interrupted && self.call_stops_left == 0 && ptrace::interrupt(self.tid);
        self.is_interrupted |= is_new;
        is_new
    }

    pub fn is_cancelling(&self) -> bool {
        self.cancel != Cancel::NotNeeded
    }

    /// Whether we expect no stop of it.
    pub fn is_quiet(&self) -> bool {
        !self.is_interrupted && !self.is_cancelling()
    }

    /// Hears of any stop. Returns whether we had asked for one: any stop answers a pending interrupt.
    pub fn on_stop(&mut self, is_trap: bool) -> bool {
        self.cancel = match (self.cancel, self.clock_signal) {
            (Cancel::UnderWay(mask), _) => {
                ptrace::swap_signal_mask(self.tid, mask);
                Cancel::NotNeeded
            }
            (Cancel::Wanted, Some((signal, _))) if is_trap && self.has_clock_signal_in("SigPnd") => {
                ptrace::swap_signal_mask(self.tid, !(1 << (signal - 1))).map_or(Cancel::NotNeeded, Cancel::UnderWay)
            }
            _ => Cancel::NotNeeded,
        };
        std::mem::take(&mut self.is_interrupted)
    }

    /// Call it once the clock has stopped.
    pub fn cancel_pending_signal(&mut self) {
        if self.has_clock_signal_in("SigPnd") {
            self.cancel = Cancel::Wanted;
            self.interrupt();
        }
    }

    /// Whether the program has set a handler for the signal since its clock began.
    pub fn has_claimed_its_signal(&self) -> bool {
        matches!(self.method, Method::Clock(_)) && self.has_clock_signal_in("SigCgt")
    }

    fn has_clock_signal_in(&self, set: &str) -> bool {
        let Some((signal, _)) = self.clock_signal else { return false };
        Status::of(self.tid).is_some_and(|status| status.has_signal(set, signal))
    }

    pub fn note_pause(&mut self, time_ns: u64, registers: Registers) {
        const REMEMBERED: usize = 32;
        self.unanswered_ticks = 0;
        if self.pauses.len() == REMEMBERED {
            self.pauses.pop_front();
        }
        self.pauses.push_back((time_ns, registers));
    }

    /// Whether time in the kernel was our doing: spent on the way into or out of a pause.
    ///
    /// The program counter alone cannot tell: a pause just after a system call shares it with all of that call.
    pub fn was_pausing(&self, time_ns: u64, registers: &Registers) -> bool {
        let mut pauses = self.pauses.iter();
        pauses.any(|(paused_ns, paused)| paused == registers && paused_ns.abs_diff(time_ns) < 5 * MILLISECOND)
    }

    /// Hears of a perf tick in user code. Returns whether the thread has blocked its clock's signal.
    pub fn has_blocked_its_clock(&mut self, time_ns: u64) -> bool {
        const MOST_UNANSWERED_TICKS: u32 = 3;
        if self.pauses.back().is_none_or(|&(paused_ns, _)| time_ns > paused_ns) {
            self.unanswered_ticks += 1;
        }
        if self.unanswered_ticks <= MOST_UNANSWERED_TICKS {
            return false;
        }
        self.unanswered_ticks = 0;
        self.has_clock_signal_in("SigBlk")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_system_call_is_not_taken_for_the_pause_at_its_end() {
        let with_result = |result: i32| Registers::in_order(0x1000, [result as u64]);
        let mut tracee = Tracee::new(std::process::id(), std::process::id());
        tracee.note_pause(2 * MILLISECOND, with_result(4096));
        assert!(tracee.was_pausing(MILLISECOND, &with_result(4096)));
        assert!(!tracee.was_pausing(MILLISECOND, &with_result(-libc::ENOSYS)));
    }
}
