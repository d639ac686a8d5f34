//! speedscope's own format: one sampled profile per thread, in time order.

use crate::calls::Selected;
use scoville_profile::{Numbered, Unit};
use scoville_report::json::to_line;
use serde_json::{Value, json};

pub fn write(selected: &Selected) -> String {
    let Selected { combined, calls, .. } = selected;
    // A frame has one line, so it is the function's own: one frame per sampled line would split every function.
    let mut functions = Numbered::default();
    let frame_of: Vec<u32> = calls.places.items.iter().map(|place| functions.id(place.function)).collect();
    let unit = if selected.selection.measure.unit == Unit::Count { "none" } else { selected.unit() };
    let mut profiles = Vec::new();
    for (thread, samples) in selected.by_thread() {
        let (mut stacks, mut weights) = (Vec::<Vec<u32>>::new(), Vec::<u64>::new());
        for sample in samples {
            let stack =
                calls.path(calls.node(sample.stack)).into_iter().map(|place| frame_of[place as usize]).collect();
            match weights.last_mut().filter(|_| stacks.last() == Some(&stack)) {
                Some(weight) => *weight = weight.saturating_add(sample.weight),
                None => {
                    stacks.push(stack);
                    weights.push(sample.weight);
                }
            }
        }
        let total = weights.iter().fold(0, |sum, weight| weight.saturating_add(sum));
        let profile = json!({"type": "sampled", "name": combined.thread_name(thread), "unit": unit,
                             "startValue": 0, "endValue": total, "samples": stacks, "weights": weights});
        profiles.push((total, profile));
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
    let mut file = json!({
        "$schema": "https://www.speedscope.app/file-format-schema.json",
        "exporter": concat!("scoville@", env!("CARGO_PKG_VERSION")),
        "name": combined.title(),
        "shared": {"frames": functions.items.iter().map(frame).collect::<Value>()},
    });
    file["profiles"] = profiles.into_iter().map(|(_, profile)| profile).collect();
    to_line(&file)
}
