//! Windows: starts the program as cmd.exe would.

pub mod console;

use crate::{Launch, StartError};
use scoville_profile::text;
use std::io::ErrorKind;
use std::path::Path;
use std::process::{Child, Command};

pub fn spawn(launch: &Launch) -> Result<Child, StartError> {
    launch.check_working_dir()?;
    // As in cmd.exe, the current folder comes before PATH.
    let program = Path::new(&launch.program);
    let folders = [Path::new("")].into_iter().chain(launch.working_dir.as_deref());
    let mut nearby = folders.flat_map(|dir| [dir.join(program).with_added_extension("exe"), dir.join(program)]);
    let found = nearby.find(|path| path.is_file()).and_then(|path| std::path::absolute(path).ok());
    let mut command = Command::new(found.as_deref().unwrap_or(program));
    command.args(&launch.arguments).envs(launch.environment.iter().cloned());
    if let Some(dir) = &launch.working_dir {
        command.current_dir(dir);
    }
    let shown = text::from_path(program);
    command.spawn().map_err(|error| match error.kind() {
        ErrorKind::NotFound => StartError::NotFound(format!("{shown}: not found; check the name, or give its path")),
        _ => StartError::CannotRun(format!("cannot run {shown}: {error}")),
    })
}
