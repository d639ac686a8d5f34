//! Without perf events: traces every thread, and reports births, execs, ends and new code from their stops.

use super::ptrace;
use super::stop::Stop;
use super::tracee::Method;
use super::tracer::{Tracer, Tracing};
use crate::Options;
use crate::linux::live::{self, LiveSource, ProcessTree};
use crate::linux::maps::MapWatch;
use crate::linux::{permission, procfs, scripts, sys};
use rustc_hash::{FxHashMap, FxHashSet};
use scoville_events::{Command, Event, EventKind, Source, State};

pub struct TraceAll {
    tracer: Tracer,
    /// By process.
    maps: FxHashMap<u32, MapWatch>,
    /// By thread, the name that was last reported.
    names: FxHashMap<u32, Vec<u8>>,
}

impl TraceAll {
    pub fn new(options: Options, scripts: scripts::Shared) -> Self {
        Self {
            tracer: Tracer::new(options.period_ns(), scripts),
            maps: FxHashMap::default(),
            names: FxHashMap::default(),
        }
    }

    /// Traces every thread of a running process. With `from_birth`, its time so far counts too.
    fn adopt(&mut self, pid: u32, from_birth: bool, out: &mut Vec<Event>) {
        let time_ns = sys::now_ns();
        let mut seen: FxHashSet<u32> = self.tracer.tracees.keys().copied().collect();
        // Threads born to a traced thread are traced from birth, so this ends.
        loop {
            let traced = self.tracer.tracees.len();
            for tid in procfs::threads(pid).into_iter().filter(|&tid| seen.insert(tid)) {
                match ptrace::seize(tid, true) {
                    Ok(()) => {
                        out.extend(self.tracer.tracees.is_empty().then(super::traced));
                        live::introduce(time_ns, pid, tid, out);
                        self.tracer.start_timer(pid, tid, from_birth);
                    }
                    Err(error) if procfs::is_alive(tid) && !is_ours(tid) => {
                        out.push(Event::finding(permission::cannot_pause(tid, &error)));
                    }
                    Err(_) => {}
                }
            }
            if self.tracer.tracees.len() == traced {
                break;
            }
        }
    }

    /// Hears of a new thread, from its parent's stop or from its own first one, whichever comes first.
    fn on_birth(&mut self, tid: u32, out: &mut Vec<Event>) {
        if self.tracer.tracees.contains_key(&tid) {
            return;
        }
        let Some(status) = procfs::Status::of(tid).filter(|status| !status.has_exited()) else { return };
        let id = |name| status.field(name).and_then(|id| id.parse().ok()).unwrap_or(tid);
        let pid = id("Tgid");
        let parent_pid = if pid == tid { id("PPid") } else { pid };
        if parent_pid != pid {
            self.tracer.scripts.lock().on_fork(parent_pid, pid);
        }
        out.push(Event::new(sys::now_ns(), pid, tid, EventKind::Start { parent_pid, parent_tid: 0 }));
        self.tracer.start_timer(pid, tid, true);
    }

    fn on_exec(&mut self, pid: u32, former_tid: u32, out: &mut Vec<Event>) {
        let time_ns = sys::now_ns();
        if former_tid != pid {
            self.on_exit(former_tid, out);
            self.tracer.forget(former_tid, out);
            self.tracer.start_timer(pid, pid, false);
        }
        self.on_process_end(pid);
        out.push(Event::new(time_ns, pid, pid, EventKind::Exec));
        self.maps.entry(pid).or_default().read(time_ns, pid, pid, out);
        self.report_name(pid, pid, time_ns, out);
    }

    /// Both of a thread's last stops lead here, and the first reports its end.
    fn on_exit(&mut self, tid: u32, out: &mut Vec<Event>) {
        let Some(tracee) = self.tracer.tracees.get(&tid).filter(|tracee| matches!(tracee.method, Method::Timer)) else {
            return;
        };
        let pid = tracee.pid;
        self.report_name(pid, tid, sys::now_ns(), out);
        self.names.remove(&tid);
        self.tracer.stop_method(tid, out);
        self.tracer.scripts.lock().forget_thread(pid, tid);
        out.push(Event::new(sys::now_ns(), pid, tid, EventKind::Exit));
    }

    fn report_name(&mut self, pid: u32, tid: u32, time_ns: u64, out: &mut Vec<Event>) {
        if let Some(name) = procfs::name(tid).filter(|name| self.names.get(&tid) != Some(name)) {
            self.names.insert(tid, name.clone());
            out.push(Event::new(time_ns, pid, tid, EventKind::Name(name)));
        }
    }
}

fn is_ours(tid: u32) -> bool {
    let tracer = procfs::Status::of(tid).and_then(|status| status.field("TracerPid")?.parse().ok());
    tracer.and_then(procfs::process_of) == Some(std::process::id())
}

impl Source for TraceAll {
    /// A thread may block in code that no sample has met.
    fn observe(&mut self, event: &mut Event, out: &mut Vec<Event>) {
        if let EventKind::Switch { state: State::Blocked, .. } = event.kind {
            self.maps.entry(event.pid).or_default().read_if_grown(event.pid, event.tid, out);
        }
    }

    fn obey(&mut self, command: &Command, _: &mut Vec<Event>) {
        self.tracer.obey(command);
    }
}

impl LiveSource for TraceAll {
    fn follow(&mut self, tree: &ProcessTree, out: &mut Vec<Event>) {
        tree.for_each(|pid| self.adopt(pid, tree.is_child && tree.is_first, out));
    }

    fn on_process_end(&mut self, pid: u32) {
        self.tracer.scripts.lock().forget_process(pid);
        self.maps.remove(&pid);
    }

    fn tracing(&mut self) -> Option<&mut dyn Tracing> {
        Some(self)
    }
}

impl Tracing for TraceAll {
    fn tracer(&mut self) -> &mut Tracer {
        &mut self.tracer
    }

    fn on_status(&mut self, tid: u32, status: i32, out: &mut Vec<Event>) {
        let stop = Stop::of(tid, status);
        if !matches!(stop, Stop::Ended | Stop::Exec { .. }) {
            self.on_birth(tid, out);
        }
        match stop {
            Stop::Exec { former_tid } => self.on_exec(tid, former_tid, out),
            Stop::Spawned { child: Some(child) } => self.on_birth(child, out),
            Stop::Exiting | Stop::Ended => self.on_exit(tid, out),
            _ => {}
        }
        // Once the thread runs on, it may unload that code or end.
        let mut read_new_code = |pid, time_ns, pc, out: &mut Vec<Event>| {
            let maps = self.maps.entry(pid).or_default();
            if !maps.knows(tid, pc) {
                maps.read(time_ns, pid, tid, out);
            }
        };
        let Some(sample) = self.tracer.serve(tid, stop, &mut read_new_code, out) else { return };
        if let Some(maps) = self.maps.get_mut(&sample.pid).filter(|maps| maps.is_due(sample.time_ns)) {
            maps.read(sample.time_ns, sample.pid, tid, out);
            self.report_name(sample.pid, tid, sample.time_ns, out);
        }
        out.push(sample);
    }
}
