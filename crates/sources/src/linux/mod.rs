//! Linux: chooses the sources, starts or finds the target, and hands both to the sampler thread.

mod accounting;
mod agent;
mod blocked;
mod files;
mod live;
mod memory;
mod pause;
mod perf;
mod permission;
mod prefetch;
mod preflight;
mod procfs;
mod recorder;
mod scripts;
mod stack;
mod stream;
mod sys;
mod syscall;

pub use memory::own_vdso;
pub use preflight::preflight;

use crate::feed::{self, Feed};
use crate::{Options, Sampler, Session, Started};
use live::LiveSource;
use perf::Perf;
use recorder::Recorder;
use scoville_agent::Agent;
use scoville_events::{Event, Host, Memory, heap_unavailable};
use scoville_launch::linux::{self as launch, Inherited, Signals, Supervisor};
use scoville_launch::{StartError, Target};
use scoville_profile::Finding;
use stream::Stream;

struct ThisMachine;

impl Host for ThisMachine {
    fn memory(&self, tid: u32) -> Box<dyn Memory> {
        Box::new(memory::ProcessMemory(tid))
    }

    fn perf_map(&self, pid: u32, tid: u32) -> Option<std::fs::File> {
        files::perf_map(pid, tid)
    }

    fn now_ns(&self) -> u64 {
        sys::now_ns()
    }
}

/// Starts recording. Call it before this process has other threads, which would take its signals.
pub fn start(target: &Target, options: Options) -> Result<Session, StartError> {
    let failed = |what: &str, error| StartError::Failed(format!("cannot {what}: {error}"));
    let is_child = matches!(target, Target::Launch(_));
    match target {
        Target::Launch(launch) => launch::check(launch)?,
        Target::Attach(pid) => permission::check_attach(*pid)?,
    }
    let (mut feed, link) = feed::link();
    let agent = start_agent(is_child, options.heap, &mut feed);
    let inherited = Inherited::save_and_change();
    let signals = Signals::take_over().map_err(|error| failed("set up signal handling", error))?;
    let perf = open_perf(options, is_child, signals.witness_pid(), &mut feed)?;

    let start_ns = sys::now_ns();
    let (pid, (command, working_dir)) = match target {
        Target::Launch(launch) => {
            let mut launch = launch.clone();
            launch.environment.extend(agent.iter().flat_map(Agent::environment));
            (launch::spawn(&launch, inherited)?, launch.describe())
        }
        &Target::Attach(id) => (procfs::process_of(id).unwrap_or(id), procfs::describe(id)),
    };
    let sampler = if options.sampler == Sampler::Pause || perf.is_none() { "pause" } else { "perf" };
    let counts_heap = options.heap && agent.is_some();
    let started = Started { pid, start_ns, sampler, command, working_dir, counts_heap };

    let accounting = perf.as_ref().map(|perf| accounting::Accounting::new(options.period_ns(), !perf.sees_kernel()));
    let stream = Stream::new(sources(options, perf, agent, &feed), accounting, options.waits, start_ns, feed);
    let recorder = Recorder::new(Supervisor::new(signals, pid, is_child), stream, options, start_ns);
    let worker = std::thread::Builder::new().name("supervisor".into()).spawn(|| recorder.run());
    let worker = worker.map_err(|error| failed("start a thread", error))?;
    Ok(Session { started, host: Box::new(ThisMachine), link, worker, restore_signals: launch::restore_signals })
}

fn start_agent(is_child: bool, wants_heap: bool, feed: &mut Feed) -> Option<Agent> {
    let finding = if is_child {
        let error = match Agent::new(wants_heap) {
            Ok(agent) => return Some(agent),
            Err(error) => error,
        };
        log::info!("the agent could not start, so spans are not recorded: {error}");
        heap_unavailable(&format!("--heap could not start: {error}"))
    } else {
        heap_unavailable("--heap cannot count in a process that is already running")
            .with_fix("Start the program with `scoville run --heap`.")
    };
    if wants_heap {
        feed.push(Event::finding(finding));
    }
    None
}

/// `None` if the pause sampler must do without perf events. It fails if no sampler is left.
fn open_perf(options: Options, is_child: bool, witness: u32, feed: &mut Feed) -> Result<Option<Perf>, StartError> {
    let perf = Perf::open(options, is_child).inspect_err(|error| log::info!("perf events are denied: {error}"));
    let needs_ptrace = options.sampler == Sampler::Pause || perf.is_err();
    let ptrace_error = if needs_ptrace { pause::try_ptrace(witness).err() } else { None };
    if let Some(notice) = permission::decide(options.sampler, perf.as_ref().err(), ptrace_error.as_ref())? {
        feed.notify(notice);
    }
    if options.waits && perf.is_err() {
        let message = "Without perf events, waits are found by looking every 5 ms or so. \
                       Shorter ones are missed, and time spent ready counts as running.";
        feed.push(Event::finding(Finding::new("coarse-waits", message)));
    }
    Ok(perf.ok())
}

/// In the order in which they observe each event.
fn sources(options: Options, perf: Option<Perf>, agent: Option<Agent>, feed: &Feed) -> Vec<Box<dyn LiveSource>> {
    let (scripts, has_perf) = (scripts::Shared::default(), perf.is_some());
    let mut sources: Vec<Box<dyn LiveSource>> = Vec::new();
    match perf {
        Some(perf) => {
            sources.push(Box::new(perf));
            if options.sampler != Sampler::Perf {
                sources.push(Box::new(pause::Takeover::new(options, scripts.clone())));
            }
        }
        None => sources.push(Box::new(pause::TraceAll::new(options, scripts.clone()))),
    }
    if let Some(agent) = agent {
        sources.push(Box::new(agent::AgentSource::new(agent, has_perf, feed.backlog.clone())));
    }
    if options.waits {
        sources.push(Box::new(blocked::Blocked::new(scripts, has_perf)));
    }
    sources
}
