//! Says of a changed row which of its causes came or went.

use crate::estimate::Verdict;
use crate::{NEW, OLD, Row, Side};
use scoville_explain::{LineCauses, NOT_VECTORIZED};
use scoville_profile::Profile;
use scoville_report::Query;

pub fn add_to(rows: &mut [Row], [old, new]: [&Profile; 2], query: &Query) {
    if rows.iter().all(|row| !row.change.verdict().is_change()) {
        return;
    }
    // The query has given both sides their rows, so it cannot fail here.
    let (Ok(old), Ok(new)) = (LineCauses::of(old, query), LineCauses::of(new, query)) else { return };
    let sides = [old, new];
    for row in rows {
        // A cause near its threshold comes and goes by chance, so only one that explains the change is named.
        let (slow_side, vectors, wording): (Side, _, _) = match row.change.verdict() {
            Verdict::More => (NEW, "no longer vectorized", "new cause"),
            Verdict::Less => (OLD, "now vectorized", "cause gone"),
            _ => continue,
        };
        let (slow, fast) = (&sides[slow_side], &sides[NEW - slow_side]);
        let (slow_places, fast_places) = (&row.places[slow_side], &row.places[NEW - slow_side]);
        let has_lost_vectors =
            slow.is_vectorized(slow_places) == Some(false) && fast.is_vectorized(fast_places) == Some(true);
        row.notes.extend(has_lost_vectors.then(|| vectors.to_owned()));
        for cause in slow.at(slow_places).filter(|cause| !(has_lost_vectors && cause.code == NOT_VECTORIZED)) {
            let is_on_both_sides = fast.at(fast_places).any(|other| other.code == cause.code)
                || fast.causes.iter().any(|other| other.code == cause.code && other.function == cause.function);
            let note = format!("{wording}: {}", cause.code);
            if !is_on_both_sides && !row.notes.contains(&note) {
                row.notes.push(note);
            }
        }
    }
}
