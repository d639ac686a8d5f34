//! Folded stacks: one line of `root;callee;leaf weight` for each.

use crate::calls::Selected;
use scoville_profile::text::printable;
use std::collections::BTreeMap;

pub fn write(selected: &Selected) -> String {
    // The format has no escapes, so a semicolon becomes its full-width twin.
    let name = |place| printable(&selected.function(place).name).replace(';', "\u{ff1b}");
    let names: Vec<String> = (0..selected.calls.places.items.len() as u32).map(name).collect();
    let mut lines = BTreeMap::<String, u64>::new();
    for ((node, ()), amount) in selected.sums(|_| ()) {
        let path: Vec<&str> = selected.calls.path(node).into_iter().map(|place| &*names[place as usize]).collect();
        let weight = lines.entry(path.join(";")).or_default();
        *weight = weight.saturating_add(amount.weight);
    }
    lines.into_iter().map(|(stack, weight)| format!("{stack} {weight}\n")).collect()
}
