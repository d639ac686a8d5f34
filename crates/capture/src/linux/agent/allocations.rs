//! Offers each walker to the agent, and has its process use it at allocations. That works whatever samples its time.

use rustc_hash::FxHashMap;
use scoville_agent::Agent;
use scoville_events::{Command, Event, EventKind, HeapEvent, InterpreterId};

#[derive(Default)]
pub struct AllocationWalks(FxHashMap<u32, Vec<InterpreterId>>);

impl AllocationWalks {
    pub fn obey(&mut self, command: &Command, agent: &Agent) {
        if let Command::ReadScripts { pid, interpreter, walker, .. } = command {
            let interpreters = self.0.entry(*pid).or_default();
            interpreters.push(*interpreter);
            agent.offer(*interpreter, walker);
            agent.walk_at_allocations(*pid, interpreters);
        }
    }

    pub fn observe(&mut self, event: &Event, agent: &Agent) {
        match event.kind {
            EventKind::Exec => self.forget(event.pid),
            // The interpreter may have been recognised before the process had an entry.
            EventKind::Heap(HeapEvent::Arrived { .. }) if let Some(interpreters) = self.0.get(&event.pid) => {
                agent.walk_at_allocations(event.pid, interpreters);
            }
            _ => {}
        }
    }

    pub fn forget(&mut self, pid: u32) {
        self.0.remove(&pid);
    }
}
