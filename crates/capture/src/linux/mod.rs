//! Linux: chooses the samplers, starts or finds the target, and hands both to the capture loop.

mod allowance;
mod files;
mod launch;
mod ledger;
mod memory;
mod pause;
mod perf;
mod permission;
mod procfs;
mod raw;
mod recorder;
mod signals;
mod stream;
mod sys;
mod waits;

pub use allowance::allowance;
pub use files::mappings_in;
pub use files::perf_map;
pub use memory::{ProcessMemory, own_vdso};
pub use procfs::{boot_id, host_name, path_through};
pub use signals::{restore_signals, signal_name};
pub use sys::now_ns;

use crate::{CaptureError, EventKind, Options, Sampler, Session, Target, feed};
use recorder::{Recorder, Subject};

/// Starts recording. Call it before this process has other threads, which would take its signals.
pub fn start(target: &Target, options: Options) -> Result<Session, CaptureError> {
    let failed = |what: &str, error| CaptureError::Failed(format!("cannot {what}: {error}"));
    match target {
        Target::Launch(launch) => launch::check(launch)?,
        Target::Attach(pid) => permission::check_attach(*pid)?,
    }
    let inherited = launch::Inherited::save_and_change();
    let signals = signals::Signals::take_over().map_err(|error| failed("set up signal handling", error))?;
    let (mut feed, link) = feed::link();

    let (perf, perf_error) = match perf::Perf::open(options, matches!(target, Target::Launch(_))) {
        Ok(perf) => (Some(perf), None),
        Err(error) => (None, Some(error)),
    };
    let needs_ptrace = options.sampler == Sampler::Pause || perf.is_none();
    let ptrace_error = needs_ptrace.then(|| pause::probe(signals.witness_pid()).err()).flatten();
    if let Some(notice) = permission::decide(options.sampler, perf_error.as_ref(), ptrace_error.as_ref())? {
        feed.tell(EventKind::Notice(notice));
    }

    if options.waits && perf.is_none() {
        let message = "Without perf events, waits are found by looking every 5 ms or so. \
                       Shorter ones are missed, and time spent ready counts as running.";
        feed.tell(EventKind::Finding(scoville_profile::Finding::new("coarse-waits", message).into()));
    }

    let start_ns = sys::now_ns();
    let subject = match target {
        Target::Launch(launch) => Subject::Child(launch::spawn(launch, inherited)?),
        Target::Attach(pid) => Subject::Other(procfs::process_of(*pid).unwrap_or(*pid)),
    };
    let pid = subject.pid();
    let recorder =
        Recorder::new(subject, options, start_ns, signals, stream::Stream::new(options, start_ns, perf, feed));
    let worker = std::thread::Builder::new().name("capture".into()).spawn(|| recorder.run());
    let worker = worker.map_err(|error| failed("start a thread", error))?;
    Ok(Session { pid, start_ns, sampler: if needs_ptrace { "pause" } else { "perf" }, link, worker })
}

/// The target's command line and working directory.
pub fn describe(target: &Target) -> (Vec<std::ffi::OsString>, std::path::PathBuf) {
    match target {
        Target::Launch(launch) => launch.describe(),
        Target::Attach(pid) => {
            (procfs::command_line(*pid), std::fs::read_link(format!("/proc/{pid}/cwd")).unwrap_or_default())
        }
    }
}
