//! Charges the time that a thread waits for a lock to the stacks of the thread that holds it.

use crate::output::Output;
use rustc_hash::FxHashMap;
use scoville_profile::{EMPTY_STACK, Label, Lock, LockKind, Sample, SampleType, StackId, ThreadId, WaitReason};
use std::collections::BTreeSet;

/// Where a holder was last seen.
#[derive(Clone, Copy)]
pub struct Whereabouts {
    pub thread: ThreadId,
    pub stack: StackId,
    /// The latest time at which it is known to have been there.
    pub time_ns: u64,
}

struct Waiter {
    thread: ThreadId,
    lock: Lock,
    /// When it was first seen to wait for this holder.
    since_ns: u64,
    charged_until_ns: u64,
}

impl Waiter {
    fn charge(&mut self, until_ns: u64, holder: Option<Whereabouts>, output: &mut Output) {
        let is_interpreters = self.lock.kind == LockKind::Interpreter;
        // A script holds its interpreter's lock wherever it runs, but may have taken any other since it was seen.
        let (thread, stack) = match holder.filter(|holder| is_interpreters || holder.time_ns >= self.since_ns) {
            Some(holder) => (holder.thread, holder.stack),
            None => (self.thread, output.tree.label(EMPTY_STACK, Label::UnknownHolder)),
        };
        let reason = if is_interpreters { WaitReason::Interpreter } else { WaitReason::Lock };
        let time_ns = std::mem::replace(&mut self.charged_until_ns, until_ns);
        if time_ns < until_ns {
            let (sample_type, attributes) = (SampleType::Blocking, output.tree.attributes(Some(reason)));
            output.add(Sample {
                time_ns,
                weight: until_ns - time_ns,
                thread,
                stack,
                count: 1,
                sample_type,
                attributes,
            });
        }
    }
}

#[derive(Default)]
pub struct Locks {
    waiters: FxHashMap<ThreadId, Waiter>,
    /// Each holder with each of its waiters.
    pairs: BTreeSet<(Option<ThreadId>, ThreadId)>,
}

impl Locks {
    pub fn begin(&mut self, thread: ThreadId, since_ns: u64, lock: Lock) {
        let waiter =
            self.waiters.entry(thread).or_insert(Waiter { thread, lock, since_ns, charged_until_ns: since_ns });
        self.pairs.remove(&(std::mem::replace(&mut waiter.lock, lock).holder, thread));
        self.pairs.insert((lock.holder, thread));
    }

    /// The thread that this one waits for.
    pub fn holder_for(&self, thread: ThreadId) -> Option<ThreadId> {
        self.waiters.get(&thread)?.lock.holder
    }

    /// The thread no longer waits for the same holder.
    pub fn end(&mut self, thread: ThreadId, time_ns: u64, holder: Option<Whereabouts>, output: &mut Output) {
        if let Some(mut waiter) = self.waiters.remove(&thread) {
            self.pairs.remove(&(waiter.lock.holder, thread));
            waiter.charge(time_ns, holder, output);
        }
    }

    /// Whoever waits for this thread has done so, since it was last seen, while it stood here.
    pub fn see(&mut self, holder: Whereabouts, output: &mut Output) {
        for (_, thread) in self.pairs.range((Some(holder.thread), 0)..=(Some(holder.thread), ThreadId::MAX)) {
            if let Some(waiter) = self.waiters.get_mut(thread) {
                waiter.charge(holder.time_ns, Some(holder), output);
            }
        }
    }
}
