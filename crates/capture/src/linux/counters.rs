//! Starts the counters of the events that the user named, or says why they cannot count here.

use super::bpf::Loaded;
use super::perf::{Perf, counted};
use crate::feed::Feed;
use crate::perf_record::event_kinds::{PERF_TYPE_SOFTWARE, PERF_TYPE_TRACEPOINT};
use crate::{Counter, Options, Sampler};
use scoville_launch::{StartError, Target};
use std::io;

/// Only BPF reads script frames at the very moment of an event that must not signal its thread.
pub fn sampler(target: &Target, options: Options) -> Sampler {
    let gains = |counter: &Counter| !counted::may_signal(counter) && counted::may_run_bpf(counter);
    let is_free = options.sampler == Sampler::Auto && matches!(target, Target::Launch(_));
    let has_bpf = || !super::procfs::is_foreign() && Loaded::new(1).is_ok();
    if is_free && options.counters.iter().any(gains) && has_bpf() { Sampler::Bpf } else { options.sampler }
}

fn obstacle(counter: &Counter, error: &io::Error) -> String {
    let is_hardware = ![PERF_TYPE_SOFTWARE, PERF_TYPE_TRACEPOINT].contains(&counter.kind);
    match error.raw_os_error() {
        Some(libc::EINVAL | libc::EOPNOTSUPP) if counter.precision > 0 => {
            format!("this machine cannot sample it so precisely ({error}). Leave out a `p`")
        }
        Some(libc::ENOENT | libc::ENODEV | libc::EINVAL | libc::EOPNOTSUPP) if is_hardware => format!(
            "this machine has no hardware counter that samples it ({error}). Most virtual machines have none. \
             Software events, such as page-faults, need no counter"
        ),
        _ => format!("the kernel refused it ({error}). `scoville doctor` says what is allowed"),
    }
}

pub fn start(options: Options, for_child: bool, perf: Option<&mut Perf>, feed: &mut Feed) -> Result<(), StartError> {
    let refuse = |counter: &Counter, cause: &str| {
        StartError::Failed(format!("the event {} cannot be sampled: {cause}", counter.name))
    };
    let Some(first) = options.counters.first() else { return Ok(()) };
    let perf = perf.ok_or_else(|| refuse(first, "perf events are denied. `scoville doctor` says how to allow them"))?;
    for (id, counter) in (0..).zip(options.counters) {
        if !perf.sees_kernel() && (counter.in_kernel || counted::is_only_in_kernel(counter)) {
            return Err(refuse(counter, "it happens in the kernel. Run with sudo or with CAP_PERFMON"));
        }
        perf.add_counter(id, counter, for_child).map_err(|error| refuse(counter, &obstacle(counter, &error)))?;
    }
    if !perf.sees_kernel() && options.counters.iter().any(|counter| !counter.in_user) {
        feed.notify("events are counted only in user code; for those in the kernel too, run with sudo");
    }
    Ok(())
}
