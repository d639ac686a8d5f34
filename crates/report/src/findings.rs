//! Findings as text.

use crate::fit;
use crate::text::{FAINT, Printer, WARM, paint};
use scoville_profile::text::printable;
use scoville_profile::{Finding, Profile};

const FIX_INDENT: &str = "       ";

/// They say only that a library's rows lack detail, which does not bend the user's own lines.
pub(crate) fn is_about_a_library(profile: &Profile, finding: &Finding) -> bool {
    let is_own = |name: &String| crate::caveats::is_own_module(profile, name);
    ["no-debug-info", "no-symbols"].contains(&&*finding.code) && !finding.module.as_ref().is_some_and(is_own)
}

pub(crate) fn message(finding: &Finding, columns: usize) -> Vec<String> {
    let code = format!("{}:", printable(&finding.code));
    let mut lines = fit::paragraph(&format!("{code} {}", printable(&finding.message)), columns, "  ");
    lines[0] = lines[0].replacen(&code, &paint(WARM, &code), 1);
    lines
}

/// Its lines, and whether all fit. A command stays on one line, since a broken one could not be pasted.
pub(crate) fn fix(fix: &str, columns: usize) -> (Vec<String>, bool) {
    let (mut lines, room) = (Vec::new(), columns.saturating_sub(FIX_INDENT.len()));
    for line in fix.lines().map(printable) {
        match line.ends_with(['.', ':']) && !line.ends_with(" .") {
            true => lines.extend(fit::paragraph(&line, room, "")),
            false => lines.push(line.into_owned()),
        }
    }
    let fits = lines.iter().all(|line| fit::width(line) <= room);
    let label = |index| if index == 0 { format!("  {} ", paint(FAINT, "fix:")) } else { FIX_INDENT.to_owned() };
    (lines.into_iter().enumerate().map(|(index, line)| label(index) + &line).collect(), fits)
}

/// One that both sides have is said once. `sided` says which side any other is of.
pub fn of_both(sides: [&[Finding]; 2], sided: impl Fn(usize, &str) -> String) -> Vec<Finding> {
    let is_alike = |a: &Finding, b: &Finding| a.code == b.code && a.module == b.module;
    let mut findings = Vec::new();
    for (side, own) in sides.into_iter().enumerate() {
        for finding in own {
            match sides[1 - side].iter().any(|other| is_alike(finding, other)) {
                true => findings.extend((side == 1).then(|| finding.clone())),
                false => findings.push(Finding { message: sided(side, &finding.message), ..finding.clone() }),
            }
        }
    }
    findings
}

impl Printer<'_> {
    pub fn findings(&self, findings: &[Finding]) -> String {
        let mut lines = Vec::new();
        for (place, finding) in findings.iter().enumerate() {
            lines.extend(message(finding, self.columns));
            // The modules of a package share one fix, which is printed after the last of them.
            let is_shared = findings.get(place + 1).is_some_and(|next| next.fix == finding.fix);
            lines.extend(finding.fix.iter().filter(|_| !is_shared).flat_map(|text| fix(text, self.columns).0));
        }
        lines.into_iter().map(|line| line + "\n").collect()
    }

    /// For a view of the user's own lines. Findings about libraries are only named.
    pub fn findings_of_own_code(&self, profile: &Profile, findings: &[Finding]) -> String {
        let has_own_code = profile.names.files.iter().any(|file| file.own);
        let (of_libraries, others): (Vec<_>, Vec<_>) =
            findings.iter().cloned().partition(|finding| has_own_code && is_about_a_library(profile, finding));
        let mut codes: Vec<&str> = of_libraries.iter().map(|finding| &*finding.code).collect();
        codes.sort_unstable();
        codes.dedup();
        let named = format!("`scoville report` prints these findings about libraries: {}.", codes.join(", "));
        self.findings(&others) + &if codes.is_empty() { String::new() } else { self.prose(FAINT, &named) }
    }
}
