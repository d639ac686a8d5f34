//! Annotated source as text.

use super::{Annotation, FileHeat, is_file};
use crate::layout::Part;
use crate::text::{FAINT, HEADING, LOCATION, Printer, WARM, heat, paint};
use crate::{Cause, fit};
use anstyle::Style;
use scoville_profile::{SourceFile, SourceLine};
use std::cmp::Reverse;
use std::fmt::Write;

/// Unless asked for, a file or a listing with a smaller share than this is left out.
pub(super) const LEAST_PERCENT: f64 = 1.0;
/// Lines shown around each that has weight.
const CONTEXT: u32 = 3;
const CAUSE_COLUMNS: usize = 70;

impl Annotation<'_> {
    pub(super) fn percent(&self, weight: u64) -> f64 {
        weight as f64 * 100.0 / self.total.max(1) as f64
    }

    pub(super) fn cell(&self, weight: u64, may_glow: bool) -> String {
        let percent = self.percent(weight);
        let style = if may_glow { heat(percent) } else { Style::new() };
        if weight == 0 { " ".repeat(7) } else { paint(style, &format!("{percent:>6.1}%")) }
    }

    /// The files, hottest first. Empty if none has both weight and stored source.
    pub fn source(&self, printer: &Printer, with_generated: bool, causes: &[Cause]) -> String {
        let mut files: Vec<_> =
            self.profile.names.files.iter().zip(&self.files).filter(|(file, _)| !file.lines.is_empty()).collect();
        files.sort_by_key(|(file, heat)| Reverse((file.own, heat.own, heat.total)));
        let mut out = String::new();
        for (file, heat) in files {
            // With nothing recorded, the source itself is the answer.
            let is_whole = self.only.map_or(self.profile.threads.is_empty(), |given| is_file(&file.path, given));
            let matters = self.percent(if file.own { heat.total } else { heat.own }) >= LEAST_PERCENT;
            let is_shown = |number: u32| match self.only {
                _ if is_whole => true,
                Some(_) => {
                    heat.wanted.iter().any(|range| range.contains(&number) || range.contains(&number.saturating_sub(1)))
                }
                None => {
                    matters
                        && heat
                            .lines
                            .range(number.saturating_sub(CONTEXT)..=number.saturating_add(CONTEXT))
                            .next()
                            .is_some()
                }
            };
            let lines: Vec<&SourceLine> = file.lines.iter().filter(|line| is_shown(line.number)).collect();
            if !lines.is_empty() {
                let causes: Vec<_> = causes.iter().filter(|cause| cause.file.as_ref() == Some(&file.path)).collect();
                out += &self.file(printer, file, heat, &lines, with_generated, &causes);
            }
        }
        out
    }

    fn file(
        &self,
        printer: &Printer,
        SourceFile { path, score_name, .. }: &SourceFile,
        heat: &FileHeat,
        lines: &[&SourceLine],
        with_generated: bool,
        causes: &[&Cause],
    ) -> String {
        let (is_timed, mut out) = (self.total > 0, String::new());
        let sums = format!("{} self, {} total", self.measure.amount(heat.own), self.measure.amount(heat.total));
        let mut title = vec![Part::path(LOCATION, printer.path(path))];
        title.extend(is_timed.then(|| Part::fixed(Style::new(), &sums)));
        let _ = writeln!(out, "{}", printer.row(0, title));
        let is_scored = lines.iter().any(|line| line.translation.is_some());
        let score = format!("{:>7}", scoville_profile::text::printable(score_name).to_lowercase());
        let headings = [(is_timed, "   self  total   loop"), (is_scored, &score)];
        let headings: String = headings.into_iter().filter_map(|(is_shown, text)| is_shown.then_some(text)).collect();
        let _ = writeln!(out, "{}", paint(HEADING, &format!("{headings}   line")));
        let margin = headings.len() + 9;
        for (index, line) in lines.iter().enumerate() {
            if index > 0 && lines[index - 1].number.saturating_add(1) != line.number {
                let _ = writeln!(out, "{}", paint(FAINT, &format!("{:1$}    ...", "", headings.len())));
            }
            if is_timed {
                let weights = heat.lines.get(&line.number).copied().unwrap_or_default();
                out.extend([
                    self.cell(weights.own, true),
                    self.cell(weights.total, false),
                    self.cell(weights.in_loop, false),
                ]);
            }
            if is_scored {
                let score = line.translation.as_ref().map(|made| made.score).filter(|&score| score > 0);
                out += &score.map_or(" ".repeat(7), |score| paint(WARM, &format!("{score:>7}")));
            }
            let spaced = |text: &str| text.replace('\t', "    ");
            let _ = writeln!(
                out,
                "{}  {}",
                paint(FAINT, &format!("{:>7}", line.number)),
                printer.cut(margin, &spaced(&line.text))
            );
            for cause in causes.iter().filter(|cause| cause.line == Some(line.number)) {
                let indent = margin.min(printer.columns.saturating_sub(CAUSE_COLUMNS / 2));
                let room = CAUSE_COLUMNS.min(printer.columns - indent);
                for text in fit::paragraph(&format!("^ {}", cause.clause()), room, "  ") {
                    let _ = writeln!(out, "{:indent$}{}", "", paint(WARM, &text));
                }
            }
            for code in line.translation.iter().filter(|_| with_generated).flat_map(|made| made.code.lines()) {
                let code = printer.cut(margin, &format!("| {}", spaced(code)));
                let _ = writeln!(out, "{:margin$}{}", "", paint(FAINT, &code));
            }
        }
        out + "\n"
    }
}
