//! Builds the stacks of a dump, which are no samples.

use crate::moment::Moment;
use crate::pipeline::Pipeline;
use scoville_events::{Host, Standing, State, Tasks};
use scoville_profile::{Coroutine, DumpedThread, StackId};

/// The pipeline has heard of the threads and the mappings.
pub struct Dumper<'a> {
    pub pipeline: &'a mut Pipeline,
    pub host: &'a dyn Host,
}

impl Dumper<'_> {
    fn now(&self, pid: u32, tid: u32) -> Moment {
        Moment { clock_ns: self.host.now_ns(), time_ns: 0, pid, tid }
    }

    pub fn thread(&mut self, standing: &Standing) -> DumpedThread {
        let (at, store) = (self.now(standing.pid, standing.tid), &mut self.pipeline.store);
        self.pipeline.censuses.see(at, store);
        let seen = standing.wait.as_ref().map(|wait| store.wait(at, wait, self.host));
        let wait = seen.map(|(_, wait)| wait).filter(|_| standing.state == State::Blocked);
        let holder = wait.and_then(|wait| wait.confirm(wait.lock)?.holder);
        DumpedThread {
            thread: store.thread(at),
            state: match standing.state {
                State::Running | State::Switching => "running",
                State::Ready => "ready",
                State::Blocked => "blocked",
            },
            wait: wait.and_then(|wait| wait.reason),
            waits_for: holder.map(|holder| store.builder.profile().threads[holder as usize].tid),
            is_stuck: standing.is_stuck,
            holds_interpreter_lock: standing.holds_interpreter_lock,
            stack: seen.map(|(stack, _)| stack),
        }
    }

    /// The tasks that have native stacks of their own. Call it after [`Dumper::thread`].
    pub fn parked_tasks(&mut self) -> Vec<StackId> {
        self.pipeline.censuses.parked(&mut self.pipeline.store, self.host)
    }

    /// Each with its own chain of awaits.
    pub fn coroutines(&mut self, pid: u32, tasks: &Tasks) -> Vec<(Coroutine, StackId)> {
        let at = self.now(pid, pid);
        self.pipeline.store.coroutines(at, tasks).into_iter().map(|(_, stack, task)| (task, stack)).collect()
    }
}
