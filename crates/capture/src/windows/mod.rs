//! Windows: starts or finds the target, and samples its threads by suspending them.
//!
//! It polls, since a debugger's events would change how the program handles exceptions and its heap.

mod modules;
mod process;
mod process_tree;
mod recorder;
mod sys;
mod thread;

use crate::{Options, Sampler, Session, Started, feed};
use process::Process;
use process_tree::ProcessTree;
use recorder::Recorder;
use scoville_events::{Event, NoHost, heap_unavailable};
use scoville_launch::windows::{console, spawn};
use scoville_launch::{StartError, Target};
use scoville_profile::Finding;
use std::io::ErrorKind;
use std::path::PathBuf;

fn open(pid: u32) -> Result<Process, StartError> {
    Process::open(pid).map_err(|error| {
        StartError::Failed(match error.kind() {
            ErrorKind::PermissionDenied => {
                format!("process {pid} is protected or another user's; run scoville as that user or as administrator")
            }
            _ => format!("there is no process {pid}; `tasklist` shows the running ones"),
        })
    })
}

/// Starts recording.
pub fn start(target: &Target, options: Options) -> Result<Session, StartError> {
    if matches!(options.sampler, Sampler::Perf | Sampler::Bpf) {
        return Err(StartError::Failed("Windows has no perf events; leave out --sampler".to_owned()));
    }
    if options.sampler == Sampler::Agent {
        return Err(StartError::Failed("the agent works only on Linux; leave out --sampler".to_owned()));
    }
    if !options.counters.is_empty() {
        return Err(StartError::Failed("events can be sampled only on Linux; leave out --event".to_owned()));
    }
    if options.touched {
        return Err(StartError::Failed(
            "page faults can be sampled only on Linux; choose another --measure".to_owned(),
        ));
    }
    let (mut feed, link) = feed::link();
    if options.waits {
        let finding = Finding::new("waits-unavailable", "--waits works only on Linux, so no waiting was recorded.");
        feed.push(Event::finding(finding));
    }
    if options.heap {
        feed.push(Event::finding(heap_unavailable("--heap could not start: it works only on Linux")));
    }
    console::take_over();
    let start_ns = sys::now_ns();
    let (tree, child, pid) = match target {
        Target::Launch(launch) => {
            let tree = ProcessTree::of_future_children();
            let child = spawn(launch)?;
            let pid = child.id();
            (tree, Some(child), pid)
        }
        Target::Attach(pids) if pids.len() > 1 => {
            return Err(StartError::Failed("on Windows, attach takes one process; start one scoville for each".into()));
        }
        Target::Attach(pids) if pids[0] == std::process::id() => {
            let pid = pids[0];
            return Err(StartError::Failed(format!("process {pid} is this scoville; name another")));
        }
        Target::Guest(_) => return Err(StartError::Failed("a process can record itself only on Linux".into())),
        Target::Attach(pids) => (ProcessTree::default(), None, pids[0]),
    };
    let process = open(pid)?;
    let (command, working_dir) = match target {
        Target::Launch(launch) => launch.describe(),
        // Of a running process, Windows tells only the program.
        Target::Attach(_) | Target::Guest(_) => (vec![process.path.clone().into()], PathBuf::new()),
    };
    let started = Started {
        pid,
        start_ns,
        sampler: "pause",
        period_ns: options.period_ns(),
        script_warning: None,
        agent_paths: None,
        command,
        working_dir,
        counts_heap: false,
        counts_touched: false,
        polls_states: true,
    };
    let recorder = Recorder::new(process, child, tree, options, start_ns, feed);
    let worker = std::thread::Builder::new().name("sampler".into()).spawn(|| recorder.run());
    let worker = worker.map_err(|error| StartError::Failed(format!("cannot start a thread: {error}")))?;
    Ok(Session { started, host: Box::new(NoHost), link, worker, restore_signals: console::restore_signals })
}
