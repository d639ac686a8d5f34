//! From one snapshot of a thread to one stored sample. The copied stack goes no further than here.

use crate::tracker::Tracker;
use scoville_capture::{Command, Session, Snapshot, Unplaced};
use scoville_machine::Arch;
use scoville_profile::{EMPTY_STACK, Frame, Gap, Label, MAX_STACK_DEPTH, ModuleKind, Sample, SampleType, StackId};
use scoville_stack::Walk;
use std::ops::Range;
use std::path::Path;

/// The inside of the outermost huge frame, if it was copied. Ruby keeps a megabyte in one at the root of each thread.
fn needless_part(walk: &Walk, snapshot: &Snapshot) -> Option<Range<u64>> {
    const HUGE: u64 = 64 << 10;
    /// Saved registers lie at a frame's two ends.
    const KEPT: u64 = 2 << 10;
    if !snapshot.was_paused || walk.gap == Some(Gap::StackNotCopied) {
        return None;
    }
    let frame = walk.frames.iter().rfind(|frame| frame.cfa.saturating_sub(frame.sp) >= HUGE)?;
    snapshot.stack.current.get(frame.sp + HUGE / 2, 1).map(|_| frame.sp + KEPT..frame.cfa - KEPT)
}

impl Tracker {
    pub fn sample(&mut self, time_ns: u64, pid: u32, tid: u32, snapshot: &Snapshot, session: &Session) {
        let thread = self.thread(time_ns, pid, tid);
        if snapshot.was_paused {
            self.note_pause(tid);
        }
        let walk = self.walk(time_ns, pid, tid, snapshot);
        self.ask_for_whole_stacks(pid, tid, &walk, snapshot.was_paused, session);
        if let Some(range) = needless_part(&walk, snapshot) {
            session.send(Command::LeaveOut { tid, range });
        }

        let mut frames = self.with_script_frames(pid, &walk, snapshot);
        if !snapshot.was_paused && snapshot.kernel.is_empty() && frames.contains(&Frame::Gap(Gap::ScriptNotRead)) {
            session.send(Command::PauseThread { pid, tid });
        }
        if !snapshot.kernel.is_empty() {
            // During exec and exit a thread has no user code, and nothing is missing from its stack.
            if matches!(frames[..], [Frame::Gap(_)] | [Frame::Gap(_), Frame::Label(Label::UnknownCode)]) {
                frames.clear();
            }
            let module = self.modules.opaque(Path::new("[kernel]"), ModuleKind::Kernel, &mut self.writer).module;
            let inside_call = |(depth, &address): (usize, &u64)| Frame::Native {
                module,
                address: address.saturating_sub(u64::from(depth > 0)),
            };
            frames.extend(snapshot.kernel.iter().enumerate().rev().map(inside_call));
        } else if walk.frames.is_empty() {
            frames.push(Frame::Label(Label::UnknownCode));
        }
        if frames.len() > MAX_STACK_DEPTH {
            frames.splice(..=frames.len() - MAX_STACK_DEPTH, [Frame::Gap(Gap::TooDeep)]);
        }
        let stack = self.intern(tid, &frames);
        self.writer.add_sample(Sample {
            time_ns,
            weight: snapshot.weight_ns,
            thread,
            stack,
            count: 1,
            sample_type: SampleType::Cpu,
            attributes: 0,
        });
    }

    pub fn walk(&mut self, time_ns: u64, pid: u32, tid: u32, snapshot: &Snapshot) -> Walk {
        /// Each round names at least one more piece of a JIT's code.
        const MOST_ROUNDS: usize = 64;
        self.advance_jit(pid, time_ns);
        let mut walk = Walk { frames: Vec::new(), gap: Some(Gap::RegisterUnknown) };
        for _ in 0..MOST_ROUNDS {
            let Some((registers, process)) = snapshot.registers.zip(self.processes.get(&pid)) else { break };
            walk = scoville_stack::unwind(Arch::HOST, &process.space, registers, &snapshot.stack);
            if !self.place_jit_code(time_ns, pid, tid, &walk) {
                break;
            }
        }
        walk
    }

    pub fn unplaced(&mut self, time_ns: u64, pid: u32, tid: u32, weight: u64, cause: Unplaced) {
        let thread = self.thread(time_ns, pid, tid);
        let last_stack = self.threads.get(&tid).and_then(|thread| thread.recent.last()).map(|&(_, stack)| stack);
        let stack = match (cause, last_stack) {
            (Unplaced::AfterLastSample, Some(stack)) => stack,
            (Unplaced::Kernel, _) => self.writer.stack([Frame::Label(Label::Kernel)]),
            _ => self.writer.stack([Frame::Label(Label::Unsampled)]),
        };
        self.writer.add_sample(Sample {
            time_ns,
            weight,
            thread,
            stack,
            count: 0,
            sample_type: SampleType::Cpu,
            attributes: 0,
        });
    }

    fn ask_for_whole_stacks(&mut self, pid: u32, tid: u32, walk: &Walk, was_paused: bool, session: &Session) {
        /// Pausing costs more, so it takes more than a rare cut stack: one in this many.
        const TOLERATED: u64 = 200;
        let Some(thread) = self.threads.get_mut(&tid) else { return };
        thread.samples += 1;
        if walk.gap == Some(Gap::StackNotCopied) {
            thread.cut_samples += 1;
            if was_paused {
                session.send(Command::CopyMore { tid });
            } else if thread.cut_samples > 1 + thread.samples / TOLERATED {
                session.send(Command::PauseThread { pid, tid });
            }
        }
    }

    fn intern(&mut self, tid: u32, frames: &[Frame]) -> StackId {
        let Some(thread) = self.threads.get_mut(&tid) else { return self.writer.stack(frames.iter().copied()) };
        let shared = thread.recent.iter().zip(frames).take_while(|((recent, _), frame)| recent == *frame).count();
        thread.recent.truncate(shared);
        let mut stack = thread.recent.last().map_or(EMPTY_STACK, |&(_, stack)| stack);
        for &frame in &frames[shared..] {
            stack = self.writer.child(stack, frame);
            thread.recent.push((frame, stack));
        }
        stack
    }
}
