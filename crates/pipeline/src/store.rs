//! The window that is being recorded: its tables, its threads and its stacks.

use crate::lasting::Lasting;
use crate::moment::Moment;
use crate::stacks::{Stack, Stacks};
use crate::threads::Threads;
use scoville_events::{AwaitedLock, Host, Snapshot, Tasks};
use scoville_profile::{
    Attribute, Attributes, Builder, Coroutine, EMPTY_STACK, Fact, Lock, LockKind, MAX_AMOUNT, Observation, StackId,
    ThreadId, WAIT_FOR, Wait, WaitReason,
};

/// A program that waits for ever new files must not fill our memory with their names.
const MOST_TARGETS: usize = 4096;

pub struct Store {
    pub builder: Builder,
    pub threads: Threads,
    pub stacks: Stacks,
    pub lasting: Lasting,
}

impl Store {
    pub fn thread(&mut self, at: Moment) -> ThreadId {
        self.threads.id(at, &mut self.builder)
    }

    pub fn observe(&mut self, at: Moment, stack: StackId, fact: Fact) {
        let observation = Observation { time_ns: at.time_ns, thread: self.thread(at), stack, fact };
        if self.lasting.follow(at.tid, observation) {
            self.builder.observe(observation);
        }
    }

    /// For a fact about a thread's state, which means nothing once the thread has ended.
    pub fn observe_if_live(&mut self, at: Moment, stack: StackId, fact: Fact) {
        if self.threads.live_id(at.tid).is_some() {
            self.observe(at, stack, fact);
        }
    }

    /// Builds the stack for the thread's next observation.
    pub fn stack(&mut self, at: Moment, snapshot: &Snapshot, host: &dyn Host) -> Stack {
        let stack = self.stacks.build(at, snapshot, host, &mut self.builder);
        if let Some(on) = self.stacks.scheduler(at.pid).map(|scheduler| scheduler.task_stack(&stack.unwound)) {
            self.observe_if_live(at, EMPTY_STACK, Fact::OnTask(on));
        }
        stack
    }

    pub fn lock(&self, AwaitedLock { kind, holder }: AwaitedLock) -> Lock {
        Lock { kind, holder: holder.and_then(|tid| self.threads.live_id(tid)) }
    }

    pub fn wait(&mut self, at: Moment, wait: &scoville_events::Wait, host: &dyn Host) -> (StackId, Wait) {
        let stack = self.stack(at, &wait.snapshot, host);
        let has_room = self.builder.profile().attributes.len() < MOST_TARGETS;
        let target = wait.awaited.target.iter().filter(|_| has_room);
        let entries = target.map(|value| Attribute { key: WAIT_FOR.to_owned(), value: value.clone() }).collect();
        let target = self.builder.attributes(Attributes { entries });
        let (profile, lock) = (self.builder.profile(), wait.lock.map(|lock| self.lock(lock)));
        let seen = Wait {
            waited_ns: at.time_ns.saturating_sub(at.since_start(wait.since_ns)),
            reason: match lock {
                Some(Lock { kind: LockKind::Interpreter, .. }) => Some(WaitReason::Interpreter),
                _ => self.stacks.wait_reason(at.pid, wait, &stack, profile),
            },
            is_poll: wait.is_poll && !self.stacks.is_in_a_callback(at.pid, stack.id, profile),
            is_locking_a_mutex: self.stacks.libraries().is_locking_a_mutex(&stack.unwound),
            lock,
            source: wait.awaited.source,
            peer: wait.awaited.peer.and_then(|pid| self.threads.live_id(pid)),
            timeout_ns: wait.awaited.timeout_ns.filter(|&timeout_ns| timeout_ns < MAX_AMOUNT),
            target,
        };
        (stack.id, seen)
    }

    /// Each with the thread of its loop, and its own chain of awaits.
    pub fn coroutines(&mut self, at: Moment, tasks: &Tasks) -> Vec<(ThreadId, StackId, Coroutine)> {
        let main_thread = self.thread(at.on_main_thread());
        let read = |task: &scoville_events::Task| {
            let frames = self.stacks.script_frames(at.pid, (tasks.interpreter, &task.frames), &mut self.builder);
            let stack = self
                .builder
                .stack(frames[frames.len().saturating_sub(scoville_profile::MAX_STACK_DEPTH / 2)..].iter().copied());
            let thread = task.tid.and_then(|tid| self.threads.live_id(tid));
            let scoville_events::Task { address: id, parent, is_running, is_main, .. } = *task;
            (
                thread.unwrap_or(main_thread),
                stack,
                Coroutine { id, parent, is_running, is_main, has_thread: thread.is_some() },
            )
        };
        tasks.tasks.iter().map(read).collect()
    }

    pub fn observe_coroutines(&mut self, at: Moment, tasks: &Tasks) {
        let each =
            self.coroutines(at, tasks).into_iter().map(|(thread, stack, it)| (thread, stack, Fact::Coroutine(it)));
        let all = each.chain([(self.thread(at.on_main_thread()), EMPTY_STACK, Fact::CoroutinesRead)]);
        let reading: Vec<_> =
            all.map(|(thread, stack, fact)| Observation { time_ns: at.time_ns, thread, stack, fact }).collect();
        reading.iter().for_each(|&observation| self.builder.observe(observation));
        self.lasting.coroutines.insert(at.pid, reading);
    }
}
