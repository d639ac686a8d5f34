//! A profile's calls, source and assembly as the page reads them. `page/types.d.ts` names the fields.

use super::{Rows, describe_nodes};
use crate::calls::Calls;
use crate::flamegraph::colour;
use rustc_hash::FxHashMap;
use scoville_profile::{Frame, Function, Numbered, Place, Profile, SampleType, SourceFile, SourceLine, StackId, held};
use scoville_report::text::duration;
use scoville_report::{Amount, Combined, Measure, Query, QueryError, Ranks, Stacks, table};
use serde_json::{Value, json};

fn measures(profile: &Profile) -> Value {
    let describe = |measure: Measure| {
        let kinds: Value = measure.types.iter().map(|sample_type| sample_type.number()).collect();
        let has_changes = measure.counts(SampleType::AtPeak) && profile.meta.has_heap_history;
        let changes = has_changes.then(|| [SampleType::Gained, SampleType::Released].map(SampleType::number));
        json!({"name": measure, "says": measure.describe(), "unit": measure.heading(), "kinds": kinds, "changes": changes})
    };
    Measure::all_in(profile).into_iter().map(describe).collect()
}

fn file(file: &SourceFile) -> Value {
    let line = |line: &SourceLine| {
        let (score, generated) = line.translation.as_ref().map(|made| (made.score, made.code.trim_end())).unzip();
        json!({"number": line.number, "text": line.text, "loopEnd": line.loop_end, "score": score, "generated": generated})
    };
    json!({"path": file.path, "scoreName": file.score_name, "lines": file.lines.iter().map(line).collect::<Value>()})
}

pub fn describe(combined: &Combined, query: &Query, rows: &mut Rows) -> Result<Value, QueryError> {
    let (profile, names) = (&combined.profile, &combined.profile.names);
    let stacks = Stacks::new(profile, query)?;
    let calls = Calls::new(&stacks, profile.samples.iter().map(|sample| sample.stack));

    let (mut instructions, mut at_address) = (Vec::new(), FxHashMap::default());
    for (number, listing) in names.listings.iter().enumerate() {
        for one in &listing.instructions {
            at_address
                .insert((names.functions[listing.function as usize].module, one.address), instructions.len() as i64);
            let address = format!("{:x}", one.address);
            instructions.push(json!({"listing": number, "function": listing.function, "address": address,
                                     "text": one.text, "file": one.file, "line": one.line}));
        }
    }

    // Stacks that look the same, and stop at the same listed instruction, become one.
    let (mut shown, mut shown_as) = (Numbered::default(), vec![None; profile.stacks.len()]);
    let mut show = |stack: StackId| {
        *shown_as[stack as usize].get_or_insert_with(|| {
            let instruction = match profile.leaf_of(stack).1 {
                Frame::Native { module, address } => at_address.get(&(Some(module), address)).copied(),
                _ => None,
            };
            shown.id((calls.node(stack), instruction.unwrap_or(-1)))
        })
    };
    for sample in profile.samples.iter().filter(|sample| !sample.sample_type.is_change()) {
        let time =
            [sample.time_ns, sample.time_ns.saturating_add(if sample.sample_type.lasts() { sample.weight } else { 0 })];
        rows.add(sample.thread, sample.sample_type.number(), show(sample.stack), time, Amount::of(sample));
    }
    for history in held::histories(profile).values() {
        rows.add_history(history, &mut show);
    }

    let function = |function: &Function| {
        let module = function.module.map(|module| profile.modules[module as usize].name()).unwrap_or_default();
        json!({"name": function.name, "language": function.language, "colour": colour(&function.language), "module": module})
    };
    let place = |place: &Place| {
        json!({"function": place.function, "file": place.file, "line": place.line,
               "own": stacks.is_own(place), "inlined": place.inlined})
    };
    let ranks = Ranks::of(combined, query)?.map(|ranks| {
        let mut described = json!({"verdict": ranks.verdict()});
        ranks.add_to(&mut described);
        described
    });
    let meta = &profile.meta;
    let about = match combined.parts.len() {
        _ if profile.threads.is_empty() => "not recorded".to_owned(),
        1 if meta.is_imported() => format!("{}, read from {}", duration(profile.summary.duration_ns), meta.sampler),
        1 => format!("{} on {}, {} sampler", duration(profile.summary.duration_ns), meta.host, meta.sampler),
        count => format!("{count} profiles added up"),
    };
    let (nodes, stopped_at): (Vec<u32>, Vec<i64>) = shown.items.into_iter().unzip();
    Ok(json!({
        "about": about,
        "measure": Measure::of(profile, query.measure.as_ref())?,
        "measures": measures(profile),
        "findings": if profile.threads.is_empty() { profile.findings.clone() } else { table(profile, query)?.findings },
        "ranks": ranks,
        "functions": names.functions.iter().map(function).collect::<Value>(),
        "files": names.files.iter().map(file).collect::<Value>(),
        "places": calls.places.items.iter().map(place).collect::<Value>(),
        "nodes": describe_nodes(&calls.nodes.items),
        "stacks": {"node": nodes, "instruction": stopped_at},
        "instructions": instructions,
        "processes": held::processes(profile),
    }))
}
