//! A runtime's scheduler of tasks, as one process has loaded it.

use scoville_profile::{Frame, ModuleId, TaskStack};
use scoville_runtimes::Scheduler;
use scoville_unwind::{NativeFrame, Unwound};
use std::rc::Rc;

/// The runtime calls a task's function through no more frames than this, unless it is compiling it.
const MOST_DISPATCH_FRAMES: usize = 3;

#[derive(Clone)]
pub struct LoadedScheduler {
    pub scheduler: Rc<dyn Scheduler>,
    pub module: ModuleId,
    pub bias: u64,
}

impl LoadedScheduler {
    /// Nothing is known of a stack that does not reach its root.
    pub fn task_stack(&self, unwound: &Unwound) -> TaskStack {
        let frames = &unwound.frames;
        let Some(root) = frames.last().filter(|_| unwound.gap.is_none()) else { return TaskStack::default() };
        let is_start = |native: &NativeFrame| matches!(native.frame, Frame::Native { module, address } if module == self.module && self.scheduler.starts_task(address));
        let start = frames.iter().rposition(is_start);
        let first_frames = frames[..start.unwrap_or(0)].iter().enumerate().rev().take(MOST_DISPATCH_FRAMES + 1);
        let entry = first_frames.into_iter().find_map(|(depth, native)| match native.frame {
            // A caller's address lies one byte before its return address.
            Frame::Native { module, address } if module != self.module => Some(native.function.map(|function| {
                native.pc.wrapping_sub(u64::from(depth > 0)).wrapping_sub(address).wrapping_add(function)
            })),
            _ => None,
        });
        TaskStack { base: start.map_or(root, |start| &frames[start]).sp, entry: entry.flatten().unwrap_or(0) }
    }
}
