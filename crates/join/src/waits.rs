//! Turns switches into stretches of time that a thread spent ready or blocked.

use crate::awaits::Awaits;
use crate::locks::{Locks, Whereabouts};
use crate::output::Output;
use scoville_profile::{
    EMPTY_STACK, Fact, Frame, Label, Lock, LockKind, Observation, Profile, Sample, SampleType, StackId, State,
    ThreadId, Wait, WaitReason,
};

#[derive(Clone, Copy)]
struct Interval {
    /// When the thread left the CPU.
    off_since_ns: u64,
    /// Later than that, once a first part has been added.
    since_ns: u64,
    sample_type: SampleType,
    /// What a look at the thread has shown.
    seen: Option<(StackId, Wait)>,
}

#[derive(Clone, Copy, Default)]
struct Thread {
    interval: Option<Interval>,
    last_sample: Option<Whereabouts>,
}

pub struct Waits {
    threads: Vec<Thread>,
    locks: Locks,
    pub awaits: Awaits,
}

impl Waits {
    pub fn new(profile: &Profile) -> Self {
        let count = profile.threads.len();
        Self { threads: vec![Thread::default(); count], locks: Locks::default(), awaits: Awaits::default() }
    }

    pub fn take(&mut self, observation: &Observation, output: &mut Output) {
        let Observation { time_ns, thread, stack, fact } = *observation;
        let Some(Thread { interval, .. }) = self.threads.get_mut(thread as usize) else { return };
        match fact {
            Fact::Sampled { .. } | Fact::Switched(_) | Fact::Waiting(_) if !output.tree.profile.meta.has_waits => {}
            Fact::Sampled { count: 1.., .. } if output.launchers.is_telling(stack) => self.sample(observation, output),
            Fact::Switched(state) => {
                self.end(thread, time_ns, output);
                let sample_type = if state == State::Ready { SampleType::Ready } else { SampleType::Blocked };
                let interval = Interval { off_since_ns: time_ns, since_ns: time_ns, sample_type, seen: None };
                self.threads[thread as usize].interval = Some(interval).filter(|_| state != State::Running);
            }
            // It was not waiting for anything of its own.
            Fact::Paused if let Some(interval) = interval => {
                (interval.sample_type, interval.seen) = (SampleType::Ready, None);
            }
            Fact::Waiting(wait) => self.see_wait(observation, wait),
            Fact::LockChanged(lock) => self.change_lock(thread, time_ns, lock, output),
            Fact::Coroutine(task) => self.awaits.read(task, observation),
            Fact::CoroutinesRead => {
                // Polling learns late that a wait is over. It must not go to the tasks as they stand after it.
                let (reading, read_ns) = self.awaits.end_reading(thread, output);
                for waiter in self.awaits.loops_that_ran(thread, &reading) {
                    let is_due =
                        |it: &Interval| it.since_ns <= read_ns && it.seen.is_some_and(|(_, wait)| wait.is_poll);
                    if self.threads[waiter as usize].interval.as_ref().is_some_and(is_due) {
                        self.add_so_far(waiter, time_ns, output);
                    }
                }
                self.awaits.update(thread, time_ns, &reading, output);
            }
            Fact::Exited { ends_process } => {
                self.end(thread, time_ns, output);
                if ends_process {
                    self.awaits.update(output.tree.process_of(thread), time_ns, &[], output);
                }
            }
            Fact::Exec => self.awaits.update(output.tree.process_of(thread), time_ns, &[], output),
            _ => {}
        }
    }

    fn sample(&mut self, &Observation { time_ns, thread, stack, .. }: &Observation, output: &mut Output) {
        let own = &mut self.threads[thread as usize];
        if output.tree.profile.leaf_of(stack).1 != Frame::Label(Label::Kernel) {
            own.last_sample = Some(Whereabouts { thread, stack, time_ns });
        }
        // Polling learns late that a wait is over. Until it does, the time is still that wait's.
        let stack = self.seen(thread).map_or(stack, |(stack, _)| stack);
        self.locks.see(Whereabouts { thread, stack, time_ns }, output);
    }

    fn seen(&self, thread: ThreadId) -> Option<(StackId, Wait)> {
        self.threads[thread as usize].interval?.seen
    }

    /// A look counts only if the thread has been off the CPU since just that time.
    fn see_wait(&mut self, &Observation { time_ns, thread, stack, .. }: &Observation, wait: Wait) {
        let since_ns = time_ns.saturating_sub(wait.waited_ns);
        let interval = self.threads[thread as usize].interval.as_mut();
        let Some(interval) = interval.filter(|interval| interval.off_since_ns == since_ns) else { return };
        (interval.sample_type, interval.seen) = (SampleType::Blocked, Some((stack, wait)));
        if let Some(lock) = wait.confirm(wait.lock) {
            self.locks.begin(thread, since_ns, lock);
        }
    }

    fn change_lock(&mut self, thread: ThreadId, time_ns: u64, lock: Option<Lock>, output: &mut Output) {
        let Some((stack, mut wait)) = self.seen(thread) else { return };
        // An interpreter may queue a blocked thread for its lock without waking it.
        if lock.is_some_and(|lock| lock.kind == LockKind::Interpreter) && wait.reason != Some(WaitReason::Interpreter) {
            self.add_so_far(thread, time_ns, output);
            wait.reason = Some(WaitReason::Interpreter);
            self.threads[thread as usize].interval.iter_mut().for_each(|interval| interval.seen = Some((stack, wait)));
        }
        // A lock that is free, or already the waiter's, is in nobody's way: the waiter lacks only a CPU.
        let was_held = self.locks.holder_for(thread).is_some();
        self.end_lock_wait(thread, time_ns, output);
        let is_in_the_way = |lock: &Lock| lock.holder.map_or(!was_held, |holder| holder != thread);
        if let Some(lock) = lock.and_then(|lock| wait.confirm(Some(lock))).filter(is_in_the_way) {
            self.locks.begin(thread, time_ns, lock);
        }
    }

    fn end_lock_wait(&mut self, thread: ThreadId, time_ns: u64, output: &mut Output) {
        let whereabouts = |thread: ThreadId| {
            let blocked = self.seen(thread).map(|(stack, _)| Whereabouts { thread, stack, time_ns });
            blocked.or(self.threads[thread as usize].last_sample)
        };
        let holder = self.locks.holder_for(thread).and_then(whereabouts);
        self.locks.end(thread, time_ns, holder, output);
    }

    fn end(&mut self, thread: ThreadId, time_ns: u64, output: &mut Output) {
        self.end_lock_wait(thread, time_ns, output);
        if let Some((stack, _)) = self.seen(thread) {
            self.locks.see(Whereabouts { thread, stack, time_ns }, output);
        }
        self.add_so_far(thread, time_ns, output);
        self.threads[thread as usize].interval = None;
    }

    fn add_so_far(&mut self, thread: ThreadId, until_ns: u64, output: &mut Output) {
        let Some(Interval { since_ns, sample_type, seen, .. }) = &mut self.threads[thread as usize].interval else {
            return;
        };
        let label = if *sample_type == SampleType::Ready { Label::Ready } else { Label::Unsampled };
        let sample = Sample {
            time_ns: *since_ns,
            weight: until_ns.saturating_sub(std::mem::replace(since_ns, until_ns)),
            thread,
            stack: seen.map_or_else(|| output.tree.label(EMPTY_STACK, label), |(stack, _)| stack),
            count: seen.is_some().into(),
            sample_type: *sample_type,
            attributes: output.tree.attributes(seen.and_then(|(_, wait)| wait.reason)),
        };
        if !(seen.is_some_and(|(_, wait)| wait.is_poll) && self.awaits.share_out(sample, output)) {
            output.add_under_launcher(sample);
        }
    }

    /// Ends whatever outlasts the window, or the file.
    pub fn finish(&mut self, output: &mut Output) {
        let (end_ns, count) = (output.tree.profile.summary.duration_ns, self.threads.len() as ThreadId);
        let end_ns = end_ns.min(scoville_profile::MAX_AMOUNT - 1);
        // A holder's own wait says where it stands, so that ends last.
        (0..count).for_each(|thread| self.end_lock_wait(thread, end_ns, output));
        (0..count).for_each(|thread| self.end(thread, end_ns, output));
        (0..count).for_each(|thread| self.awaits.update(thread, end_ns, &[], output));
    }
}
