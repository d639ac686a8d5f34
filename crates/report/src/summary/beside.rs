//! CPU time beside elapsed time, where the two differ.

use crate::{Amount, Extra, Row, Table};
use std::collections::{BTreeMap, BTreeSet};

/// Of the run's length.
const REAL_DIFFERENCE: f64 = 0.05;
/// A row off the critical path is listed if it has so much of the CPU time.
const LEAST_PERCENT: f64 = 5.0;

type Key<'p> = (Option<&'p str>, Option<u32>, Option<&'p str>);

fn key<'p>(row: &Row<'p>) -> Key<'p> {
    match row.extra {
        Extra::Process { main: thread, .. } => (None, Some(thread.pid), None),
        // Several functions may be one row.
        Extra::Mine { .. } if row.site.text.is_some() => (row.site.file, row.site.line, None),
        _ => (row.site.file, row.site.line, row.site.function),
    }
}

/// The CPU time of a table's rows.
pub struct Beside<'p> {
    weights: BTreeMap<Key<'p>, u64>,
    /// The lines that have a row for their work. Another row, for a wait there, has none of their CPU time.
    working: BTreeSet<Key<'p>>,
    pub total: u64,
}

impl<'p> Beside<'p> {
    /// Adds the rows that have only CPU time to the end of `elapsed`.
    pub fn new(elapsed: &mut Table<'p>, cpu: &Table<'p>) -> Self {
        let mut weights = BTreeMap::<Key, u64>::new();
        for row in &cpu.rows {
            weights
                .entry(key(row))
                .and_modify(|sum| *sum = row.amount.weight.saturating_add(*sum))
                .or_insert(row.amount.weight);
        }
        for row in cpu.rows.iter().filter(|row| cpu.total.percent(row.amount.weight) >= LEAST_PERCENT) {
            if elapsed.rows.iter().all(|known| key(known) != key(row)) {
                let mut row = Row { amount: Amount::default(), ..row.clone() };
                if let Extra::Mine { callees, .. } = &mut row.extra {
                    callees.clear();
                }
                elapsed.rows.push(row);
            }
        }
        let working = elapsed.rows.iter().filter(|row| row.waited_for.is_none()).map(key).collect();
        Self { weights, working, total: cpu.total.amount.weight }
    }

    pub fn of(&self, row: &Row<'p>) -> u64 {
        let is_shown_elsewhere = row.waited_for.is_some() && self.working.contains(&key(row));
        self.weights.get(&key(row)).copied().filter(|_| !is_shown_elsewhere).unwrap_or(0)
    }

    pub fn is_notable(&self, row: &Row<'p>) -> bool {
        self.of(row) as f64 * 100.0 >= LEAST_PERCENT * self.total.max(1) as f64
    }

    pub fn differs(&self, elapsed: &Table<'p>) -> bool {
        let is_real = |a: u64, b| a.abs_diff(b) as f64 > REAL_DIFFERENCE * elapsed.total.amount.weight as f64;
        elapsed.rows.iter().any(|row| is_real(row.amount.weight, self.of(row)))
            || is_real(elapsed.total.amount.weight / 2, self.total / 2)
    }
}
