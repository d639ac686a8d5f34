//! Makes the runs that a comparison asks for, and keeps what they show besides their costs.

use super::profiles::Profiles;
use super::stopwatch::{Outcome, Reading, Stopwatches};
use anyhow::{Error, Result, anyhow};
use indicatif::{ProgressBar, ProgressStyle};
use scoville_compare::{Cost, NEW, OLD, Output, Outputs, Plan, Runner, SIDE_NAMES, Side, Stopped, Tally};
use scoville_profile::Finding;
use scoville_report::MeasureName;
use std::ffi::OsString;
use std::time::{Duration, Instant};

/// A run that ends a little after the time is up is worth waiting for.
const LEAST_GRACE: Duration = Duration::from_secs(1);

pub struct Setup {
    pub commands: [Vec<OsString>; 2],
    pub prepare: [Option<Vec<OsString>>; 2],
    pub ignores_failure: bool,
    pub plan: Plan,
    pub measure: Option<MeasureName>,
}

pub enum Halt {
    Interrupted,
    /// A run without sampling was ended.
    Unfinished(Side),
    Failed(Error),
}

/// All but the pairs themselves.
#[derive(Default)]
pub struct Seen {
    pub halt: Option<Halt>,
    pub findings: Vec<Finding>,
    /// Whether only one command failed, and so may have done less.
    pub has_one_failed: bool,
}

pub struct Runs<'p> {
    setup: Setup,
    stopwatches: Stopwatches,
    profiles: &'p mut Profiles,
    bar: ProgressBar,
    began: Instant,
    timed_count: usize,
    longest: Duration,
    outputs: Outputs,
    /// By side: how many runs failed, and how the last did.
    failures: [(u64, String); 2],
    seen: Seen,
}

fn last_errors(reading: &Reading) -> String {
    let lines: Vec<&str> = reading.end_of_errors.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    let last = lines[lines.len().saturating_sub(3)..].join(" / ");
    if last.is_empty() { last } else { format!(" after it printed `{last}`") }
}

impl<'p> Runs<'p> {
    pub fn new(setup: Setup, profiles: &'p mut Profiles) -> Result<Self> {
        let style = ProgressStyle::with_template("{bar:24} {elapsed} {wide_msg}")?;
        Ok(Self {
            setup,
            stopwatches: Stopwatches::new()?,
            profiles,
            bar: ProgressBar::new(1000).with_style(style),
            began: Instant::now(),
            timed_count: 0,
            longest: Duration::ZERO,
            outputs: Outputs::default(),
            failures: Default::default(),
            seen: Seen::default(),
        })
    }

    fn show_progress(&self, activity: &str) {
        let Plan { pairs, max_time, warmup, .. } = self.setup.plan;
        let done = (self.timed_count / 2).saturating_sub(warmup.unwrap_or(1));
        let by_time = max_time.map_or(0.0, |most| self.spent().div_duration_f64(most));
        let by_count = pairs.map_or(0.0, |pairs| done as f64 / pairs as f64);
        self.bar.set_position((1000.0 * by_time.max(by_count)) as u64);
        self.bar.set_message(format!("pair {}, {activity}; Ctrl-C gives the verdict so far", done + 1));
    }

    fn halt(&mut self, halt: Halt) -> Stopped {
        self.seen.halt = Some(halt);
        Stopped
    }

    /// `None` if the time ran out.
    fn execute(&mut self, words: &[OsString], activity: &str) -> Result<Option<Reading>, Stopped> {
        let limit = self.setup.plan.max_time.map(|most| most.saturating_add(LEAST_GRACE.max(self.longest)));
        let deadline = limit.and_then(|limit| self.began.checked_add(limit));
        self.show_progress(activity);
        match self.stopwatches.run(words, deadline, || self.show_progress(activity)) {
            Ok(Outcome::Finished(reading)) => Ok(Some(reading)),
            Ok(Outcome::OutOfTime) => Ok(None),
            Ok(Outcome::Interrupted) => Err(self.halt(Halt::Interrupted)),
            Err(error) => Err(self.halt(Halt::Failed(error))),
        }
    }

    fn prepare(&mut self, side: Side) -> Result<(), Stopped> {
        let Some(words) = self.setup.prepare[side].clone() else { return Ok(()) };
        let reading = self.execute(&words, "preparing")?.ok_or(Stopped)?;
        let Some(failure) = &reading.failure else { return Ok(()) };
        let error = anyhow!(
            "the command of --prepare failed: it {failure}{}; mend it, or end it with `|| true`",
            last_errors(&reading)
        );
        Err(self.halt(Halt::Failed(error)))
    }

    fn check(&mut self, side: Side, reading: &Reading) -> Result<(), Stopped> {
        let Some(failure) = &reading.failure else { return Ok(()) };
        self.failures[side] = (self.failures[side].0 + 1, failure.clone());
        if self.setup.ignores_failure {
            return Ok(());
        }
        let (name, errors) = (SIDE_NAMES[side], last_errors(reading));
        let error = anyhow!("the {name} command failed: it {failure}{errors}; mend it, or give --ignore-failure");
        Err(self.halt(Halt::Failed(error)))
    }

    pub fn finish(mut self) -> Seen {
        self.bar.finish_and_clear();
        for side in [OLD, NEW] {
            if let (count @ 1.., last) = &self.failures[side] {
                let message = format!(
                    "The {} command failed in {count} of its runs: it {last}. Those runs count too.",
                    SIDE_NAMES[side]
                );
                self.seen.findings.push(Finding::new("command-failed", message));
            }
        }
        self.seen.findings.extend(self.outputs.finding());
        Seen { has_one_failed: (self.failures[OLD].0 > 0) != (self.failures[NEW].0 > 0), ..self.seen }
    }
}

impl Runner for Runs<'_> {
    fn time(&mut self, side: Side) -> Result<Cost, Stopped> {
        self.prepare(side)?;
        let reading = self.execute(&self.setup.commands[side].clone(), "timing")?;
        let reading = reading.ok_or_else(|| self.halt(Halt::Unfinished(side)))?;
        self.check(side, &reading)?;
        (self.timed_count, self.longest) = (self.timed_count + 1, self.longest.max(reading.wall));
        self.outputs.add(side, Output { checksum: reading.checksum, start: reading.start_of_output });
        let [wall_ns, cpu_ns] = [reading.wall, reading.cpu].map(|time| time.as_nanos() as f64);
        Ok(Cost { wall_ns, cpu_ns, peak_bytes: reading.peak_bytes as f64 })
    }

    fn record(&mut self, side: Side) -> Result<Option<Tally>, Stopped> {
        self.prepare(side)?;
        let own = std::env::current_exe().map_err(|error| self.halt(Halt::Failed(error.into())))?;
        let path = self.profiles.next_path(side);
        let mut words = vec![own.into(), "run".into(), "--output".into(), path.clone().into()];
        // Nobody reads its table, so that is the cheapest one.
        words.extend(["--until-exit", "--json", "--threads"].map(OsString::from));
        words.extend(self.setup.measure.iter().map(|measure| format!("--measure={measure}").into()));
        words.push("--".into());
        words.extend(self.setup.commands[side].iter().cloned());
        let reading = self.execute(&words, "recording")?.ok_or(Stopped)?;
        let tally = match path.exists() {
            true => self.profiles.add(side),
            false => Err(anyhow!("scoville could not record it{}", last_errors(&reading))),
        };
        match tally {
            Ok(tally) => {
                // Its last lines are scoville's own.
                self.check(side, &Reading { end_of_errors: String::new(), ..reading })?;
                Ok(Some(tally))
            }
            Err(error) => {
                let message = format!("The {} command gave no more rows: {error:#}.", SIDE_NAMES[side]);
                self.seen.findings.push(Finding::new("not-recorded", message));
                Ok(None)
            }
        }
    }

    fn spent(&self) -> Duration {
        self.began.elapsed()
    }
}
