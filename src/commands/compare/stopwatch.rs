//! Each run is made by a fresh scoville, which is small and so adds next to nothing to the run's peak memory.
//!
//! That stopwatch ends the run when its standard input closes. So no run outlives a comparison, however that ends.

use anyhow::{Context, Result, bail};
use scoville_launch::{Ending, signal_name, timed};
use scoville_profile::text::from_bytes;
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::io::{self, ErrorKind, Read};
use std::process::{Command, ExitCode, Stdio};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

/// The first argument of a stopwatch. The command follows it.
pub const ARGUMENT: &str = "--be-a-stopwatch";

#[derive(Serialize, Deserialize)]
pub struct Reading {
    /// Such as `exited with 1`.
    pub failure: Option<String>,
    pub wall: Duration,
    pub cpu: Duration,
    pub peak_bytes: u64,
    pub checksum: u32,
    pub start_of_output: String,
    pub end_of_errors: String,
}

fn measure(words: &[OsString]) -> Result<Reading> {
    let [program, arguments @ ..] = words else { bail!("there is no command") };
    let mut command = Command::new(program);
    command.args(arguments);
    let timed = match timed::run(command, || _ = io::stdin().read(&mut [0])) {
        Err(error) if error.kind() == ErrorKind::NotFound => bail!(
            "{} was not found; check its name, or give --shell sh for a shell's own commands and variables",
            program.display()
        ),
        other => other.with_context(|| format!("cannot run {}", program.display()))?,
    };
    Ok(Reading {
        failure: match timed.ending {
            Ending::Exited(0) | Ending::NotSeen => None,
            Ending::Exited(code) => Some(format!("exited with {code}")),
            Ending::Signalled(signal) => Some(format!("was ended by {}", signal_name(signal))),
        },
        wall: timed.wall,
        cpu: timed.cpu,
        peak_bytes: timed.peak_bytes,
        checksum: timed.printed.checksum.finalize(),
        start_of_output: from_bytes(&timed.printed.start_of_output),
        end_of_errors: from_bytes(&timed.printed.end_of_errors),
    })
}

pub fn main(words: &[OsString]) -> ExitCode {
    let reading = measure(words).map_err(|error| format!("{error:#}"));
    if serde_json::to_writer(io::stdout(), &reading).is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

pub enum Outcome {
    Finished(Reading),
    Interrupted,
    OutOfTime,
}

enum News {
    Interrupt,
    Answer(io::Result<std::process::Output>),
}

pub struct Stopwatches {
    sender: Sender<News>,
    news: Receiver<News>,
}

impl Stopwatches {
    /// From now on, Ctrl-C and SIGTERM end only the present run.
    pub fn new() -> Result<Self> {
        let (sender, news) = channel();
        let interrupts = sender.clone();
        ctrlc::set_handler(move || _ = interrupts.send(News::Interrupt)).context("cannot handle Ctrl-C")?;
        Ok(Self { sender, news })
    }

    /// `tick` is called now and then.
    pub fn run(&self, words: &[OsString], deadline: Option<Instant>, tick: impl Fn()) -> Result<Outcome> {
        const TICK: Duration = Duration::from_millis(250);
        if let Ok(News::Interrupt) = self.news.try_recv() {
            return Ok(Outcome::Interrupted);
        }
        let mut command = Command::new(std::env::current_exe().context("cannot find scoville's own file")?);
        command.arg(ARGUMENT).args(words).stdin(Stdio::piped()).stdout(Stdio::piped());
        // The terminal's Ctrl-C must reach only us.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let mut child = command.spawn().context("cannot start scoville again")?;
        let (mut leash, answers, mut cut_short) = (child.stdin.take(), self.sender.clone(), None);
        std::thread::Builder::new().spawn(move || answers.send(News::Answer(child.wait_with_output())))?;
        let answer = loop {
            match self.news.recv_timeout(TICK) {
                Ok(News::Answer(answer)) => break answer,
                Ok(News::Interrupt) => cut_short = Some(Outcome::Interrupted),
                Err(_) if deadline.is_some_and(|it| Instant::now() >= it) => {
                    _ = cut_short.get_or_insert(Outcome::OutOfTime)
                }
                Err(_) => tick(),
            }
            leash.take_if(|_| cut_short.is_some());
        };
        if let Some(outcome) = cut_short {
            return Ok(outcome);
        }
        let answer = answer.context("cannot read the figures of a run")?;
        let reading: Result<Reading, String> = serde_json::from_slice(&answer.stdout)
            .with_context(|| format!("the process that timed a run gave no figures ({})", answer.status))?;
        reading.map(Outcome::Finished).map_err(anyhow::Error::msg)
    }
}
