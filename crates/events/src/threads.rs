//! The one table of the live processes and threads, as the events so far have told of them.

use crate::{Event, EventKind};
use std::collections::{BTreeMap, BTreeSet};

pub struct LiveThread {
    pub pid: u32,
    /// When its first event came.
    pub start_ns: u64,
    /// Empty until an event has told it.
    pub name: Vec<u8>,
}

#[derive(Default)]
pub struct LiveProcess {
    pub threads: BTreeSet<u32>,
    /// When it began the program that it runs now, if that was seen.
    pub exec_ns: Option<u64>,
    /// The process of which it is a copy, until it runs a program of its own.
    pub forked_from: Option<u32>,
}

#[derive(Default)]
pub struct ThreadTable {
    pub threads: BTreeMap<u32, LiveThread>,
    pub processes: BTreeMap<u32, LiveProcess>,
    /// The processes whose last thread has ended, until somebody takes them.
    pub ended: Vec<u32>,
}

impl ThreadTable {
    pub fn follow(&mut self, &Event { time_ns, pid, tid, ref kind }: &Event) {
        match *kind {
            EventKind::Start { parent_pid, parent_tid } if !self.threads.contains_key(&tid) => {
                let name = self.threads.get(&parent_tid).map(|parent| parent.name.clone()).unwrap_or_default();
                let process = self.add(time_ns, pid, tid, name);
                process.forked_from = process.forked_from.or((parent_pid != pid).then_some(parent_pid));
            }
            EventKind::Exec => {
                let name = self.threads.get(&tid).map(|thread| thread.name.clone()).unwrap_or_default();
                self.forget(pid);
                self.add(time_ns, pid, tid, name).exec_ns = Some(time_ns);
            }
            EventKind::Name(ref name) if let Some(thread) = self.threads.get_mut(&tid) => thread.name.clone_from(name),
            EventKind::Exit if self.threads.remove(&tid).is_some() => {
                let Some(process) = self.processes.get_mut(&pid) else { return };
                process.threads.remove(&tid);
                if process.threads.is_empty() {
                    self.processes.remove(&pid);
                    self.ended.push(pid);
                }
            }
            _ => {}
        }
    }

    fn add(&mut self, start_ns: u64, pid: u32, tid: u32, name: Vec<u8>) -> &mut LiveProcess {
        self.threads.insert(tid, LiveThread { pid, start_ns, name });
        let process = self.processes.entry(pid).or_default();
        process.threads.insert(tid);
        process
    }

    /// For a process whose end was not reported.
    pub fn forget(&mut self, pid: u32) {
        for tid in self.processes.remove(&pid).into_iter().flat_map(|process| process.threads) {
            self.threads.remove(&tid);
        }
    }
}
