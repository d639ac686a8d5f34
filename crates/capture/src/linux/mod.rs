//! Linux: chooses the sources, starts or finds the target, and hands both to the sampler thread.

mod accounting;
mod agent;
mod bpf;
mod choice;
mod counters;
mod dump;
mod files;
mod guest;
mod host;
mod kernel;
mod later;
mod live;
mod maps;
mod memory;
mod memory_measures;
mod outside;
mod overflows;
mod pause;
mod perf;
mod permission;
mod preflight;
mod procfs;
mod recorder;
mod resident;
mod scripts;
mod sources;
mod stack;
mod stream;
mod switches;
mod sys;
mod thread_names;
mod thread_pointer;
mod touched;
mod tracefs;
mod vitals;
mod waits;

pub use dump::dump;
pub use memory::own_vdso;
pub use preflight::preflight;
pub use tracefs::read_tracefs;

use crate::feed::{self};
use crate::{Options, Sampler, Session, Started};
use agent::{AgentSource, Launched};
use choice::Choice;
use host::ThisMachine;
use live::ProcessTree;
use perf::Perf;
use recorder::Recorder;
use scoville_launch::linux::{self as launch, Inherited, Signals, Supervisor};
use scoville_launch::{StartError, Target};
use stream::Stream;

/// The first word of a running process's command line, and the ids of that process and of its descendants.
pub fn family_of(id: u32) -> (String, Vec<u32>) {
    let pid = procfs::process_of(id).unwrap_or(id);
    let program = procfs::describe(pid).0.first().map(|word| word.to_string_lossy().into_owned());
    (program.unwrap_or_default(), [pid].into_iter().chain(procfs::descendants(&[pid], &[])).collect())
}

/// Starts recording. Call it before this process has other threads, which would take its signals.
pub fn start(target: &Target, options: Options) -> Result<Session, StartError> {
    choice::check_proc(target, options.sampler)?;
    let failed = |what: &str, error| StartError::Failed(format!("cannot {what}: {error}"));
    let program = match target {
        Target::Launch(launch) => Some(launch::locate(launch)?),
        Target::Attach(ids) => {
            ids.iter().try_for_each(|&id| permission::check_attach(id, options.sampler)).map(|()| None)?
        }
        Target::Guest(pid) => return guest::start(*pid, options),
    };
    let options = Options { sampler: counters::sampler(target, options), ..options };
    let (mut feed, link) = feed::link();
    let mut agent = program.is_some().then(|| Launched::new(options));
    let inherited = Inherited::save_and_change();
    let signals = Signals::take_over().map_err(|error| failed("set up signal handling", error))?;
    let helpers = Vec::from_iter(agent.iter().filter_map(Launched::holder_pid).chain([signals.witness_pid()]));
    let Choice { mut perf, clock, bpf, sampler, period_ns, script_warning } =
        choice::choose(target, options, signals.witness_pid(), &mut feed)?;
    let sees_kernel = perf.as_ref().map(Perf::sees_kernel);
    counters::start(options, program.is_some(), perf.as_mut(), &mut feed)?;
    let mut prepared = None;
    if let (Target::Launch(launch), Some(agent), Some(program)) = (target, &mut agent, &program) {
        if perf.as_ref().and_then(Perf::shortage).is_some() {
            agent.prefer_to_perf();
        }
        agent.prepare(prepared.insert(launch.clone()), program, sees_kernel);
        if let Some(line) = agent.option_notice() {
            feed.notify(line);
        }
        if let Some(obstacle) = agent.obstacle().filter(|_| options.sampler == Sampler::Agent) {
            return Err(StartError::Failed(format!("the agent cannot sample: {obstacle}. Leave out --sampler")));
        }
    }
    let (counts_heap, counts_touched) = memory_measures::choose(options, agent.as_ref(), perf.as_mut(), &mut feed)?;
    let options = Options { touched: counts_touched, ..options };

    let process_of = |id| procfs::process_of(id).unwrap_or(id);
    let others =
        if let Target::Attach(ids) = target { ids[1..].iter().copied().map(process_of).collect() } else { Vec::new() };
    let start_ns = sys::now_ns();
    let (pid, (command, working_dir)) = match (target, prepared) {
        (_, Some(launch)) => (launch::spawn(&launch, inherited)?, launch.describe()),
        (Target::Attach(ids), _) => (process_of(ids[0]), procfs::describe(ids[0])),
        _ => unreachable!("a program that is launched has been located"),
    };
    let started = Started {
        pid,
        start_ns,
        sampler,
        period_ns,
        command,
        working_dir,
        counts_heap,
        counts_touched,
        polls_states: perf.is_none(),
        script_warning,
        agent_paths: None,
    };

    let scripts = scripts::Shared::default();
    let bpf = bpf.map(|loaded| bpf::Bpf::new(loaded, scripts.clone()));
    let (shared, backlog) = (scripts.clone(), feed.backlog.clone());
    let agent = match agent {
        Some(agent) => Some(agent.into_source(pid, sees_kernel.map(|sees| (clock, sees)), shared, backlog)),
        None if sampler == "outside" => {
            Some(AgentSource::without_agent([&[pid], &others[..]].concat(), shared, backlog))
        }
        None => None,
    };
    let accounting = sees_kernel.map(|sees_kernel| accounting::Accounting::new(options.period_ns(), !sees_kernel));
    let stream =
        Stream::new(sources::in_order(options, perf, bpf, agent, scripts), accounting, options, start_ns, feed);
    let tree = ProcessTree { pid, others, is_child: program.is_some(), is_first: true, helpers };
    let mut supervisor = Supervisor::new(signals, pid, tree.is_child);
    supervisor.was_told_to_end = tree.is_child && options.ends_with_program;
    let recorder = Recorder::new(supervisor, stream, tree, options, start_ns);
    let worker = std::thread::Builder::new().name("supervisor".into()).spawn(|| recorder.run());
    let worker = worker.map_err(|error| failed("start a thread", error))?;
    Ok(Session { started, host: Box::new(ThisMachine), link, worker, restore_signals: launch::restore_signals })
}
