//! Spans that lie inside each other.

use crate::{Interval, Kind};
use std::cmp::Reverse;

/// By start, outer ones first. Of two with the same extent, the plain one is the outer.
pub fn sort(spans: &mut [Interval]) {
    spans.sort_by_key(|span| (span.start, Reverse(span.end), span.kind != Kind::Plain));
}

/// Gives each moment to the work or wait span that began last, so that no time counts twice.
pub fn states(sorted: &[Interval]) -> Vec<Interval> {
    let (mut states, mut open) = (Vec::new(), Vec::<Interval>::new());
    let mut now = 0;
    for next in sorted.iter().filter(|span| span.kind != Kind::Plain).map(Some).chain([None]) {
        let until = next.map_or(u64::MAX, |span| span.start);
        while let Some(&inner) = open.last() {
            let end = inner.end.min(until);
            if end > now {
                states.push(Interval { start: now, end, ..inner });
                now = end;
            }
            if inner.end > until {
                break;
            }
            open.pop();
        }
        now = until;
        open.extend(next);
    }
    states
}

/// Each span with the first row on which it overlaps nothing. Those that need more than `rows` are left out.
pub fn on_rows(sorted: &[Interval], rows: usize) -> impl Iterator<Item = (usize, &Interval)> {
    let mut free_from = vec![0; rows];
    sorted.iter().filter(|span| span.length() > 0).filter_map(move |span| {
        let row = free_from.iter().position(|&free| free <= span.start)?;
        free_from[row] = span.end;
        Some((row, span))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(7), ..Default::default() })]
        #[test]
        fn each_moment_goes_to_the_span_that_began_last(raw in prop::collection::vec((0..40u64, 0..20u64), 0..12)) {
            let span = |(name, &(start, length))| Interval { start, end: start + length, name, kind: Kind::Work };
            let mut spans: Vec<Interval> = (0..).zip(&raw).map(span).collect();
            sort(&mut spans);
            let (states, rows) = (states(&spans), on_rows(&spans, 12).collect::<Vec<_>>());
            for moment in 0..60 {
                let covers = |span: &&Interval| (span.start..span.end).contains(&moment);
                let found: Vec<u32> = states.iter().filter(covers).map(|state| state.name).collect();
                prop_assert_eq!(found, Vec::from_iter(spans.iter().rfind(covers).map(|span| span.name)));
                let used: std::collections::BTreeSet<_> = rows.iter().filter(|(_, span)| covers(span)).map(|(row, _)| row).collect();
                prop_assert_eq!(used.len(), spans.iter().filter(covers).count());
            }
        }
    }
}
