//! The rules that say why a program is slow. Each needs a measured share, and gives a next step.

mod causes;
mod parallel;
mod path;

use crate::{MeasureName, Selection, Stacks};

const SPIN_WAITING: &str = "spin-waiting";
const MOST_REASONS: usize = 3;
/// With fewer, a share of a tenth may be chance.
const LEAST_SAMPLES: u64 = 50;

/// One sentence.
pub struct Reason {
    /// Of the time, from 0 to 1.
    pub share: f64,
    pub text: String,
    /// The code of a finding that says the same.
    pub finding: Option<&'static str>,
    /// Such as `at app.c:12`.
    place: Option<String>,
    /// False for one that says only that a line is hot.
    is_a_cause: bool,
}

impl Reason {
    fn new(share: f64, text: String) -> Self {
        Self { share, text, finding: None, place: None, is_a_cause: true }
    }
}

fn percent(share: f64) -> String {
    format!("{:.0}%", share * 100.0)
}

/// `leading` is of elapsed time or of CPU time. What a filter leaves says nothing of how processes shared the run.
pub fn of(stacks: &Stacks, leading: &Selection, cpu: &Selection, is_whole_run: bool) -> Vec<Reason> {
    let is_elapsed = leading.measure.name == MeasureName::Elapsed;
    let mut reasons = if is_elapsed { path::of(stacks, leading, cpu) } else { Vec::new() };
    if cpu.samples().map(|sample| u64::from(sample.count)).sum::<u64>() >= LEAST_SAMPLES {
        let is_of_spinning = |reason: &Reason| reason.finding == Some(SPIN_WAITING);
        // Spinning is waiting, so the critical path has none.
        if is_elapsed && !reasons.iter().any(is_of_spinning) {
            reasons.extend(causes::of(stacks, cpu).into_iter().filter(is_of_spinning));
        }
        let is_new = |reason: &Reason| reason.is_a_cause || reasons.iter().all(|known| known.place != reason.place);
        let causes =
            causes::of(stacks, leading).into_iter().filter(|it| is_new(it) && !(is_elapsed && is_of_spinning(it)));
        reasons.extend(causes.collect::<Vec<_>>());
        if is_whole_run {
            reasons.extend(parallel::of(stacks.profile, leading, cpu));
        }
    }
    reasons.sort_by(|a, b| b.share.total_cmp(&a.share));
    reasons.truncate(MOST_REASONS);
    reasons
}
