//! Decides how to sample, from what was asked for and what the kernel allows.

use super::agent::Abilities;
use super::bpf::Loaded;
use super::files::Files;
use super::perf::{Clock, Perf};
use super::{pause, permission, procfs, sys};
use crate::feed::Feed;
use crate::{Options, Sampler};
use scoville_binary::Image;
use scoville_events::{Backing, Content, Event};
use scoville_launch::{StartError, Target};
use scoville_profile::Finding;
use std::sync::Arc;

const FOREIGN_PROC: &str = "/proc belongs to another PID namespace, or is not mounted";
const MOUNT_PROC: &str = "Mount this namespace's own, as `unshare --mount-proc` does";

pub struct Choice {
    pub perf: Option<Perf>,
    /// The clock of `perf`, if the agent may switch it.
    pub clock: Option<Clock>,
    /// The program that `perf` runs at each sample.
    pub bpf: Option<Arc<Loaded>>,
    /// `perf`, `agent`, `bpf`, `outside` or `pause`.
    pub sampler: &'static str,
    pub period_ns: u64,
    pub script_warning: Option<String>,
}

impl Choice {
    fn new(options: Options, perf: Option<Perf>, sampler: &'static str) -> Self {
        Self { perf, clock: None, bpf: None, sampler, period_ns: options.period_ns(), script_warning: None }
    }
}

/// `witness` is a child of ours, on which ptrace can be tried. It fails if no sampler is left.
pub fn choose(target: &Target, options: Options, witness: u32, feed: &mut Feed) -> Result<Choice, StartError> {
    let choice = match (target, options.sampler) {
        (Target::Launch(_), Sampler::Auto | Sampler::Agent) => with_agent(options, feed),
        _ => without_agent(target, options, witness, feed)?,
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
                       Shorter ones are missed.";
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
    match Perf::open_with_clock(options, &feed.backlog) {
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

fn without_agent(target: &Target, options: Options, witness: u32, feed: &mut Feed) -> Result<Choice, StartError> {
    let pids = if let Target::Attach(pids) = target { &pids[..] } else { &[] };
    let attached: Vec<u32> = pids.iter().copied().filter_map(procfs::live_thread).collect();
    let mut perf = Perf::open(options, pids, &feed.backlog)
        .and_then(|perf| attached.iter().try_for_each(|&tid| perf.try_on(tid)).map(|()| perf))
        .inspect_err(|error| log::info!("perf events are denied: {error}"));
    let no_perf = perf.as_ref().err().map(permission::explain_perf);
    let no_ptrace = || match pause::try_ptrace(witness) {
        Err(error) => Some(permission::explain_ptrace(&error)),
        Ok(()) => attached.iter().copied().find_map(permission::ptrace_obstacle),
    };
    let no_reading = || attached.iter().copied().find_map(permission::reading_obstacle);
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
            let script_warning = no_reading()
                .map(|(cause, remedy)| format!("script frames cannot be read: {cause}. To get them, {remedy}"));
            Ok(Choice { script_warning, ..Choice::new(options, perf.ok(), "perf") })
        }
        (_, Some((cause, allow_perf))) => {
            let obstacle = no_reading();
            if obstacle.is_none() && has_interpreter(pids, options) {
                feed.notify(format!(
                    "perf events are denied ({cause}), so only script frames are recorded; for native ones, {allow_perf}"
                ));
                return Ok(Choice::new(options, None, "outside"));
            }
            let other = match obstacle.or_else(no_ptrace) {
                Some((cause, remedy)) => {
                    format!("`--sampler pause` would serve, but {cause}; for that, {remedy}")
                }
                None => "Or give `--sampler pause`, which stops threads with ptrace and can change what they do".into(),
            };
            refuse(format!("cannot sample: perf events are denied ({cause}). To allow them, {allow_perf}. {other}"))
        }
    }
}

/// Whether any of these processes, or of their descendants, has script frames that can be read.
fn has_interpreter(pids: &[u32], options: Options) -> bool {
    let (mut files, mut seen) = (Files::default(), rustc_hash::FxHashSet::default());
    let mut processes = pids.iter().copied().chain(procfs::descendants(pids, &[]));
    processes.any(|pid| {
        let Some(tid) = procfs::live_thread(pid) else { return false };
        procfs::code_maps(tid).into_iter().filter(|entry| seen.insert((entry.inode, entry.path.clone()))).any(|entry| {
            let mut mapping = entry.mapping();
            files.open(pid, tid, &mut mapping, sys::now_ns());
            let image = match mapping.backing {
                Backing::File { path, content: Content::Open(file), .. } => Image::from_file(&file, &path),
                Backing::File { path, content: Content::Loaded(bytes), .. } => Image::from_loaded_parts(bytes, &path),
                _ => return false,
            };
            image.is_ok_and(|image| (options.is_interpreter)(&image))
        })
    })
}
