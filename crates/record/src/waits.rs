//! Turns switches into stretches of time that a thread spent ready or blocked.

use crate::tracker::Tracker;
use scoville_capture::{State, Wait};
use scoville_profile::{Frame, Label, Sample, SampleType, StackId, WaitReason};

/// What a thread has been doing while off the CPU.
#[derive(Clone, Copy)]
pub struct Absence {
    since_ns: u64,
    kind: SampleType,
    reason: Option<WaitReason>,
    /// Known once the thread has been looked at.
    stack: Option<StackId>,
}

impl Tracker {
    pub fn switch(&mut self, time_ns: u64, tid: u32, state: State) {
        let Some(thread) = self.threads.get_mut(&tid) else { return };
        let kind = match state {
            State::Running => None,
            State::Ready => Some(SampleType::Ready),
            State::Blocked => Some(SampleType::Blocked),
        };
        let next = kind.map(|kind| Absence { since_ns: time_ns, kind, reason: None, stack: None });
        let (Some(Absence { since_ns, kind, reason, stack }), thread) =
            (std::mem::replace(&mut thread.absence, next), thread.id)
        else {
            return;
        };
        let label = if kind == SampleType::Ready { Label::Ready } else { Label::Unsampled };
        let (count, stack) =
            (stack.is_some().into(), stack.unwrap_or_else(|| self.writer.stack([Frame::Label(label)])));
        let attributes = reason.map_or(0, |reason| self.writer.attributes(reason.attributes()));
        self.writer.add_sample(Sample {
            time_ns: since_ns,
            weight: time_ns.saturating_sub(since_ns),
            thread,
            stack,
            count,
            sample_type: kind,
            attributes,
        });
    }

    /// A thread that we paused was not waiting for anything of its own.
    pub fn note_pause(&mut self, tid: u32) {
        if let Some(absence) = self.threads.get_mut(&tid).and_then(|thread| thread.absence.as_mut()) {
            (absence.kind, absence.reason, absence.stack) = (SampleType::Ready, None, None);
        }
    }

    pub fn place_wait(&mut self, time_ns: u64, pid: u32, tid: u32, wait: &Wait) {
        let since_ns = wait.since_ns.saturating_sub(self.start_ns);
        if self.threads.get(&tid).and_then(|thread| thread.absence).is_none_or(|absence| absence.since_ns != since_ns) {
            return;
        }
        let walk = self.walk(time_ns, pid, tid, &wait.snapshot);
        let host = self.processes.get(&pid).and_then(|process| process.script.as_ref()).map(|script| &script.host);
        let is_for_interpreter = host
            .is_some_and(|host| walk.frames.iter().take(8).any(|frame| host.is_in(frame, host.runtime.lock_waiters())));
        let innermost = wait.snapshot.script.as_ref().and_then(|script| script.innermost());
        let reason = match wait.kind {
            Some(WaitReason::Lock) if is_for_interpreter => Some(WaitReason::Interpreter),
            kind => host.zip(innermost).and_then(|(host, frame)| host.runtime.wait_kind(&frame.function.name)).or(kind),
        };
        let frames = self.with_script_frames(pid, &walk, &wait.snapshot);
        let stack = Some(self.writer.stack(frames.into_iter().take(scoville_profile::MAX_STACK_DEPTH)));
        self.threads
            .entry(tid)
            .and_modify(|thread| thread.absence = Some(Absence { since_ns, kind: SampleType::Blocked, reason, stack }));
    }

    /// Ends the waits that outlast the recording.
    pub fn close_waits(&mut self) {
        let end_ns = self.writer.profile().summary.duration_ns;
        for tid in self.threads.keys().copied().collect::<Vec<_>>() {
            self.switch(end_ns, tid, State::Running);
        }
    }
}
