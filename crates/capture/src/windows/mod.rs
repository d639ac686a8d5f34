//! Windows: starts or finds the target, and samples its threads by suspending them.
//!
//! It polls, since a debugger's events would change how the program handles exceptions and its heap.

mod console;
mod family;
mod modules;
mod process;
mod recorder;
mod sys;
mod thread;

pub use console::restore_signals;
pub use sys::{ProcessMemory, now_ns};

use crate::{CaptureError, EventKind, Launch, Mapping, Options, Sampler, Session, Target, feed};
use family::Family;
use process::Process;
use recorder::Recorder;
use scoville_profile::{Finding, text};
use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

fn spawn(launch: &Launch) -> Result<Child, CaptureError> {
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
        ErrorKind::NotFound => CaptureError::NotFound(format!("{shown}: not found; check the name, or give its path")),
        _ => CaptureError::CannotRun(format!("cannot run {shown}: {error}")),
    })
}

fn open(pid: u32) -> Result<Process, CaptureError> {
    Process::open(pid).map_err(|error| {
        CaptureError::Failed(match error.kind() {
            ErrorKind::PermissionDenied => {
                format!("process {pid} is protected or another user's; run scoville as that user or as administrator")
            }
            _ => format!("there is no process {pid}; `tasklist` shows the running ones"),
        })
    })
}

/// Starts recording.
pub fn start(target: &Target, options: Options) -> Result<Session, CaptureError> {
    if options.sampler == Sampler::Perf {
        return Err(CaptureError::Failed("Windows has no perf events; leave out --sampler".to_owned()));
    }
    let (mut feed, link) = feed::link();
    if options.waits {
        let finding = Finding::new("waits-unavailable", "--waits works only on Linux, so no waiting was recorded.");
        feed.tell(EventKind::Finding(finding.into()));
    }
    console::take_over();
    let start_ns = sys::now_ns();
    let (family, child, pid) = match target {
        Target::Launch(launch) => {
            let family = Family::of_future_children();
            let child = spawn(launch)?;
            let pid = child.id();
            (family, Some(child), pid)
        }
        Target::Attach(pid) if *pid == std::process::id() => {
            return Err(CaptureError::Failed(format!("process {pid} is this scoville; name another")));
        }
        Target::Attach(pid) => (Family::default(), None, *pid),
    };
    let recorder = Recorder::new(open(pid)?, child, family, options, start_ns, feed);
    let worker = std::thread::Builder::new().name("sampler".into()).spawn(|| recorder.run());
    let worker = worker.map_err(|error| CaptureError::Failed(format!("cannot start a thread: {error}")))?;
    Ok(Session { pid, start_ns, sampler: "pause", link, worker })
}

/// The target's command line and working directory. Of a running process, Windows tells only the program.
pub fn describe(target: &Target) -> (Vec<OsString>, PathBuf) {
    match target {
        Target::Launch(launch) => launch.describe(),
        Target::Attach(pid) => {
            (Process::open(*pid).map(|process| process.path.into()).into_iter().collect(), "".into())
        }
    }
}

pub fn host_name() -> String {
    std::env::var("COMPUTERNAME").unwrap_or_default()
}

// The rest of the seam is about things that Windows does not have.

pub fn boot_id() -> String {
    String::new()
}

pub fn own_vdso() -> Option<Vec<u8>> {
    None
}

pub fn path_through(_root: &std::fs::File) -> PathBuf {
    PathBuf::new()
}

pub fn mappings_in(_maps: &[u8], _pid: u32, _time_ns: u64, _is_wanted: impl Fn(u64) -> bool) -> Vec<Mapping> {
    Vec::new()
}

pub fn perf_map(_pid: u32, _tid: u32) -> Option<std::fs::File> {
    None
}

pub fn signal_name(signal: i32) -> String {
    format!("signal {signal}")
}
