//! The rules that say why a program is slow. Each needs a measured share, and gives a next step.

mod causes;
mod parallel;

use crate::{Selection, Stacks};

const MOST_REASONS: usize = 3;
/// With fewer, a share of a tenth may be chance.
const LEAST_SAMPLES: u64 = 50;

/// One sentence.
pub struct Reason {
    /// Of the CPU time, from 0 to 1.
    pub share: f64,
    pub text: String,
    /// The code of a finding that says the same.
    pub finding: Option<&'static str>,
}

impl Reason {
    fn new(share: f64, text: String) -> Self {
        Self { share, text, finding: None }
    }
}

fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

/// What a filter leaves says nothing of how threads and processes shared the run.
pub fn of(stacks: &Stacks, selection: &Selection, is_whole_run: bool) -> Vec<Reason> {
    if selection.samples().map(|sample| u64::from(sample.count)).sum::<u64>() < LEAST_SAMPLES {
        return Vec::new();
    }
    let mut reasons = causes::of(stacks, selection);
    if is_whole_run {
        reasons.extend(parallel::of(stacks.profile, selection));
    }
    reasons.sort_by(|a, b| b.share.total_cmp(&a.share));
    reasons.truncate(MOST_REASONS);
    reasons
}
