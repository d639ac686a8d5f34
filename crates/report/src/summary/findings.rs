//! The findings within a number of lines. Those that do not fit are still named.

use crate::fit;
use crate::text::{FAINT, WARM, paint};
use scoville_profile::text::printable;
use scoville_profile::{Finding, Profile};

/// They say only that a library's rows lack detail, which does not bend the user's own lines.
fn is_about_a_library(profile: &Profile, finding: &Finding) -> bool {
    let is_own = |name: &String| crate::caveats::is_own_module(profile, name);
    ["no-debug-info", "no-symbols"].contains(&&*finding.code) && !finding.module.as_ref().is_some_and(is_own)
}

fn message(finding: &Finding, columns: usize) -> Vec<String> {
    let code = format!("{}:", printable(&finding.code));
    let mut lines = fit::paragraph(&format!("{code} {}", printable(&finding.message)), columns, "  ");
    lines[0] = lines[0].replacen(&code, &paint(WARM, &code), 1);
    lines
}

/// `None` if it has a command that is too wide, since a broken one could not be pasted.
fn fix(fix: &str, columns: usize) -> Option<Vec<String>> {
    const INDENT: &str = "       ";
    let mut lines = Vec::new();
    for line in fix.lines() {
        let wrapped = fit::paragraph(&printable(line), columns.saturating_sub(INDENT.len()), "");
        if wrapped.len() > 1 && !line.ends_with(['.', ':']) {
            return None;
        }
        lines.extend(wrapped);
    }
    let label = |index| if index == 0 { format!("  {} ", paint(FAINT, "fix:")) } else { INDENT.to_owned() };
    Some(lines.into_iter().enumerate().map(|(index, line)| label(index) + &line).collect())
}

pub fn lines(profile: &Profile, findings: &[&Finding], columns: usize, most: usize) -> Vec<String> {
    let (mut out, mut left_out, mut fixes) = (Vec::new(), Vec::new(), Vec::new());
    // The last two lines are kept for naming the rest.
    let most = most.saturating_sub(2);
    for finding in findings {
        let message = message(finding, columns);
        let fits = !is_about_a_library(profile, finding) && out.len() + message.len() <= most;
        if fits {
            out.extend(message);
        }
        let is_whole = match &finding.fix {
            Some(text) if fits && !fixes.contains(&text) => {
                let lines = fix(text, columns).filter(|lines| out.len() + lines.len() <= most);
                fixes.extend(lines.is_some().then_some(text));
                lines.map(|lines| out.extend(lines)).is_some()
            }
            _ => fits,
        };
        if !is_whole && !left_out.contains(&&*finding.code) {
            left_out.push(&finding.code);
        }
    }
    if !left_out.is_empty() {
        let text = format!("`scoville report` prints these findings whole: {}.", printable(&left_out.join(", ")));
        let text = fit::start(&text, (2 * columns).saturating_sub(30));
        out.extend(fit::paragraph(&text, columns, "  ").iter().take(2).map(|line| paint(FAINT, line)));
    }
    out
}
