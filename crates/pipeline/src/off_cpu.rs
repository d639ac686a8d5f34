//! Turns switches into stretches of time that a thread spent ready or blocked.

use crate::stacks::Moment;
use rustc_hash::FxHashMap;
use scoville_events::State;
use scoville_profile::{Builder, Frame, Label, NO_ATTRIBUTES, Sample, SampleType, StackId, ThreadId, WaitReason};

struct Interval {
    thread: ThreadId,
    since_ns: u64,
    sample_type: SampleType,
    reason: Option<WaitReason>,
    /// Known once the thread has been looked at.
    stack: Option<StackId>,
}

/// By thread, the interval that it is in now.
#[derive(Default)]
pub struct OffCpu(FxHashMap<u32, Interval>);

impl OffCpu {
    pub fn switch(&mut self, at: Moment, thread: ThreadId, state: State, builder: &mut Builder) {
        self.end(at.tid, at.time_ns, builder);
        let sample_type = match state {
            State::Running => return,
            State::Ready => SampleType::Ready,
            State::Blocked => SampleType::Blocked,
        };
        self.0.insert(at.tid, Interval { thread, since_ns: at.time_ns, sample_type, reason: None, stack: None });
    }

    pub fn end(&mut self, tid: u32, time_ns: u64, builder: &mut Builder) {
        let Some(Interval { thread, since_ns, sample_type, reason, stack }) = self.0.remove(&tid) else { return };
        let label = if sample_type == SampleType::Ready { Label::Ready } else { Label::Unsampled };
        let sample = Sample {
            time_ns: since_ns,
            weight: time_ns.saturating_sub(since_ns),
            thread,
            stack: stack.unwrap_or_else(|| builder.stack([Frame::Label(label)])),
            count: stack.is_some().into(),
            sample_type,
            attributes: reason.map_or(NO_ATTRIBUTES, |reason| builder.attributes(reason.attributes())),
        };
        builder.add_sample(sample);
    }

    /// A thread that we paused was not waiting for anything of its own.
    pub fn note_pause(&mut self, tid: u32) {
        if let Some(interval) = self.0.get_mut(&tid) {
            (interval.sample_type, interval.reason, interval.stack) = (SampleType::Ready, None, None);
        }
    }

    /// Whether the thread has not run since this time.
    pub fn is_off_since(&self, tid: u32, since_ns: u64) -> bool {
        self.0.get(&tid).is_some_and(|interval| interval.since_ns == since_ns)
    }

    /// Says where the thread is blocked.
    pub fn place(&mut self, tid: u32, stack: StackId, reason: Option<WaitReason>) {
        if let Some(interval) = self.0.get_mut(&tid) {
            (interval.sample_type, interval.reason, interval.stack) = (SampleType::Blocked, reason, Some(stack));
        }
    }

    pub fn close(&mut self, end_ns: u64, builder: &mut Builder) {
        for tid in self.0.keys().copied().collect::<Vec<_>>() {
            self.end(tid, end_ns, builder);
        }
    }
}
