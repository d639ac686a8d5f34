//! One HTML file with no script.

use super::{Cells, HEADINGS};
use crate::estimate::Verdict;
use crate::{Comparison, NEW, OLD, SIDE_NAMES};
use scoville_report::markup::escape;
use scoville_report::text::Printer;
use scoville_report::{Combined, Query, QueryError};
use std::fmt::Write;

const HEAD: &str = concat!(
    "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n<title>scoville compare</title>\n",
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n",
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n<style>\n",
    include_str!("page.css"),
    "</style>\n"
);

fn table(rows: &[Cells]) -> String {
    let headings: String = HEADINGS.iter().map(|heading| format!("<th>{heading}")).collect();
    let mut out = format!("<div class=\"wide\"><table>\n<tr><td>{headings}\n");
    for Cells { figures, verdict, place, title, source, notes } in rows {
        let class = match verdict {
            Verdict::More => "more",
            Verdict::Less => "less",
            _ => "",
        };
        let place = place.as_deref().map(|place| format!("<code>{}</code> ", escape(place))).unwrap_or_default();
        let _ = write!(out, "<tr class=\"{class}\"><th scope=\"row\">{place}{}", escape(title));
        out.extend(source.iter().map(|source| format!("<br><code>{}</code>", escape(source))));
        out.extend(notes.iter().map(|note| format!("<br><em>{}</em>", escape(note))));
        out.extend(figures.iter().map(|figure| format!("<td>{figure}")));
        out.push('\n');
    }
    out + "</table></div>\n"
}

impl Comparison {
    /// `sums` hold each side's recorded runs.
    pub fn page(&self, sums: Option<&[Combined; 2]>, query: &Query, printer: &Printer) -> Result<String, QueryError> {
        let mut out = format!("{HEAD}<h1>{}</h1>\n", self.headline());
        out.extend(self.gate_sentence().map(|sentence| format!("<p><strong>{sentence}</strong>\n")));
        for (name, command) in SIDE_NAMES.iter().zip(&self.commands) {
            let _ = writeln!(out, "<p>{name}: <code>{}</code>", escape(command));
        }
        out += &table(&self.total_cells());
        out.extend(self.about_rows().map(|about| format!("<h2>{}</h2>\n", escape(&about))));
        let rows = self.changed_cells(printer);
        if !rows.is_empty() {
            out += &table(&rows);
        }
        for finding in &self.findings {
            let fix = finding.fix.as_deref().unwrap_or_default();
            let _ =
                writeln!(out, "<p><em>{}:</em> {} {}", escape(&finding.code), escape(&finding.message), escape(fix));
        }
        if let Some(sums) = sums {
            out += "<h2>Flame graphs</h2>\n<p>Red calls have more in the new command, and blue calls have less. \
                    The colours include noise, so trust the tables for a verdict.\n";
            // The graphs have all the calls, since a filter may match on one side only.
            let query = Query { filter: Default::default(), ..query.clone() };
            let graphs = scoville_export::differential_flame_graphs(sums, self.recorded_pairs, &query)?;
            for side in [NEW, OLD] {
                let _ = writeln!(
                    out,
                    "<h3>The {} command</h3>\n<div class=\"wide\">{}</div>",
                    SIDE_NAMES[side], graphs[side]
                );
            }
        }
        Ok(out + &format!("<p>{}\n</html>\n", self.method()))
    }
}
