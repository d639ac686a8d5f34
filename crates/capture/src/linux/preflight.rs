//! What this machine lets a profiler do, found by trying it on ourselves.

use super::{bpf::Loaded, pause, perf::Perf, permission, sys};
use crate::{Options, machine};
use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};
use scoville_profile::Finding;
use std::io;

fn try_ptrace() -> io::Result<()> {
    // SAFETY: The child calls only `sleep` and `_exit`, which are safe after a fork.
    let child = unsafe {
        let child = sys::check(libc::fork())?;
        if child == 0 {
            libc::sleep(60);
            libc::_exit(0);
        }
        child
    };
    let outcome = pause::try_ptrace(child as u32);
    if let Some(child) = Pid::from_raw(child) {
        kill_process(child, Signal::KILL)?;
        waitpid(Some(child), WaitOptions::empty())?;
    }
    outcome
}

fn first_word(text: &str) -> Option<&str> {
    text.split_whitespace().next()
}

fn locked_memory() -> Option<String> {
    let limits = std::fs::read_to_string("/proc/self/limits").ok()?;
    let limit = first_word(limits.split_once("Max locked memory")?.1)?;
    let limit = limit.parse::<u64>().map_or(limit.to_owned(), |bytes| format!("{} KiB", bytes >> 10));
    Some(format!("{limit}, plus {} KiB for each CPU's perf buffer", machine::kernel_setting("perf_event_mlock_kb")?))
}

/// In a container, the top of the cgroup folder is the container's own group.
fn container_limits() -> Option<String> {
    let read = |name| std::fs::read_to_string(format!("/sys/fs/cgroup/{name}")).ok();
    let (cpu, memory) = (read("cpu.max")?, read("memory.max")?);
    let (quota, period) = cpu.trim().split_once(' ')?;
    let cpus = quota.parse::<f64>().ok().zip(period.parse::<f64>().ok());
    let cpus = cpus.map_or("no CPU limit".into(), |(quota, period)| format!("{:.1} CPUs", quota / period));
    let memory = memory.trim().parse::<u64>().map_or("no memory limit".into(), |bytes| format!("{} MiB", bytes >> 20));
    Some(format!("{cpus}, {memory}"))
}

/// Each question with its answer, and what would improve the answers.
pub fn preflight() -> (Vec<(&'static str, String)>, Vec<Finding>) {
    let (perf, ptrace) =
        (Perf::open(Options::default(), &[], &Default::default()).map(|perf| perf.sees_kernel()), try_ptrace());
    let mut findings = Vec::new();
    let mut denied = |code, what: &str, (cause, remedy): (String, &str)| {
        findings.push(Finding::new(code, format!("{what}: {cause}.")).with_fix(format!("To allow it, {remedy}.")));
        format!("denied: {cause}")
    };
    let perf_answer = match &perf {
        Ok(true) => "allowed, with kernel stacks".to_owned(),
        Ok(false) => "allowed; kernel stacks would need kernel.perf_event_paranoid=1 or CAP_PERFMON".to_owned(),
        Err(error) => denied("perf-denied", "The perf sampler cannot run", permission::explain_perf(error)),
    };
    let ptrace_answer = match &ptrace {
        Ok(()) if permission::level("yama/ptrace_scope") == 1 => {
            "allowed for programs that scoville starts; attaching needs CAP_SYS_PTRACE".to_owned()
        }
        Ok(()) => "allowed".to_owned(),
        Err(error) => denied("ptrace-denied", "Threads cannot be paused", permission::explain_ptrace(error)),
    };
    let bpf_answer = match Loaded::new(1) {
        Ok(_) => "allowed, so attaching traces nothing".to_owned(),
        Err(cause) => format!("not available, so attaching reads script frames from outside: {cause}"),
    };
    let sampler = if perf.is_ok() {
        "perf"
    } else if super::agent::Abilities::find(false).has_timers {
        "agent"
    } else {
        "none"
    };
    let or_unknown = |answer: Option<String>| answer.unwrap_or_else(|| "unknown".to_owned());
    let facts = vec![
        ("sampler", sampler.to_owned()),
        ("perf_events", perf_answer),
        ("ptrace", ptrace_answer),
        ("bpf", bpf_answer),
        ("locked_memory", or_unknown(locked_memory())),
        ("seccomp", if permission::is_filtered() { "a filter is on" } else { "off" }.to_owned()),
        ("container_limits", or_unknown(container_limits())),
    ];
    (facts, findings)
}
