//! Decides how much of a stopped thread's stack to copy, and copies it.

use super::memory::ProcessMemory;
use super::procfs;
use scoville_events::{Arch, Region, StackCopy};
use std::ops::Range;

/// The most that is copied of one stack.
const LARGEST_COPY: u64 = 16 << 20;
/// The first guess for a stack whose top is unknown, such as a coroutine's.
const FIRST_GUESS: u64 = 32 << 10;

pub struct StackPlan {
    main_top: Option<u64>,
    is_main_thread: bool,
    guess: u64,
    left_out: Range<u64>,
    /// Set once leaving a part out has cut a walk short: the huge frame does not last.
    needs_all: bool,
}

impl StackPlan {
    pub fn new(pid: u32, tid: u32) -> Self {
        let is_main_thread = pid == tid;
        Self {
            main_top: is_main_thread.then(|| procfs::main_stack_top(tid)).flatten(),
            is_main_thread,
            guess: FIRST_GUESS,
            left_out: 0..0,
            needs_all: false,
        }
    }

    /// For a copy that cannot be made again if it proves too small.
    pub fn generous(pid: u32, tid: u32) -> Self {
        Self { guess: 8 * FIRST_GUESS, ..Self::new(pid, tid) }
    }

    /// Plans a larger copy, if one of this length was cut short by the plan and may still grow.
    pub fn grow_beyond(&mut self, length: usize) -> bool {
        let may_grow = length as u64 == self.guess && self.guess < LARGEST_COPY / 4;
        self.guess *= if may_grow { 8 } else { 1 };
        may_grow
    }

    pub fn copy_more(&mut self) {
        self.needs_all |= !std::mem::take(&mut self.left_out).is_empty();
        self.guess = (self.guess * 2).min(LARGEST_COPY);
    }

    pub fn leave_out(&mut self, range: Range<u64>) {
        if !self.needs_all {
            self.left_out = range;
        }
    }

    pub fn copy(&self, memory: ProcessMemory, sp: u64, thread_pointer: Option<u64>) -> StackCopy {
        let region = |range: Range<u64>| memory.region(range.start, (range.end - range.start) as usize);
        let whole = self.extent(sp, thread_pointer);
        let is_split = whole.contains(&self.left_out.start) && whole.contains(&self.left_out.end);
        let mut copy = match region(sp..if is_split { self.left_out.start } else { whole.end }) {
            Ok(current) => StackCopy::of(current),
            Err(error) => return StackCopy { failure: Some(error), ..StackCopy::default() },
        };
        let above = is_split.then_some(self.left_out.end..whole.end);
        let interrupted = interrupted_sp(&copy.current).map(|sp| self.extent(sp, thread_pointer));
        // A part that cannot be read leaves a gap in the stack, if the unwinder needs it at all.
        copy.further = [above, interrupted].into_iter().flatten().filter_map(|range| region(range).ok()).collect();
        copy
    }

    fn extent(&self, sp: u64, thread_pointer: Option<u64>) -> Range<u64> {
        let distance = |top: Option<u64>| top?.checked_sub(sp).filter(|&distance| distance < 16 * LARGEST_COPY);
        // C libraries put a thread's control block just above its stack, but not the main thread's.
        let trusted = if self.is_main_thread { self.guess } else { self.guess * 32 };
        let to_control_block = distance(thread_pointer).filter(|&distance| distance < trusted);
        let length = distance(self.main_top).map(|distance| distance + 16).or(to_control_block).unwrap_or(self.guess);
        sp..sp.saturating_add(length.min(LARGEST_COPY))
    }
}

/// If this is an alternate signal stack, the stack pointer that the signal interrupted.
///
/// The kernel's signal frame describes the stack that it lies on. A false match only copies bytes
/// that the unwinder never asks for.
fn interrupted_sp(stack: &Region) -> Option<u64> {
    const SEARCHED_WORDS: usize = 32 << 10;
    /// The frame lies below the saved vector registers, at the top of the stack.
    const NEAR_TOP: u64 = 16 << 10;
    const WORDS_TO_SP: usize = match Arch::HOST {
        Arch::X86_64 => 18,
        Arch::Arm64 => 52,
    };
    let windows = stack.bytes.as_chunks::<8>().0.windows(WORDS_TO_SP + 1).take(SEARCHED_WORDS);
    windows.zip((stack.start..).step_by(8)).find_map(|(words, address)| {
        let [base, flags, size] = [0, 1, 2].map(|index| u64::from_le_bytes(words[index]));
        let top = base.wrapping_add(size);
        let is_frame = top.wrapping_sub(address) < NEAR_TOP
            && (1..=stack.start).contains(&base)
            && size <= LARGEST_COPY
            && flags as u16 <= 1;
        is_frame.then(|| u64::from_le_bytes(words[WORDS_TO_SP])).filter(|sp| !(base..top).contains(sp))
    })
}
