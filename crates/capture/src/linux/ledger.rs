//! Keeps the total honest: switch records say how long each thread ran, and whatever the samples
//! leave of that is reported as unplaced.

use crate::{Event, EventKind, Unplaced};
use rustc_hash::FxHashMap;

/// The most time, in periods, that a thread's last sample may stand for besides its own.
pub const LONGEST_TAIL: u64 = 2;

/// The kernel brings a running thread's account up to date only with each scheduler tick.
const ACCOUNT_LAG_NS: u64 = 4_000_000;

#[derive(Default)]
struct Account {
    pid: u32,
    /// Each CPU has its own sampling clock, so each leaves its own part of a period over.
    ran_ns: Vec<(u32, u64)>,
    ticks: u64,
    charged_ns: u64,
    /// The time of missing ticks that has been dealt with.
    explained_ns: u64,
    has_sample: bool,
    is_due: bool,
}

/// A process's run time against the kernel's account of it. In a virtual machine the first is
/// larger, by the time that the host took away.
#[derive(Default)]
struct Audit {
    ran_ns: u64,
    /// CPU time from before the recording.
    earlier_ns: Option<u64>,
    stolen_ns: u64,
    excused_ns: u64,
}

pub struct Ledger {
    period_ns: u64,
    /// Whether the clock's ticks in the kernel are dropped, as they are for an ordinary user.
    drops_kernel_ticks: bool,
    accounts: FxHashMap<u32, Account>,
    audits: FxHashMap<u32, Audit>,
    /// By CPU: the thread on it, and since when.
    running: FxHashMap<u32, (u32, u64)>,
    due: Vec<u32>,
    /// Run time less charged time, over all threads. The kernel lets related threads trade sampling
    /// clocks, so one thread's shortfall may be another's excess.
    balance_ns: i64,
    lost_ns: u64,
}

impl Ledger {
    pub fn new(period_ns: u64, drops_kernel_ticks: bool) -> Self {
        let (accounts, audits, running, due) = Default::default();
        Self { period_ns, drops_kernel_ticks, accounts, audits, running, due, balance_ns: 0, lost_ns: 0 }
    }

    fn account(&mut self, pid: u32, tid: u32) -> &mut Account {
        self.accounts.entry(tid).or_insert_with(|| Account { pid, ..Account::default() })
    }

    pub fn switch_in(&mut self, cpu: u32, pid: u32, tid: u32, time_ns: u64) {
        self.account(pid, tid);
        self.running.insert(cpu, (tid, time_ns));
    }

    pub fn switch_out(&mut self, cpu: u32, tid: u32, time_ns: u64) {
        if let Some((runner, since_ns)) = self.running.remove(&cpu)
            && runner == tid
            && let Some(account) = self.accounts.get_mut(&tid)
        {
            let ran_ns = time_ns.saturating_sub(since_ns);
            match account.ran_ns.iter_mut().find(|(known, _)| *known == cpu) {
                Some((_, total)) => *total += ran_ns,
                None => account.ran_ns.push((cpu, ran_ns)),
            }
            self.balance_ns += ran_ns as i64;
            self.audits.entry(account.pid).or_default().ran_ns += ran_ns;
            if !std::mem::replace(&mut account.is_due, true) {
                self.due.push(tid);
            }
        }
    }

    pub fn tick(&mut self, cpu: u32, pid: u32, tid: u32, time_ns: u64) {
        self.account(pid, tid).ticks += 1;
        // A thread that was already running when counting began has no switch record.
        if self.running.get(&cpu).is_none_or(|&(runner, _)| runner != tid) {
            self.switch_in(cpu, pid, tid, time_ns.saturating_sub(self.period_ns));
        }
    }

    pub fn charge(&mut self, pid: u32, tid: u32, weight_ns: u64) {
        let account = self.account(pid, tid);
        account.charged_ns += weight_ns;
        account.has_sample = true;
        self.balance_ns -= weight_ns as i64;
    }

    pub fn overflow(&mut self, cpu: u32, records: u64) {
        self.running.remove(&cpu);
        self.lost_ns = self.lost_ns.saturating_add(records.saturating_mul(self.period_ns));
    }

    /// Reports what the threads that ran lately have clearly left unplaced.
    pub fn settle(&mut self, time_ns: u64, cpu_ns_of: impl Fn(u32) -> Option<u64>, emit: &mut impl FnMut(Event)) {
        self.read_running_clocks(time_ns);
        let mut active: Vec<u32> = self.due.iter().filter_map(|tid| Some(self.accounts.get(tid)?.pid)).collect();
        active.sort_unstable();
        active.dedup();
        for pid in active {
            let (Some(audit), Some(cpu_ns)) = (self.audits.get_mut(&pid), cpu_ns_of(pid)) else { continue };
            let earlier_ns = *audit.earlier_ns.get_or_insert(cpu_ns.saturating_sub(audit.ran_ns));
            let lag_ns = self.running.len() as u64 * ACCOUNT_LAG_NS;
            audit.stolen_ns = audit.stolen_ns.max((audit.ran_ns + earlier_ns).saturating_sub(cpu_ns + lag_ns));
        }
        for tid in std::mem::take(&mut self.due) {
            self.settle_thread(tid, time_ns, false, emit);
        }
    }

    pub fn close(&mut self, tid: u32, time_ns: u64, emit: &mut impl FnMut(Event)) {
        if let Some(cpu) = self.running.iter().find(|(_, (runner, _))| *runner == tid).map(|(&cpu, _)| cpu) {
            self.switch_out(cpu, tid, time_ns);
        }
        self.settle_thread(tid, time_ns, true, emit);
        self.accounts.remove(&tid);
    }

    pub fn on_process_end(&mut self, pid: u32) {
        self.audits.remove(&pid);
    }

    pub fn close_all(&mut self, time_ns: u64, emit: &mut impl FnMut(Event)) {
        self.read_running_clocks(time_ns);
        for tid in self.accounts.keys().copied().collect::<Vec<_>>() {
            self.close(tid, time_ns, emit);
        }
    }

    fn read_running_clocks(&mut self, time_ns: u64) {
        for (cpu, (tid, _)) in self.running.clone() {
            self.switch_out(cpu, tid, time_ns);
            self.running.insert(cpu, (tid, time_ns));
        }
    }

    fn settle_thread(&mut self, tid: u32, time_ns: u64, is_last: bool, emit: &mut impl FnMut(Event)) {
        let period_ns = self.period_ns;
        let Some(account) = self.accounts.get_mut(&tid) else { return };
        account.is_due = false;
        let ran_ns: u64 = account.ran_ns.iter().map(|(_, ran_ns)| ran_ns).sum();
        let part_periods_ns: u64 = account.ran_ns.iter().map(|(_, ran_ns)| ran_ns % period_ns).sum();
        // A live thread's next tick may yet claim its latest time.
        let reserved_ns = if is_last { 0 } else { part_periods_ns + LONGEST_TAIL * period_ns };
        let missing_ns =
            ran_ns.saturating_sub(account.charged_ns).min(self.balance_ns.max(0) as u64).saturating_sub(reserved_ns);

        let audit = self.audits.entry(account.pid).or_default();
        let excused_ns = missing_ns.min(audit.stolen_ns - audit.excused_ns);
        let missing_ns = missing_ns - excused_ns;
        audit.excused_ns += excused_ns;
        account.explained_ns += excused_ns;

        let dropped_ns =
            (ran_ns - part_periods_ns).saturating_sub(account.ticks * period_ns + account.explained_ns).min(missing_ns);
        let lost_ns = dropped_ns.min(self.lost_ns);
        let kernel_ns = if self.drops_kernel_ticks { dropped_ns - lost_ns } else { 0 };
        let tail_ns =
            if is_last && account.has_sample { (missing_ns - dropped_ns).min(LONGEST_TAIL * period_ns) } else { 0 };
        self.lost_ns -= lost_ns;
        account.explained_ns += dropped_ns;
        account.charged_ns += missing_ns + excused_ns;
        self.balance_ns -= (missing_ns + excused_ns) as i64;

        let parts = [
            (Unplaced::Kernel, kernel_ns),
            (Unplaced::AfterLastSample, tail_ns),
            (Unplaced::Unsampled, missing_ns - kernel_ns - tail_ns),
        ];
        for (cause, weight_ns) in parts.into_iter().filter(|&(_, weight_ns)| weight_ns > 0) {
            emit(Event { time_ns, pid: account.pid, tid, kind: EventKind::Unplaced { weight_ns, cause } });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What is left over for a thread that ran `ran_ns` and was sampled `samples` times, at a period of 100.
    fn left_over(ran_ns: u64, samples: u64, lost: u64) -> Vec<(Unplaced, u64)> {
        let mut ledger = Ledger::new(100, true);
        ledger.overflow(1, lost);
        ledger.switch_in(0, 1, 1, 0);
        for _ in 0..samples {
            ledger.tick(0, 1, 1, 100);
            ledger.charge(1, 1, 100);
        }
        let mut found = Vec::new();
        ledger.close(1, ran_ns, &mut |event| {
            if let EventKind::Unplaced { weight_ns, cause } = event.kind {
                found.push((cause, weight_ns));
            }
        });
        found
    }

    #[test]
    fn dropped_ticks_are_kernel_time() {
        assert_eq!(left_over(1030, 6, 0), [(Unplaced::Kernel, 400), (Unplaced::AfterLastSample, 30)]);
    }

    #[test]
    fn lost_ticks_are_not_kernel_time() {
        assert_eq!(left_over(1000, 6, 3), [(Unplaced::Kernel, 100), (Unplaced::Unsampled, 300)]);
    }

    #[test]
    fn time_that_the_host_took_is_not_the_programs() {
        const MS: u64 = 1_000_000;
        let (mut ledger, mut unplaced_ns) = (Ledger::new(MS, true), 0);
        ledger.switch_in(0, 1, 1, 0);
        ledger.settle(100 * MS, |_| Some(40 * MS), &mut |event| {
            if let EventKind::Unplaced { weight_ns, .. } = event.kind {
                unplaced_ns += weight_ns;
            }
        });
        assert_eq!(unplaced_ns, 40 * MS + ACCOUNT_LAG_NS - LONGEST_TAIL * MS);
    }

    #[test]
    fn a_thread_shorter_than_a_period_is_unsampled() {
        assert_eq!(left_over(40, 0, 0), [(Unplaced::Unsampled, 40)]);
    }
}
