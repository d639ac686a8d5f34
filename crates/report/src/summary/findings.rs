//! The findings within a number of lines. Those that do not fit are still named.

use crate::findings::{fix, is_about_a_library, message};
use crate::fit;
use crate::text::{FAINT, paint};
use scoville_profile::text::printable;
use scoville_profile::{Finding, Profile};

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
                let (lines, fits) = fix(text, columns);
                let lines = Some(lines).filter(|lines| fits && out.len() + lines.len() <= most);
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
        let text = format!("For more on these findings, run `scoville report`: {}.", printable(&left_out.join(", ")));
        let text = fit::start(&text, (2 * columns).saturating_sub(30));
        out.extend(fit::paragraph(&text, columns, "  ").iter().take(2).map(|line| paint(FAINT, line)));
    }
    out
}
