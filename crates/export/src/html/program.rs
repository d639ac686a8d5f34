//! A profile's measures, calls, source and assembly as the page reads them.

use super::data::{self, Data, Name};
use super::stacks::ShownStacks;
use crate::flamegraph::colour;
use scoville_profile::{Frame, Function, Numbered, Place, Profile, SampleType, SourceFile, SourceLine, held};
use scoville_report::{Cause, Combined, Flow, Measure, MeasureName, Query, QueryError, Ranks};
use scoville_report::{findings_of, processes, summary};

fn measure(profile: &Profile, query: &Query, measure: Measure) -> Result<data::Measure, QueryError> {
    let query = &Query { measure: Some(measure.name.clone()), ..query.clone() };
    let causes = scoville_explain::causes(profile, query)?;
    let mut findings = match measure.name {
        _ if profile.threads.is_empty() => profile.findings.clone(),
        MeasureName::Elapsed => {
            summary::findings_of_elapsed(findings_of(profile, query)?, findings_of(profile, &summary::of_cpu(query))?)
        }
        _ => findings_of(profile, query)?,
    };
    findings.retain(|finding| causes.iter().all(|cause| cause.finding != Some(&finding.code)));
    let cause = |cause: Cause| data::Cause {
        code: cause.code,
        share: cause.share,
        function: cause.function.as_deref().map(Name::of),
        file: profile.names.files.iter().position(|file| Some(&file.path) == cause.file.as_ref()),
        line: cause.line,
        evidence: cause.evidence,
        fix: cause.fix,
    };
    let has_changes = measure.counts(SampleType::AtPeak) && profile.meta.has_heap_history;
    Ok(data::Measure {
        name: measure.name.to_string(),
        says: measure.describe(),
        unit: measure.heading(),
        kinds: measure.types.iter().map(|sample_type| sample_type.number()).collect(),
        changes: has_changes.then(|| [SampleType::Gained, SampleType::Released].map(SampleType::number)),
        has_waits: measure.name.shows_waits(),
        findings: data::Finding::all_of(&findings),
        causes: causes.into_iter().map(cause).collect(),
    })
}

fn functions(profile: &Profile) -> Vec<data::ProgramFunction> {
    let function = |function: &Function| data::ProgramFunction {
        name: Name::of(&function.name),
        language: function.language.clone(),
        colour: colour(&function.language),
        module: function.module.map(|module| profile.modules[module as usize].name()).unwrap_or_default(),
        is_handover: false,
    };
    let mut functions: Vec<_> = profile.names.functions.iter().map(function).collect();
    let frames = profile.names.frames.iter().zip(&profile.frames);
    for (named, _) in frames.filter(|(_, frame)| matches!(frame, Frame::Handover { .. })) {
        named.places.iter().for_each(|place| functions[place.function as usize].is_handover = true);
    }
    functions
}

fn file(file: &SourceFile) -> data::SourceFile {
    let line = |line: &SourceLine| {
        let (score, generated) = line.translation.as_ref().map(|it| (it.score, it.code.trim_end().to_owned())).unzip();
        data::SourceLine { number: line.number, text: line.text.clone(), loop_end: line.loop_end, score, generated }
    };
    let lines = file.lines.iter().map(line).collect();
    data::SourceFile { path: file.path.clone(), score_name: file.score_name.clone(), lines }
}

fn listings(profile: &Profile) -> Vec<data::Listing> {
    let (mut listings, mut first) = (Vec::new(), 0);
    for listing in &profile.names.listings {
        let Flow { targets, loops } = Flow::of(profile, listing);
        let instructions = listing.instructions.iter().zip(targets).map(|(one, target)| data::Instruction {
            address: format!("{:x}", one.address),
            text: one.text.clone(),
            file: one.file,
            line: one.line,
            target,
        });
        let (instructions, loops) = (instructions.collect(), loops.into_iter().collect());
        listings.push(data::Listing { function: listing.function, first, instructions, loops });
        first += listing.instructions.len();
    }
    listings
}

fn ranks(ranks: Ranks) -> data::Ranks {
    let over_mean = ranks.over_mean();
    let rank = |rank: &scoville_report::Rank| data::Rank {
        number: rank.number,
        host: rank.host.clone(),
        total: ranks.measure.amount(rank.weight),
        in_mpi: ranks.measure.amount(rank.in_mpi),
        over_mean_percent: over_mean(rank),
    };
    data::Ranks { verdict: ranks.verdict(), ranks: ranks.ranks.iter().map(rank).collect() }
}

pub fn describe(combined: &Combined, query: &Query, shown: &ShownStacks) -> Result<Data, QueryError> {
    let (profile, meta) = (&combined.profile, &combined.profile.meta);
    let about = match combined.parts.len() {
        _ if profile.threads.is_empty() => "not recorded".to_owned(),
        1 if meta.is_imported() => format!("read from {}", meta.sampler),
        1 => format!("on {}, {} sampler", meta.host, meta.sampler),
        count => format!("{count} profiles added up"),
    };
    let is_one_run = combined.parts.len() == 1 && !profile.threads.is_empty();
    let name_of = |query: &Query| Measure::of(profile, query.measure.as_ref()).map(|measure| measure.name.to_string());
    let opening = data::Start {
        measure: name_of(&summary::leading(profile, query))?,
        measure_of_a_thread: name_of(query)?,
        ..data::Start::default()
    };
    let place = |place @ &Place { function, file, line, inlined, .. }: &Place| data::Place {
        function,
        file,
        line,
        own: shown.stacks.is_own(place),
        inlined,
    };
    let mut main_threads = Numbered::default();
    let processes = held::processes(profile).into_iter().map(|main| main_threads.id(main)).collect();
    let command = |&main: &u32| {
        let thread = &profile.threads[main as usize];
        data::Command { gist: processes::gist(thread, 100), whole: processes::command(thread) }
    };
    Ok(Data {
        about,
        costs: if is_one_run { summary::costs(profile) } else { String::new() },
        opening,
        measures: Measure::all_in(profile)
            .into_iter()
            .map(|it| measure(profile, query, it))
            .collect::<Result<_, _>>()?,
        ranks: Ranks::of(combined, query)?.map(ranks),
        functions: functions(profile),
        files: profile.names.files.iter().map(file).collect(),
        places: shown.calls.places.items.iter().map(place).collect(),
        listings: listings(profile),
        processes,
        commands: main_threads.items.iter().map(command).collect(),
        ..shown.describe()
    })
}
