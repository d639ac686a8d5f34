//! The result of the runs.

use crate::estimate::{Change, Verdict};
use crate::pairs::{RISK_OF_ROWS, RISK_OF_VERDICT};
use crate::tally::STALE_SOURCE;
use crate::{NEW, OLD, Pairs, Row, SIDE_NAMES, causes, rows};
use scoville_profile::{Finding, Unit};
use scoville_report::{Combined, Measure, Query, table};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gate {
    Passed,
    Failed,
    CannotTell,
}

impl Gate {
    pub fn of(wall: &Change, limit_percent: f64) -> Self {
        let limit = wall.old * limit_percent / 100.0;
        match wall.bounds {
            Some([low, _]) if low > limit => Self::Failed,
            Some([_, high]) if high <= limit => Self::Passed,
            _ => Self::CannotTell,
        }
    }
}

pub struct Comparison {
    /// With their secrets masked.
    pub commands: [String; 2],
    pub pairs: usize,
    pub recorded_pairs: usize,
    pub wall: Change,
    pub cpu: Change,
    pub peak: Change,
    /// With its limit in percent.
    pub gate: Option<(Gate, f64)>,
    /// That of the rows.
    pub measure: Option<Measure>,
    pub rows: Vec<Row>,
    pub findings: Vec<Finding>,
}

impl Comparison {
    pub fn new(commands: [String; 2], pairs: &Pairs, fail_above_percent: Option<f64>) -> Self {
        let wall = pairs.total(|cost| cost.wall_ns, RISK_OF_VERDICT);
        Self {
            commands,
            pairs: pairs.timed.len(),
            recorded_pairs: pairs.recorded.len(),
            wall,
            cpu: pairs.total(|cost| cost.cpu_ns, RISK_OF_VERDICT),
            peak: pairs.total(|cost| cost.peak_bytes, RISK_OF_VERDICT),
            gate: fail_above_percent.map(|limit| (Gate::of(&wall, limit), limit)),
            measure: None,
            rows: rows::of(&pairs.recorded, RISK_OF_ROWS),
            findings: Vec::new(),
        }
    }

    /// For when the runs that count may be quicker than the new command really is.
    pub fn doubt_a_pass(&mut self) {
        if let Some((gate @ Gate::Passed, _)) = &mut self.gate {
            *gate = Gate::CannotTell;
        }
    }

    /// Adds what only the sums of each side's profiles show: the causes, and the findings of the recordings.
    pub fn add_profiles(&mut self, sums: &[Combined; 2], query: &Query) {
        self.rows.truncate(query.limit.unwrap_or(usize::MAX));
        let profiles = sums.each_ref().map(|sum| &sum.profile);
        // A filter that matches on one side only would make all its rows come or go.
        let (side, error) = match profiles.map(|profile| table(profile, query)) {
            [Ok(old), Ok(new)] => {
                self.add_findings([&old.findings, &new.findings]);
                self.measure = Some(new.measure);
                return causes::add_to(&mut self.rows, profiles, query);
            }
            [Err(error), _] => (OLD, error),
            [_, Err(error)] => (NEW, error),
        };
        self.rows.clear();
        let message = format!("There are no rows, since in the {} command {error}.", SIDE_NAMES[side]);
        self.findings.push(Finding::new("no-rows", message));
    }

    fn add_findings(&mut self, sides: [&[Finding]; 2]) {
        let sided = |side: usize, message: &str| format!("In the {} command: {message}", SIDE_NAMES[side]);
        for mut finding in scoville_report::findings::of_both(sides, sided) {
            if finding.code == STALE_SOURCE {
                finding.fix = Some("Build each version from sources in a folder of its own.".to_owned());
            }
            if self.findings.iter().all(|known| (&known.code, &known.module) != (&finding.code, &finding.module)) {
                self.findings.push(finding);
            }
        }
    }

    pub(crate) fn totals(&self) -> [(&'static str, &'static str, &Change, Unit); 3] {
        [
            ("wall", "wall time", &self.wall, Unit::Nanoseconds),
            ("cpu", "CPU time", &self.cpu, Unit::Nanoseconds),
            ("peak", "peak of a process", &self.peak, Unit::Bytes),
        ]
    }

    pub(crate) fn unit_of_rows(&self) -> Unit {
        self.measure.as_ref().map_or(Unit::Nanoseconds, |measure| measure.unit)
    }
}

pub fn word(verdict: Verdict, unit: Unit) -> &'static str {
    match (verdict, unit) {
        (Verdict::More, Unit::Nanoseconds) => "slower",
        (Verdict::Less, Unit::Nanoseconds) => "faster",
        (Verdict::More, _) => "more",
        (Verdict::Less, _) => "less",
        (Verdict::Same, _) => "same",
        (Verdict::Undecided, _) => "undecided",
    }
}
