//! `scoville dump`

use crate::console::{self, Stream};
use crate::options::Lookup;
use crate::show;
use scoville_report::text::Printer;
use scoville_report::{Query, Standings, json};
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Dump {
    /// The process; its children are shown too
    #[arg(value_parser = clap::value_parser!(u32).range(1..=i64::from(i32::MAX)))]
    pid: u32,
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
    let dump = scoville_record::dump(options.pid, &options.lookup.options(), console::say)?;
    let standings = Standings::of(&dump, &Query { raw: options.raw, ..Query::default() })?;
    let text = match options.json {
        true => json::to_line(&standings.json()),
        false => standings.text(&Printer { folder: &show::current_folder() }),
    };
    Stream::Out.print(&text)?;
    Ok(ExitCode::SUCCESS)
}
