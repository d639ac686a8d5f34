//! The weight that each signal gives a sample.

use crate::sys;

/// The calling thread's `CPUCLOCK_PROF` and `CPUCLOCK_VIRT`: all its time, and its time in user code. They advance by
/// whole ticks, which the timer fires at. Weighing by the precise clock would favour whatever follows a long call.
pub const ALL_TIME: i32 = -4;
const USER_TIME: i32 = -3;
/// `CLOCK_THREAD_CPUTIME_ID`
const PRECISE_TIME: i32 = 3;
/// Two ticks of the slowest kernel. More user time between two signals means that the signal was blocked.
const LONGEST_STEP_NS: u64 = 20_000_000;
/// A thread spends no more than one part in this many on its samples.
const LARGEST_SHARE: u64 = 4;
const LONGEST_REST_NS: u64 = 50_000_000;
/// A signal that comes this soon after a sample was waiting for that sample to end.
const BACK_TO_BACK_NS: u64 = 30_000;

/// The time that a sample stands for.
#[derive(Clone, Copy, Default)]
pub struct Weight {
    pub user_ns: u64,
    pub kernel_ns: u64,
}

/// Ticks only estimate a thread's time, so each makes up for a part of the error before it. That error says nothing of
/// the tick's own place, so no place is favoured.
#[derive(Default)]
struct Drift {
    /// Where the precise clock would stand if all weights were exact.
    weighed_ns: Option<u64>,
    error_ns: i64,
}

impl Drift {
    fn add(&mut self, weight_ns: u64) {
        self.weighed_ns = self.weighed_ns.map(|weighed_ns| weighed_ns + weight_ns);
    }

    /// It adds at most `most_ns`. Work that keeps missing the ticks must not swell the rest without bound.
    /// It takes off up to half: on a crowded core, a thread can meet many more ticks than its time accounts for.
    fn correct(&mut self, ticked_ns: u64, most_ns: u64) -> u64 {
        let weight_ns =
            ticked_ns.saturating_add_signed((self.error_ns / 2).clamp(-(ticked_ns as i64) / 2, most_ns as i64));
        let precise_ns = sys::clock_ns(PRECISE_TIME);
        self.add(weight_ns);
        self.error_ns = precise_ns as i64 - *self.weighed_ns.get_or_insert(precise_ns) as i64;
        weight_ns
    }
}

#[derive(Default)]
pub struct Clocks {
    /// The two CPU clocks, at the timer's last signal.
    all_ns: u64,
    user_ns: u64,
    /// Time that no sample stands for yet. It goes only to a sample of its own kind.
    owed: Weight,
    /// The perf clock's last signal, and how much user time may pass before the timer stands in for it.
    perf_signal_ns: u64,
    perf_trust_ns: u64,
    drift: Drift,
    /// How long the last sample took. After slow ones, the thread is left to its work for a while.
    took_ns: u64,
    rest_until_ns: u64,
    ended_ns: u64,
}

impl Clocks {
    pub fn starting_now() -> Self {
        Self { all_ns: sys::clock_ns(ALL_TIME), user_ns: sys::clock_ns(USER_TIME), ..Self::default() }
    }

    /// While it rests, its time goes with its last sample. The next one may be in quite another place.
    pub fn is_resting(&self, now_ns: u64) -> bool {
        now_ns < self.rest_until_ns
    }

    pub fn on_sample(&mut self, began_ns: u64, ended_ns: u64) {
        let took_ns = ended_ns.saturating_sub(began_ns);
        // One slow sample alone was probably preempted.
        let usual_ns = took_ns.min(core::mem::replace(&mut self.took_ns, took_ns));
        self.rest_until_ns = began_ns + (usual_ns * LARGEST_SHARE).min(LONGEST_REST_NS);
        self.ended_ns = ended_ns;
    }

    /// The timer stands in for it from now on.
    pub fn lose_perf_clock(&mut self) {
        if core::mem::take(&mut self.perf_trust_ns) > 0 {
            self.drift = Drift::default();
        }
    }

    /// Time is owed until there is `least_ns` of it for one sample.
    pub fn on_perf_signal(&mut self, now_ns: u64, period_ns: u64, least_ns: u64) -> Weight {
        self.perf_trust_ns = 3 * period_ns + LONGEST_STEP_NS;
        // Signals that come in a burst were queued while the thread was elsewhere.
        if now_ns.saturating_sub(core::mem::replace(&mut self.perf_signal_ns, now_ns)) < period_ns / 8
            && !self.is_resting(now_ns)
        {
            return Weight::default();
        }
        self.owed.user_ns += period_ns;
        self.drift.add(period_ns);
        self.pay(least_ns, true, false)
    }

    pub fn on_timer_signal(&mut self, now_ns: u64, period_ns: u64, least_ns: u64, is_served: bool) -> Weight {
        let (all_ns, user_ns) = (sys::clock_ns(ALL_TIME), sys::clock_ns(USER_TIME));
        let in_user_ns = user_ns.saturating_sub(core::mem::replace(&mut self.user_ns, user_ns));
        let in_kernel_ns =
            all_ns.saturating_sub(core::mem::replace(&mut self.all_ns, all_ns)).saturating_sub(in_user_ns);
        if in_user_ns > LONGEST_STEP_NS {
            self.drift = Drift::default();
            return Weight::default();
        }
        let counts_user_time = is_served && self.perf_trust_ns == 0 && in_user_ns > 0;
        let has_perf_clock = self.perf_trust_ns > 0;
        self.perf_trust_ns = self.perf_trust_ns.saturating_sub(in_user_ns);
        if has_perf_clock && self.perf_trust_ns == 0 {
            self.drift = Drift::default();
        }
        if counts_user_time {
            self.owed.user_ns += self.drift.correct(in_user_ns, in_user_ns / 2);
        }
        if in_kernel_ns > 0 && is_served {
            // Beside a perf clock, all the error is in the few ticks that meet the kernel.
            let most_ns = if has_perf_clock { in_kernel_ns } else { in_kernel_ns / 2 };
            // The perf clock's period already holds a sample's own system calls, so a tick there only mends the error.
            let is_held = has_perf_clock && self.took_ns < period_ns && now_ns < self.ended_ns + BACK_TO_BACK_NS;
            self.owed.kernel_ns += self.drift.correct(if is_held { 0 } else { in_kernel_ns }, most_ns);
        } else {
            self.owed.kernel_ns += in_kernel_ns;
        }
        self.pay(least_ns, counts_user_time, in_kernel_ns > 0)
    }

    fn pay(&mut self, least_ns: u64, is_in_user: bool, is_in_kernel: bool) -> Weight {
        let take = |owed_ns: &mut u64, is_due: bool| {
            if is_due && *owed_ns >= least_ns { core::mem::take(owed_ns) } else { 0 }
        };
        Weight {
            user_ns: take(&mut self.owed.user_ns, is_in_user),
            kernel_ns: take(&mut self.owed.kernel_ns, is_in_kernel),
        }
    }
}
