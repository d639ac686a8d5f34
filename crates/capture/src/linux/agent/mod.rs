//! The agent as a source: what the library inside the program has written to its channel, and what it is told.
//!
//! Beside perf events, [`takeover::Takeover`] has single threads sample themselves where perf's samples will not do.
//! Without them, every thread does, and [`census::Census`] reports what perf events would have.

mod abilities;
mod allocations;
mod brief;
mod census;
mod clocks;
mod kernel_stacks;
mod refusals;
mod remainder;
mod setup;
mod takeover;
mod threads;

pub use abilities::Abilities;
pub use setup::Launched;

use super::live::{LiveSource, ProcessTree};
use super::{procfs, sys};
use crate::feed::{self, Backlog};
use allocations::AllocationWalks;
use census::Census;
use clocks::OwnClocks;
use scoville_agent::{Messages, Note, NoteKind};
use scoville_events::{Backing, Command, Content, Event, EventKind, Mapping, Progress, Source, ThreadTable};
use takeover::Takeover;
use threads::Threads;

/// Past this share of the backlog the channel is left to fill, and the library counts what it must drop.
const BACKLOG_SHARE: f64 = 0.5;

enum Role {
    /// Another source samples. The agent only counts allocations and notes spans.
    Passive {
        has_perf: bool,
    },
    Beside(Takeover),
    Alone(Census),
}

pub struct AgentSource {
    threads: Threads,
    role: Role,
    /// For [`Role::Alone`], where perf clocks are allowed.
    clocks: Option<OwnClocks>,
    /// A process that loads the agent itself, until one of its threads has been told how to read its interpreter.
    unserved_guest: Option<u32>,
    /// By then it has stopped waiting for that. It may have no interpreter.
    guest_waits_until_ns: u64,
    walks: AllocationWalks,
    backlog: Backlog,
    read_until_ns: u64,
    was_strained: bool,
}

impl AgentSource {
    /// Its interpreter may be known before any of its threads is ready.
    fn serve_guest(&mut self) {
        let Some(pid) = self.unserved_guest.filter(|&pid| self.threads.has_interpreter(pid)) else { return };
        for (_, tid) in self.threads.all().filter(|&(its_pid, _)| its_pid == pid) {
            let Some(ready) = self.threads.ask_to_serve(pid, tid) else { continue };
            self.unserved_guest = None;
            if let Some(clocks) = &mut self.clocks {
                clocks.arm(tid, Some(ready));
            }
        }
    }

    fn read(&mut self, out: &mut Vec<Event>) {
        // Ends are noticed first, so that the last records of a thread are read in this same round.
        let count = if let Role::Alone(census) = &mut self.role { census.count() } else { None };
        let mut messages = Messages::default();
        self.read_until_ns = sys::now_ns();
        if let Some(agent) = &mut self.threads.agent {
            self.read_until_ns = agent.read(sys::now_ns, &mut messages);
            if let records @ 1.. = agent.take_lost_samples() {
                out.push(Event::new(self.read_until_ns, 0, 0, EventKind::Lost { cpu: None, records }));
            }
        }
        messages.notes.sort_by_key(|note| note.time_ns);
        for note in &messages.notes {
            match (&note.kind, &self.role) {
                (&NoteKind::Refused(refusal), _) => self.threads.refuse(note.pid, note.time_ns, refusal),
                (NoteKind::Maps(_), Role::Passive { has_perf: false }) => fall_back_on(note, out),
                _ => {}
            }
        }
        if let Role::Alone(census) = &mut self.role {
            census.report(&messages, count, &mut self.threads, out);
        }
        out.append(&mut messages.events);
    }
}

/// The pause sampler finds a program's libraries at its first sample, long after its first allocation.
fn fall_back_on(Note { time_ns, pid, tid, kind }: &Note, out: &mut Vec<Event>) {
    let NoteKind::Maps(text) = kind else { return };
    for entry in procfs::parse_maps(text).filter(|entry| entry.is_executable) {
        let mapping = Mapping { is_fallback: true, ..entry.mapping() };
        out.push(Event::new(*time_ns, *pid, *tid, EventKind::Map(mapping.into())));
    }
}

impl Source for AgentSource {
    fn poll(&mut self, out: &mut Vec<Event>) -> Progress {
        let is_strained = self.threads.agent.as_ref().is_some_and(|agent| agent.is_strained());
        if is_strained && !std::mem::replace(&mut self.was_strained, true) {
            out.push(feed::rate_lowered());
        }
        if !self.backlog.is_above(BACKLOG_SHARE) {
            self.read(out);
        }
        self.serve_guest();
        if let Some(clocks) = &mut self.clocks {
            clocks.maintain();
        }
        Progress::Until(self.read_until_ns)
    }

    fn observe(&mut self, event: &mut Event, out: &mut Vec<Event>) {
        // The library has no path by which it could be opened.
        if let (EventKind::Map(mapping), Some(agent)) = (&mut event.kind, &self.threads.agent)
            && let Backing::File { path, content, .. } = &mut mapping.backing
            && path.as_os_str() == scoville_events::AGENT_PATH
        {
            *content = Content::Open(agent.library());
        }
        if let Some(agent) = &self.threads.agent {
            self.walks.observe(event, agent);
        }
        match &mut self.role {
            Role::Passive { .. } => return,
            Role::Beside(takeover) => takeover.observe(event, &mut self.threads, out),
            Role::Alone(census) => census.observe(event, out),
        }
        self.threads.observe(event);
        if let Some(clocks) = &mut self.clocks {
            clocks.observe(event, &self.threads);
        }
    }

    fn caught_up(&mut self, _: &ThreadTable, out: &mut Vec<Event>) {
        if let Role::Beside(takeover) = &mut self.role {
            takeover.maintain(self.read_until_ns, &self.threads, out);
        }
    }

    fn obey(&mut self, command: &Command, _: &mut Vec<Event>) {
        if let Some(agent) = &self.threads.agent {
            self.walks.obey(command, agent);
        }
        if !matches!(self.role, Role::Passive { .. }) {
            self.threads.obey(command);
        }
        if let Role::Beside(takeover) = &mut self.role {
            takeover.obey(command, &self.threads);
        }
    }

    fn close(&mut self, out: &mut Vec<Event>) {
        if let Role::Alone(census) = &mut self.role {
            census.hurry();
        }
        self.read(out);
        if let Role::Alone(census) = &mut self.role {
            census.close(out);
        }
        let lost_marks = self.threads.agent.as_ref().map_or(0, |agent| agent.lost_marks());
        out.push(Event::new(self.read_until_ns, 0, 0, EventKind::LostMarks(lost_marks)));
    }
}

impl LiveSource for AgentSource {
    fn follow(&mut self, tree: &ProcessTree, out: &mut Vec<Event>) {
        if let Role::Alone(census) = &mut self.role {
            census.follow(tree, out);
        }
    }

    /// A program that records itself waits for us as it starts.
    fn poll_every_ns(&self) -> Option<u64> {
        self.unserved_guest.filter(|_| self.read_until_ns < self.guest_waits_until_ns).map(|_| sys::MILLISECOND)
    }

    fn on_process_end(&mut self, pid: u32) {
        self.walks.forget(pid);
        self.threads.forget_process(pid);
        if let Role::Beside(takeover) = &mut self.role {
            takeover.forget_process(pid);
        }
    }

    fn times_kernel(&self, tid: u32) -> bool {
        self.threads.ready(tid).is_some_and(|thread| thread.is_timed(u64::MAX))
    }
}
