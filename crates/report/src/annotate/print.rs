//! Annotated source and assembly as text.

use super::{Annotation, FileHeat, is_file};
use crate::text::{FAINT, HEADING, LOCATION, Printer, WARM, heat, paint};
use crate::{Cause, fit, select};
use anstyle::Style;
use scoville_profile::text::printable;
use scoville_profile::{Function, Listing, SourceLine};
use std::cmp::Reverse;
use std::fmt::Write;

/// Unless asked for, a file or a listing with a smaller share than this is left out.
const LEAST_PERCENT: f64 = 1.0;
/// Lines shown around each that has weight.
const CONTEXT: u32 = 3;
const CAUSE_COLUMNS: usize = 70;

impl Annotation<'_> {
    fn percent(&self, weight: u64) -> f64 {
        weight as f64 * 100.0 / self.total.max(1) as f64
    }

    fn cell(&self, weight: u64, may_glow: bool) -> String {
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
                out += &self.file(printer.path(&file.path), &file.score_name, heat, &lines, with_generated, &causes);
            }
        }
        out
    }

    fn file(
        &self,
        path: &str,
        score_name: &str,
        heat: &FileHeat,
        lines: &[&SourceLine],
        with_generated: bool,
        causes: &[&Cause],
    ) -> String {
        let (is_timed, mut out) = (self.total > 0, String::new());
        let sums = format!("  {} self, {} total", self.measure.amount(heat.own), self.measure.amount(heat.total));
        let _ = writeln!(out, "{}{}", paint(LOCATION, path), if is_timed { &sums } else { "" });
        let is_scored = lines.iter().any(|line| line.translation.is_some());
        let score = format!("{:>7}", scoville_profile::text::printable(score_name).to_lowercase());
        let headings = [(is_timed, "   self  total   loop"), (is_scored, &score)];
        let headings: String = headings.into_iter().filter_map(|(is_shown, text)| is_shown.then_some(text)).collect();
        let _ = writeln!(out, "{}", paint(HEADING, &format!("{headings}   line")));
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
            let _ =
                writeln!(out, "{}  {}", paint(FAINT, &format!("{:>7}", line.number)), printable(&spaced(&line.text)));
            for cause in causes.iter().filter(|cause| cause.line == Some(line.number)) {
                for text in fit::paragraph(&format!("^ {}", cause.clause()), CAUSE_COLUMNS, "  ") {
                    let _ = writeln!(out, "{:1$}{2}", "", headings.len() + 9, paint(WARM, &text));
                }
            }
            for code in line.translation.iter().filter(|_| with_generated).flat_map(|made| made.code.lines()) {
                let _ =
                    writeln!(out, "{:1$}{2}", "", headings.len() + 7, paint(FAINT, &format!("  | {}", spaced(code))));
            }
        }
        out + "\n"
    }

    /// The listings of the hot functions, hottest first, with the source line above each run of instructions.
    pub fn assembly(&self, printer: &Printer) -> String {
        let names = &self.profile.names;
        let function = |listing: &Listing| -> &Function { &names.functions[listing.function as usize] };
        let weight = |listing: &Listing, address| {
            self.instructions.get(&(listing.module_in(names), address)).copied().unwrap_or(0)
        };
        let sum = |listing: &Listing| {
            listing.instructions.iter().fold(0, |sum, one| weight(listing, one.address).saturating_add(sum))
        };
        let is_shown = |listing: &&Listing| match self.only {
            Some(given) => {
                select::is_called(&function(listing).name, given)
                    || listing.instructions.iter().filter_map(|one| one.file.zip(one.line)).any(|(file, line)| {
                        is_file(&names.files[file as usize].path, given)
                            || self.files[file as usize].wanted.iter().any(|range| range.contains(&line))
                    })
            }
            None => self.percent(sum(listing)) >= LEAST_PERCENT,
        };
        let mut listings: Vec<&Listing> = names.listings.iter().filter(is_shown).collect();
        listings.sort_by_cached_key(|listing| Reverse(sum(listing)));
        let mut out = String::new();
        for listing in listings {
            let _ = writeln!(
                out,
                "{}  {} self",
                paint(HEADING, &function(listing).name),
                self.measure.amount(sum(listing))
            );
            let mut last_line = None;
            for one in &listing.instructions {
                let line = one.file.zip(one.line);
                if let Some((file, number)) = line.filter(|_| std::mem::replace(&mut last_line, line) != line) {
                    let file = &names.files[file as usize];
                    let place = paint(LOCATION, &format!("{}:{number}", printer.path(&file.path)));
                    let _ = writeln!(
                        out,
                        "{:9}{place}  {}",
                        "",
                        printable(file.text_of(number).unwrap_or_default().trim())
                    );
                }
                let address = paint(FAINT, &format!(" {:>9x}", one.address));
                let _ = writeln!(
                    out,
                    "{}{address}  {}",
                    self.cell(weight(listing, one.address), true),
                    printable(&one.text)
                );
            }
            out.push('\n');
        }
        out
    }
}
