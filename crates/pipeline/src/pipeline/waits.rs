//! The events about threads and tasks that are not running.

use super::Pipeline;
use crate::holders::Sighting;
use crate::off_cpu::{Ended, Place};
use crate::stacks::Moment;
use crate::tasks::Named;
use scoville_events::{AwaitedLock, Host, LockKind, State, Task, Tasks, Wait};
use scoville_profile::{SampleType, WaitReason};

impl Place {
    /// The lock, unless the stack shows that it is no mutex after all. An interpreter's may be known by the stack alone.
    pub(super) fn confirm(&self, lock: Option<AwaitedLock>) -> Option<AwaitedLock> {
        let confirmed =
            lock.filter(|lock| lock.kind != LockKind::Mutex || (self.is_locking_a_mutex && !self.awaits_interpreter));
        confirmed.or(self.awaits_interpreter.then_some(AwaitedLock { kind: LockKind::Interpreter, holder: None }))
    }
}

impl Pipeline {
    pub(super) fn switch(&mut self, at: Moment, state: State) {
        self.end_wait(at);
        if let Some(thread) = self.threads.live_id(at.tid) {
            self.off_cpu.begin(at, thread, state);
        }
    }

    pub(super) fn place(&mut self, at: Moment, wait: &Wait, host: &dyn Host) -> Place {
        let stack = self.stacks.build(at, &wait.snapshot, host, &mut self.builder);
        self.scheduled.see(at, SampleType::Blocked, &stack, &self.stacks);
        let reason = self.stacks.wait_reason(at.pid, wait, &stack, self.builder.profile());
        Place {
            stack: stack.id,
            reason,
            awaits_interpreter: reason == Some(WaitReason::Interpreter)
                || wait.lock.is_some_and(|lock| lock.kind == LockKind::Interpreter),
            is_poll: wait.is_poll && !self.stacks.is_in_a_callback(at.pid, stack.id, self.builder.profile()),
            is_locking_a_mutex: self.stacks.libraries().is_locking_a_mutex(&stack.unwound),
        }
    }

    pub(super) fn wait(&mut self, at: Moment, wait: &Wait, host: &dyn Host) {
        let since_ns = wait.since_ns.saturating_sub(self.start_ns);
        let place = self.place(at, wait, host);
        self.see(at, place.stack, Some(since_ns));
        if self.off_cpu.set_place(at.tid, since_ns, place)
            && let Some((thread, lock)) = self.threads.live_id(at.tid).zip(place.confirm(wait.lock))
        {
            self.holders.begin(at.tid, thread, since_ns, lock);
        }
    }

    pub(super) fn change_lock(&mut self, at: Moment, lock: Option<AwaitedLock>) {
        if lock.is_some_and(|lock| lock.kind == LockKind::Interpreter)
            && let Some(before) = self.off_cpu.await_interpreter(at, &mut self.builder)
        {
            self.add_wait(at, before);
        }
        let Some((thread, place)) = self.threads.live_id(at.tid).zip(self.off_cpu.place(at.tid)) else { return };
        // A lock that is free, or already the waiter's, is in nobody's way: the waiter lacks only a CPU.
        let was_held = self.holders.holder_for(at.tid).is_some();
        self.end_lock_wait(at);
        let is_in_the_way = |lock: &AwaitedLock| lock.holder.map_or(!was_held, |holder| holder != at.tid);
        if let Some(lock) = lock.and_then(|lock| place.confirm(Some(lock))).filter(is_in_the_way) {
            self.holders.begin(at.tid, thread, at.time_ns, lock);
        }
    }

    pub(super) fn end_wait(&mut self, at: Moment) {
        self.end_lock_wait(at);
        if let Some(own) = self.sighting(at.tid, at.time_ns).filter(|_| self.off_cpu.place(at.tid).is_some()) {
            self.holders.see(at.tid, own, &mut self.builder);
        }
        if let Some(ended) = self.off_cpu.end(at, &mut self.builder) {
            self.add_wait(at, ended);
        }
    }

    pub(super) fn add_wait(&mut self, at: Moment, Ended { sample, is_poll }: Ended) {
        let parts = if is_poll { self.tasks.share_out(at.pid, at.tid, sample, &mut self.builder) } else { Vec::new() };
        if parts.is_empty() {
            self.add(at, sample);
        }
        parts.into_iter().for_each(|part| self.builder.add_sample(part));
    }

    pub(super) fn end_lock_wait(&mut self, at: Moment) {
        let holder = self.holders.holder_for(at.tid).and_then(|holder| self.sighting(holder, at.time_ns));
        self.holders.end(at.tid, at.time_ns, holder, &mut self.builder);
    }

    /// Where a thread is blocked now, or else where it was last sampled.
    pub(super) fn sighting(&mut self, tid: u32, now_ns: u64) -> Option<Sighting> {
        let live = self.threads.live(tid)?;
        let blocked = self.off_cpu.place(tid).map(|place| (place.stack, now_ns));
        let (stack, time_ns) = blocked.or(live.last_stack.zip(Some(live.last_sample_ns)))?;
        Some(Sighting { thread: live.id, stack, time_ns })
    }

    pub(super) fn name_tasks<'a>(&mut self, pid: u32, tasks: &'a Tasks) -> Vec<Named<'a>> {
        let name = |task: &'a Task| {
            (task, self.stacks.script_frames(pid, (tasks.interpreter, &task.frames), &mut self.builder))
        };
        tasks.tasks.iter().map(name).collect()
    }

    pub(super) fn update_tasks(&mut self, at: Moment, tasks: &Tasks) {
        let named = self.name_tasks(at.pid, tasks);
        // Polling learns late that a wait is over. It must not go to the tasks as they stand after it.
        for tid in self.tasks.loops_that_ran(at.pid, &named, &mut self.builder) {
            let at = Moment { tid, ..at };
            if let Some(before) = self.off_cpu.split_poll(at, self.tasks.read_ns(at.pid), &mut self.builder) {
                self.add_wait(at, before);
            }
        }
        let main_thread = self.threads.id(Moment { tid: at.pid, ..at }, &mut self.builder);
        let thread_of = |task: &Task| task.tid.and_then(|tid| self.threads.live_id(tid)).unwrap_or(main_thread);
        self.tasks.update(at.pid, at.time_ns, &named, thread_of, &mut self.builder);
    }
}
