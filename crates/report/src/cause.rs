//! Why a line or a run is slow, as text and as JSON. Scripts depend on these names: see docs/explain.md.

use crate::fit;
use crate::json::{SCHEMA, rounded};
use crate::layout::Part;
use crate::text::{FAINT, HEADING, LOCATION, Printer, WARM, heat, paint};
use anstyle::Style;
use scoville_profile::Finding;
use scoville_profile::text::{file_name, printable};
use serde_json::{Value, json};

#[derive(Clone, Default)]
pub struct Cause {
    pub code: &'static str,
    /// The user's own innermost line. A cause of the whole run has none.
    pub file: Option<String>,
    pub line: Option<u32>,
    pub function: Option<String>,
    pub source: Option<String>,
    /// Of the time, from 0 to 1.
    pub share: f64,
    /// Both are clauses, with no capital and no full stop.
    pub evidence: String,
    pub fix: String,
    /// The code of a finding that says the same.
    pub finding: Option<&'static str>,
    /// Those of the hot loop.
    pub instructions: Vec<ListedInstruction>,
}

#[derive(Clone)]
pub struct ListedInstruction {
    pub address: u64,
    pub text: String,
    pub share: f64,
}

impl Cause {
    /// Without its place.
    pub fn clause(&self) -> String {
        format!("{} ({:.0}%): {}. Fix: {}.", self.code, 100.0 * self.share, self.evidence, self.fix)
    }

    pub fn sentence(&self) -> String {
        match (self.file.as_deref().zip(self.line), &self.function) {
            (Some((file, line)), _) => format!("{}:{line}: {}", file_name(file), self.clause()),
            (None, Some(function)) => format!("{}: {}", fit::function(function, 40), self.clause()),
            (None, None) => self.clause(),
        }
    }

    /// Its first line begins as a compiler's message does, so that an editor can jump to it.
    pub fn text(&self, printer: &Printer) -> String {
        let place = self.file.as_deref().zip(self.line).map(|(file, line)| format!("{}:{line}: ", printer.path(file)));
        let (place, code) = (printable(&place.unwrap_or_default()).into_owned(), format!("{}: ", self.code));
        let first = printer.prose(Style::new(), &format!("{place}{code}{}", self.evidence));
        let mut out = first.replacen(&format!("{place}{code}"), &(paint(LOCATION, &place) + &paint(WARM, &code)), 1);
        let share =
            format!("{:.1}% of the time{}", 100.0 * self.share, if self.function.is_some() { ", in" } else { ":" });
        let colon = if self.source.is_some() { ":" } else { "" };
        let function = self.function.iter().map(|name| Part::function(HEADING, name, usize::MAX).between("", colon));
        let parts: Vec<_> = function.chain(self.source.iter().map(|text| Part::text(Style::new(), text))).collect();
        out += &match parts.is_empty() {
            true => format!("  {}\n", share.trim_end_matches(':')),
            false => format!("  {share} {}\n", printer.row(share.len() + 3, parts)),
        };
        let fix = fit::paragraph(&format!("fix: {}", printable(&self.fix)), printer.columns - 2, "     ");
        out.extend(fix.iter().map(|line| format!("  {line}\n")));
        for ListedInstruction { address, text, share } in &self.instructions {
            let percent = 100.0 * share;
            let cell = if percent > 0.0 { paint(heat(percent), &format!("{percent:>6.1}%")) } else { " ".repeat(7) };
            let address = format!("{address:>8x}");
            out += &format!("  {cell} {}  {}\n", paint(FAINT, &address), printer.cut(address.len() + 12, text));
        }
        out
    }

    fn json(&self) -> Value {
        let instruction = |one: &ListedInstruction| json!({"address": format!("{:#x}", one.address), "text": one.text, "percent": rounded(100.0 * one.share)});
        json!({"code": self.code, "file": self.file, "line": self.line, "function": self.function,
               "percent": rounded(100.0 * self.share), "evidence": self.evidence, "fix": self.fix,
               "instructions": self.instructions.iter().map(instruction).collect::<Value>()})
    }

    pub fn json_of_all(causes: &[Self], findings: &[Finding]) -> Value {
        json!({"schema": SCHEMA, "causes": causes.iter().map(Self::json).collect::<Value>(), "findings": findings})
    }
}
