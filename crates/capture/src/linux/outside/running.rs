//! What the scheduler tells of one thread in /proc: whether it runs, where, and for how long it has.

use crate::linux::procfs::CachedFile;
use crate::linux::sys::{self, MILLISECOND};

/// The kernel brings a running thread's account up to date only with each tick, and the slowest has 100 a second.
const LONGEST_TICK_NS: u64 = 10 * MILLISECOND;

pub struct Running {
    stat: CachedFile,
    schedstat: CachedFile,
    /// As of the last look: its CPU time by the kernel's account, and how many turns it had had on a CPU.
    account: (u64, Option<u64>),
    looked_ns: u64,
    was_runnable: bool,
    pub cpu_ns: u64,
}

impl Running {
    pub fn new(tid: u32) -> Self {
        let (stat, schedstat) = (CachedFile::new(tid, "stat"), CachedFile::new(tid, "schedstat"));
        Self { stat, schedstat, account: (0, None), looked_ns: 0, was_runnable: false, cpu_ns: 0 }
    }

    /// Whether it is at work: on a CPU, or preempted. One that has woken and not run yet still stands in its wait.
    pub fn look(&mut self) -> bool {
        let (now_ns, Some(account)) = (sys::now_ns(), self.schedstat.cpu_ns_and_turns()) else { return false };
        let (before, since_ns) = (std::mem::replace(&mut self.account, account), now_ns - self.looked_ns);
        let is_same_turn = self.was_runnable && account.1.is_some() && account.1 == before.1;
        self.was_runnable = (self.was_runnable || account != before) && self.stat.is_runnable();
        let estimate_ns = if is_same_turn && self.was_runnable { self.cpu_ns + since_ns } else { self.cpu_ns };
        (self.cpu_ns, self.looked_ns) = (estimate_ns.min(account.0 + LONGEST_TICK_NS).max(account.0), now_ns);
        self.was_runnable
    }

    /// The CPU that it is on, or waits for. `None` for a real-time thread, which lets no other in.
    pub fn shareable_cpu(&mut self) -> Option<usize> {
        let (cpu, policy) = self.stat.cpu_and_policy()?;
        [libc::SCHED_OTHER, libc::SCHED_BATCH, libc::SCHED_IDLE].contains(&policy).then_some(cpu)
    }

    pub fn turns(&mut self) -> Option<u64> {
        self.schedstat.cpu_ns_and_turns()?.1
    }
}
