//! Turns switches into stretches of time that a thread spent ready or blocked.

use crate::stacks::Moment;
use rustc_hash::FxHashMap;
use scoville_events::State;
use scoville_profile::{
    Builder, Carry, Frame, Label, NO_ATTRIBUTES, Sample, SampleType, StackId, ThreadId, WaitReason,
};

/// What a look at a blocked thread has shown.
#[derive(Clone, Copy)]
pub struct Place {
    pub stack: StackId,
    /// What it waits for, while that is not an interpreter's lock.
    pub reason: Option<WaitReason>,
    pub awaits_interpreter: bool,
    pub is_poll: bool,
    pub is_locking_a_mutex: bool,
}

impl Place {
    pub fn reason(&self) -> Option<WaitReason> {
        if self.awaits_interpreter { Some(WaitReason::Interpreter) } else { self.reason }
    }
}

struct Interval {
    pid: u32,
    thread: ThreadId,
    /// When the thread left the CPU.
    off_since_ns: u64,
    /// Later than that, if the reason has changed.
    since_ns: u64,
    sample_type: SampleType,
    place: Option<Place>,
}

/// An interval that is over.
pub struct Ended {
    pub sample: Sample,
    pub is_poll: bool,
}

impl Interval {
    fn until(&self, time_ns: u64, builder: &mut Builder) -> Ended {
        let label = if self.sample_type == SampleType::Ready { Label::Ready } else { Label::Unsampled };
        let reason = self.place.and_then(|place| place.reason());
        let sample = Sample {
            time_ns: self.since_ns,
            weight: time_ns.saturating_sub(self.since_ns),
            thread: self.thread,
            stack: self.place.map_or_else(|| builder.stack([Frame::Label(label)]), |place| place.stack),
            count: self.place.is_some().into(),
            sample_type: self.sample_type,
            attributes: reason.map_or(NO_ATTRIBUTES, |reason| builder.attributes(reason.attributes())),
        };
        Ended { sample, is_poll: self.place.is_some_and(|place| place.is_poll) }
    }
}

/// By thread, the interval that it is in now.
#[derive(Default)]
pub struct OffCpu(FxHashMap<u32, Interval>);

impl OffCpu {
    /// The thread's earlier interval must have been ended.
    pub fn begin(&mut self, Moment { time_ns, pid, tid, .. }: Moment, thread: ThreadId, state: State) {
        let sample_type = match state {
            State::Running => return,
            State::Ready => SampleType::Ready,
            State::Blocked => SampleType::Blocked,
        };
        self.0
            .insert(tid, Interval { pid, thread, off_since_ns: time_ns, since_ns: time_ns, sample_type, place: None });
    }

    pub fn end(&mut self, at: Moment, builder: &mut Builder) -> Option<Ended> {
        Some(self.0.remove(&at.tid)?.until(at.time_ns, builder))
    }

    /// A thread that we paused was not waiting for anything of its own.
    pub fn note_pause(&mut self, tid: u32) {
        if let Some(interval) = self.0.get_mut(&tid) {
            (interval.sample_type, interval.place) = (SampleType::Ready, None);
        }
    }

    /// Says where the thread is blocked. False unless it has been off the CPU since just that time.
    pub fn set_place(&mut self, tid: u32, since_ns: u64, place: Place) -> bool {
        let Some(interval) = self.0.get_mut(&tid).filter(|interval| interval.off_since_ns == since_ns) else {
            return false;
        };
        (interval.sample_type, interval.place) = (SampleType::Blocked, Some(place));
        true
    }

    pub fn place(&self, tid: u32) -> Option<Place> {
        self.0.get(&tid)?.place
    }

    /// A blocked thread has been queued for an interpreter's lock. Gives the part of its wait before that.
    pub fn await_interpreter(&mut self, at: Moment, builder: &mut Builder) -> Option<Ended> {
        let interval = self.0.get_mut(&at.tid)?;
        let place = interval.place.filter(|place| !place.awaits_interpreter)?;
        let before = interval.until(at.time_ns, builder);
        (interval.since_ns, interval.place) = (at.time_ns, Some(Place { awaits_interpreter: true, ..place }));
        Some(before)
    }

    /// Gives the part so far of a thread's wait for descriptors, if that began by `begun_by_ns`.
    pub fn split_poll(&mut self, at: Moment, begun_by_ns: u64, builder: &mut Builder) -> Option<Ended> {
        let interval = self.0.get(&at.tid).filter(|interval| interval.since_ns <= begun_by_ns)?;
        interval.place.filter(|place| place.is_poll).and_then(|_| self.split(at, builder))
    }

    /// Gives the part so far of a thread's interval.
    pub fn split(&mut self, at: Moment, builder: &mut Builder) -> Option<Ended> {
        let interval = self.0.get_mut(&at.tid)?;
        let before = interval.until(at.time_ns, builder);
        interval.since_ns = at.time_ns;
        Some(before)
    }

    pub fn carry(&mut self, carry: &mut Carry) {
        for interval in self.0.values_mut() {
            interval.thread = carry.thread(interval.thread);
            interval.place = interval.place.map(|place| Place { stack: carry.stack(place.stack), ..place });
        }
    }

    /// Each thread that is off the CPU, after its process.
    pub fn threads(&self) -> Vec<(u32, u32)> {
        self.0.iter().map(|(&tid, interval)| (interval.pid, tid)).collect()
    }
}
