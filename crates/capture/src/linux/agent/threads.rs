//! The program's threads, and what each has been told through its entry in the channel.

use super::refusals::{self, Reason};
use crate::linux::stack::StackPlan;
use crate::linux::{procfs, scripts};
use rustc_hash::FxHashMap;
use scoville_agent::{Agent, ReadyThread, Refusal};
use scoville_events::{Command, Event, EventKind, InterpreterId, Origin, State};
use scoville_profile::text;

struct Thread {
    pid: u32,
    plan: StackPlan,
}

#[derive(Default)]
struct Process {
    name: String,
    interpreters: Vec<InterpreterId>,
    reason: Option<Reason>,
}

pub struct Threads {
    pub agent: Option<Agent>,
    /// Why no program can be sampled by the agent.
    obstacle: Option<String>,
    /// For the reader of blocked threads.
    scripts: scripts::Shared,
    threads: FxHashMap<u32, Thread>,
    processes: FxHashMap<u32, Process>,
}

impl Threads {
    pub fn new(agent: Option<Agent>, obstacle: Option<String>, scripts: scripts::Shared) -> Self {
        Self { agent, obstacle, scripts, threads: FxHashMap::default(), processes: FxHashMap::default() }
    }

    /// Each thread, with its process.
    pub fn all(&self) -> impl Iterator<Item = (u32, u32)> {
        self.threads.iter().map(|(&tid, thread)| (thread.pid, tid))
    }

    pub fn ready(&self, tid: u32) -> Option<ReadyThread> {
        self.entry(self.threads.get(&tid)?.pid, tid)
    }

    pub fn entry(&self, pid: u32, tid: u32) -> Option<ReadyThread> {
        self.agent.as_ref()?.thread(pid, tid)
    }

    fn interpreters(&self, pid: u32) -> &[InterpreterId] {
        self.processes.get(&pid).map_or(&[], |process| &process.interpreters)
    }

    pub fn has_interpreter(&self, pid: u32) -> bool {
        !self.interpreters(pid).is_empty()
    }

    pub fn ask_to_serve(&self, pid: u32, tid: u32) -> Option<ReadyThread> {
        let thread = self.entry(pid, tid)?;
        thread.ask_to_serve(self.interpreters(pid));
        Some(thread)
    }

    /// From this time on, the process has no agent. If its exec fails after all, it says that it is ready again.
    pub fn refuse(&mut self, pid: u32, time_ns: u64, refusal: Refusal) {
        log::debug!("the agent stays out of process {pid}, which {}", refusals::describe(refusal));
        self.note_refusal(pid, refusal);
        self.withdraw(pid, pid, time_ns);
    }

    /// The cause to give if the process turns out to lack the agent.
    pub fn note_refusal(&mut self, pid: u32, refusal: Refusal) {
        self.processes.entry(pid).or_default().reason = Some(Reason { refusal, is_inherited: false });
    }

    pub fn is_refused(&self, pid: u32) -> bool {
        self.processes.get(&pid).is_some_and(|process| process.reason.is_some())
    }

    fn withdraw(&self, pid: u32, tid: u32, time_ns: u64) {
        if let Some(thread) = self.entry(pid, tid) {
            thread.withdraw(time_ns);
        }
    }

    /// The finding for a process that needs the agent and does not have it.
    pub fn unavailable(&self, pid: u32, loss: &str) -> Event {
        let process = self.processes.get(&pid);
        let known = process.map(|process| process.name.clone()).filter(|name| !name.is_empty());
        let name = known.unwrap_or_else(|| text::from_bytes(&procfs::name(pid).unwrap_or_default()));
        let loss = if self.has_interpreter(pid) { "its script frames are read from outside" } else { loss };
        if self.entry(pid, pid).is_some() {
            return Event::finding(refusals::for_other_threads(&name, loss));
        }
        Event::finding(refusals::finding(
            &name,
            self.obstacle.as_deref(),
            process.and_then(|process| process.reason),
            loss,
        ))
    }

    pub fn forget_process(&mut self, pid: u32) {
        self.processes.remove(&pid);
    }

    pub fn observe(&mut self, event: &Event) {
        let Event { time_ns, pid, tid, .. } = *event;
        match &event.kind {
            &EventKind::Start { parent_pid, .. } => {
                self.threads.insert(tid, Thread { pid, plan: StackPlan::default() });
                if parent_pid != pid {
                    self.fork(parent_pid, pid);
                }
            }
            EventKind::Exec => {
                self.threads.insert(tid, Thread { pid, plan: StackPlan::default() });
                self.withdraw(pid, tid, time_ns);
                self.processes.entry(pid).or_default().interpreters.clear();
            }
            EventKind::Name(name) if tid == pid => self.processes.entry(pid).or_default().name = text::from_bytes(name),
            EventKind::Exit => {
                self.withdraw(pid, tid, time_ns);
                self.threads.remove(&tid);
            }
            EventKind::Sample(sample)
                if sample.snapshot.origin == Origin::Signal
                    && sample.snapshot.scripts.len() < self.interpreters(pid).len() =>
            {
                self.ask_to_serve(pid, tid);
            }
            EventKind::Switch { state: State::Blocked, .. } if let Some(thread) = self.entry(pid, tid) => {
                self.scripts.lock().set_thread_pointer(tid, thread.thread_pointer());
            }
            _ => {}
        }
    }

    fn fork(&mut self, parent_pid: u32, pid: u32) {
        let Some(parent) = self.processes.get(&parent_pid) else { return };
        let (name, interpreters) = (parent.name.clone(), parent.interpreters.clone());
        let inherited = parent.reason.map(|reason| Reason { is_inherited: true, ..reason });
        let own = self.processes.get(&pid).and_then(|process| process.reason);
        self.processes.insert(pid, Process { name, interpreters, reason: own.or(inherited) });
    }

    pub fn obey(&mut self, command: &Command) {
        match command {
            Command::ReadScripts { pid, interpreter, .. } => {
                self.processes.entry(*pid).or_default().interpreters.push(*interpreter);
                for (pid, tid) in self.all().filter(|(own_pid, _)| own_pid == pid) {
                    self.ask_to_serve(pid, tid);
                }
            }
            Command::CopyMore { tid, copied } => self.change_plan(*tid, |plan| plan.copy_more(*copied)),
            Command::CopyOtherStack { tid } => self.change_plan(*tid, StackPlan::copy_other_stack),
            Command::LeaveOut { tid, range } => self.change_plan(*tid, |plan| plan.leave_out(range.clone())),
            Command::TakeOver { .. } | Command::Stop => {}
        }
    }

    fn change_plan(&mut self, tid: u32, change: impl FnOnce(&mut StackPlan)) {
        if let (Some(ready), Some(thread)) = (self.ready(tid), self.threads.get_mut(&tid)) {
            change(&mut thread.plan);
            ready.set_plan(&thread.plan.plan);
        }
    }
}
