//! Which run comes next, and when to stop.
//!
//! A test after each pair would sooner or later pass by chance. So the runs end early only at a few counts of pairs,
//! and only on far stronger evidence than a verdict needs. Those looks and the verdict share a risk of 5%.

use crate::estimate::{Change, Verdict};
use crate::{Gate, NEW, OLD, Side, Tally, rows};
use std::time::Duration;

pub const RISK_OF_VERDICT: f64 = 0.04;
/// For all rows together. It is lower than that of the totals, since a false alarm may come from either.
pub const RISK_OF_ROWS: f64 = 0.02;
const RISK_OF_LOOK: f64 = 0.0005;
const FIRST_LOOK: usize = 6;
/// The runs go on until the interval of a change is within either share.
const WIDEST_OF_CHANGE: f64 = 0.3;
const WIDEST_OF_TOTAL: f64 = 0.015;
/// More recorded pairs seldom find a line that these have not.
const ENOUGH_RECORDED: usize = 40;
/// Without `--warmup`, a first pair that takes this share of the time is too dear to throw away.
const DEAR_WARMUP: f64 = 0.1;

#[derive(Clone, Copy, Debug)]
pub struct Cost {
    pub wall_ns: f64,
    pub cpu_ns: f64,
    pub peak_bytes: f64,
}

/// No more runs can be made. The runner knows why.
#[derive(Debug)]
pub struct Stopped;

pub trait Runner {
    /// Runs a command without sampling.
    fn time(&mut self, side: Side) -> Result<Cost, Stopped>;
    /// `None` if the command cannot be recorded.
    fn record(&mut self, side: Side) -> Result<Option<Tally>, Stopped>;
    /// Since the first run began.
    fn spent(&self) -> Duration;
}

#[derive(Clone, Copy, Default)]
pub struct Plan {
    /// Without it, the runs end once the verdict is clear.
    pub pairs: Option<usize>,
    pub max_time: Option<Duration>,
    pub warmup: Option<usize>,
    pub fail_above_percent: Option<f64>,
}

#[derive(Default)]
pub struct Pairs {
    pub timed: Vec<[Cost; 2]>,
    pub recorded: Vec<[Tally; 2]>,
}

/// The pairs of one kind.
struct Series {
    random: fastrand::Rng,
    /// Every second pair reverses the order of the one before, so that neither side goes first more often.
    owed_first: Option<Side>,
    latest: Duration,
    spent: Duration,
}

impl Series {
    fn new(random: fastrand::Rng) -> Self {
        Self { random, owed_first: None, latest: Duration::ZERO, spent: Duration::ZERO }
    }

    fn pair<R: Runner, T>(
        &mut self,
        runner: &mut R,
        run: impl Fn(&mut R, Side) -> Result<Option<T>, Stopped>,
    ) -> Result<Option<[T; 2]>, Stopped> {
        let first = self.owed_first.take().unwrap_or_else(|| {
            let first = self.random.usize(OLD..=NEW);
            self.owed_first = Some(NEW - first);
            first
        });
        let began = runner.spent();
        let Some(earlier) = run(runner, first)? else { return Ok(None) };
        let Some(later) = run(runner, NEW - first)? else { return Ok(None) };
        self.latest = runner.spent() - began;
        self.spent += self.latest;
        Ok(Some(if first == OLD { [earlier, later] } else { [later, earlier] }))
    }
}

impl Pairs {
    /// Returns the pairs that were complete when the runs ended.
    pub fn run(plan: &Plan, runner: &mut impl Runner, seed: u64) -> Self {
        let mut pairs = Self::default();
        // Whatever stopped the runner, the pairs so far stand.
        let _ = pairs.fill(plan, runner, fastrand::Rng::with_seed(seed));
        pairs
    }

    fn fill<R: Runner>(&mut self, plan: &Plan, runner: &mut R, mut random: fastrand::Rng) -> Result<(), Stopped> {
        let (mut timing, mut recording) = (Series::new(random.fork()), Series::new(random.fork()));
        let time = |runner: &mut R, side| runner.time(side).map(Some);
        let fits = |runner: &R, length| plan.max_time.is_none_or(|most| runner.spent() + length <= most);
        for _ in 0..plan.warmup.unwrap_or(1) {
            let pair = timing.pair(runner, time)?;
            if plan.warmup.is_none() && plan.max_time.is_some_and(|most| timing.latest > most.mul_f64(DEAR_WARMUP)) {
                self.timed.extend(pair);
            }
        }
        let least_recorded = plan.pairs.map_or(FIRST_LOOK, |pairs| pairs.min(ENOUGH_RECORDED));
        let (mut next_look, mut can_record) = (FIRST_LOOK, true);
        loop {
            let is_due = self.recorded.len() < self.timed.len()
                && (self.recorded.len() < least_recorded || recording.spent <= timing.spent.mul_f64(1.5));
            if can_record && is_due && fits(runner, recording.latest.max(timing.latest)) {
                let pair = recording.pair(runner, R::record)?;
                can_record = pair.is_some();
                self.recorded.extend(pair);
            }
            if plan.pairs.is_none() && self.timed.len() >= next_look {
                next_look += next_look / 3;
                if self.is_clear(plan, can_record) {
                    return Ok(());
                }
            }
            if plan.pairs == Some(self.timed.len()) || !(self.timed.is_empty() || fits(runner, timing.latest)) {
                return Ok(());
            }
            self.timed.extend(timing.pair(runner, time)?);
        }
    }

    pub fn total(&self, figure: fn(&Cost) -> f64, risk: f64) -> Change {
        Change::of_ratios(&self.timed.iter().map(|pair| pair.each_ref().map(figure)).collect::<Vec<_>>(), risk)
    }

    /// A change that has only just shown itself is likely to be overstated.
    fn is_precise(&self) -> bool {
        let wall = self.total(|cost| cost.wall_ns, RISK_OF_VERDICT);
        let widest = (WIDEST_OF_CHANGE * wall.difference().abs()).max(WIDEST_OF_TOTAL * wall.old);
        wall.bounds.is_some_and(|[low, high]| high - low <= widest)
    }

    fn is_clear(&self, plan: &Plan, can_record: bool) -> bool {
        let wall = self.total(|cost| cost.wall_ns, RISK_OF_LOOK);
        match (plan.fail_above_percent.map(|limit| Gate::of(&wall, limit)), wall.verdict()) {
            (Some(Gate::CannotTell), _) | (None, Verdict::Undecided) => false,
            (None, Verdict::More | Verdict::Less) if !self.is_precise() => false,
            (_, verdict) if verdict.is_change() && can_record && self.recorded.len() < ENOUGH_RECORDED => {
                // The total has proved a change, so this only asks whether the rows have found most of it.
                let rows = rows::of(&self.recorded, RISK_OF_ROWS);
                let changed = rows.iter().filter(|row| row.change.verdict() == verdict);
                let explained: f64 = changed.map(|row| row.change.difference().abs()).sum();
                let whole: f64 = rows.iter().map(|row| row.change.difference()).sum();
                explained > whole.abs() / 2.0
            }
            _ => true,
        }
    }
}
