//! Decides how to sample, from what was asked for and what the kernel allows.

use super::agent::Abilities;
use super::bpf::Loaded;
use super::perf::{Clock, Perf};
use super::{pause, permission, procfs};
use crate::feed::Feed;
use crate::{Options, Sampler};
use scoville_events::Event;
use scoville_launch::{StartError, Target};
use scoville_profile::Finding;
use std::sync::Arc;

const FOREIGN_PROC: &str = "/proc belongs to another PID namespace, or is not mounted";
const MOUNT_PROC: &str = "Mount this namespace's own, as `unshare --mount-proc` does";

pub struct Choice {
    /// With the rate that will be used.
    pub options: Options,
    pub perf: Option<Perf>,
    /// The clock of `perf`, if the agent may switch it.
    pub clock: Option<Clock>,
    /// The program that `perf` runs at each sample.
    pub bpf: Option<Arc<Loaded>>,
    /// `perf`, `agent`, `bpf` or `pause`.
    pub sampler: &'static str,
    pub period_ns: u64,
    pub script_warning: Option<String>,
}

impl Choice {
    fn new(options: Options, perf: Option<Perf>, sampler: &'static str) -> Self {
        Self { options, perf, clock: None, bpf: None, sampler, period_ns: options.period_ns(), script_warning: None }
    }
}

/// `witness` is a child of ours, on which ptrace can be tried. It fails if no sampler is left.
pub fn choose(
    target: &Target,
    options: Options,
    witness: u32,
    warn: fn(&str),
    feed: &mut Feed,
) -> Result<Choice, StartError> {
    let choice = match (target, options.sampler) {
        (Target::Launch(_), Sampler::Auto | Sampler::Agent) => with_agent(options, feed),
        _ => without_agent(target, options, witness, warn)?,
    };
    if procfs::is_foreign() {
        let message = format!("{FOREIGN_PROC}, so script frames, waits and the heap cannot be read.");
        feed.push(Event::finding(Finding::new("foreign-proc", message).with_fix(format!("{MOUNT_PROC}."))));
    }
    match &choice.perf {
        Some(perf) => perf.shortage().into_iter().for_each(|finding| feed.push(Event::finding(finding))),
        None => note_coarse_waits(options, feed),
    }
    Ok(choice)
}

/// For a recording that no perf sampler serves.
pub fn note_coarse_waits(options: Options, feed: &mut Feed) {
    if options.waits {
        let message = "Without the perf sampler, waits are found by looking every 5 ms or so. \
                       Shorter ones are missed, and time spent ready counts as running.";
        feed.push(Event::finding(Finding::new("coarse-waits", message)));
    }
}

/// Call it before anything else is tried on the target.
pub fn check_proc(target: &Target, sampler: Sampler) -> Result<(), StartError> {
    if procfs::is_foreign() && (matches!(target, Target::Attach(_)) || matches!(sampler, Sampler::Pause | Sampler::Bpf))
    {
        return Err(StartError::Failed(format!("{FOREIGN_PROC}. {MOUNT_PROC}")));
    }
    Ok(())
}

fn with_agent(options: Options, feed: &mut Feed) -> Choice {
    match Perf::open_with_clock(options) {
        Ok((perf, clock)) => {
            let sampler = if options.sampler == Sampler::Agent { "agent" } else { "perf" };
            Choice { clock: Some(clock), ..Choice::new(options, Some(perf), sampler) }
        }
        Err(error) => {
            log::info!("perf events are denied: {error}");
            feed.notify(permission::without_perf(&error, Abilities::find(false).has_timers.then(Abilities::tick_ns)));
            Choice { period_ns: options.period_ns().max(Abilities::tick_ns()), ..Choice::new(options, None, "agent") }
        }
    }
}

fn without_agent(target: &Target, options: Options, witness: u32, warn: fn(&str)) -> Result<Choice, StartError> {
    let pids = if let Target::Attach(pids) = target { &pids[..] } else { &[] };
    let attached: Vec<u32> = pids.iter().copied().filter_map(procfs::live_thread).collect();
    let mut perf = Perf::open(options, pids)
        .and_then(|perf| attached.iter().try_for_each(|&tid| perf.try_on(tid)).map(|()| perf))
        .inspect_err(|error| log::info!("perf events are denied: {error}"));
    let no_perf = perf.as_ref().err().map(permission::explain_perf);
    let no_ptrace = || match pause::try_ptrace(witness) {
        Err(error) => Some(permission::explain_ptrace(&error)),
        Ok(()) => attached.iter().copied().find_map(permission::ptrace_obstacle),
    };
    let refuse = |message| Err(StartError::Failed(message));
    let mut no_bpf = String::new();
    if let (Sampler::Auto | Sampler::Bpf, Ok(events)) = (options.sampler, &mut perf) {
        match events.add_bpf() {
            Ok(bpf) => {
                let sampler = if options.sampler == Sampler::Bpf { "bpf" } else { "perf" };
                return Ok(Choice { bpf: Some(bpf), ..Choice::new(options, perf.ok(), sampler) });
            }
            Err(cause) => no_bpf = cause,
        }
    }
    match (options.sampler, no_perf) {
        (Sampler::Bpf, None) => refuse(format!("cannot use BPF: {no_bpf}. Leave out --sampler")),
        (Sampler::Perf | Sampler::Bpf, Some((cause, remedy))) => {
            refuse(format!("perf events are denied: {cause}. Leave out --sampler, or {remedy}"))
        }
        (Sampler::Perf, None) => Ok(Choice::new(options, perf.ok(), "perf")),
        (Sampler::Pause, _) => match no_ptrace() {
            Some((cause, remedy)) => refuse(format!("cannot pause threads: {cause}. Leave out --sampler, or {remedy}")),
            None => Ok(Choice::new(options, perf.ok(), "pause")),
        },
        (_, None) => {
            log::info!("cannot use BPF: {no_bpf}");
            let will_pause = will_pause("to read script frames", options);
            let warning = format!("{will_pause}. `--sampler perf` traces nothing. BPF would not either, but {no_bpf}");
            Ok(Choice {
                script_warning: no_ptrace().is_none().then_some(warning),
                ..Choice::new(options, perf.ok(), "perf")
            })
        }
        (_, Some((cause, allow_perf))) => {
            if let Some((ptrace, allow_ptrace)) = no_ptrace() {
                return refuse(format!("cannot sample: {cause}, and {ptrace}. Either {allow_perf}, or {allow_ptrace}"));
            }
            warn(&format!(
                "{}. To avoid that, {allow_perf}",
                will_pause(&format!("since perf events are denied ({cause})"), options)
            ));
            Ok(Choice::new(options.for_pausing(), None, "pause"))
        }
    }
}

fn will_pause(reason: &str, options: Options) -> String {
    let rate = options.for_pausing().rate;
    let also = if options.touched || options.heap { " and at some page faults" } else { "" };
    format!(
        "{reason}, scoville will pause the process with ptrace {rate} times a second{also}, which can change what it does"
    )
}
