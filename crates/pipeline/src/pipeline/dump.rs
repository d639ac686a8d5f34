//! Builds the stacks of a dump, which are no samples.

use super::Pipeline;
use crate::stacks::Moment;
use scoville_events::{Host, Standing, State, Task, Tasks};
use scoville_profile::{DumpedTask, DumpedThread};

impl Pipeline {
    pub fn dump_thread(&mut self, standing: &Standing, host: &dyn Host) -> DumpedThread {
        let at = Moment { clock_ns: host.now_ns(), time_ns: 0, pid: standing.pid, tid: standing.tid };
        let place = standing.wait.as_ref().map(|wait| (self.place(at, wait, host), wait.lock));
        let blocked = place.filter(|_| standing.state == State::Blocked);
        DumpedThread {
            thread: self.threads.id(at, &mut self.builder),
            state: match standing.state {
                State::Running => "running",
                State::Ready => "ready",
                State::Blocked => "blocked",
            },
            wait: blocked.and_then(|(place, _)| place.reason()),
            waits_for: blocked.and_then(|(place, lock)| place.confirm(lock)?.holder),
            is_stuck: standing.is_stuck,
            holds_interpreter_lock: standing.holds_interpreter_lock,
            stack: place.map(|(place, _)| place.stack),
        }
    }

    /// The tasks that have native stacks of their own. Call it after [`Pipeline::dump_thread`].
    pub fn dump_parked_tasks(&mut self, host: &dyn Host) -> Vec<DumpedTask> {
        let stacks = self.scheduled.parked(&mut self.stacks, host, &mut self.builder);
        stacks.into_iter().map(|stack| DumpedTask { stack, running_on: None }).collect()
    }

    pub fn dump_tasks(&mut self, pid: u32, tasks: &Tasks) -> Vec<DumpedTask> {
        let stacks = crate::tasks::stacks(&self.name_tasks(pid, tasks), &mut self.builder);
        let dumped = |(task, stack): (&Task, _)| DumpedTask { stack, running_on: task.tid.filter(|_| task.is_running) };
        tasks.tasks.iter().zip(stacks).map(dumped).collect()
    }
}
