//! Script frames from the kernel: a BPF program copies them at each perf sample, so no thread is stopped or signalled.

mod assembler;
mod btf;
mod copied;
mod loaded;
mod program;

pub use copied::Copied;
pub use loaded::Loaded;

use super::live::LiveSource;
use super::{procfs, scripts, sys};
use rustc_hash::FxHashMap;
use scoville_events::{Command, Event, EventKind, ScriptWalk, Source};
use scoville_profile::Finding;
use scoville_vm::route::Route;
use std::sync::Arc;

/// A walker may learn more of its process with any walk.
const REVIEW_ROUTE_EVERY_NS: u64 = 100 * sys::MILLISECOND;

#[derive(Clone, Copy)]
struct Process {
    key: u64,
    route: Route,
    review_ns: u64,
}

pub struct Bpf {
    loaded: Arc<Loaded>,
    scripts: scripts::Shared,
    /// Those with an interpreter.
    processes: FxHashMap<u32, Process>,
    /// For this thread's sample, which comes next.
    walked: Option<(u32, Vec<ScriptWalk>)>,
}

impl Bpf {
    pub fn new(loaded: Arc<Loaded>, scripts: scripts::Shared) -> Self {
        Self { loaded, scripts, processes: FxHashMap::default(), walked: None }
    }

    fn install(&mut self, pid: u32, key: u64, out: &mut Vec<Event>) {
        let route = self.scripts.lock().route(pid);
        let review_ns = if route == Route::default() { 0 } else { sys::now_ns() + REVIEW_ROUTE_EVERY_NS };
        let earlier = self.processes.insert(pid, Process { key, route, review_ns });
        if earlier.is_none_or(|earlier| earlier.route != route)
            && let Err(error) = self.loaded.set_route(key, Some(&route))
        {
            let message = format!("The script frames of a process cannot be read in the kernel: {error}.");
            out.push(Event::finding(
                Finding::new("unreadable-runtime", message).with_fix("Attach to fewer processes."),
            ));
        }
    }

    fn walk(&mut self, &Event { time_ns, pid, tid, .. }: &Event, bytes: &[u8], out: &mut Vec<Event>) {
        let Some((copied, process)) = Copied::parse(bytes).zip(self.processes.get(&pid)) else { return };
        let mut emit = |kind| out.push(Event::new(time_ns, pid, tid, kind));
        self.walked = Some((tid, self.scripts.lock().walk_copy((pid, tid), &copied, &mut emit)));
        if process.review_ns <= time_ns {
            self.install(pid, process.key, out);
        }
    }
}

impl Source for Bpf {
    fn observe(&mut self, event: &mut Event, out: &mut Vec<Event>) {
        let Event { pid, tid, .. } = *event;
        let snapshot = match &mut event.kind {
            EventKind::Copied(bytes) => {
                let bytes = std::mem::take(bytes);
                return self.walk(event, &bytes, out);
            }
            EventKind::Code(_) | EventKind::ForgetCode(_) => return,
            EventKind::Sample(sample) => Some(&mut sample.snapshot),
            EventKind::Overflow(overflow) => overflow.snapshot.as_mut(),
            &mut EventKind::Start { parent_pid, .. } if parent_pid != pid => {
                self.scripts.lock().on_fork(parent_pid, pid);
                self.processes.extend(self.processes.get(&parent_pid).map(|&parent| (pid, parent)));
                None
            }
            EventKind::Exec => {
                self.on_process_end(pid);
                None
            }
            _ => None,
        };
        if let Some((snapshot, (_, walks))) = snapshot.zip(self.walked.take().filter(|&(its_tid, _)| its_tid == tid)) {
            snapshot.scripts = walks;
        }
    }

    fn obey(&mut self, command: &Command, out: &mut Vec<Event>) {
        let Command::ReadScripts { pid, interpreter, walker, inspector, .. } = command else { return };
        let key_of = |tid| Some(program::key(procfs::main_stack_top(tid)?, procfs::code_end(tid)?));
        let Some(key) = procfs::live_thread(*pid).and_then(key_of) else { return };
        self.scripts.lock().add(*pid, *interpreter, **walker, **inspector);
        self.install(*pid, key, out);
    }
}

impl LiveSource for Bpf {
    fn on_process_end(&mut self, pid: u32) {
        self.scripts.lock().forget_process(pid);
        if let Some(Process { key, .. }) = self.processes.remove(&pid)
            && self.processes.values().all(|other| other.key != key)
            && let Err(error) = self.loaded.set_route(key, None)
        {
            log::debug!("cannot remove the route of process {pid}: {error}");
        }
    }
}
