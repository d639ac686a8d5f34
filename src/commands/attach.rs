//! `scoville attach`

use super::recording::record_and_show;
use crate::console::Stream;
use crate::options::{Recording, Showing};
use scoville_record::Target;
use std::process::ExitCode;

#[derive(clap::Args)]
pub struct Attach {
    /// The process; its threads and its children are recorded too
    #[arg(value_parser = clap::value_parser!(u32).range(1..=i64::from(i32::MAX)))]
    pid: u32,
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
        return super::inside::main(attach.pid, &attach.recording, &attach.showing).map(|()| ExitCode::SUCCESS);
    }
    record_and_show(Target::Attach(attach.pid), &attach.recording, &attach.showing, Stream::Err)
        .map(|_| ExitCode::SUCCESS)
}
