//! Learns how much of a thread's stack to copy, and copies that of a thread that is not running.

use super::memory::ProcessMemory;
use super::procfs;
use scoville_agent::stack::{FIRST_GUESS, LARGEST_COPY, Plan, interrupted_sp};
use scoville_events::StackCopy;
use scoville_vm::served_task;
use std::ops::Range;

#[derive(Clone)]
pub struct StackPlan {
    pub plan: Plan,
    /// Set once leaving a part out has cut a walk short: the huge frame does not last.
    needs_all: bool,
}

impl Default for StackPlan {
    fn default() -> Self {
        Self {
            plan: Plan { main_top: None, guess: FIRST_GUESS, left_out: 0..0, has_other_stack: false },
            needs_all: false,
        }
    }
}

impl StackPlan {
    pub fn new(pid: u32, tid: u32) -> Self {
        let mut new = Self::default();
        if pid == tid {
            new.plan.main_top = Some(procfs::main_stack_top(tid).unwrap_or(0));
        }
        new
    }

    /// For a copy that cannot be made again if it proves too small.
    pub fn generous(pid: u32, tid: u32) -> Self {
        let mut new = Self::new(pid, tid);
        new.plan.guess *= 8;
        new.copy_other_stack();
        new
    }

    /// Plans a larger copy, if one of this length was cut short by the plan and may still grow.
    pub fn grow_beyond(&mut self, length: usize) -> bool {
        let may_grow = length as u64 == self.plan.guess && self.plan.guess < LARGEST_COPY / 4;
        if may_grow {
            self.plan.guess *= 8;
        }
        may_grow
    }

    /// Many samples are cut before the first is answered, so it grows from the copy and not from the plan.
    pub fn copy_more(&mut self, copied: usize) {
        self.needs_all |= !std::mem::take(&mut self.plan.left_out).is_empty();
        self.plan.guess = self.plan.guess.max(2 * copied as u64).min(LARGEST_COPY);
    }

    pub fn copy_other_stack(&mut self) {
        self.plan.has_other_stack = true;
    }

    pub fn leave_out(&mut self, range: Range<u64>) {
        if !self.needs_all {
            self.plan.left_out = range;
        }
    }

    pub fn copy(&self, memory: ProcessMemory, sp: u64, thread_pointer: Option<u64>) -> StackCopy {
        let region = |range: Range<u64>| memory.region(range.start, (range.end - range.start) as usize);
        let [first, above] = self.plan.parts(sp, thread_pointer);
        let mut copy = match region(first) {
            Ok(current) => StackCopy::of(current),
            Err(error) => return StackCopy { failure: Some(error), ..StackCopy::default() },
        };
        let interrupted = interrupted_sp(sp, copy.current.bytes.as_chunks().0);
        let others = interrupted.into_iter().flat_map(|sp| self.plan.parts(sp, thread_pointer));
        let pointer = thread_pointer.filter(|_| self.plan.has_other_stack);
        let task = pointer.and_then(|pointer| served_task(&memory, pointer, sp));
        copy.saved_frame_pointer = task.as_ref().map(|it| it.frame_pointer);
        // A part that cannot be read leaves a gap in the stack, if the unwinder needs it at all.
        let further =
            [above].into_iter().chain(others).chain(task.map(|it| it.stack)).filter(|range| !range.is_empty());
        copy.further = further.filter_map(|range| region(range).ok()).collect();
        copy
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_of_cut_stacks_doubles_the_copy_once() {
        let mut stack = StackPlan::default();
        for _ in 0..20 {
            stack.copy_more(FIRST_GUESS as usize);
        }
        assert_eq!(stack.plan.guess, 2 * FIRST_GUESS);
    }
}
