//! Reads the tasks of each process that has run since they were last read. Without `--waits` it does so less often.

use crate::linux::live::LiveSource;
use crate::linux::scripts;
use crate::linux::sys::{self, MILLISECOND};
use rustc_hash::FxHashMap;
use scoville_events::{Budget, Command, Event, EventKind, Source, State, Tasks, ThreadTable};

/// A process that had no tasks is asked again no sooner than this.
const REST_WITHOUT_TASKS_NS: u64 = 10 * MILLISECOND;
const REST_WHILE_RUNNING_NS: u64 = 40 * MILLISECOND;
/// A list that changes while it is read can fail for a moment.
const MOST_FAILING_NS: u64 = 200 * MILLISECOND;

#[derive(Default)]
struct Process {
    /// A thread that has run since the last reading.
    changed_by: Option<u32>,
    budget: Budget,
    has_tasks: bool,
    read_ns: u64,
    failing_since_ns: Option<u64>,
    has_reported_failure: bool,
}

pub struct TaskReader {
    scripts: scripts::Shared,
    records_all: bool,
    /// Those with an interpreter.
    processes: FxHashMap<u32, Process>,
}

impl TaskReader {
    pub fn new(scripts: scripts::Shared, records_all: bool) -> Self {
        Self { scripts, records_all, processes: FxHashMap::default() }
    }
}

impl Source for TaskReader {
    fn observe(&mut self, &mut Event { time_ns, pid, tid, ref kind }: &mut Event, _: &mut Vec<Event>) {
        match kind {
            EventKind::Start { parent_pid, .. } if self.processes.contains_key(parent_pid) => {
                self.processes.entry(pid).or_default();
            }
            _ if let Some(process) = self.processes.get_mut(&pid) => {
                let has_changed = match kind {
                    EventKind::Switch { state: State::Blocked, .. } => true,
                    EventKind::Switch { .. } => self.records_all,
                    // Its loop has no wait to explain while it runs.
                    EventKind::Sample(_) => self.records_all || time_ns >= process.read_ns + REST_WHILE_RUNNING_NS,
                    _ => false,
                };
                process.changed_by = has_changed.then_some(tid).or(process.changed_by);
            }
            _ => {}
        }
    }

    fn obey(&mut self, command: &Command, _: &mut Vec<Event>) {
        if let Command::ReadScripts { pid, .. } = *command {
            self.processes.entry(pid).or_default().changed_by = self.records_all.then_some(pid);
        }
    }

    fn caught_up(&mut self, _: &ThreadTable, out: &mut Vec<Event>) {
        for (&pid, process) in &mut self.processes {
            let began_ns = sys::now_ns();
            let Some(tid) = process.changed_by.take_if(|_| process.budget.is_due(began_ns)) else { continue };
            let spent_ns = sys::own_cpu_ns();
            process.read_ns = began_ns;
            let mut emit = |kind| out.push(Event::new(sys::now_ns(), pid, tid, kind));
            let readings = self.scripts.lock().tasks((pid, tid), &mut emit);
            let failing_since_ns = process.failing_since_ns.take().unwrap_or(began_ns);
            // The thread has ended, and the change must not go unread.
            if readings.is_empty() && tid != pid {
                process.changed_by = Some(pid);
            }
            for reading in readings {
                let tasks = match reading {
                    Ok(tasks) => tasks,
                    Err(unread) => {
                        process.failing_since_ns = Some(failing_since_ns);
                        if began_ns - failing_since_ns < MOST_FAILING_NS {
                            // The thread may have ended.
                            process.changed_by = Some(pid);
                            continue;
                        }
                        if self.records_all && !std::mem::replace(&mut process.has_reported_failure, true) {
                            emit(EventKind::Finding(unread.finding().into()));
                        }
                        Tasks { interpreter: unread.interpreter, tasks: Vec::new() }
                    }
                };
                let has_tasks = !tasks.tasks.is_empty();
                if std::mem::replace(&mut process.has_tasks, has_tasks) || has_tasks {
                    emit(EventKind::Tasks(tasks.into()));
                }
            }
            let least_ns = if process.has_tasks { 0 } else { REST_WITHOUT_TASKS_NS };
            process.budget =
                Budget::one_in(if self.records_all { 20 } else { 100 }).resting(least_ns, 2000 * MILLISECOND);
            process.budget.charge(began_ns, sys::own_cpu_ns() - spent_ns);
        }
    }
}

impl LiveSource for TaskReader {
    fn on_process_end(&mut self, pid: u32) {
        self.processes.remove(&pid);
    }
}
