//! What to record, and the ways in which a recording fails or ends.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

#[derive(Clone, Debug)]
pub enum Target {
    Launch(Launch),
    Attach(u32),
}

#[derive(Clone, Debug, Default)]
pub struct Launch {
    pub program: OsString,
    pub arguments: Vec<OsString>,
    pub working_dir: Option<PathBuf>,
    /// Added to the inherited environment.
    pub environment: Vec<(OsString, OsString)>,
}

impl Launch {
    pub(crate) fn check_working_dir(&self) -> Result<(), CaptureError> {
        let Some(dir) = self.working_dir.as_ref().filter(|dir| !dir.is_dir()) else { return Ok(()) };
        let shown = scoville_profile::text::from_path(dir);
        Err(CaptureError::Failed(format!("the working directory {shown} is not a folder; check --working-dir")))
    }

    /// The command line and the working directory.
    pub(crate) fn describe(&self) -> (Vec<OsString>, PathBuf) {
        let dir = std::path::absolute(self.working_dir.as_deref().unwrap_or(".".as_ref())).unwrap_or_default();
        ([&self.program].into_iter().chain(&self.arguments).cloned().collect(), dir)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sampler {
    /// Perf events, pausing a thread only where the answer needs it.
    Auto,
    Perf,
    Pause,
}

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Samples per CPU second of each thread.
    pub rate: u32,
    pub sampler: Sampler,
    pub duration: Option<Duration>,
    /// Whether to record when and where threads block.
    pub waits: bool,
}

impl Options {
    /// The time between samples. A round period would keep hitting the same phase of periodic work;
    /// the golden ratio's digits keep it furthest from every simple fraction of one.
    pub fn period_ns(&self) -> u64 {
        1_061_803_399 / u64::from(self.rate.max(1))
    }

    pub(crate) fn deadline_ns(&self, start_ns: u64) -> u64 {
        let duration_ns = self.duration.and_then(|duration| u64::try_from(duration.as_nanos()).ok());
        start_ns.saturating_add(duration_ns.unwrap_or(u64::MAX))
    }
}

#[derive(Debug, thiserror::Error)]
pub enum CaptureError {
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    CannotRun(String),
    #[error("{0}")]
    Failed(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Exited(i32),
    Signalled(i32),
    /// The recording ended first, or the process was not ours to wait for.
    NotSeen,
}
