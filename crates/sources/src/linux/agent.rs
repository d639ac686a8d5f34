//! The agent as a source: what the library inside the program has written to its channel.

use super::live::LiveSource;
use super::{procfs, sys};
use crate::feed::Backlog;
use scoville_agent::{Agent, LIBRARY_PATH, Messages, ProcMaps};
use scoville_events::{Backing, Content, Event, EventKind, Mapping, Progress, Source};

/// Past this share of the backlog the channel is left to fill, and the library counts what it must drop.
const BACKLOG_SHARE: f64 = 0.5;

pub struct AgentSource {
    agent: Agent,
    has_perf: bool,
    backlog: Backlog,
    read_until_ns: u64,
}

impl AgentSource {
    pub fn new(agent: Agent, has_perf: bool, backlog: Backlog) -> Self {
        Self { agent, has_perf, backlog, read_until_ns: 0 }
    }

    fn read(&mut self, out: &mut Vec<Event>) {
        let mut messages = Messages::default();
        self.read_until_ns = self.agent.read(sys::now_ns, &mut messages);
        // Without perf events a program's libraries are found at its first sample, long after its first allocation.
        for ProcMaps { time_ns, pid, tid, text } in messages.maps.into_iter().filter(|_| !self.has_perf) {
            for entry in procfs::parse_maps(&text).filter(|entry| entry.is_executable) {
                let mapping = Mapping { is_fallback: true, ..entry.mapping() };
                out.push(Event::new(time_ns, pid, tid, EventKind::Map(mapping.into())));
            }
        }
        out.append(&mut messages.events);
    }
}

impl Source for AgentSource {
    fn poll(&mut self, out: &mut Vec<Event>) -> Progress {
        if !self.backlog.is_above(BACKLOG_SHARE) {
            self.read(out);
        }
        Progress::Until(self.read_until_ns)
    }

    /// The library has no path by which it could be opened.
    fn observe(&mut self, event: &mut Event, _: &mut Vec<Event>) {
        if let EventKind::Map(mapping) = &mut event.kind
            && let Backing::File { path, content, .. } = &mut mapping.backing
            && path.as_os_str() == LIBRARY_PATH
        {
            *content = Content::Open(self.agent.library());
        }
    }

    fn close(&mut self, out: &mut Vec<Event>) {
        self.read(out);
        out.push(Event::new(self.read_until_ns, 0, 0, EventKind::LostMarks(self.agent.lost_marks())));
    }
}

impl LiveSource for AgentSource {}
