//! `scoville demo`

use super::demo_workload;
use super::recording::record_and_show;
use crate::console::{self, Stream};
use crate::options::{Recording, Showing};
use anyhow::Context;
use scoville_record::{Launch, Target};
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Demo {
    /// Be the workload rather than profile it
    #[arg(long, hide = true)]
    workload: bool,
    #[command(flatten)]
    recording: Recording,
    #[command(flatten)]
    showing: Showing,
}

pub fn main(demo: Demo) -> anyhow::Result<ExitCode> {
    if demo.workload {
        demo_workload::run();
        return Ok(ExitCode::SUCCESS);
    }
    console::say("profiling a second of arithmetic, sorting and formatting");
    let program = std::env::current_exe().context("cannot find scoville's own executable")?;
    let launch =
        Launch { program: program.into(), arguments: vec!["demo".into(), "--workload".into()], ..Launch::default() };
    record_and_show(Target::Launch(launch), &demo.recording, &demo.showing, Stream::Out).map(|_| ExitCode::SUCCESS)
}
