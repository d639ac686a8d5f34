//! For a comment on a pull request.

use super::{Cells, HEADINGS};
use crate::{Comparison, SIDE_NAMES};
use scoville_profile::text::printable;
use scoville_report::text::{Printer, shortened};
use std::fmt::Write;

const LONGEST_CODE: usize = 100;

/// A code span, in which nothing is markup and no name notifies anyone.
fn code(text: &str) -> String {
    let longest = text.split(|it| it != '`').map(str::len).max().unwrap_or(0);
    let (fence, gap) = ("`".repeat(longest + 1), if longest > 0 { " " } else { "" });
    format!("{fence}{gap}{}{gap}{fence}", printable(text))
}

/// `quote` gets each name.
fn table(rows: &[Cells], quote: fn(&str) -> String) -> String {
    let mut out = format!("| | {} |\n|---|--:|--:|--:|--:|---|\n", HEADINGS.join(" | "));
    for Cells { figures: [old, new, change, interval, word], verdict, place, title, source, notes } in rows {
        let names = [place.as_ref(), Some(title), source.as_ref()].into_iter().flatten().filter(|it| !it.is_empty());
        let names: Vec<String> = names.map(|name| quote(&shortened(name, LONGEST_CODE)).replace('|', "\\|")).collect();
        let notes: String = notes.iter().map(|note| format!("; {note}")).collect();
        let bold = if verdict.is_change() { "**" } else { "" };
        let _ = writeln!(
            out,
            "| {} | {old} | {new} | {change} | {interval} | {bold}{word}{bold}{notes} |",
            names.join(" ")
        );
    }
    out
}

impl Comparison {
    pub fn markdown(&self, printer: &Printer) -> String {
        let gate = self.gate_sentence().map(|sentence| format!(" {sentence}")).unwrap_or_default();
        let mut out = format!("{}\n**{}**{gate}\n\n", scoville_export::MARKDOWN_MARK, self.headline());
        out.extend(self.findings.iter().map(|it| format!("> **{}:** {}\n\n", it.code, code(&it.message))));
        for (name, command) in SIDE_NAMES.iter().zip(&self.commands) {
            let _ = writeln!(out, "- {name}: {}", code(command));
        }
        out += &format!("\n{}", table(&self.total_cells(), str::to_owned));
        let rows = self.changed_cells(printer);
        out.extend(self.about_rows().map(|about| format!("\n{about}\n")));
        if !rows.is_empty() {
            out += &format!("\n{}", table(&rows, code));
        }
        out + &format!("\n{}\n", self.method())
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_code_span_outlasts_the_backticks_in_it() {
        assert_eq!([super::code("a<b>"), super::code("`a``")], ["`a<b>`", "``` `a`` ```"]);
    }
}
