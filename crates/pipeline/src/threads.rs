//! The table of processes and threads: their names, their lifetimes and their resident memory.

use crate::moment::Moment;
use rustc_hash::FxHashMap;
use scoville_profile::secrets::mask_line;
use scoville_profile::{Builder, Carry, Counter, CounterKind, StackId, Thread, ThreadId};

#[derive(Default)]
struct Process {
    name: String,
    live_threads: u32,
    resident_bytes: u64,
}

pub struct LiveThread {
    pub id: ThreadId,
    /// That of its latest sample.
    pub last_stack: Option<StackId>,
    /// The system's name for it is then only a copy, cut short, or that of its parent.
    is_named_by_script: bool,
}

#[derive(Default)]
pub struct Threads {
    processes: FxHashMap<u32, Process>,
    live: FxHashMap<u32, LiveThread>,
    /// Some of a thread's time may be reported after its end.
    ended: FxHashMap<u32, (ThreadId, u64)>,
}

impl Threads {
    pub fn live(&mut self, tid: u32) -> Option<&mut LiveThread> {
        self.live.get_mut(&tid)
    }

    pub fn live_id(&self, tid: u32) -> Option<ThreadId> {
        self.live.get(&tid).map(|thread| thread.id)
    }

    pub fn is_running(&self, pid: u32) -> bool {
        self.processes.contains_key(&pid)
    }

    /// The thread that has or last had this number. It is defined now if it is new.
    pub fn id(&mut self, Moment { time_ns, pid, tid, .. }: Moment, builder: &mut Builder) -> ThreadId {
        if let Some(id) = self.live_id(tid).or_else(|| self.ended.get(&tid).map(|&(id, _)| id)) {
            return id;
        }
        let process = self.processes.entry(pid).or_default();
        process.live_threads += 1;
        let (name, process_name) = (process.name.clone(), process.name.clone());
        let id = builder.add_thread(Thread { pid, tid, name, process_name, start_ns: time_ns, ..Thread::default() });
        self.live.insert(tid, LiveThread { id, last_stack: None, is_named_by_script: false });
        id
    }

    /// False if the thread is known already.
    pub fn start(&mut self, at: Moment, parent_pid: u32, parent_tid: u32, builder: &mut Builder) -> bool {
        if self.live.contains_key(&at.tid) {
            return false;
        }
        if parent_pid != at.pid {
            let name = self.processes.get(&parent_pid).map(|parent| parent.name.clone()).unwrap_or_default();
            self.processes.insert(at.pid, Process { name, ..Process::default() });
        }
        self.ended.remove(&at.tid);
        let id = self.id(at, builder);
        builder.update_thread(id, |thread| {
            thread.creator_tid = parent_tid;
            if parent_pid != at.pid {
                (thread.parent_pid, thread.is_forked) = (parent_pid, true);
            }
        });
        if let Some(parent) = self.live.get(&parent_tid).filter(|parent| !parent.is_named_by_script) {
            let name = builder.profile().threads[parent.id as usize].name.clone();
            builder.update_thread(id, |thread| thread.name = name);
        }
        true
    }

    /// When another thread execs, the main thread ends, and that one takes its number.
    pub fn exec(&mut self, at: Moment, builder: &mut Builder) {
        self.ended.remove(&at.tid);
        let id = self.id(at, builder);
        builder.update_thread(id, |thread| (thread.command, thread.is_forked) = (String::new(), false));
    }

    pub fn set_parent(&mut self, pid: u32, parent_pid: u32, is_forked: bool, builder: &mut Builder) {
        if let Some(id) = self.live_id(pid) {
            builder.update_thread(id, |thread| (thread.parent_pid, thread.is_forked) = (parent_pid, is_forked));
        }
    }

    pub fn set_command(&mut self, pid: u32, line: String, builder: &mut Builder) {
        if let Some(id) = self.live_id(pid) {
            builder.update_thread(id, |thread| thread.command = mask_line(line.trim_end_matches('\0')));
        }
    }

    pub fn name_by_script(&mut self, tid: u32, name: String, builder: &mut Builder) {
        if let Some(live) = self.live.get_mut(&tid) {
            live.is_named_by_script = true;
            builder.update_thread(live.id, |thread| thread.name = name);
        }
    }

    pub fn rename(&mut self, at: Moment, name: String, builder: &mut Builder) {
        if self.live.get(&at.tid).is_some_and(|live| live.is_named_by_script) {
            return;
        }
        let id = self.id(at, builder);
        let process = self.processes.entry(at.pid).or_default();
        if at.tid == at.pid || process.name.is_empty() {
            process.name = name.clone();
        }
        builder.update_thread(id, |thread| (thread.name, thread.process_name) = (name, process.name.clone()));
        if at.tid != at.pid || process.live_threads <= 1 {
            return;
        }
        for other in self.live.values() {
            if builder.profile().threads[other.id as usize].pid == at.pid {
                builder.update_thread(other.id, |thread| thread.process_name = process.name.clone());
            }
        }
    }

    /// Returns whether it was the last of its process.
    pub fn end(&mut self, at: Moment, builder: &mut Builder) -> bool {
        let Some(thread) = self.live.remove(&at.tid) else { return false };
        let end_ns = builder.in_window(at.time_ns);
        builder.update_thread(thread.id, |thread| thread.end_ns = Some(end_ns.max(thread.start_ns)));
        self.ended.insert(at.tid, (thread.id, at.time_ns));
        let process = self.processes.entry(at.pid).or_default();
        process.live_threads = process.live_threads.saturating_sub(1);
        if process.live_threads > 0 {
            return false;
        }
        self.set_resident(at, 0, builder);
        self.processes.remove(&at.pid);
        true
    }

    pub fn carry(&mut self, carry: &mut Carry) {
        /// Nothing is reported of a thread this long after its end.
        const LATE_NS: u64 = 500_000_000;
        let time_ns = carry.to.reached_ns();
        self.ended.retain(|_, (_, ended_ns)| ended_ns.saturating_add(LATE_NS) > time_ns);
        // A process's main thread comes before its others.
        let live = self.live.values_mut().map(|thread| &mut thread.id);
        let mut ids: Vec<&mut ThreadId> = live.chain(self.ended.values_mut().map(|(id, _)| id)).collect();
        ids.sort();
        ids.into_iter().for_each(|id| *id = carry.thread(*id));
        for thread in self.live.values_mut() {
            thread.last_stack = thread.last_stack.map(|stack| carry.stack(stack));
        }
        for (&pid, &Process { resident_bytes: value, .. }) in &self.processes {
            carry.to.add_counter(Counter { time_ns, pid, kind: CounterKind::ResidentBytes as i32, value });
        }
    }

    pub fn set_resident(&mut self, Moment { time_ns, pid, .. }: Moment, value: u64, builder: &mut Builder) {
        if let Some(process) = self.processes.get_mut(&pid).filter(|process| process.resident_bytes != value) {
            process.resident_bytes = value;
            builder.add_counter(Counter { time_ns, pid, kind: CounterKind::ResidentBytes as i32, value });
        }
    }
}
