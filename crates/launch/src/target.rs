//! What to record, and the ways in which it fails to start or ends.

use std::ffi::OsString;
use std::path::PathBuf;

#[derive(Clone, Debug)]
pub enum Target {
    Launch(Launch),
    /// Never empty.
    Attach(Vec<u32>),
    /// A running process that will load the agent itself.
    Guest(u32),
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
    pub fn check_working_dir(&self) -> Result<(), StartError> {
        let Some(dir) = self.working_dir.as_ref().filter(|dir| !dir.is_dir()) else { return Ok(()) };
        let shown = scoville_profile::text::from_path(dir);
        Err(StartError::Failed(format!("the working directory {shown} is not a folder; check --working-dir")))
    }

    /// The command line and the working directory.
    pub fn describe(&self) -> (Vec<OsString>, PathBuf) {
        let dir = std::path::absolute(self.working_dir.as_deref().unwrap_or(".".as_ref())).unwrap_or_default();
        ([&self.program].into_iter().chain(&self.arguments).cloned().collect(), dir)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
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
