//! Explains a refusal by the kernel: its cause, and the least that would lift it.

use super::procfs::{self, Status};
use crate::{Sampler, machine};
use scoville_launch::StartError;
use scoville_profile::Finding;
use std::io;

pub fn is_filtered() -> bool {
    Status::of(std::process::id()).is_some_and(|status| status.field("Seccomp") == Some("2"))
}

pub fn level(setting: &str) -> i32 {
    machine::kernel_setting(setting).and_then(|level| level.parse().ok()).unwrap_or(0)
}

/// The cause and the remedy.
pub fn explain_perf(error: &io::Error) -> (String, &'static str) {
    match (error.raw_os_error(), level("perf_event_paranoid")) {
        (Some(libc::ENOMEM), _) => ("no locked memory is left for their buffers".into(), "raise `ulimit -l`"),
        (Some(libc::EMFILE), _) => ("too few files may be open".into(), "raise `ulimit -n`"),
        (_, level @ 3..) => {
            (format!("kernel.perf_event_paranoid is {level}"), "run `sudo sysctl kernel.perf_event_paranoid=2`")
        }
        _ if is_filtered() => {
            ("a seccomp filter blocks perf_event_open".into(), "start the container with `--cap-add PERFMON`")
        }
        _ => (format!("perf_event_open failed: {error}"), "use a kernel that allows perf events"),
    }
}

pub fn explain_ptrace(error: &io::Error) -> (String, &'static str) {
    let is_traced = Status::of(std::process::id()).is_some_and(|status| status.field("TracerPid") != Some("0"));
    match level("yama/ptrace_scope") {
        level @ 2.. => (format!("kernel.yama.ptrace_scope is {level}"), "run `sudo sysctl kernel.yama.ptrace_scope=1`"),
        _ if is_traced => ("a debugger is tracing scoville".into(), "run scoville without it"),
        _ if is_filtered() => {
            ("a seccomp filter blocks ptrace".into(), "start the container with `--cap-add SYS_PTRACE`")
        }
        _ => (format!("ptrace failed: {error}"), "run with CAP_SYS_PTRACE"),
    }
}

/// Fails if no sampler is left. Returns a line for the user if the choice is not the usual one.
pub fn decide(
    sampler: Sampler,
    perf: Option<&io::Error>,
    ptrace: Option<&io::Error>,
) -> Result<Option<String>, StartError> {
    let refuse = |message| Err(StartError::Failed(message));
    match (sampler, perf.map(explain_perf), ptrace.map(explain_ptrace)) {
        (_, Some((perf, allow_perf)), Some((ptrace, allow_ptrace))) => {
            refuse(format!("cannot sample: {perf}, and {ptrace}. Either {allow_perf}, or {allow_ptrace}"))
        }
        (Sampler::Perf, Some((cause, remedy)), _) => {
            refuse(format!("perf events are denied: {cause}. Use `--sampler pause`, or {remedy}"))
        }
        (_, None, Some((cause, remedy))) => {
            refuse(format!("cannot pause threads: {cause}. Use `--sampler perf`, or {remedy}"))
        }
        (Sampler::Auto, Some((cause, remedy)), None) => Ok(Some(format!(
            "perf events are denied ({cause}), so the pause sampler is used; for less overhead, {remedy}"
        ))),
        _ => Ok(None),
    }
}

/// Why one thread could not be paused.
pub fn cannot_pause(tid: u32, error: &io::Error) -> Finding {
    let tracer =
        Status::of(tid).and_then(|status| status.field("TracerPid")?.parse::<u32>().ok()).filter(|&pid| pid != 0);
    let (cause, remedy) = match tracer {
        Some(pid) => (format!("process {pid} is already tracing it"), "detach that debugger or profiler"),
        None if level("yama/ptrace_scope") == 1 => {
            ("kernel.yama.ptrace_scope is 1".into(), "start the program under scoville, or attach with sudo")
        }
        None => explain_ptrace(error),
    };
    let message = format!("A thread could not be paused: {cause}. Script frames and deep stacks may be missing.");
    Finding::new("ptrace-denied", message).with_fix(format!("To allow it, {remedy}."))
}

pub fn check_attach(pid: u32) -> Result<(), StartError> {
    let refuse = |message| Err(StartError::Failed(message));
    let Some(thread) = procfs::threads(pid).into_iter().find(|&tid| procfs::is_alive(tid)) else {
        return refuse(format!("there is no running process {pid}; check its id with `ps`"));
    };
    if pid == std::process::id() {
        return refuse("scoville cannot attach to itself; name another process".to_owned());
    }
    match std::fs::File::open(format!("/proc/{thread}/maps")) {
        Ok(_) => Ok(()),
        Err(error) => {
            log::info!("cannot open the mappings of process {pid}: {error}");
            refuse(format!("process {pid} belongs to another user or is protected; attach as its owner, or with sudo"))
        }
    }
}
