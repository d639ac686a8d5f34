//! The threads that wait for work in a function of the user's. A runtime's own idle threads are in none.

use crate::output::Output;
use rustc_hash::FxHashMap;
use scoville_profile::{FunctionId, StackId, ThreadId, Wait, WaitReason};

/// One other thread may as well be a producer's consumer.
const LEAST: u32 = 2;

/// A process, and a function.
type Key = (ThreadId, FunctionId);

#[derive(Default)]
pub struct IdleHelpers {
    by_thread: FxHashMap<ThreadId, Key>,
    counts: FxHashMap<Key, u32>,
}

impl IdleHelpers {
    pub fn begin(&mut self, thread: ThreadId, stack: StackId, wait: Wait, output: &mut Output) {
        let is_for_work = wait.reason == Some(WaitReason::Lock) && !wait.is_for_a_lock();
        let Some(function) = output.launchers.own_function(stack, &output.tree).filter(|_| is_for_work) else { return };
        self.end(thread);
        let key = (output.tree.process_of(thread), function);
        self.by_thread.insert(thread, key);
        *self.counts.entry(key).or_default() += 1;
    }

    pub fn end(&mut self, thread: ThreadId) {
        if let Some(count) = self.by_thread.remove(&thread).and_then(|key| self.counts.get_mut(&key)) {
            *count -= 1;
        }
    }

    /// Whether several wait in a function that this thread is working under.
    pub fn could_help(&self, thread: ThreadId, stack: StackId, output: &Output) -> bool {
        let (profile, process) = (&output.tree.profile, output.tree.process_of(thread));
        let frames = profile.physical_frames_of(stack).filter_map(|frame| profile.names.frames.get(frame as usize));
        let mut functions = frames.flat_map(|frame| &frame.places).map(|place| place.function);
        self.by_thread.len() >= LEAST as usize
            && functions.any(|function| self.counts.get(&(process, function)).is_some_and(|&count| count >= LEAST))
    }
}
