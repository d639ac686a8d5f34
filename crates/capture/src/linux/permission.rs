//! Explains a refusal by the kernel: its cause, and the least that would lift it.

use super::memory::ProcessMemory;
use super::procfs::{self, Status};
use crate::{Sampler, machine};
use scoville_events::{Fault, Memory};
use scoville_launch::StartError;
use scoville_profile::Finding;
use std::io;

pub fn is_filtered() -> bool {
    Status::own().is_some_and(|status| status.field("Seccomp") == Some("2"))
}

pub fn has_capability(number: u32) -> bool {
    let effective = Status::own().and_then(|status| u64::from_str_radix(status.field("CapEff")?, 16).ok());
    effective.is_some_and(|set| set >> number & 1 == 1)
}

pub fn has_bpf_capabilities() -> bool {
    const CAP_SYS_ADMIN: u32 = 21;
    const CAP_PERFMON: u32 = 38;
    const CAP_BPF: u32 = 39;
    has_capability(CAP_SYS_ADMIN) || (has_capability(CAP_PERFMON) && has_capability(CAP_BPF))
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
    let is_traced = Status::own().is_some_and(|status| status.field("TracerPid") != Some("0"));
    match level("yama/ptrace_scope") {
        // Once it is 3, the kernel lets nobody lower it.
        3.. => ("kernel.yama.ptrace_scope is 3".into(), "start the program under scoville, which needs no ptrace"),
        2 => ("kernel.yama.ptrace_scope is 2".into(), "run with sudo or with CAP_SYS_PTRACE"),
        _ if is_traced => ("a debugger is tracing scoville".into(), "run scoville without it"),
        _ if is_filtered() => {
            ("a seccomp filter blocks ptrace".into(), "start the container with `--cap-add SYS_PTRACE`")
        }
        _ => (format!("ptrace failed: {error}"), "run with CAP_SYS_PTRACE"),
    }
}

/// Why a thread that is not our descendant cannot be traced, found without tracing it.
pub fn ptrace_obstacle(tid: u32) -> Option<(String, &'static str)> {
    let tracer = Status::of(tid).and_then(|status| status.field("TracerPid")?.parse::<u32>().ok());
    if let Some(pid @ 1..) = tracer {
        return Some((format!("process {pid} is already tracing it"), "detach that debugger or profiler"));
    }
    // The kernel makes the same check for this file as for ptrace.
    let error = std::fs::File::open(procfs::thread_file(tid, "mem")).err()?;
    Some(match level("yama/ptrace_scope") {
        1 => ("kernel.yama.ptrace_scope is 1".into(), "start the program under scoville, or attach with sudo"),
        _ => explain_ptrace(&error),
    })
}

/// Why a process's memory cannot be read. The kernel asks for the right to trace it.
pub fn reading_obstacle(tid: u32) -> Option<(String, &'static str)> {
    let Fault::Refused(number) = ProcessMemory(tid).u8_at(procfs::main_stack_top(tid)?).err()?.fault else {
        return None;
    };
    Some(match level("yama/ptrace_scope") {
        1 => ("kernel.yama.ptrace_scope is 1".into(), "start the program under scoville, or attach with sudo"),
        _ if is_filtered() => {
            ("a seccomp filter blocks process_vm_readv".into(), "start the container with `--cap-add SYS_PTRACE`")
        }
        _ => explain_ptrace(&io::Error::from_raw_os_error(number)),
    })
}

/// The line for a program that the agent samples alone.
/// `tick_ns` is `None` if it has no timer.
pub fn without_perf(error: &io::Error, tick_ns: Option<u64>) -> String {
    let (cause, remedy) = explain_perf(error);
    let result = match tick_ns {
        Some(tick_ns) => format!(
            "the agent samples at most {} times a second, and can misjudge work on that beat",
            1_000_000_000 / tick_ns.max(1)
        ),
        None => "only script frames and the total CPU time are recorded".to_owned(),
    };
    format!("perf events are denied ({cause}), so {result}; for more, {remedy}")
}

/// Why one thread could not be paused.
pub fn cannot_pause(tid: u32, error: &io::Error) -> Finding {
    let (cause, remedy) = ptrace_obstacle(tid).unwrap_or_else(|| explain_ptrace(error));
    let message = format!("A thread could not be paused: {cause}. Script frames and deep stacks may be missing.");
    Finding::new("ptrace-denied", message).with_fix(format!("To get them, {remedy}."))
}

pub fn check_attach(pid: u32, sampler: Sampler) -> Result<(), StartError> {
    let refuse = |message| Err(StartError::Failed(message));
    let Some(thread) = procfs::live_thread(pid) else {
        return refuse(format!("there is no running process {pid}; check its id with `ps`"));
    };
    if sampler == Sampler::Agent {
        return refuse("the agent samples only programs that scoville starts; leave out --sampler".to_owned());
    }
    if pid == std::process::id() {
        return refuse("scoville cannot attach to itself; name another process".to_owned());
    }
    match std::fs::File::open(procfs::thread_file(thread, "maps")) {
        Ok(_) => Ok(()),
        Err(error) => {
            log::info!("cannot open the mappings of process {pid}: {error}");
            refuse(format!("process {pid} belongs to another user or is protected; attach as its owner, or with sudo"))
        }
    }
}
