//! `scoville attach`

use super::recording::record_and_show;
use crate::console::Stream;
use crate::options::{Recording, Showing};
use scoville_record::Target;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Attach {
    /// The processes; their threads and their children are recorded too
    #[arg(required = true, value_name = "PID", value_parser = clap::value_parser!(u32).range(1..=i64::from(i32::MAX)))]
    pids: Vec<u32>,
    /// For the Python package: the process has started scoville, and loads the agent itself
    #[arg(long, hide = true)]
    from_inside: bool,
    #[command(flatten)]
    recording: Recording,
    #[command(flatten)]
    showing: Showing,
}

pub fn main(attach: Attach) -> anyhow::Result<ExitCode> {
    if attach.from_inside {
        return super::inside::main(attach.pids[0], &attach.recording, &attach.showing).map(|()| ExitCode::SUCCESS);
    }
    record_and_show(Target::Attach(attach.pids), &attach.recording, &attach.showing, Stream::Err)
        .map(|_| ExitCode::SUCCESS)
}
