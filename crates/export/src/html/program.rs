//! A profile's calls, source and assembly as the page reads them. `page/types.d.ts` names the fields.

use super::describe_nodes;
use super::stacks::ShownStacks;
use crate::flamegraph::colour;
use scoville_profile::{Function, Place, Profile, SampleType, SourceFile, SourceLine, held};
use scoville_report::{Cause, Combined, Measure, Query, QueryError, Ranks, processes, summary, table};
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

/// By the main thread of each process.
fn commands(profile: &Profile) -> Value {
    let main_threads = held::processes(profile).into_iter().zip(0..).filter(|(process, thread)| process == thread);
    let command = |(id, _): (u32, u32)| {
        let thread = &profile.threads[id as usize];
        (id.to_string(), json!({"gist": processes::gist(thread, 100), "whole": processes::command(thread)}))
    };
    Value::Object(main_threads.map(command).collect())
}

pub fn describe(combined: &Combined, query: &Query, shown: &ShownStacks) -> Result<Value, QueryError> {
    let (profile, names) = (&combined.profile, &combined.profile.names);
    let ShownStacks { stacks, calls, .. } = shown;
    let mut instructions = Vec::new();
    for (number, listing) in names.listings.iter().enumerate() {
        for one in &listing.instructions {
            let address = format!("{:x}", one.address);
            instructions.push(json!({"listing": number, "function": listing.function, "address": address,
                                     "text": one.text, "file": one.file, "line": one.line}));
        }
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
        1 if meta.is_imported() => format!("read from {}", meta.sampler),
        1 => format!("on {}, {} sampler", meta.host, meta.sampler),
        count => format!("{count} profiles added up"),
    };
    let is_one_run = combined.parts.len() == 1 && !profile.threads.is_empty();
    let causes = scoville_explain::causes(profile, &Query { measure: None, ..query.clone() })?;
    let cause = |cause: &Cause| {
        let file = names.files.iter().position(|file| Some(&file.path) == cause.file.as_ref());
        json!({"sentence": cause.sentence(), "clause": cause.clause(), "file": file, "line": cause.line})
    };
    let mut data = json!({
        "about": about,
        "costs": if is_one_run { summary::costs(profile) } else { String::new() },
        "causes": causes.iter().map(cause).collect::<Value>(),
        "measure": Measure::of(profile, query.measure.as_ref())?,
        "measures": measures(profile),
        "findings": if profile.threads.is_empty() { profile.findings.clone() } else { table(profile, query)?.findings },
        "ranks": ranks,
        "functions": names.functions.iter().map(function).collect::<Value>(),
        "files": names.files.iter().map(file).collect::<Value>(),
        "places": calls.places.items.iter().map(place).collect::<Value>(),
        "nodes": describe_nodes(&calls.nodes.items),
        "instructions": instructions,
        "processes": held::processes(profile),
        "commands": commands(profile),
    });
    shown.add_to(&mut data);
    Ok(data)
}
