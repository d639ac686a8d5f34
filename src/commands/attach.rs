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
    #[command(flatten)]
    recording: Recording,
    #[command(flatten)]
    showing: Showing,
}

pub fn main(attach: Attach) -> anyhow::Result<ExitCode> {
    record_and_show(Target::Attach(attach.pid), &attach.recording, &attach.showing, Stream::Err)
        .map(|_| ExitCode::SUCCESS)
}
