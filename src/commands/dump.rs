//! `scoville dump`

use crate::console::Stream;
use crate::options::{Lookup, one_of};
use crate::show;
use scoville_record::Sampler;
use scoville_report::{Query, Standings, json};
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Dump {
    /// The process; its children are shown too
    #[arg(value_parser = clap::value_parser!(u32).range(1..=i64::from(i32::MAX)))]
    pid: u32,
    /// `pause` stops the running threads for a moment with ptrace, which can cut a read or a write short
    #[arg(long, default_value = "auto", value_parser = one_of(&[("auto", Sampler::Auto), ("pause", Sampler::Pause)]))]
    sampler: Sampler,
    /// Print JSON instead of text
    #[arg(long)]
    json: bool,
    /// Keep the plumbing frames of interpreters
    #[arg(long)]
    raw: bool,
    #[command(flatten)]
    lookup: Lookup,
}

pub fn main(options: Dump) -> anyhow::Result<ExitCode> {
    let dump = scoville_record::dump(options.pid, &options.lookup.options(), options.sampler == Sampler::Pause)?;
    let standings = Standings::of(&dump, &Query { raw: options.raw, ..Query::default() })?;
    let text = match options.json {
        true => json::to_line(&standings.json()),
        false => standings.text(&show::printer(Stream::Out)),
    };
    Stream::Out.print(&text)?;
    Ok(ExitCode::SUCCESS)
}
