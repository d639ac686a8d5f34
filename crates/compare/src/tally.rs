//! What is kept of one recorded run: the rows of a view, apart from their profile.

use scoville_profile::Unit;
use scoville_report::{Row, Table, View, identity};
use serde_json::{Value, json};

pub(crate) const STALE_SOURCE: &str = "stale-source";

/// What a row is called.
#[derive(Clone, Debug, Default)]
pub struct Entry {
    /// The same in both commands' profiles: for a line its function, and otherwise all that the row is known by.
    pub owner: Vec<String>,
    /// For a line: its text without spaces, or else its number.
    pub line_key: Option<String>,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// Such as the function's name.
    pub title: String,
    pub source: Option<String>,
    pub json: Value,
    pub weight: u64,
}

#[derive(Debug, Default)]
pub struct Tally {
    pub entries: Vec<Entry>,
    /// The least weight that a sample has.
    pub step: u64,
}

impl Tally {
    pub fn of(table: &Table) -> Self {
        let is_stale = table.findings.iter().any(|finding| finding.code == STALE_SOURCE);
        let entry = |row: &Row| {
            let mut owner: Vec<String> = identity::of(row, table.view).into_iter().map(String::from).collect();
            let is_line = matches!(table.view, View::Lines | View::Mine | View::Callers);
            // After an edit in place, the text at a line's number may be another line's.
            let row = if is_stale { &row.without_text() } else { row };
            Entry {
                line_key: owner.pop_if(|_| is_line),
                owner,
                file: row.site.file.map(str::to_owned),
                line: row.site.line,
                title: identity::title(row),
                source: row.site.text.map(str::to_owned),
                json: json!(identity::json(json!({}), row)),
                weight: row.amount.weight,
            }
        };
        let step = match table.measure.unit {
            Unit::Nanoseconds => table.profile.meta.period_ns,
            _ => table.total.amount.weight / table.total.amount.samples.max(1),
        };
        Self { entries: table.rows.iter().filter(|row| row.amount.weight > 0).map(entry).collect(), step }
    }
}
