//! `scoville explain`

use crate::arguments::Misuse;
use crate::console::Stream;
use crate::options::{Lookup, Narrowing};
use crate::{load, show};
use anyhow::bail;
use scoville_profile::{Profile, text};
use scoville_report::{Cause, MeasureName, findings_of, is_file, json, processes::quoted};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Explain {
    /// The profiles to add up, and the line to explain [default: profile.scov, and its costliest lines]
    #[arg(value_name = "PROFILE | FILE:LINE")]
    inputs: Vec<PathBuf>,
    /// Print JSON instead of text
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    narrowing: Narrowing,
    #[command(flatten)]
    lookup: Lookup,
}

/// A profile may have such a name too.
fn as_line(input: &Path) -> Option<(String, u32)> {
    let (file, line) = input.to_str().filter(|_| !input.exists())?.trim_end_matches(':').rsplit_once(':')?;
    Some((file.to_owned(), line.parse().ok()?))
}

fn sampled_file<'p>(profile: &'p Profile, given: &str, line: u32) -> anyhow::Result<&'p str> {
    let names = &profile.names;
    let places = names.frames.iter().flat_map(|frame| &frame.places).filter(|place| place.line == Some(line));
    let mut files: Vec<_> = places.filter_map(|place| Some(&names.files[place.file? as usize])).collect();
    files.retain(|file| is_file(&file.path, given));
    files.sort_by_key(|file| (!file.own, &file.path));
    files.dedup_by_key(|file| &file.path);
    match files[..] {
        [] => bail!("no sample is at {given}:{line}; `scoville report --mine` lists the lines that have some"),
        [first, second, ..] if first.own == second.own => {
            bail!("both {} and {} are named {given}; give more of the path", first.path, second.path)
        }
        [first, ..] => Ok(&first.path),
    }
}

fn none_found(profiles: &[PathBuf]) -> String {
    let named = match profiles {
        [] => String::new(),
        [one] => format!(" {}", quoted(&text::from_path(one))),
        _ => " PROFILE...".to_owned(),
    };
    format!("No cause that scoville knows has evidence here. `scoville annotate{named} --asm` shows the hot code.")
}

pub fn main(mut options: Explain) -> anyhow::Result<ExitCode> {
    let (query, line) = (options.narrowing.query()?, options.inputs.last().and_then(|input| as_line(input)));
    if let Some(measure) = query.measure.as_ref().filter(|it| ![MeasureName::Elapsed, MeasureName::Cpu].contains(it)) {
        anyhow::bail!(Misuse(format!("causes are of elapsed or CPU time; leave out --measure {measure}")));
    }
    options.inputs.pop_if(|_| line.is_some());
    let profile = &load::sum(&options.inputs, query.detail(), &options.lookup)?.profile;
    let causes = match line {
        Some((given, line)) => {
            scoville_explain::causes_at(profile, &query, sampled_file(profile, &given, line)?, line)?
        }
        None => scoville_explain::causes(profile, &query)?,
    };
    let mut findings = findings_of(profile, &query)?;
    findings.retain(|finding| causes.iter().all(|cause| cause.finding != Some(&finding.code)));
    let printer = show::printer(Stream::Out);
    let texts: Vec<String> = causes.iter().map(|cause| cause.text(&printer) + "\n").collect();
    Stream::Out.print(&match texts.is_empty() {
        _ if options.json => json::to_line(&Cause::json_of_all(&causes, &findings)),
        true => {
            printer.prose(Default::default(), &none_found(&options.inputs))
                + &printer.findings_of_own_code(profile, &findings)
        }
        false => texts.concat() + &printer.findings_of_own_code(profile, &findings),
    })?;
    Ok(ExitCode::SUCCESS)
}
