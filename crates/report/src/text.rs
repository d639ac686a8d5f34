//! A table as text. It always carries colour codes; the output stream strips them where they are unwanted.

use crate::{Extra, Measure, Row, Site, Table, View, processes, recursion};
use anstyle::{AnsiColor, Style};
use scoville_profile::text::printable;
use scoville_profile::{Finding, Unit};
use std::fmt::Write;

pub use scoville_profile::text::bytes;

pub const HEADING: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();
pub const LOCATION: Style = AnsiColor::Cyan.on_default();
pub const HOT: Style = AnsiColor::Red.on_default().bold();
pub const WARM: Style = AnsiColor::Yellow.on_default();
pub const COOL: Style = AnsiColor::Blue.on_default().bold();

const LONGEST_NAME: usize = 120;
const MOST_PARTS: usize = 12;
const LONGEST_COMMAND: usize = 100;
const LONGEST_SOURCE: usize = 100;
/// The width of the columns before `what`.
const MARGIN: usize = 32;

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

/// Cuts the middle, since a long name's ends say the most.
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
}

impl Printer<'_> {
    pub fn path<'p>(&self, path: &'p str) -> &'p str {
        path.strip_prefix(self.folder)
            .and_then(|rest| rest.strip_prefix(['/', '\\']))
            .filter(|_| !self.folder.is_empty())
            .unwrap_or(path)
    }

    /// The heading and the rows.
    pub fn rows(&self, table: &Table) -> String {
        let mut out = String::new();
        if table.rows.is_empty() {
            return out;
        }
        let weight_column = table.measure.heading();
        let total_column = if matches!(table.view, View::Procedures | View::Regions) { "   total " } else { "" };
        let _ = writeln!(out, "{HEADING} samples {weight_column:>11}   percent{total_column}  what{HEADING:#}");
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
            let waited_for =
                row.wait_note(LONGEST_COMMAND).map(|note| paint(WARM, &format!("  {note}"))).unwrap_or_default();
            let _ = writeln!(out, "   {}{waited_for}", self.what(row, &table.measure));
            if let Extra::Stack { frames, .. } = &row.extra {
                out += &self.frames(&frames[..frames.len().saturating_sub(1)], MARGIN + 2, false);
            }
            if let Extra::Phase { parts, .. } | Extra::Compiled(parts) = &row.extra {
                for part in parts.iter().take(MOST_PARTS) {
                    let _ = writeln!(
                        out,
                        "{:21}{:>7.1}%     {}",
                        "",
                        table.total.percent(part.weight),
                        printable(part.function)
                    );
                }
            }
        }
        out
    }

    /// `path:line` and the function, or the function and its binary.
    pub fn site(&self, site: &Site) -> String {
        let location = site.file.map(|file| match site.line {
            Some(line) => paint(LOCATION, &format!("{}:{line}", self.path(file))),
            None => paint(LOCATION, self.path(file)),
        });
        let function = site.function.map(|function| paint(HEADING, &shortened(function, LONGEST_NAME)));
        let module = site.module.as_deref().filter(|module| {
            site.file.is_none() && site.function.is_none_or(|function| !function.starts_with(&format!("{module}+")))
        });
        let module = module.map(|module| paint(if function.is_some() { FAINT } else { HEADING }, module));
        [location, function, module].into_iter().flatten().collect::<Vec<_>>().join("  ")
    }

    pub(crate) fn what(&self, row: &Row, measure: &Measure) -> String {
        let after = match &row.extra {
            Extra::Phase { name, .. } => return paint(HEADING, name),
            Extra::Thread(thread) => {
                let process = format!("thread {} of {} ({})", thread.tid, thread.process_name, thread.pid);
                return format!("{}  {}", paint(HEADING, &thread.name), paint(FAINT, &process));
            }
            Extra::Span { name, hottest, lengths } => {
                let [mean, p95, max] = [lengths.mean_ns, lengths.p95_ns, lengths.max_ns].map(duration);
                let lengths = format!("{}: mean {mean}, p95 {p95}, max {max}", count(lengths.count, "time"));
                let name = format!("{}  {}", paint(HEADING, name), paint(FAINT, &lengths));
                if row.amount.weight == 0 {
                    return name;
                }
                let share =
                    paint(FAINT, &format!("{:.0}% at", *hottest as f64 * 100.0 / row.amount.weight.max(1) as f64));
                let source = source_of(&row.site).map(|text| format!("  {text}")).unwrap_or_default();
                return format!("{name}\n{:MARGIN$}  {share} {}{source}", "", self.site(&row.site));
            }
            Extra::Process { main: thread, spinning } => {
                let command = paint(HEADING, &processes::gist(thread, LONGEST_COMMAND));
                let rank = thread.rank.map(|rank| format!(", rank {rank}")).unwrap_or_default();
                let mut about = format!("process {}{rank}, from {}", thread.pid, duration(thread.start_ns));
                if *spinning > 0 {
                    let [work, spinning] =
                        [row.amount.weight - spinning, *spinning].map(|weight| measure.amount(weight));
                    let _ = write!(about, "; {work} of work, {spinning} spinning");
                }
                return format!("{command}  {}", paint(FAINT, &about));
            }
            Extra::Address { address: Some(address), instruction } => {
                vec![Some(paint(FAINT, &format!("{address:#x}"))), instruction.map(|text| printable(text).into_owned())]
            }
            _ => vec![
                source_of(&row.site),
                row.main_callee().map(|callee| {
                    let (name, weight) =
                        callee.with_operator(row.site.text).unwrap_or((callee.function.to_owned(), callee.weight));
                    let share = weight as f64 * 100.0 / row.amount.weight.max(1) as f64;
                    let share = if share < 95.0 { format!(" ({share:.0}%)") } else { String::new() };
                    paint(WARM, &format!("-> {}{share}", shortened(&name, LONGEST_NAME)))
                }),
                handed_over(row, measure),
            ],
        };
        [self.site(&row.site)].into_iter().chain(after.into_iter().flatten()).collect::<Vec<_>>().join("  ")
    }

    /// A whole stack, innermost first, with the text of its lines.
    pub(crate) fn stack(&self, frames: &[Site], indent: usize) -> String {
        self.frames(frames, indent, true)
    }

    fn frames(&self, frames: &[Site], indent: usize, has_source: bool) -> String {
        let (callers, mut out): (Vec<&Site>, _) = (frames.iter().rev().collect(), String::new());
        for (run, times) in recursion::fold(&callers) {
            for site in &callers[run.clone()] {
                let inlined = if site.inlined { paint(FAINT, "  (inlined)") } else { String::new() };
                let source = source_of(site).filter(|_| has_source).map(|text| format!("  {text}")).unwrap_or_default();
                let _ = writeln!(out, "{:indent$}{}{source}{inlined}", "", self.site(site));
            }
            if times > 1 {
                let what = if run.len() == 1 {
                    "the frame above".to_owned()
                } else {
                    format!("the {} frames above", run.len())
                };
                let _ = writeln!(out, "{:indent$}{FAINT}({what}, {times} times in all){FAINT:#}", "");
            }
        }
        out
    }
}

fn source_of(site: &Site) -> Option<String> {
    let text = site.text.filter(|text| !text.is_empty())?;
    Some(printable(&shortened(&text.replace('\t', " "), LONGEST_SOURCE)).into_owned())
}

fn handed_over(row: &Row, measure: &Measure) -> Option<String> {
    let Extra::Mine { on_other_threads, in_other_processes, .. } = row.extra else { return None };
    let parts = [(on_other_threads, "on other threads"), (in_other_processes, "in other processes")];
    let parts = parts.into_iter().filter(|&(weight, _)| weight > 0);
    let parts: Vec<_> = parts.map(|(weight, place)| format!("{} {place}", measure.amount(weight))).collect();
    (!parts.is_empty()).then(|| paint(FAINT, &format!("({})", parts.join(", "))))
}

/// Such as `1 sample` and `2 samples`.
pub fn count(number: u64, what: &str) -> String {
    format!("{number} {what}{}", if number == 1 { "" } else { "s" })
}

/// The totals under a table.
pub fn footer(table: &Table) -> String {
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
    paint(FAINT, &line) + "\n"
}

pub fn findings(findings: &[Finding]) -> String {
    let mut out = String::new();
    for (place, finding) in findings.iter().enumerate() {
        let _ = writeln!(out, "{} {}", paint(WARM, &format!("{}:", finding.code)), printable(&finding.message));
        // The modules of a package share one fix, which is printed after the last of them.
        let fix = finding.fix.iter().filter(|_| findings.get(place + 1).is_none_or(|next| next.fix != finding.fix));
        for (index, line) in fix.flat_map(|fix| fix.lines()).enumerate() {
            let _ = writeln!(out, "  {} {}", paint(FAINT, if index == 0 { "fix:" } else { "    " }), printable(line));
        }
    }
    out
}
