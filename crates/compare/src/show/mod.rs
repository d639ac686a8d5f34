//! A comparison for people and for scripts. The three forms for people show the same words and cells.

mod json;
mod markdown;
mod page;
mod terminal;

use crate::comparison::word;
use crate::estimate::{Change, Verdict};
use crate::{Comparison, Gate, Row};
use scoville_profile::Unit;
use scoville_report::text::{Printer, amount, count};

const HEADINGS: [&str; 5] = ["old", "new", "change", "95% interval", "verdict"];

/// One row of a table.
struct Cells {
    /// By [`HEADINGS`].
    figures: [String; 5],
    verdict: Verdict,
    place: Option<String>,
    title: String,
    source: Option<String>,
    notes: Vec<String>,
}

impl Cells {
    fn new(change: &Change, unit: Unit, title: &str, signed: impl Fn(f64) -> String) -> Self {
        let interval = change.bounds.map(|[low, high]| format!("{} to {}", signed(low), signed(high)));
        let verdict = change.verdict();
        let figures = [
            amount(change.old, unit),
            amount(change.new, unit),
            signed(change.difference()),
            interval.unwrap_or("unknown".to_owned()),
            word(verdict, unit).to_owned(),
        ];
        Self { figures, verdict, place: None, title: title.to_owned(), source: None, notes: Vec::new() }
    }

    fn of_row(Row { entry, change, notes, .. }: &Row, unit: Unit, printer: &Printer) -> Self {
        let signed = |weight: f64| format!("{}{}", if weight < 0.0 { '-' } else { '+' }, amount(weight.abs(), unit));
        let line = entry.line.map(|line| format!(":{line}")).unwrap_or_default();
        Self {
            place: entry.file.as_deref().map(|file| format!("{}{line}", printer.path(file))),
            source: entry.source.as_ref().map(|text| text.replace('\t', " ")).filter(|text| !text.is_empty()),
            notes: notes.clone(),
            ..Self::new(change, unit, &entry.title, signed)
        }
    }
}

fn percent(change: &Change, difference: f64) -> String {
    format!("{:+.1}%", change.percent_of(difference).unwrap_or_default())
}

impl Comparison {
    fn total_cells(&self) -> Vec<Cells> {
        let cells =
            |(_, title, change, unit)| Cells::new(change, unit, title, |difference| percent(change, difference));
        self.totals().into_iter().map(cells).collect()
    }

    fn changed_cells(&self, printer: &Printer) -> Vec<Cells> {
        let changed = self.rows.iter().filter(|row| row.change.verdict().is_change());
        changed.map(|row| Cells::of_row(row, self.unit_of_rows(), printer)).collect()
    }

    fn headline(&self) -> String {
        let (wall, pairs) = (&self.wall, count(self.pairs as u64, "pair"));
        let ratio = wall.new.max(wall.old) / wall.new.min(wall.old);
        let size = wall.percent_of(wall.difference().abs()).unwrap_or_default();
        match (wall.verdict(), wall.bounds) {
            (Verdict::More, _) if ratio >= 2.0 => format!("Slower: the new command takes {ratio:.2} times as long."),
            (Verdict::More, _) => format!("Slower: the new command takes {size:.1}% more time."),
            (Verdict::Less, _) => {
                format!("Faster: the new command takes {size:.1}% less time, and so is {ratio:.2} times as fast.")
            }
            (Verdict::Same, _) => "The same: the two commands' times are within 2%.".to_owned(),
            (Verdict::Undecided, Some([low, high])) => format!(
                "Undecided: after {pairs} of runs, the change is between {} and {}. More runs would narrow that.",
                percent(wall, low),
                percent(wall, high)
            ),
            (Verdict::Undecided, None) => "Undecided: one pair of runs gives no interval.".to_owned(),
        }
    }

    pub fn gate_sentence(&self) -> Option<String> {
        self.gate.map(|(gate, limit)| match gate {
            Gate::Passed => format!("Passed: it is no more than {limit}% slower."),
            Gate::Failed => format!("Failed: it is more than {limit}% slower."),
            Gate::CannotTell => format!("These runs cannot tell whether it is more than {limit}% slower."),
        })
    }

    /// What stands above the changed rows, or in their place.
    fn about_rows(&self) -> Option<String> {
        let measure = &self.measure.as_ref()?.name;
        let changed = self.rows.iter().filter(|row| row.change.verdict().is_change()).count();
        Some(match (changed, count(self.rows.len() as u64, "row")) {
            (0, rows) => format!("No clear change in the {rows} (measure: {measure})."),
            (_, rows) => format!("{changed} of {rows} changed (measure: {measure}):"),
        })
    }

    fn method(&self) -> String {
        let (timed, recorded) = (count(self.pairs as u64, "pair"), self.recorded_pairs);
        format!("The totals are from {timed} of runs without sampling, and the rows from {recorded} more with it.")
    }
}
