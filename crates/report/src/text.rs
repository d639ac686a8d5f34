//! A table as text. It always carries colour codes; the output stream strips them where they are unwanted.

use crate::layout::{self, Part};
use crate::{Extra, Measure, Row, Site, Table, View, fit, identity, processes, recursion};
use anstyle::{AnsiColor, Style};
use scoville_profile::Unit;
use scoville_profile::text::printable;
use std::fmt::Write;

pub use scoville_profile::text::bytes;

pub const HEADING: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();
pub const LOCATION: Style = AnsiColor::Cyan.on_default();
pub const HOT: Style = AnsiColor::Red.on_default().bold();
pub const WARM: Style = AnsiColor::Yellow.on_default();
pub const COOL: Style = AnsiColor::Blue.on_default().bold();

const LONGEST_NAME: usize = 120;
const LONGEST_CALLEE: usize = 60;
const MOST_PARTS: usize = 12;
const LONGEST_COMMAND: usize = 100;
/// The width of the columns before `what`.
const MARGIN: usize = 32;
const TOTAL_COLUMN: usize = 9;

pub fn paint(style: Style, text: &str) -> String {
    format!("{style}{}{style:#}", printable(text))
}

/// The style for a share of the total.
pub(crate) fn heat(percent: f64) -> Style {
    match percent {
        20.0.. => HOT,
        5.0.. => WARM,
        _ => Style::new(),
    }
}

pub fn duration(nanoseconds: u64) -> String {
    match nanoseconds as f64 / 1e6 {
        milliseconds @ ..1000.0 => format!("{milliseconds:.1} ms"),
        milliseconds => format!("{:.2} s", milliseconds / 1000.0),
    }
}

/// A mean, which may be far smaller than one sample.
pub fn amount(weight: f64, unit: Unit) -> String {
    match (unit, weight) {
        (Unit::Nanoseconds, 0.0 | 1e6..) => duration(weight as u64),
        (Unit::Nanoseconds, 1e3..) => format!("{:.1} us", weight / 1e3),
        (Unit::Nanoseconds, _) => format!("{weight:.1} ns"),
        (Unit::Bytes, _) => bytes(weight.round() as u64),
        (Unit::Count, _) => crate::json::rounded(weight).to_string(),
    }
}

/// Cuts the middle, since the ends of a command or a thread's name say the most.
pub fn shortened(text: &str, longest: usize) -> String {
    let length = text.chars().count();
    if length <= longest {
        return text.to_owned();
    }
    let kept = longest.saturating_sub(1) / 2;
    text.chars().take(kept).chain(['…']).chain(text.chars().skip(length - kept)).collect()
}

/// Writes tables for a reader who stands in one folder.
pub struct Printer<'a> {
    /// Paths under it are shown relative to it.
    pub folder: &'a str,
    /// `usize::MAX` where the text goes to no terminal.
    pub columns: usize,
}

impl Printer<'_> {
    pub fn path<'p>(&self, path: &'p str) -> &'p str {
        path.strip_prefix(self.folder)
            .and_then(|rest| rest.strip_prefix(['/', '\\']))
            .filter(|_| !self.folder.is_empty())
            .unwrap_or(path)
    }

    /// The rest of a line that has so many columns before it.
    pub fn row(&self, margin: usize, parts: Vec<Part>) -> String {
        layout::row(parts, margin, self.columns)
    }

    /// The same for plain text.
    pub fn cut(&self, margin: usize, text: &str) -> String {
        fit::start(&printable(text), self.columns.saturating_sub(margin))
    }

    /// Whole lines.
    pub fn prose(&self, style: Style, text: &str) -> String {
        fit::paragraph(&printable(text), self.columns, "  ").iter().map(|line| paint(style, line) + "\n").collect()
    }

    /// The heading and the rows.
    pub fn rows(&self, table: &Table) -> String {
        let mut out = String::new();
        if table.rows.is_empty() {
            return out;
        }
        let weight_column = table.measure.heading();
        let has_total = matches!(table.view, View::Procedures | View::Regions);
        let (total_column, margin) = if has_total { ("   total ", MARGIN + TOTAL_COLUMN) } else { ("", MARGIN) };
        let heading = format!(" samples {weight_column:>11}   percent{total_column}  what");
        let _ = writeln!(out, "{}", paint(HEADING, &self.cut(0, &heading)));
        for row in &table.rows {
            let percent = table.total.percent(row.amount.weight);
            let heat = heat(percent);
            let weight = match table.measure.unit {
                Unit::Nanoseconds => format!("{:.1}ms", row.amount.weight as f64 / 1e6),
                _ => table.measure.amount(row.amount.weight),
            };
            let _ = write!(out, "{:>8} {weight:>11} {heat}{percent:>7.1}%{heat:#}", row.amount.samples);
            if let Extra::Total(total) = row.extra {
                let _ = write!(out, " {:>7.1}%", table.total.percent(total));
            }
            let mut parts = self.what(row, &table.measure);
            parts.extend(row.wait_note(LONGEST_COMMAND.min(self.columns / 3)).map(|note| Part::fixed(WARM, &note)));
            let _ = writeln!(out, "   {}", self.row(margin, parts));
            out += &self.details(row, table);
        }
        out
    }

    /// The lines under a row.
    fn details(&self, row: &Row, table: &Table) -> String {
        let indent = (MARGIN + 2).min(self.columns / 3);
        match &row.extra {
            Extra::Stack { frames, .. } => self.frames(&frames[..frames.len().saturating_sub(1)], indent, false),
            Extra::Span { hottest, .. } if row.amount.weight > 0 => {
                let share = format!("{:.0}% at", *hottest as f64 * 100.0 / row.amount.weight as f64);
                let parts = self.site(&row.site).into_iter().chain(source_of(&row.site)).collect();
                format!("{:indent$}{} {}\n", "", paint(FAINT, &share), self.row(indent + share.len() + 1, parts))
            }
            Extra::Phase { parts, .. } | Extra::Compiled(parts) => {
                let line = |part: &crate::Callee| {
                    let name = self.row(MARGIN + 2, vec![Part::function(Style::new(), part.function, LONGEST_NAME)]);
                    format!("{:21}{:>7.1}%     {name}\n", "", table.total.percent(part.weight))
                };
                parts.iter().take(MOST_PARTS).map(line).collect()
            }
            _ => String::new(),
        }
    }

    /// `path:line` and the function, or the function and its binary.
    fn site(&self, site: &Site) -> Vec<Part> {
        let line = site.line.map(|line| format!(":{line}")).unwrap_or_default();
        let location = site.file.map(|file| Part::path(LOCATION, &format!("{}{line}", self.path(file))));
        let function = site.function.map(|function| Part::function(HEADING, function, LONGEST_NAME));
        let module = site.module.as_deref().filter(|module| {
            site.file.is_none() && site.function.is_none_or(|function| !function.starts_with(&format!("{module}+")))
        });
        let module = module.map(|module| match function {
            Some(_) => Part::text(FAINT, module).optional(),
            None => Part::fixed(HEADING, module),
        });
        [location, function, module].into_iter().flatten().collect()
    }

    pub(crate) fn what(&self, row: &Row, measure: &Measure) -> Vec<Part> {
        let after = match &row.extra {
            Extra::Phase { name, .. } => return vec![Part::fixed(HEADING, name)],
            Extra::Thread(thread) => {
                let process = format!("thread {} of {} ({})", thread.tid, thread.process_name, thread.pid);
                return vec![Part::fixed(HEADING, &thread.name), Part::fixed(FAINT, &process)];
            }
            Extra::Span { name, lengths, .. } => {
                let [mean, p95, max] = [lengths.mean_ns, lengths.p95_ns, lengths.max_ns].map(duration);
                let lengths = format!("{}: mean {mean}, p95 {p95}, max {max}", count(lengths.count, "time"));
                return vec![Part::fixed(HEADING, name), Part::fixed(FAINT, &lengths)];
            }
            Extra::Process { main: thread, spinning } => {
                let room = self.columns.saturating_sub(MARGIN).clamp(24, LONGEST_COMMAND);
                let rank = thread.rank.map(|rank| format!(", rank {rank}")).unwrap_or_default();
                let mut about = format!("process {}{rank}, from {}", thread.pid, duration(thread.start_ns));
                if *spinning > 0 {
                    let [work, spinning] =
                        [row.amount.weight - spinning, *spinning].map(|weight| measure.amount(weight));
                    let _ = write!(about, "; {work} of work, {spinning} spinning");
                }
                return vec![Part::fixed(HEADING, &processes::gist(thread, room)), Part::fixed(FAINT, &about)];
            }
            Extra::Address { address: Some(address), instruction } => vec![
                Some(Part::fixed(FAINT, &format!("{address:#x}"))),
                instruction.map(|text| Part::fixed(Style::new(), text)),
            ],
            _ => vec![
                source_of(&row.site),
                row.main_callee().map(|callee| {
                    let (name, weight) =
                        callee.with_operator(row.site.text).unwrap_or((callee.function.to_owned(), callee.weight));
                    let share = weight as f64 * 100.0 / row.amount.weight.max(1) as f64;
                    let share = if share < 95.0 { format!(" ({share:.0}%)") } else { String::new() };
                    Part::function(WARM, &name, LONGEST_CALLEE).between("-> ", &share)
                }),
                handed_over(row, measure),
            ],
        };
        self.site(&row.site).into_iter().chain(after.into_iter().flatten()).collect()
    }

    /// The same for a row that has no lines under it, so that a stack's nearest callers follow it.
    pub(crate) fn what_with_callers(&self, row: &Row, measure: &Measure) -> Vec<Part> {
        let callers = identity::callers(row).map(|name| Part::function(FAINT, name, LONGEST_CALLEE).between("< ", ""));
        self.what(row, measure).into_iter().chain(callers).collect()
    }

    /// The totals under a table.
    pub fn footer(&self, table: &Table) -> String {
        self.prose(FAINT, &totals(table))
    }

    /// A whole stack, innermost first, with the text of its lines.
    pub(crate) fn stack(&self, frames: &[Site], indent: usize) -> String {
        self.frames(frames, indent, true)
    }

    fn frames(&self, frames: &[Site], indent: usize, has_source: bool) -> String {
        let (callers, mut out): (Vec<&Site>, _) = (frames.iter().rev().collect(), String::new());
        for (run, times) in recursion::fold(&callers) {
            for site in &callers[run.clone()] {
                let mut parts = self.site(site);
                parts.extend(source_of(site).filter(|_| has_source));
                parts.extend(site.inlined.then(|| Part::fixed(FAINT, "(inlined)").optional()));
                let _ = writeln!(out, "{:indent$}{}", "", self.row(indent, parts));
            }
            if times > 1 {
                let what = if run.len() == 1 {
                    "the frame above".to_owned()
                } else {
                    format!("the {} frames above", run.len())
                };
                let note = self.cut(indent, &format!("({what}, {times} times in all)"));
                let _ = writeln!(out, "{:indent$}{}", "", paint(FAINT, &note));
            }
        }
        out
    }
}

fn source_of(site: &Site) -> Option<Part> {
    site.text.filter(|text| !text.is_empty()).map(|text| Part::text(Style::new(), text).optional())
}

fn handed_over(row: &Row, measure: &Measure) -> Option<Part> {
    let Extra::Mine { on_other_threads, in_other_processes, .. } = row.extra else { return None };
    let parts = [(on_other_threads, "on other threads"), (in_other_processes, "in other processes")];
    let parts = parts.into_iter().filter(|&(weight, _)| weight > 0);
    let parts: Vec<_> = parts.map(|(weight, place)| format!("{} {place}", measure.amount(weight))).collect();
    (!parts.is_empty()).then(|| Part::fixed(FAINT, &format!("({})", parts.join(", "))))
}

/// Such as `1 sample` and `2 samples`.
pub fn count(number: u64, what: &str) -> String {
    format!("{number} {what}{}", if number == 1 { "" } else { "s" })
}

fn totals(table: &Table) -> String {
    let (total, profile) = (&table.total, table.profile);
    let weight = table.measure.amount(total.amount.weight);
    let length = match profile.summary.duration_ns {
        0 if profile.meta.lacks_times => String::new(),
        duration_ns => format!(" in {}", duration(duration_ns)),
    };
    let mut line = format!(
        "{}, {weight} {}{length}; {} lost, {}",
        count(total.amount.samples, "sample"),
        table.measure.describe(),
        total.lost,
        count(total.incomplete, "incomplete stack"),
    );
    if table.hidden_rows > 0 {
        let _ = write!(line, "; {} (-n 0 shows all)", count(table.hidden_rows as u64, "more row"));
    }
    line
}
