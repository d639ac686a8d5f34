//! `scoville report`

use crate::console::Stream;
use crate::options::{Lookup, Showing};
use crate::{load, show};
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Report {
    /// The profiles to add up [default: profile.scov]
    #[arg(value_name = "PROFILE")]
    profiles: Vec<PathBuf>,
    #[command(flatten)]
    showing: Showing,
    #[command(flatten)]
    lookup: Lookup,
}

pub fn main(report: Report) -> anyhow::Result<ExitCode> {
    let sum = load::sum(&report.profiles, report.showing.query()?.detail(), &report.lookup)?;
    Stream::Out.print(&show::rows(&sum, &report.showing, Stream::Out)?)?;
    Ok(ExitCode::SUCCESS)
}
