//! A machine with a rival that comes and goes, a little jitter, and a rare long stall.

use scoville_compare::{Cost, Entry, Runner, Side, Stopped, Tally};
use std::time::Duration;

const SLOWDOWN_BY_RIVAL: f64 = 1.6;
const MEAN_STAY_OF_RIVAL_NS: f64 = 4e9;
const PERIOD_NS: f64 = 1e6;

pub fn line(function: &str, number: u32, text: &str, milliseconds: f64) -> Entry {
    Entry {
        owner: vec![function.to_owned()],
        line_key: Some(text.to_owned()),
        line: Some(number),
        title: function.to_owned(),
        source: Some(text.to_owned()),
        weight: (milliseconds * 1e6) as u64,
        ..Entry::default()
    }
}

pub struct Machine {
    programs: [Vec<Entry>; 2],
    random: fastrand::Rng,
    now_ns: f64,
    has_rival: bool,
    rival_until_ns: f64,
    pub cost_of_sampling: [f64; 2],
    pub timed: Vec<Side>,
}

impl Machine {
    pub fn new(programs: [Vec<Entry>; 2], seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(!seed);
        let has_rival = random.bool();
        Self {
            programs,
            random,
            now_ns: 0.0,
            has_rival,
            rival_until_ns: 0.0,
            cost_of_sampling: [1.02; 2],
            timed: Vec::new(),
        }
    }

    fn exponential(&mut self) -> f64 {
        -(1.0 - self.random.f64()).ln()
    }

    /// How long some work takes.
    fn work(&mut self, length_ns: f64) -> f64 {
        let stall = if self.random.f64() < 0.01 { 1.0 + self.exponential() } else { 1.0 };
        let (began_ns, mut left_ns) = (self.now_ns, length_ns * stall * (1.0 + 0.03 * self.exponential()));
        while left_ns > 1.0 {
            if self.now_ns >= self.rival_until_ns {
                (self.has_rival, self.rival_until_ns) =
                    (!self.has_rival, self.now_ns + MEAN_STAY_OF_RIVAL_NS * self.exponential());
            }
            let slowdown = if self.has_rival { SLOWDOWN_BY_RIVAL } else { 1.0 };
            let step_ns = (left_ns * slowdown).min(self.rival_until_ns - self.now_ns);
            (self.now_ns, left_ns) = (self.now_ns + step_ns, left_ns - step_ns / slowdown);
        }
        self.now_ns - began_ns
    }
}

impl Runner for Machine {
    fn time(&mut self, side: Side) -> Result<Cost, Stopped> {
        self.timed.push(side);
        let lengths: Vec<u64> = self.programs[side].iter().map(|line| line.weight).collect();
        let wall_ns = lengths.into_iter().map(|length| self.work(length as f64)).sum();
        Ok(Cost { wall_ns, cpu_ns: wall_ns * (1.0 - 0.01 * self.random.f64()), peak_bytes: 1e6 })
    }

    fn record(&mut self, side: Side) -> Result<Option<Tally>, Stopped> {
        let mut entries = self.programs[side].clone();
        for entry in &mut entries {
            let taken_ns = self.work(entry.weight as f64 * self.cost_of_sampling[side]);
            entry.weight = ((taken_ns / PERIOD_NS + self.random.f64()).floor() * PERIOD_NS) as u64;
        }
        entries.retain(|entry| entry.weight > 0);
        self.work(50e6);
        Ok(Some(Tally { entries, step: PERIOD_NS as u64 }))
    }

    fn spent(&self) -> Duration {
        Duration::from_nanos(self.now_ns as u64)
    }
}
