//! `scoville debug`: gdb, with commands that know Cython's lines and names.

use crate::console::Stream;
use anyhow::{Result, anyhow};
use std::ffi::OsString;
use std::fs::File;
use std::path::PathBuf;
use std::process::{Command, ExitCode};

#[derive(clap::Args)]
pub struct Debug {
    /// Run the gdb commands in this file first
    #[arg(short = 'x', long = "command", value_name = "FILE")]
    scripts: Vec<PathBuf>,
    /// Exit after those commands
    #[arg(long)]
    batch: bool,
    /// Print one module's line map, for the script inside gdb
    #[arg(long, hide = true)]
    map: Option<PathBuf>,
    /// Print a thread's Python frames, for that script. The standard input is the process's memory
    #[arg(long, hide = true, value_name = "BINARY", requires = "addresses")]
    frames: Option<PathBuf>,
    /// For --frames: the address of Py_IsInitialized, and the thread pointer
    #[arg(long, hide = true, num_args = 2)]
    addresses: Vec<u64>,
    /// The interpreter and its arguments
    #[arg(value_name = "PYTHON", trailing_var_arg = true, required_unless_present_any = ["map", "frames"])]
    program: Vec<OsString>,
}

/// gdb takes our place, so that the terminal's signals are its alone.
#[cfg(target_os = "linux")]
fn hand_over(mut gdb: Command) -> anyhow::Error {
    anyhow!("cannot run gdb: {}", std::os::unix::process::CommandExt::exec(&mut gdb))
}

#[cfg(not(target_os = "linux"))]
fn hand_over(_gdb: Command) -> anyhow::Error {
    anyhow!("`debug` is not available on this system")
}

#[cfg(target_os = "linux")]
fn input_as_file() -> Result<File> {
    Ok(std::os::fd::AsFd::as_fd(&std::io::stdin()).try_clone_to_owned()?.into())
}

#[cfg(not(target_os = "linux"))]
fn input_as_file() -> Result<File> {
    Err(anyhow!("`debug` is not available on this system"))
}

pub fn main(debug: Debug) -> Result<ExitCode> {
    if let Some(module) = debug.map {
        let map = scoville_debug::map_of(&module).map_err(|message| anyhow!(message.replace('\n', " ")))?;
        Stream::Out.print(&map.to_string())?;
        return Ok(ExitCode::SUCCESS);
    }
    if let (Some(binary), &[landmark, thread_pointer]) = (&debug.frames, &debug.addresses[..]) {
        let frames = scoville_debug::python_frames(binary, landmark, thread_pointer, &input_as_file()?);
        Stream::Out.print(&frames.map_err(|message| anyhow!(message))?.to_string())?;
        return Ok(ExitCode::SUCCESS);
    }
    let mut gdb = scoville_debug::gdb_with_commands().map_err(|message| anyhow!(message))?;
    gdb.args(debug.batch.then_some("--batch"));
    for script in &debug.scripts {
        gdb.arg("-x").arg(script);
    }
    gdb.arg("--args").args(&debug.program);
    Err(hand_over(gdb))
}
