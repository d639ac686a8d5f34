//! Charges the time that a thread waits for a lock to the stacks of the thread that holds it.

use rustc_hash::FxHashMap;
use scoville_events::{AwaitedLock, LockKind};
use scoville_profile::{Builder, Carry, Frame, Label, Sample, SampleType, StackId, ThreadId, WaitReason};

/// Where a holder was last seen.
#[derive(Clone, Copy)]
pub struct Sighting {
    pub thread: ThreadId,
    pub stack: StackId,
    /// The latest time at which it is known to have been there.
    pub time_ns: u64,
}

struct Waiter {
    thread: ThreadId,
    lock: AwaitedLock,
    /// When it was first seen to wait for this holder.
    since_ns: u64,
    charged_until_ns: u64,
}

impl Waiter {
    fn charge(&mut self, until_ns: u64, holder: Option<Sighting>, builder: &mut Builder) {
        let is_interpreters = self.lock.kind == LockKind::Interpreter;
        // A script holds its interpreter's lock wherever it runs, but may have taken any other since it was seen.
        let (thread, stack) = match holder.filter(|holder| is_interpreters || holder.time_ns >= self.since_ns) {
            Some(holder) => (holder.thread, holder.stack),
            None => (self.thread, builder.stack([Frame::Label(Label::UnknownHolder)])),
        };
        let reason = if is_interpreters { WaitReason::Interpreter } else { WaitReason::Lock };
        let time_ns = std::mem::replace(&mut self.charged_until_ns, until_ns);
        if time_ns < until_ns {
            let (sample_type, attributes) = (SampleType::Blocking, builder.attributes(reason.attributes()));
            builder.add_sample(Sample {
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

/// By the id of each thread that waits for a lock.
#[derive(Default)]
pub struct Holders(FxHashMap<u32, Waiter>);

impl Holders {
    pub fn begin(&mut self, tid: u32, thread: ThreadId, since_ns: u64, lock: AwaitedLock) {
        self.0.entry(tid).or_insert(Waiter { thread, lock, since_ns, charged_until_ns: since_ns }).lock = lock;
    }

    /// The thread that this one waits for.
    pub fn holder_for(&self, tid: u32) -> Option<u32> {
        self.0.get(&tid)?.lock.holder
    }

    /// The thread no longer waits for the same holder.
    pub fn end(&mut self, tid: u32, time_ns: u64, holder: Option<Sighting>, builder: &mut Builder) {
        if let Some(mut waiter) = self.0.remove(&tid) {
            waiter.charge(time_ns, holder, builder);
        }
    }

    /// Charges a thread's wait so far.
    pub fn charge(&mut self, tid: u32, time_ns: u64, holder: Option<Sighting>, builder: &mut Builder) {
        if let Some(waiter) = self.0.get_mut(&tid) {
            waiter.charge(time_ns, holder, builder);
        }
    }

    pub fn carry(&mut self, carry: &mut Carry) {
        self.0.values_mut().for_each(|waiter| waiter.thread = carry.thread(waiter.thread));
    }

    /// Whoever waits for this thread has done so, since it was last seen, while it stood here.
    pub fn see(&mut self, tid: u32, holder: Sighting, builder: &mut Builder) {
        for waiter in self.0.values_mut().filter(|waiter| waiter.lock.holder == Some(tid)) {
            waiter.charge(holder.time_ns, Some(holder), builder);
        }
    }
}
