//! speedscope's own format: one sampled profile per thread, in time order.

use crate::calls::Selected;
use scoville_profile::{Numbered, Unit};
use scoville_report::json::{Each, With, to_line};
use serde_json::{Value, json};

pub fn write(selected: &Selected) -> String {
    let Selected { combined, calls, .. } = selected;
    // A frame has one line, so it is the function's own: one frame per sampled line would split every function.
    let mut functions = Numbered::default();
    let frame_of: Vec<u32> = calls.places.items.iter().map(|place| functions.id(place.function)).collect();
    let unit = if selected.selection.measure.unit == Unit::Count { "none" } else { selected.unit() };
    let stack_of = |node| Vec::from_iter(calls.path(node).into_iter().map(|place| frame_of[place as usize]));
    let mut profiles = Vec::new();
    for (thread, samples) in selected.by_thread() {
        let (mut nodes, mut weights, mut last) = (Vec::new(), Vec::<u64>::new(), None);
        for sample in samples {
            let node = calls.node(sample.stack);
            let stack = Some(stack_of(node));
            match weights.last_mut().filter(|_| last == stack) {
                Some(weight) => *weight = weight.saturating_add(sample.weight),
                None => {
                    nodes.push(node);
                    weights.push(sample.weight);
                }
            }
            last = stack;
        }
        let total = weights.iter().fold(0, |sum, weight| weight.saturating_add(sum));
        let profile = json!({"type": "sampled", "name": combined.thread_name(thread), "unit": unit,
                             "startValue": 0, "endValue": total, "weights": weights});
        let stacks = Each(move || nodes.clone().into_iter().map(stack_of));
        profiles.push((total, With(profile, "samples", Some(stacks))));
    }
    profiles.sort_by_key(|&(total, _)| std::cmp::Reverse(total));
    let frame = |&id: &u32| {
        let function = &selected.profile.names.functions[id as usize];
        let mut frame = json!({"name": function.name});
        if let Some((file, line)) = function.file.zip(function.line) {
            frame["file"] = json!(selected.profile.names.files[file as usize].path);
            frame["line"] = json!(line);
        }
        frame
    };
    let file = json!({
        "$schema": "https://www.speedscope.app/file-format-schema.json",
        "exporter": concat!("scoville@", env!("CARGO_PKG_VERSION")),
        "name": combined.title(),
        "shared": {"frames": functions.items.iter().map(frame).collect::<Value>()},
    });
    to_line(&With(file, "profiles", Some(Each(|| profiles.iter().map(|(_, profile)| profile)))))
}
