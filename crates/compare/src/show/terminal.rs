//! With colour codes, which the output stream strips where they are unwanted.

use super::{Cells, HEADINGS};
use crate::estimate::Verdict;
use crate::{Comparison, SIDE_NAMES};
use scoville_profile::text::printable;
use scoville_report::fit;
use scoville_report::text::{self, COOL, FAINT, HEADING, HOT, LOCATION, Printer, WARM, paint};

struct Layout {
    widths: [usize; 5],
    columns: usize,
}

impl Layout {
    fn figures(&self, figures: [&str; 5]) -> String {
        let ([old, new, change, interval, verdict], [a, b, c, d, e]) = (figures, self.widths);
        format!("{old:>a$}  {new:>b$}  {change:>c$}  {interval:>d$}  {verdict:e$}")
    }

    fn row(&self, cells: &Cells) -> String {
        let figures = self.figures(cells.figures.each_ref().map(String::as_str));
        let beside = self.columns.saturating_sub(figures.len() + 2);
        let wanted = cells.place.as_ref().map_or(0, |place| fit::width(place) + 2) + fit::width(&cells.title);
        let (gap, room) = if wanted <= beside { ("  ", beside) } else { ("\n    ", self.columns - 4) };
        let place = cells
            .place
            .as_ref()
            .map(|place| fit::path(&printable(place), room.saturating_sub(fit::width(&cells.title) + 2).max(room / 2)));
        let room = room.saturating_sub(place.as_ref().map_or(0, |place| fit::width(place) + 2));
        let figures = match cells.verdict {
            Verdict::More => paint(HOT, &figures),
            Verdict::Less => paint(COOL, &figures),
            _ => figures,
        };
        let place = place.map(|place| paint(LOCATION, &place) + "  ").unwrap_or_default();
        let mut out = format!("{figures}{gap}{place}{}\n", fit::function(&printable(&cells.title), room));
        if let Some(source) = &cells.source {
            out += &format!("    {}\n", fit::start(&printable(source), self.columns - 4));
        }
        if !cells.notes.is_empty() {
            let lines = fit::paragraph(&cells.notes.join("; "), self.columns - 4, "");
            out.extend(lines.iter().map(|line| format!("    {}\n", paint(WARM, line))));
        }
        out
    }

    fn table(&self, rows: &[Cells]) -> String {
        let heading = paint(HEADING, self.figures(HEADINGS).trim_end()) + "\n";
        rows.iter().fold(if rows.is_empty() { String::new() } else { heading }, |out, cells| out + &self.row(cells))
    }
}

impl Comparison {
    pub fn text(&self, printer: &Printer, columns: usize) -> String {
        let (totals, rows) = (self.total_cells(), self.changed_cells(printer));
        let widths = std::array::from_fn(|column| {
            totals.iter().chain(&rows).map(|cells| cells.figures[column].len()).fold(HEADINGS[column].len(), usize::max)
        });
        let layout = Layout { widths, columns };
        let paragraph = |style, text: &str| -> String {
            fit::paragraph(text, columns, "").iter().map(|line| paint(style, line) + "\n").collect()
        };
        let mut out = String::new();
        for (name, command) in SIDE_NAMES.iter().zip(&self.commands) {
            out += &format!("{name}: {}\n", text::shortened(&printable(command), columns - 5));
        }
        out += &format!("\n{}", layout.table(&totals));
        if let Some(about) = self.about_rows() {
            out += &format!("\n{about}\n{}", layout.table(&rows));
        }
        out += &format!("\n{}{}", printer.findings(&self.findings), paragraph(FAINT, &self.method()));
        out.extend([self.headline()].into_iter().chain(self.gate_sentence()).map(|it| paragraph(HEADING, &it)));
        out
    }
}
