//! Flame graphs of two commands on one scale, coloured by what changed. Each side has its own, so that a call that
//! has gone shows too.

use crate::calls::Selected;
use crate::flamegraph::{self, Shown};
use rustc_hash::FxHashMap;
use scoville_profile::Numbered;
use scoville_report::text::amount;
use scoville_report::{Combined, Query, QueryError, identity};

/// A narrower bar's colour would be noise.
const LEAST_SHARE: f64 = 0.005;
const LEGEND: [(f64, &str); 5] =
    [(2.0, "twice as much, or new"), (1.1, "10% more"), (1.0, "the same"), (0.9, "10% less"), (0.5, "half, or gone")];

/// From grey to a full red or blue that black text still shows on.
fn fill(old: f64, new: f64) -> String {
    const GREY: [f64; 3] = [228.0; 3];
    let doublings = (new / old).log2().clamp(-1.0, 1.0);
    let full = if doublings > 0.0 { [250.0, 115.0, 100.0] } else { [100.0, 160.0, 250.0] };
    let strength = doublings.abs().powf(0.7);
    let [red, green, blue] = [0, 1, 2].map(|part| (GREY[part] + strength * (full[part] - GREY[part])) as u8);
    format!("#{red:02x}{green:02x}{blue:02x}")
}

/// The old side comes first, in `sums` and in the result. Each sum holds so many `runs`.
pub fn differential_flame_graphs(
    [old, new]: &[Combined; 2],
    runs: usize,
    query: &Query,
) -> Result<[String; 2], QueryError> {
    let sides = [Selected::new(old, query)?, Selected::new(new, query)?];
    let graphs = sides.each_ref().map(flamegraph::bars);
    // A path is a bar's function with all its callers, by name.
    let (mut paths, mut weights) =
        (Numbered::<(Option<u32>, String)>::default(), FxHashMap::<u32, [f64; 2]>::default());
    let path_by_bar = [0, 1].map(|side| {
        let mut path_by_bar: Vec<u32> = Vec::new();
        for bar in &graphs[side].0 {
            let name = identity::stable(&sides[side].profile.names.functions[bar.function as usize].name).into_owned();
            let path = paths.id((bar.parent.map(|parent| path_by_bar[parent]), name));
            weights.entry(path).or_default()[side] += bar.weight as f64 / runs as f64;
            path_by_bar.push(path);
        }
        path_by_bar
    });
    let full_width = graphs[0].1.max(graphs[1].1);
    Ok([0, 1].map(|side| {
        let ((bars, total), measure) = (&graphs[side], &sides[side].selection.measure);
        let show = |(bar, path)| {
            let [old, new] = weights[path];
            Shown {
                bar,
                fill: fill(old, new),
                figures: format!("old {}, new {}", amount(old, measure.unit), amount(new, measure.unit)),
            }
        };
        let title =
            format!("{} {} in a mean run", amount(*total as f64 / runs as f64, measure.unit), measure.describe());
        let legend = LEGEND.into_iter().map(|(ratio, meaning)| (fill(1.0, ratio), meaning));
        let wide =
            bars.iter().zip(&path_by_bar[side]).filter(|(bar, _)| bar.weight as f64 >= LEAST_SHARE * full_width as f64);
        flamegraph::picture(&sides[side], &title, &wide.map(show).collect::<Vec<_>>(), full_width, legend)
    }))
}
