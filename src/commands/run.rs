//! `scoville run`

use super::recording::record_and_show;
use crate::arguments;
use crate::console::{self, Stream};
use crate::options::{Recording, Showing};
use scoville_record::{Ending, Launch, RecordError, StartError, Target};
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

pub const USAGE: &str = "scoville [run] [OPTIONS] [--] PROGRAM [ARG]...";
pub const FAILED: u8 = 125;
const CANNOT_RUN: u8 = 126;
const NOT_FOUND: u8 = 127;

#[derive(clap::Args)]
#[command(override_usage = USAGE)]
pub struct Run {
    /// The program, and everything that it should be given
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM", value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
    /// The program's working directory
    #[arg(short, long, alias = "workingDir", value_name = "DIR", help_heading = "Recording")]
    #[arg(value_hint = clap::ValueHint::DirPath)]
    working_dir: Option<PathBuf>,
    #[command(flatten)]
    recording: Recording,
    #[command(flatten)]
    showing: Showing,
}

pub fn main(run: Run) -> ExitCode {
    crate::memory::EXIT_CODE.store(FAILED.into(), std::sync::atomic::Ordering::Relaxed);
    let first_word = run.command.first().map(|word| word.to_string_lossy().into_owned()).unwrap_or_default();
    let mut words = run.command.into_iter();
    let launch = Launch {
        program: words.next().unwrap_or_default(),
        arguments: words.collect(),
        working_dir: run.working_dir,
        ..Launch::default()
    };
    ExitCode::from(match record_and_show(Target::Launch(launch), &run.recording, &run.showing, Stream::Err) {
        // A status has 32 bits there, which `ExitCode` cannot hold.
        Ok(Ending::Exited(code)) if cfg!(windows) => std::process::exit(code),
        Ok(Ending::Exited(code)) => code as u8,
        Ok(Ending::Signalled(signal)) => {
            #[cfg(target_os = "linux")]
            if signal == libc::SIGINT {
                scoville_record::die_of_an_interrupt();
            }
            128 + signal as u8
        }
        Ok(Ending::NotSeen) => 0,
        Err(error) => {
            let code = match error.downcast_ref() {
                Some(RecordError::Start(StartError::NotFound(_))) => NOT_FOUND,
                Some(RecordError::Start(StartError::CannotRun(_))) => CANNOT_RUN,
                _ => FAILED,
            };
            let meant = (code == NOT_FOUND).then(|| arguments::command_like(&first_word)).flatten();
            let hint = meant.map(|name| format!(". For scoville's own command, begin with `scoville {name}`"));
            console::say(&format!("{error}{}", hint.unwrap_or_default()));
            code
        }
    })
}
