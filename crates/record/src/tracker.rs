//! Follows processes and threads through the event stream.

use crate::jit::Jit;
use crate::modules::Modules;
use crate::scripts::{Script, Scripts};
use crate::switches::Switches;
use rustc_hash::FxHashMap;
use scoville_capture::{Event, EventKind, Session};
use scoville_profile::{Builder, Counter, CounterKind, Frame, StackId, Thread, ThreadId, text};
use scoville_stack::AddressSpace;
use std::path::PathBuf;

pub type ProfileWriter = Builder;

#[derive(Clone, Default)]
pub struct Process {
    pub space: AddressSpace,
    pub script: Option<Script>,
    name: String,
    live_threads: u32,
    resident_bytes: u64,
}

pub struct LiveThread {
    pub id: ThreadId,
    /// The last stack, outermost first, with the id of each prefix. The next one mostly begins the same.
    pub recent: Vec<(Frame, StackId)>,
    pub absence: Option<crate::waits::Absence>,
    pub samples: u64,
    pub cut_samples: u64,
}

pub struct Tracker {
    pub writer: ProfileWriter,
    pub modules: Modules,
    pub scripts: Scripts,
    pub switches: Switches,
    pub jits: FxHashMap<u32, Jit>,
    pub processes: FxHashMap<u32, Process>,
    pub threads: FxHashMap<u32, LiveThread>,
    /// Threads that have ended, since some of their time may be reported later.
    ended: FxHashMap<u32, ThreadId>,
    pub start_ns: u64,
}

impl Tracker {
    pub fn new(writer: ProfileWriter, switches: Switches, start_ns: u64, debug_dirs: Vec<PathBuf>) -> Self {
        let (scripts, jits, processes, threads, ended) = Default::default();
        Self { writer, modules: Modules::new(debug_dirs), scripts, switches, jits, processes, threads, ended, start_ns }
    }

    pub fn handle(&mut self, event: Event, session: &Session, notice: &mut impl FnMut(&str)) {
        let Event { pid, tid, .. } = event;
        let time_ns = event.time_ns.saturating_sub(self.start_ns);
        match event.kind {
            EventKind::Sample(snapshot) => self.sample(time_ns, pid, tid, &snapshot, session),
            EventKind::Unplaced { weight_ns, cause } => self.unplaced(time_ns, pid, tid, weight_ns, cause),
            EventKind::Switch(state) => self.switch(time_ns, tid, state),
            EventKind::Wait(wait) => self.place_wait(time_ns, pid, tid, &wait),
            EventKind::Map(mapping) => {
                let range = mapping.range.clone();
                if self.follow_jit_dump(pid, tid, &mapping) {
                    return;
                }
                let (code, bias) = self.modules.of_mapping(*mapping, &mut self.writer);
                self.processes.entry(pid).or_default().space.map(range.clone(), bias, code.clone());
                self.look_for_interpreter(pid, &code, bias, session);
                self.look_for_jit(pid, tid, &code, range, bias, notice);
            }
            EventKind::Start { parent_pid, parent_tid } => self.start(time_ns, pid, tid, parent_pid, parent_tid),
            EventKind::Exec => {
                self.ended.remove(&tid);
                self.thread(time_ns, pid, tid);
                let process = self.processes.entry(pid).or_default();
                (process.space, process.script) = (AddressSpace::default(), None);
                self.end_jit(pid);
            }
            EventKind::Name(name) => self.rename(time_ns, pid, tid, text::from_bytes(&name)),
            EventKind::Exit => self.end(time_ns, pid, tid),
            EventKind::ResidentBytes(value) => self.resident(time_ns, pid, value),
            EventKind::Lost(count) => self.writer.summary_mut().lost_samples += count,
            EventKind::Finding(finding) => self.writer.add_finding(*finding),
            EventKind::Notice(line) => notice(&line),
        }
    }

    /// The thread that has or last had this id, defined now if it is new.
    pub fn thread(&mut self, time_ns: u64, pid: u32, tid: u32) -> ThreadId {
        if let Some(id) = self.threads.get(&tid).map(|thread| thread.id).or(self.ended.get(&tid).copied()) {
            return id;
        }
        let process = self.processes.entry(pid).or_default();
        process.live_threads += 1;
        let id = self.writer.add_thread(Thread {
            pid,
            tid,
            name: process.name.clone(),
            process_name: process.name.clone(),
            start_ns: time_ns,
            end_ns: None,
        });
        self.threads.insert(tid, LiveThread { id, recent: Vec::new(), absence: None, samples: 0, cut_samples: 0 });
        id
    }

    fn start(&mut self, time_ns: u64, pid: u32, tid: u32, parent_pid: u32, parent_tid: u32) {
        if self.threads.contains_key(&tid) {
            return;
        }
        if parent_pid != pid {
            let parent = self.processes.get(&parent_pid).cloned().unwrap_or_default();
            self.processes.insert(pid, Process { live_threads: 0, resident_bytes: 0, ..parent });
        }
        self.ended.remove(&tid);
        let id = self.thread(time_ns, pid, tid);
        if let Some(parent) = self.threads.get(&parent_tid) {
            let name = self.writer.profile().threads[parent.id as usize].name.clone();
            self.writer.update_thread(id, |thread| thread.name = name);
        }
    }

    fn rename(&mut self, time_ns: u64, pid: u32, tid: u32, name: String) {
        let id = self.thread(time_ns, pid, tid);
        let process = self.processes.entry(pid).or_default();
        if tid == pid || process.name.is_empty() {
            process.name = name.clone();
        }
        self.writer.update_thread(id, |thread| (thread.name, thread.process_name) = (name, process.name.clone()));
        if tid != pid || process.live_threads <= 1 {
            return;
        }
        for other in self.threads.values() {
            if self.writer.profile().threads[other.id as usize].pid == pid {
                self.writer.update_thread(other.id, |thread| thread.process_name = process.name.clone());
            }
        }
    }

    fn end(&mut self, time_ns: u64, pid: u32, tid: u32) {
        self.switch(time_ns, tid, scoville_capture::State::Running);
        let Some(thread) = self.threads.remove(&tid) else { return };
        self.writer.update_thread(thread.id, |thread| thread.end_ns = Some(time_ns));
        self.ended.insert(tid, thread.id);
        let process = self.processes.entry(pid).or_default();
        process.live_threads = process.live_threads.saturating_sub(1);
        if process.live_threads == 0 {
            self.resident(time_ns, pid, 0);
            self.processes.remove(&pid);
            self.end_jit(pid);
            self.switches.on_process_end(pid);
        }
    }

    fn resident(&mut self, time_ns: u64, pid: u32, value: u64) {
        if self
            .processes
            .get_mut(&pid)
            .is_some_and(|process| std::mem::replace(&mut process.resident_bytes, value) != value)
        {
            self.writer.add_counter(Counter { time_ns, pid, kind: CounterKind::ResidentBytes as i32, value });
        }
    }
}
