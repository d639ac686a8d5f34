//! The result of the runs.

use crate::estimate::{Change, Verdict};
use crate::pairs::{RISK_OF_ROWS, RISK_OF_VERDICT};
use crate::{Pairs, Row, SIDE_NAMES, causes, rows};
use scoville_profile::{Finding, Unit};
use scoville_report::{Combined, Measure, Query, QueryError, table};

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

    /// Adds what only the sums of each side's profiles show: the causes, and the findings of the recordings.
    pub fn add_profiles(&mut self, sums: &[Combined; 2], query: &Query) -> Result<(), QueryError> {
        self.rows.truncate(query.limit.unwrap_or(usize::MAX));
        let [old, new] = sums.each_ref().map(|sum| table(&sum.profile, query));
        // A filter may match on one side only.
        let tables = match (old, new) {
            (Err(error), Err(_)) => return Err(error),
            (old, new) => [old.ok(), new.ok()],
        };
        for (table, side) in tables.iter().zip(SIDE_NAMES).filter_map(|(table, side)| Some((table.as_ref()?, side))) {
            self.measure = Some(table.measure.clone());
            for finding in &table.findings {
                let is_alike = |other: &Finding| other.code == finding.code && other.module == finding.module;
                if !self.findings.iter().any(is_alike) {
                    let is_of_both = tables.iter().flatten().all(|table| table.findings.iter().any(is_alike));
                    let message = format!("In the {side} command: {}", finding.message);
                    self.findings.push(if is_of_both {
                        finding.clone()
                    } else {
                        Finding { message, ..finding.clone() }
                    });
                }
            }
        }
        if tables.iter().all(Option::is_some) {
            causes::add_to(&mut self.rows, sums.each_ref().map(|sum| &sum.profile), query)?;
        }
        Ok(())
    }

    pub(crate) fn totals(&self) -> [(&'static str, &'static str, &Change, Unit); 3] {
        [
            ("wall", "wall time", &self.wall, Unit::Nanoseconds),
            ("cpu", "CPU time", &self.cpu, Unit::Nanoseconds),
            ("peak", "peak memory of one process", &self.peak, Unit::Bytes),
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
