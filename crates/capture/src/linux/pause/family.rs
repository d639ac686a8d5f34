//! Without perf events: traces every thread, and reports births, execs and ends from their stops.

use super::{Method, Pauser, Tracee, ptrace};
use crate::EventKind;
use crate::linux::raw::{self, Raw};
use crate::linux::{permission, procfs, sys};

impl Pauser {
    /// Traces every thread of a running process. With `from_birth`, its time so far counts too.
    pub fn adopt(&mut self, pid: u32, from_birth: bool, out: &mut Vec<Raw>) {
        let time_ns = sys::now_ns();
        let mut seen: rustc_hash::FxHashSet<u32> = self.tracees.keys().copied().collect();
        // Threads born to a traced thread are traced from birth, so this ends.
        loop {
            let traced = self.tracees.len();
            for tid in procfs::threads(pid).into_iter().filter(|&tid| seen.insert(tid)) {
                match ptrace::seize(tid, true) {
                    Ok(()) => {
                        raw::introduce(time_ns, pid, tid, out);
                        self.enrol(pid, tid, from_birth);
                    }
                    Err(error) if procfs::is_alive(tid) && !is_ours(tid) => {
                        out.push(Raw::finding(pid, tid, permission::cannot_pause(tid, &error)));
                    }
                    Err(_) => {}
                }
            }
            if self.tracees.len() == traced {
                break;
            }
        }
    }

    fn enrol(&mut self, pid: u32, tid: u32, from_birth: bool) {
        self.tracees.insert(tid, Tracee::new(pid, tid, Method::Timer));
        self.timer.add(pid, tid, from_birth);
    }

    /// Hears of a new thread, from its parent's stop or from its own first one, whichever comes first.
    pub(super) fn on_birth(&mut self, tid: u32, out: &mut Vec<Raw>) {
        if self.tracees.contains_key(&tid) {
            return;
        }
        let Some(status) = procfs::Status::of(tid).filter(|status| !status.has_exited()) else { return };
        let id = |name| status.field(name).and_then(|id| id.parse().ok()).unwrap_or(tid);
        let pid = id("Tgid");
        if pid == tid {
            self.on_fork(id("PPid"), pid);
        }
        let parent_pid = if pid == tid { id("PPid") } else { pid };
        out.push(Raw::ready(sys::now_ns(), pid, tid, EventKind::Start { parent_pid, parent_tid: parent_pid }));
        self.enrol(pid, tid, true);
    }

    pub(super) fn report_exec(&mut self, pid: u32, former_tid: u32, out: &mut Vec<Raw>) {
        let time_ns = sys::now_ns();
        if former_tid != pid {
            self.report_exit(former_tid, out);
            self.tracees.remove(&former_tid);
            self.enrol(pid, pid, false);
        }
        self.on_process_end(pid);
        out.push(Raw::ready(time_ns, pid, pid, EventKind::Exec));
        self.maps.entry(pid).or_default().read(time_ns, pid, pid, out);
        self.report_name(pid, time_ns, out);
    }

    pub(super) fn report_exit(&mut self, tid: u32, out: &mut Vec<Raw>) {
        let Some(pid) =
            self.tracees.get(&tid).filter(|tracee| matches!(tracee.method, Method::Timer)).map(|tracee| tracee.pid)
        else {
            return;
        };
        self.report_name(tid, sys::now_ns(), out);
        self.stop_method(tid, out);
        out.push(Raw::ready(sys::now_ns(), pid, tid, EventKind::Exit));
    }

    pub(super) fn report_name(&mut self, tid: u32, time_ns: u64, out: &mut Vec<Raw>) {
        if let Some(tracee) = self.tracees.get_mut(&tid)
            && let Some(name) = procfs::name(tid).filter(|name| *name != tracee.name)
        {
            tracee.name = name.clone();
            out.push(Raw::ready(time_ns, tracee.pid, tid, EventKind::Name(name)));
        }
    }
}

fn is_ours(tid: u32) -> bool {
    let tracer = procfs::Status::of(tid).and_then(|status| status.field("TracerPid")?.parse().ok());
    tracer.and_then(procfs::process_of) == Some(std::process::id())
}
