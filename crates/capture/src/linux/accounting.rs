//! Keeps the total of CPU time honest. Switch records say how long each thread ran, and whatever the samples
//! leave of that is reported as unplaced, with its cause.
//!
//! The invariant: when a thread is closed, its run time equals the weight of its samples, plus its unplaced time,
//! plus the time that a virtual machine's host took from it. The one exception is a thread whose samples outweigh
//! its run time. The kernel lets related threads trade sampling clocks, so that excess is set against the shortfall
//! of the others, through [`Accounting::balance_ns`].
//!
//! Take a period of 100, and an ordinary user's thread that ran for 1030 and ends with 5 samples. One record was
//! lost, and the host took 100.
//!
//! ```text
//! ran                  1030
//! samples             - 500
//! missing               530
//!   stolen              100   the kernel's CPU clock for the process is that far behind the switch records
//!   dropped ticks       400   10 whole periods ran, less 5 ticks that came and 1 that was stolen
//!     lost              100   one period for each lost record                       -> [unsampled]
//!     in the kernel     300   an ordinary user's clock drops its ticks there        -> [kernel]
//!   tail                 30   the part of a period after the last sample            -> that sample's stack
//! ```
//!
//! While a thread lives, the same sum is made every 50 ms, but its latest two periods or so are left open, since its
//! next tick may yet claim them. A thread that the agent's timer samples is left open until its end: the sample for
//! a long system call comes only when the call returns.

use rustc_hash::FxHashMap;
use scoville_events::{Event, EventKind, Origin, State, Unplaced};

/// The most time, in periods, that a thread's last sample may stand for besides its own.
pub const LONGEST_TAIL: u64 = 2;

/// The kernel brings a running thread's account up to date only with each scheduler tick.
const ACCOUNT_LAG_NS: u64 = 4_000_000;

#[derive(Default)]
struct Account {
    pid: u32,
    /// Each CPU has its own sampling clock, so each leaves its own part of a period over.
    ran_ns: Vec<(u32, u64)>,
    /// Its run time under clocks of another period, and the parts of a period that those left over.
    earlier_ns: (u64, u64),
    /// The sum of all those parts.
    part_periods_ns: u64,
    /// The time that its ticks stand for.
    ticked_ns: u64,
    /// While a finer clock samples it.
    fine_period_ns: Option<u64>,
    charged_ns: u64,
    /// The time of missing ticks that has been dealt with.
    explained_ns: u64,
    has_sample: bool,
    is_due: bool,
}

impl Account {
    fn all_ran_ns(&self) -> u64 {
        self.earlier_ns.0 + self.ran_ns.iter().map(|(_, ran_ns)| ran_ns).sum::<u64>()
    }
}

/// A process's run time against the kernel's account of it. In a virtual machine the first is
/// larger, by the time that the host took away.
#[derive(Default)]
struct Audit {
    ran_ns: u64,
    /// CPU time from before the recording.
    earlier_ns: Option<u64>,
    stolen_ns: u64,
    /// The part of the stolen time that has been taken off threads.
    excused_ns: u64,
}

#[derive(Default)]
pub struct Accounting {
    period_ns: u64,
    /// Whether the clock's ticks in the kernel are dropped, as they are for an ordinary user.
    drops_kernel_ticks: bool,
    accounts: FxHashMap<u32, Account>,
    audits: FxHashMap<u32, Audit>,
    /// By CPU: the thread on it, and since when.
    running: FxHashMap<u32, (u32, u64)>,
    due: Vec<u32>,
    /// Run time less charged time, over all threads.
    balance_ns: i64,
    /// The part of the balance that the clocks of live threads have yet to tick for.
    part_periods_ns: u64,
    /// The time of lost records that no thread has been given yet.
    lost_ns: u64,
}

impl Accounting {
    pub fn new(period_ns: u64, drops_kernel_ticks: bool) -> Self {
        Self { period_ns, drops_kernel_ticks, ..Self::default() }
    }

    /// Hears of every event, in time order.
    pub fn observe(&mut self, event: &Event, emit: &mut impl FnMut(Event)) {
        let Event { time_ns, pid, tid, .. } = *event;
        match event.kind {
            EventKind::Switch { cpu: Some(cpu), state: State::Running } => self.switch_in(cpu, pid, tid, time_ns),
            EventKind::Switch { cpu: Some(cpu), .. } => self.switch_out(cpu, tid, time_ns),
            EventKind::Lost { cpu: Some(cpu), records } => self.overflow(cpu, records),
            EventKind::Lost { cpu: None, records } => self.lose(records),
            EventKind::Tick { cpu } => self.tick(cpu, pid, tid, time_ns),
            EventKind::ClockPeriod(period_ns) => self.change_period(period_ns),
            EventKind::Start { .. } => _ = self.account(pid, tid),
            EventKind::FineClock(period_ns) if let Some(account) = self.accounts.get_mut(&tid) => {
                account.fine_period_ns = period_ns;
            }
            EventKind::Sample(ref sample) => {
                if let Origin::Clock { cpu } = sample.snapshot.origin {
                    self.tick(cpu, pid, tid, time_ns);
                }
                self.charge(pid, tid, sample.weight);
            }
            EventKind::Unplaced { weight_ns, .. } => self.charge(pid, tid, weight_ns),
            EventKind::Exit => self.close(tid, time_ns, emit),
            _ => {}
        }
    }

    fn account(&mut self, pid: u32, tid: u32) -> &mut Account {
        self.accounts.entry(tid).or_insert_with(|| Account { pid, ..Account::default() })
    }

    fn period_of(&self, tid: u32) -> u64 {
        self.accounts.get(&tid).and_then(|account| account.fine_period_ns).unwrap_or(self.period_ns)
    }

    fn change_period(&mut self, period_ns: u64) {
        self.period_ns = period_ns;
        for account in self.accounts.values_mut() {
            account.earlier_ns = (account.all_ran_ns(), account.part_periods_ns);
            account.ran_ns.clear();
        }
    }

    fn switch_in(&mut self, cpu: u32, pid: u32, tid: u32, time_ns: u64) {
        self.account(pid, tid);
        self.running.insert(cpu, (tid, time_ns));
    }

    fn switch_out(&mut self, cpu: u32, tid: u32, time_ns: u64) {
        let period_ns = self.period_of(tid);
        if let Some((runner, since_ns)) = self.running.remove(&cpu)
            && runner == tid
            && let Some(account) = self.accounts.get_mut(&tid)
        {
            let ran_ns = time_ns.saturating_sub(since_ns);
            match account.ran_ns.iter_mut().find(|(known, _)| *known == cpu) {
                Some((_, total)) => *total += ran_ns,
                None => account.ran_ns.push((cpu, ran_ns)),
            }
            let parts_ns =
                account.earlier_ns.1 + account.ran_ns.iter().map(|(_, ran_ns)| ran_ns % period_ns).sum::<u64>();
            self.part_periods_ns += parts_ns;
            self.part_periods_ns -= std::mem::replace(&mut account.part_periods_ns, parts_ns);
            self.balance_ns += ran_ns as i64;
            self.audits.entry(account.pid).or_default().ran_ns += ran_ns;
            if !std::mem::replace(&mut account.is_due, true) {
                self.due.push(tid);
            }
        }
    }

    fn tick(&mut self, cpu: u32, pid: u32, tid: u32, time_ns: u64) {
        let period_ns = self.period_of(tid);
        self.account(pid, tid).ticked_ns += period_ns;
        // A thread that was already running when counting began has no switch record.
        if self.running.get(&cpu).is_none_or(|&(runner, _)| runner != tid) {
            self.switch_in(cpu, pid, tid, time_ns.saturating_sub(period_ns));
        }
    }

    fn charge(&mut self, pid: u32, tid: u32, weight_ns: u64) {
        let account = self.account(pid, tid);
        account.charged_ns += weight_ns;
        account.has_sample = true;
        self.balance_ns -= weight_ns as i64;
    }

    fn overflow(&mut self, cpu: u32, records: u64) {
        self.running.remove(&cpu);
        self.lose(records);
    }

    fn lose(&mut self, records: u64) {
        self.lost_ns = self.lost_ns.saturating_add(records.saturating_mul(self.period_ns));
    }

    /// Reports what the threads that ran lately have clearly left unplaced.
    pub fn settle(
        &mut self,
        time_ns: u64,
        cpu_ns_of: impl Fn(u32) -> Option<u64>,
        is_timed: impl Fn(u32) -> bool,
        emit: &mut impl FnMut(Event),
    ) {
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
            if is_timed(tid) {
                self.due.push(tid);
            } else {
                self.settle_thread(tid, time_ns, false, emit);
            }
        }
    }

    fn close(&mut self, tid: u32, time_ns: u64, emit: &mut impl FnMut(Event)) {
        if let Some(cpu) = self.running.iter().find(|(_, (runner, _))| *runner == tid).map(|(&cpu, _)| cpu) {
            self.switch_out(cpu, tid, time_ns);
        }
        self.settle_thread(tid, time_ns, true, emit);
        self.part_periods_ns -= self.accounts.remove(&tid).map_or(0, |account| account.part_periods_ns);
        self.due.retain(|&due| due != tid);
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
        let longest_tail_ns = LONGEST_TAIL * self.period_of(tid);
        let Some(account) = self.accounts.get_mut(&tid) else { return };
        account.is_due = false;
        let ran_ns = account.all_ran_ns();
        let (part_periods_ns, balance_ns) = (account.part_periods_ns, self.balance_ns.max(0) as u64);
        // Only so much can be ticks that never came. Any more is what other threads have gained by trading clocks.
        let unticked_ns = balance_ns.saturating_sub(self.part_periods_ns);

        let shortfall_ns = ran_ns.saturating_sub(account.charged_ns);
        let mut missing_ns = match is_last {
            true => shortfall_ns.min(balance_ns),
            false => shortfall_ns.saturating_sub(part_periods_ns).min(unticked_ns).saturating_sub(longest_tail_ns),
        };
        account.charged_ns += missing_ns;
        self.balance_ns -= missing_ns as i64;

        let audit = self.audits.entry(account.pid).or_default();
        let stolen_ns = missing_ns.min(audit.stolen_ns - audit.excused_ns);
        audit.excused_ns += stolen_ns;
        account.explained_ns += stolen_ns;
        missing_ns -= stolen_ns;

        let ticked_ns = account.ticked_ns + account.explained_ns;
        let dropped_ns = (ran_ns - part_periods_ns).saturating_sub(ticked_ns).min(missing_ns).min(unticked_ns);
        account.explained_ns += dropped_ns;
        let lost_ns = dropped_ns.min(self.lost_ns);
        self.lost_ns -= lost_ns;
        let kernel_ns = if self.drops_kernel_ticks { dropped_ns - lost_ns } else { 0 };

        let tail_ns = if is_last && account.has_sample { (missing_ns - dropped_ns).min(longest_tail_ns) } else { 0 };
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
        let mut accounting = Accounting::new(100, true);
        accounting.overflow(1, lost);
        accounting.switch_in(0, 1, 1, 0);
        for _ in 0..samples {
            accounting.tick(0, 1, 1, 100);
            accounting.charge(1, 1, 100);
        }
        let mut found = Vec::new();
        accounting.close(1, ran_ns, &mut |event| {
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
        let (mut accounting, mut unplaced_ns) = (Accounting::new(MS, true), 0);
        accounting.switch_in(0, 1, 1, 0);
        accounting.settle(100 * MS, |_| Some(40 * MS), |_| false, &mut |event| {
            if let EventKind::Unplaced { weight_ns, .. } = event.kind {
                unplaced_ns += weight_ns;
            }
        });
        assert_eq!(unplaced_ns, 40 * MS + ACCOUNT_LAG_NS - LONGEST_TAIL * MS);
    }

    #[test]
    fn the_worked_example_holds() {
        let (mut accounting, mut found) = (Accounting::new(100, true), Vec::new());
        accounting.overflow(1, 1);
        accounting.audits.entry(1).or_default().stolen_ns = 100;
        accounting.switch_in(0, 1, 1, 0);
        for _ in 0..5 {
            accounting.tick(0, 1, 1, 100);
            accounting.charge(1, 1, 100);
        }
        accounting.close(1, 1030, &mut |event| {
            if let EventKind::Unplaced { weight_ns, cause } = event.kind {
                found.push((cause, weight_ns));
            }
        });
        assert_eq!(found, [(Unplaced::Kernel, 300), (Unplaced::AfterLastSample, 30), (Unplaced::Unsampled, 100)]);
    }

    #[test]
    fn a_tick_that_went_to_another_thread_is_not_kernel_time() {
        let (mut accounting, mut found) = (Accounting::new(100, true), Vec::new());
        for (tid, samples) in (0..10).zip([3, 5, 3, 5, 4, 4, 4, 4, 4, 4]) {
            accounting.switch_in(0, 1, tid, 0);
            for _ in 0..samples {
                accounting.tick(0, 1, tid, 100);
                accounting.charge(1, tid, 100);
            }
            accounting.switch_out(0, tid, 450);
        }
        accounting.close(0, 450, &mut |event| found.push(event.kind));
        assert!(matches!(found[..], [EventKind::Unplaced { weight_ns: 150, cause: Unplaced::AfterLastSample }]));
    }

    #[test]
    fn a_thread_shorter_than_a_period_is_unsampled() {
        assert_eq!(left_over(40, 0, 0), [(Unplaced::Unsampled, 40)]);
    }
}
