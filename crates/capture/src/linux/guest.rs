//! Records a running process that loads the agent itself, so that nothing has to trace it.

use super::agent::{Abilities, Launched};
use super::host::ThisMachine;
use super::live::ProcessTree;
use super::recorder::Recorder;
use super::stream::Stream;
use super::{choice, procfs, scripts, sources, sys};
use crate::{Options, Sampler, Session, Started, feed};
use scoville_launch::linux::{self as launch, Signals, Supervisor};
use scoville_launch::{StartError, Target};

pub fn start(pid: u32, options: Options) -> Result<Session, StartError> {
    choice::check_proc(&Target::Attach(vec![pid]), options.sampler)?;
    let failed = |what: &str, error| StartError::Failed(format!("cannot {what}: {error}"));
    if options.touched || !options.counters.is_empty() || ![Sampler::Auto, Sampler::Agent].contains(&options.sampler) {
        let message =
            "only the agent can record from inside, and it samples no page faults or other events; use `scoville run`";
        return Err(StartError::Failed(message.into()));
    }
    let (mut feed, link) = feed::link();
    let abilities = Abilities::find(true);
    let agent = Launched::as_guest(options, abilities).map_err(StartError::Failed)?;
    let signals = Signals::take_over().map_err(|error| failed("set up signal handling", error))?;
    choice::note_coarse_waits(options, &mut feed);
    let helpers = Vec::from_iter(agent.holder_pid().into_iter().chain([signals.witness_pid()]));
    let (start_ns, (command, working_dir)) = (sys::now_ns(), procfs::describe(pid));
    let started = Started {
        pid,
        start_ns,
        sampler: "agent",
        period_ns: options.period_ns().max(if abilities.has_triggers { 0 } else { Abilities::tick_ns() }),
        command,
        working_dir,
        counts_heap: options.heap,
        counts_touched: false,
        polls_states: true,
        script_warning: None,
        agent_paths: agent.paths(),
    };
    let scripts = scripts::Shared::default();
    let agent = agent.into_guest_source(pid, scripts.clone(), feed.backlog.clone());
    let stream =
        Stream::new(sources::in_order(options, None, None, Some(agent), scripts), None, options, start_ns, feed);
    let tree = ProcessTree { pid, others: Vec::new(), is_child: false, is_first: true, helpers };
    let recorder = Recorder::new(Supervisor::new(signals, pid, false), stream, tree, options, start_ns);
    let worker = std::thread::Builder::new().name("supervisor".into()).spawn(|| recorder.run());
    let worker = worker.map_err(|error| failed("start a thread", error))?;
    Ok(Session { started, host: Box::new(ThisMachine), link, worker, restore_signals: launch::restore_signals })
}
