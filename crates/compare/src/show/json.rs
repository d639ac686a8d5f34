//! Scripts depend on these names: see docs/compare.md.

use crate::comparison::word;
use crate::{Comparison, Gate, NEW, OLD, Row};
use scoville_profile::Unit;
use scoville_report::json::{SCHEMA, joined, rounded};
use serde_json::{Map, Value, json};

fn figure(weight: f64, unit: Unit) -> Value {
    if unit == Unit::Nanoseconds { rounded(weight / 1e6).into() } else { (weight.round() as i64).into() }
}

fn row(Row { entry, change, notes, is_whole_function, .. }: &Row, unit: Unit) -> Value {
    let suffix = match unit {
        Unit::Nanoseconds => "ms",
        Unit::Bytes => "bytes",
        Unit::Count => "count",
    };
    let [low, high] = [0, 1].map(|end| change.bounds.map(|bounds| bounds[end]));
    let figures = [("old", Some(change.old)), ("new", Some(change.new)), ("low", low), ("high", high)];
    let figures = figures.map(|(name, weight)| (format!("{name}_{suffix}"), weight.map(|it| figure(it, unit))));
    let rest = json!({"verdict": word(change.verdict(), unit), "whole_function": is_whole_function, "notes": notes});
    [Value::from_iter(figures), rest].into_iter().fold(entry.json.clone(), joined)
}

impl Comparison {
    pub fn json(&self) -> Value {
        let mut totals = Map::new();
        for (name, _, change, unit) in self.totals() {
            let percent = |difference| change.percent_of(difference).map(rounded);
            let [low, high] = [0, 1].map(|end| percent(change.bounds?[end]));
            let total = json!({"old": figure(change.old, unit), "new": figure(change.new, unit),
                "change_percent": percent(change.difference()), "low_percent": low, "high_percent": high,
                "verdict": word(change.verdict(), unit)});
            totals.insert(name.to_owned(), total);
        }
        let gate = self.gate.map(|(gate, _)| match gate {
            Gate::Passed => "passed",
            Gate::Failed => "failed",
            Gate::CannotTell => "undecided",
        });
        json!({"schema": SCHEMA, "commands": {"old": self.commands[OLD], "new": self.commands[NEW]},
               "pairs": self.pairs, "recorded_pairs": self.recorded_pairs, "totals": totals, "gate": gate,
               "measure": self.measure, "rows": self.rows.iter().map(|it| row(it, self.unit_of_rows())).collect::<Value>(),
               "findings": self.findings})
    }
}
