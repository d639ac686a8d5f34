//! What changed between two profiles, and whether chance explains it.

use crate::json::{SCHEMA, rounded};
use crate::text::{FAINT, HEADING, HOT, Printer, paint};
use crate::{Amount, Extra, Measure, MeasureName, Query, QueryError, Row, Table, View, processes, table};
use anstyle::AnsiColor;
use rustc_hash::FxHashMap;
use scoville_profile::{Finding, Profile, SampleType, Unit};
use serde_json::{Value, json};
use std::fmt::Write;

/// A change within this many standard errors is noise. Three, since a table tests many rows at once.
const STANDARD_ERRORS: f64 = 3.0;
/// Allocations at least this large are taken as counted, not sampled.
const COARSEST_HEAP_SAMPLE: f64 = 262_144.0;

#[derive(Clone, Copy, Default)]
pub struct Change {
    pub old: Amount,
    pub new: Amount,
    variance: f64,
}

impl Change {
    fn add(&mut self, is_new: bool, amount: Amount, table: &Table) {
        if is_new { &mut self.new } else { &mut self.old }.add(amount);
        // Samples arrive by chance, so the variance of their sum is that sum times the weight of one.
        let (weight, period) = (amount.weight as f64, table.profile.meta.period_ns as f64);
        let each = weight / amount.samples.max(1) as f64;
        self.variance += weight
            * match (&table.measure.name, table.measure.unit) {
                (_, Unit::Bytes) => each.min(COARSEST_HEAP_SAMPLE),
                (MeasureName::Cpu, _) if amount.samples > 0 => each.max(period),
                (MeasureName::Event(_), _) => each,
                _ => period,
            };
    }

    fn difference(&self) -> f64 {
        self.new.weight as f64 - self.old.weight as f64
    }

    /// `None` for what the old profile lacks.
    pub fn percent(&self) -> Option<f64> {
        (self.old.weight > 0).then(|| self.difference() * 100.0 / self.old.weight as f64)
    }

    pub fn is_real(&self) -> bool {
        self.difference().abs() > STANDARD_ERRORS * self.variance.sqrt()
    }

    pub fn grew_more_than(&self, percent: f64) -> bool {
        self.is_real() && self.difference() > 0.0 && self.percent().is_none_or(|growth| growth > percent)
    }

    fn verdict(&self, measure: &Measure) -> &'static str {
        match (self.is_real(), self.difference() > 0.0, measure.unit != Unit::Nanoseconds) {
            (false, ..) => "noise",
            (true, true, false) => "slower",
            (true, false, false) => "faster",
            (true, true, true) => "more",
            (true, false, true) => "less",
        }
    }
}

/// A generated name without the hashes and the addresses that differ from run to run.
fn stable(name: &str) -> String {
    const SHORTEST_HASH: usize = 12;
    let is_numeric = |c: char| c.is_ascii_digit() || c == '_';
    let (mut kept, mut rest) = (String::new(), name);
    while let Some(first) = rest.chars().next() {
        let hash = rest.strip_prefix("__").map(|digits| digits.trim_start_matches(is_numeric));
        let address = rest.strip_prefix("0x").map(|digits| digits.trim_start_matches(|c: char| c.is_ascii_hexdigit()));
        match hash.or(address).filter(|after| rest.len() - after.len() >= SHORTEST_HASH) {
            Some(after) => rest = after,
            None => {
                kept.push(first);
                rest = &rest[first.len_utf8()..];
            }
        }
    }
    kept
}

/// What a row is known by in both profiles. No path or address is part of it, and a line number only for want of text.
fn identity(row: &Row, view: View) -> Vec<String> {
    let site = &row.site;
    let function = stable(site.function.or(site.module.as_deref()).unwrap_or_default());
    match &row.extra {
        Extra::Phase { name, .. } | Extra::Span { name, .. } => vec![(*name).to_owned()],
        Extra::Thread(thread) => vec![thread.name.clone()],
        Extra::Process { main: thread, .. } => {
            let file = processes::files(thread).into_iter().find(|file| !file.starts_with("/tmp/"));
            vec![thread.process_name.clone(), file.unwrap_or_default().to_owned()]
        }
        Extra::Stack { frames, .. } => frames.iter().map(|frame| stable(frame.function.unwrap_or_default())).collect(),
        Extra::Address { instruction: Some(instruction), .. } => vec![function, (*instruction).to_owned()],
        _ if matches!(view, View::Procedures | View::Regions | View::Modules | View::Tasks | View::Compiled) => {
            vec![function]
        }
        _ => {
            let text = site.text.map(|text| text.split_whitespace().collect());
            vec![function, text.or(site.line.map(|line| line.to_string())).unwrap_or_default()]
        }
    }
}

pub struct Diff<'p> {
    view: View,
    measure: Measure,
    pub total: Change,
    /// Real changes first, then by size. Each row is as the new profile has it, if it does.
    rows: Vec<(Row<'p>, Change)>,
    hidden_rows: usize,
    pub findings: Vec<Finding>,
}

impl<'p> Diff<'p> {
    pub fn new(old: &'p Profile, new: &'p Profile, query: &Query) -> Result<Self, QueryError> {
        let measure = Measure::of(new, query.measure.as_ref())?;
        let unlimited = Query { measure: Some(measure.name.clone()), limit: None, ..query.clone() };
        let (mut total, mut findings) = (Change::default(), Vec::new());
        let (mut rows, mut places) = (Vec::<(Row, Change)>::new(), FxHashMap::default());
        for (is_new, profile, side) in [(true, new, "New"), (false, old, "Old")] {
            let table = table(profile, &unlimited)?;
            total.add(is_new, table.total.amount, &table);
            for row in table.rows.iter().filter(|row| row.amount.weight > 0) {
                let place = *places.entry(identity(row, query.view)).or_insert_with(|| {
                    rows.push((row.clone(), Change::default()));
                    rows.len() - 1
                });
                rows[place].1.add(is_new, row.amount, &table);
            }
            let sided =
                |finding: Finding| Finding { message: format!("{side} profile: {}", finding.message), ..finding };
            findings.extend(table.findings.into_iter().map(sided));
        }
        if old.meta.sampler != new.meta.sampler {
            let message = format!(
                "The old profile is from the {} sampler and the new from {}, which name the kernel's time differently.",
                old.meta.sampler, new.meta.sampler
            );
            findings.push(
                Finding::new("different-samplers", message).with_fix("Compare with --mine, or record both alike."),
            );
        }
        let is_counted =
            matches!(measure.types[..], [SampleType::Allocated | SampleType::AtPeak | SampleType::NeverFreed]);
        if is_counted && query.filter.is_empty() {
            // Only the stacks of allocations are sampled. Their total is counted.
            total.variance = 0.0;
        }
        rows.sort_by_key(|(_, change)| {
            std::cmp::Reverse((change.is_real(), change.new.weight.abs_diff(change.old.weight)))
        });
        let hidden_rows = rows.len().saturating_sub(query.limit.unwrap_or(usize::MAX));
        rows.truncate(rows.len() - hidden_rows);
        Ok(Self { view: query.view, measure, total, rows, hidden_rows, findings })
    }

    fn figures(&self, change: &Change) -> String {
        let [old, new] = [change.old, change.new].map(|side| self.measure.amount(side.weight));
        let sign = if change.difference() < 0.0 { '-' } else { '+' };
        let difference = format!("{sign}{}", self.measure.amount(change.new.weight.abs_diff(change.old.weight)));
        let percent = change.percent().map_or("new".to_owned(), |percent| format!("{percent:+.1}%"));
        let style = match (change.is_real(), sign) {
            (false, _) => FAINT,
            (true, '+') => HOT,
            (true, _) => AnsiColor::Blue.on_default().bold(),
        };
        format!(
            "{old:>10} {new:>10} {}",
            paint(style, &format!("{difference:>11} {percent:>9}  {:7}", change.verdict(&self.measure)))
        )
    }

    pub fn text(&self, printer: &Printer) -> String {
        let mut out = paint(HEADING, "       old        new      change   percent  verdict  what") + "\n";
        for (row, change) in &self.rows {
            let callers = match &row.extra {
                Extra::Stack { frames, .. } => {
                    frames.iter().rev().skip(1).take(8).filter_map(|frame| frame.function).collect()
                }
                _ => Vec::new(),
            };
            let callers: String = callers.into_iter().map(|caller| paint(FAINT, &format!(" < {caller}"))).collect();
            let _ = writeln!(out, "{}  {}{callers}", self.figures(change), printer.what(row, &self.measure));
        }
        if self.hidden_rows > 0 {
            let _ = writeln!(out, "{}", paint(FAINT, &format!("{:>10} more (-n 0 shows all)", self.hidden_rows)));
        }
        let _ = writeln!(out, "{}  {}", self.figures(&self.total), paint(HEADING, "total"));
        out + &crate::text::findings(&self.findings)
    }

    pub fn json(&self) -> Value {
        let change = |change: &Change| {
            let [old, new] = [change.old, change.new].map(|side| crate::json::amount(side, &self.measure));
            json!({"old": old, "new": new, "change_percent": change.percent().map(rounded),
                   "significant": change.is_real(), "verdict": change.verdict(&self.measure)})
        };
        let row = |(row, figures): &(Row, Change)| {
            let extra = match &row.extra {
                Extra::Phase { name, .. } => json!({"phase": name}),
                Extra::Span { name, .. } => json!({"span": name}),
                Extra::Thread(thread) => json!({"thread": thread.name}),
                Extra::Process { main: thread, .. } => {
                    json!({"process": thread.process_name, "command": processes::command(thread)})
                }
                Extra::Stack { frames, .. } => {
                    json!({"frames": frames.iter().map(crate::json::site).collect::<Value>()})
                }
                Extra::Address { instruction, .. } => json!({"instruction": instruction}),
                _ => json!({}),
            };
            [crate::json::site(&row.site), json!({"source": row.site.text}), extra]
                .into_iter()
                .fold(change(figures), crate::json::joined)
        };
        json!({"schema": SCHEMA, "view": self.view, "measure": self.measure, "total": change(&self.total),
               "rows": self.rows.iter().map(row).collect::<Value>(), "findings": self.findings})
    }
}

#[cfg(test)]
mod tests {
    use super::stable;

    #[test]
    fn only_a_long_hash_or_address_leaves_a_name() {
        assert_eq!(stable("_page_html_erb___4404279306186931446_1140"), stable("_page_html_erb__90210279306186931_80"));
        assert_eq!(stable("#<Class:0x00007f3a9c0b1e28>#render"), "#<Class:>#render");
        for name in ["libz.so+0x1a2b30", "step__2", "power<1000000000000>"] {
            assert_eq!(stable(name), name);
        }
    }
}
