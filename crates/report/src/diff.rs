//! What changed between two profiles, and whether the chance of sampling explains it.

use crate::json::{Each, SCHEMA, With, rounded};
use crate::text::{self, COOL, FAINT, HEADING, HOT, Printer, paint};
use crate::{Amount, Extra, Measure, MeasureName, Query, QueryError, Row, Table, View, identity, table};
use rustc_hash::{FxHashMap, FxHashSet};
use scoville_profile::text::file_name;
use scoville_profile::{Finding, Profile, SampleType, SourceFile, Unit};
use serde_json::{Value, json};
use std::fmt::Write;

/// A change within this many standard errors is noise. Three, since a table tests many rows at once.
const STANDARD_ERRORS: f64 = 3.0;
/// Allocations at least this large are taken as counted, not sampled.
const COARSEST_HEAP_SAMPLE: f64 = 262_144.0;
/// A row with this share of the old total shows which way a run went.
const LARGE_SHARE: f64 = 0.05;
/// The width of the columns before `what`.
const MARGIN: usize = 54;
const USE_COMPARE: &str = "Run `scoville compare 'OLD COMMAND' 'NEW COMMAND'`, which repeats both and judges that too.";

/// What each side's weights are divided by.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Scale {
    Nothing,
    /// Its count of this span.
    Per(String),
    /// Its total.
    Shares,
}

impl Scale {
    fn factor(&self, whole: &Table, query: &Query) -> Result<f64, QueryError> {
        let name = match self {
            Self::Nothing => return Ok(1.0),
            Self::Shares => return Ok(100.0 / whole.total.amount.weight.max(1) as f64),
            Self::Per(name) => name,
        };
        let spans = table(whole.profile, &Query { view: View::Spans, is_own_only: false, ..query.clone() })?;
        let count = spans.rows.iter().find_map(|row| match row.extra {
            Extra::Span { name: found, lengths, .. } if found == name && lengths.count > 0 => Some(lengths.count),
            _ => None,
        });
        let no_match = || QueryError::NoMatch { what: "span", given: name.clone(), listed_by: "--spans" };
        Ok(1.0 / count.ok_or_else(no_match)? as f64)
    }
}

/// One side of a change, scaled.
#[derive(Clone, Copy, Default)]
struct Estimate {
    weight: f64,
    variance: f64,
    samples: u64,
}

impl Estimate {
    fn add(&mut self, amount: Amount, factor: f64, table: &Table) {
        // Samples arrive by chance, so the variance of their sum is that sum times the weight of one.
        let (weight, period) = (amount.weight as f64, table.profile.meta.period_ns as f64);
        let each = weight / amount.samples.max(1) as f64;
        let one = match (&table.measure.name, table.measure.unit) {
            (_, Unit::Bytes) => each.min(COARSEST_HEAP_SAMPLE),
            (MeasureName::Cpu, _) if amount.samples > 0 => each.max(period),
            (MeasureName::Event(_), _) => each,
            _ => period,
        };
        self.weight += weight * factor;
        self.variance += weight * one * factor * factor;
        self.samples = self.samples.saturating_add(amount.samples);
    }
}

#[derive(Clone, Copy, Default)]
pub struct Change {
    old: Estimate,
    new: Estimate,
}

impl Change {
    fn side(&mut self, is_new: bool) -> &mut Estimate {
        if is_new { &mut self.new } else { &mut self.old }
    }

    fn difference(&self) -> f64 {
        self.new.weight - self.old.weight
    }

    /// A smaller change is noise.
    fn resolution(&self) -> f64 {
        STANDARD_ERRORS * (self.old.variance + self.new.variance).sqrt()
    }

    /// `None` for what the old profile lacks.
    fn percent_of(&self, weight: f64) -> Option<f64> {
        (self.old.weight > 0.0).then(|| weight * 100.0 / self.old.weight)
    }

    pub fn percent(&self) -> Option<f64> {
        self.percent_of(self.difference())
    }

    fn is_real(&self) -> bool {
        self.difference().abs() > self.resolution()
    }

    pub fn grew_more_than(&self, percent: f64) -> bool {
        self.is_real() && self.difference() > 0.0 && self.percent().is_none_or(|growth| growth > percent)
    }

    /// Whether it went the way of the total, by about as much.
    fn moves_with(&self, total: &Self) -> bool {
        let expected = self.old.weight * total.difference() / total.old.weight;
        (self.difference() - expected).abs() <= 0.5 * expected.abs()
    }
}

pub struct Diff<'p> {
    view: View,
    measure: Measure,
    scale: Scale,
    pub total: Change,
    /// Real changes first, then by size. Each row is as the new profile has it, if it does.
    rows: Vec<(Row<'p>, Change)>,
    hidden_rows: usize,
    pub findings: Vec<Finding>,
}

impl<'p> Diff<'p> {
    pub fn new(old: &'p Profile, new: &'p Profile, query: &Query, scale: Scale) -> Result<Self, QueryError> {
        let measure = Measure::of(new, query.measure.as_ref())?;
        let unlimited = Query { measure: Some(measure.name.clone()), limit: None, ..query.clone() };
        let (mut total, mut of_sides) = (Change::default(), [Vec::new(), Vec::new()]);
        let (mut rows, mut places) = (Vec::<(Row, Change)>::new(), FxHashMap::default());
        let tables = [(true, table(new, &unlimited)?), (false, table(old, &unlimited)?)];
        // Where one side has no text of a file, only the numbers of its lines can be matched.
        let has_no_text = |file: &&SourceFile| file.lines.is_empty();
        let without_text: FxHashSet<_> = [old, new]
            .iter()
            .flat_map(|it| &it.names.files)
            .filter(has_no_text)
            .map(|file| file_name(&file.path))
            .collect();
        let lacks_text = |file| without_text.contains(file_name(file));
        let identity = |row: &Row<'p>| match row.site.text.and(row.site.file).is_some_and(lacks_text) {
            true => identity::of(&row.without_text(), query.view),
            false => identity::of(row, query.view),
        };
        for (is_new, mut table) in tables {
            let factor = scale.factor(&table, &unlimited)?;
            total.side(is_new).add(table.total.amount, factor, &table);
            for row in std::mem::take(&mut table.rows).into_iter().filter(|row| row.amount.weight > 0) {
                let amount = row.amount;
                let place = *places.entry(identity(&row)).or_insert_with(|| {
                    rows.push((row, Change::default()));
                    rows.len() - 1
                });
                rows[place].1.side(is_new).add(amount, factor, &table);
            }
            of_sides[usize::from(is_new)] = table.findings;
        }
        let sided = |side: usize, message: &str| format!("{} profile: {message}", ["Old", "New"][side]);
        let mut findings = crate::findings::of_both([&of_sides[0], &of_sides[1]], sided);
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
        if is_counted && query.filter.is_empty() && scale != Scale::Shares {
            // Only the stacks of allocations are sampled. Their total is counted.
            (total.old.variance, total.new.variance) = (0.0, 0.0);
        }
        rows.sort_by(|(_, a), (_, b)| {
            b.is_real().cmp(&a.is_real()).then(b.difference().abs().total_cmp(&a.difference().abs()))
        });
        let mut diff = Self { view: query.view, measure, scale, total, rows, hidden_rows: 0, findings };
        diff.findings.extend(diff.doubt());
        diff.hidden_rows = diff.rows.len().saturating_sub(query.limit.unwrap_or(usize::MAX));
        diff.rows.truncate(diff.rows.len() - diff.hidden_rows);
        Ok(diff)
    }

    /// A pattern in the rows that no edit is needed to explain.
    fn doubt(&self) -> Option<Finding> {
        if self.measure.unit != Unit::Nanoseconds || self.scale == Scale::Shares {
            return None;
        }
        let changes = || self.rows.iter().map(|(_, change)| change);
        let large: Vec<_> = changes().filter(|it| it.old.weight >= LARGE_SHARE * self.total.old.weight).collect();
        let is_together = large.len() >= 2 && large.iter().all(|change| change.moves_with(&self.total));
        let percent = self.total.percent()?;
        if is_together && (self.total.is_real() || percent.abs() >= 100.0 * LARGE_SHARE) {
            let message = format!(
                "All large rows moved together, by about {percent:+.0}%. The machine may be the cause, and not the program."
            );
            return Some(Finding::new("rows-move-together", message).with_fix(USE_COMPARE));
        }
        let has_moved = |sign: f64| {
            changes().any(|it| it.is_real() && sign * it.difference() >= LARGE_SHARE * self.total.old.weight)
        };
        let message = "Rows grew as much as others shrank. If the program runs for a fixed time, a row grows when the rest gets faster.";
        let finding = Finding::new("same-total", message)
            .with_fix("Mark each repeat with a span and give --per SPAN, or give --shares.");
        (self.scale == Scale::Nothing && !self.total.is_real() && has_moved(1.0) && has_moved(-1.0)).then_some(finding)
    }

    /// Adds a finding if a growth of so many percent could pass as noise.
    pub fn check_resolution(&mut self, limit_percent: f64) {
        let resolution = self.total.percent_of(self.total.resolution()).unwrap_or(0.0);
        if resolution > limit_percent && !self.total.is_real() {
            let message = format!(
                "These profiles are too short to enforce {limit_percent}%: they resolve only a change above {resolution:.1}%."
            );
            self.findings.push(
                Finding::new("below-resolution", message)
                    .with_fix("Use `scoville compare --fail-above`, which runs until it can tell."),
            );
        }
    }

    fn verdict(&self, change: &Change) -> &'static str {
        let is_time = self.measure.unit == Unit::Nanoseconds && self.scale != Scale::Shares;
        match (change.is_real(), change.difference() > 0.0, is_time) {
            (false, ..) => "noise",
            (true, true, true) => "slower",
            (true, false, true) => "faster",
            (true, true, false) => "more",
            (true, false, false) => "less",
        }
    }

    fn amount(&self, weight: f64) -> String {
        match self.scale {
            Scale::Nothing => self.measure.amount(weight as u64),
            Scale::Per(_) => text::amount(weight, self.measure.unit),
            Scale::Shares => format!("{weight:.1}%"),
        }
    }

    fn figures(&self, change: &Change) -> String {
        let [old, new] = [change.old, change.new].map(|side| self.amount(side.weight));
        let size = self.amount(change.difference().abs());
        let sign = if change.difference() < 0.0 && size != self.amount(0.0) { '-' } else { '+' };
        let percent = change.percent().map_or("new".to_owned(), |percent| format!("{sign}{:.1}%", percent.abs()));
        let style = match (change.is_real(), sign) {
            (false, _) => FAINT,
            (true, '+') => HOT,
            (true, _) => COOL,
        };
        let difference = format!("{sign}{size}");
        format!(
            "{old:>10} {new:>10} {}",
            paint(style, &format!("{difference:>11} {percent:>9}  {:7}", self.verdict(change)))
        )
    }

    /// What the figures are, and how small a change they can show.
    fn footer(&self, columns: usize) -> String {
        let scale = match &self.scale {
            Scale::Nothing => String::new(),
            Scale::Per(span) => format!("The figures are for one `{span}`. "),
            Scale::Shares => "The figures are shares of each side's total. ".to_owned(),
        };
        let resolution = match self.total.percent_of(self.total.resolution()) {
            Some(percent) if percent > 0.0 => format!(
                "These profiles resolve a change of {percent:.1}% in the total, and only larger ones in a row. `noise` may hide a smaller one."
            ),
            _ => "`noise` may hide a change that is too small for a row's samples to resolve.".to_owned(),
        };
        let lines = crate::fit::paragraph(&(scale + &resolution), columns.min(100), "");
        lines.iter().map(|line| paint(FAINT, line) + "\n").collect()
    }

    pub fn text(&self, printer: &Printer) -> String {
        let mut out = paint(HEADING, "       old        new      change   percent  verdict  what") + "\n";
        for (row, change) in &self.rows {
            let what = printer.row(MARGIN, printer.what_with_callers(row, &self.measure));
            let _ = writeln!(out, "{}  {what}", self.figures(change));
        }
        if self.hidden_rows > 0 {
            let _ = writeln!(out, "{}", paint(FAINT, &format!("{:>10} more (-n 0 shows all)", self.hidden_rows)));
        }
        let _ = writeln!(out, "{}  {}", self.figures(&self.total), paint(HEADING, "total"));
        out + &self.footer(printer.columns) + &printer.findings(&self.findings)
    }

    fn side_json(&self, side: Estimate) -> Value {
        let mut object =
            crate::json::amount(Amount { weight: side.weight as u64, samples: side.samples }, &self.measure);
        match (&self.scale, self.measure.unit) {
            (Scale::Nothing, _) => {}
            (Scale::Per(_), Unit::Nanoseconds) => object["time_ms"] = (side.weight / 1e6).into(),
            (Scale::Per(_), Unit::Bytes) => object["bytes"] = side.weight.into(),
            (Scale::Per(_), Unit::Count) => object["count"] = side.weight.into(),
            (Scale::Shares, _) => {
                object =
                    json!({"samples": side.samples, "time_ms": null, "bytes": null, "percent": rounded(side.weight)})
            }
        }
        object
    }

    pub fn json(&self) -> impl serde::Serialize {
        let change = |change: &Change| {
            json!({"old": self.side_json(change.old), "new": self.side_json(change.new),
                   "change_percent": change.percent().map(rounded),
                   "resolution_percent": change.percent_of(change.resolution()).map(rounded),
                   "significant": change.is_real(), "verdict": self.verdict(change)})
        };
        let object = json!({"schema": SCHEMA, "view": self.view, "measure": self.measure, "total": change(&self.total),
                            "findings": self.findings});
        With(object, "rows", Some(Each(move || self.rows.iter().map(move |(row, it)| identity::json(change(it), row)))))
    }
}
