//! The blocked threads that could be helping: those that wait for work in a function of the user's, those that wait
//! inside a lazy pipeline, and those that a lock keeps out. A runtime's own idle threads are none of these.

use crate::output::Output;
use rustc_hash::FxHashMap;
use scoville_profile::{FunctionId, LockKind, Profile, StackId, ThreadId, Wait, WaitReason};

/// One other thread in a function may as well be a producer's consumer.
const LEAST_IDLE: u32 = 2;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Hindrance {
    NoWork { process: ThreadId, function: FunctionId },
    InPipeline { process: ThreadId },
    Lock { holder: ThreadId },
}

fn functions(profile: &Profile, stack: StackId) -> impl Iterator<Item = FunctionId> {
    let frames = profile.physical_frames_of(stack).filter_map(|frame| profile.names.frames.get(frame as usize));
    frames.flat_map(|frame| &frame.places).map(|place| place.function)
}

fn is_in_pipeline(profile: &Profile, stack: StackId) -> bool {
    let mut functions = functions(profile, stack).filter_map(|id| profile.names.functions.get(id as usize));
    functions.any(|function| function.operation.is_some())
}

#[derive(Default)]
pub struct IdleHelpers {
    by_thread: FxHashMap<ThreadId, Hindrance>,
    counts: FxHashMap<Hindrance, u32>,
}

impl IdleHelpers {
    /// `has_mattered` is whether the thread has been on the critical path.
    pub fn begin(&mut self, thread: ThreadId, stack: StackId, wait: Wait, has_mattered: bool, output: &mut Output) {
        self.end(thread);
        let process = output.tree.process_of(thread);
        let hindrance = match wait.confirm(wait.lock) {
            _ if wait.reason == Some(WaitReason::Lock) && is_in_pipeline(&output.tree.profile, stack) => {
                Some(Hindrance::InPipeline { process })
            }
            // Every thread of an interpreter asks for its lock now and then.
            Some(lock) if lock.kind == LockKind::Interpreter || !has_mattered => None,
            Some(lock) => lock.holder.map(|holder| Hindrance::Lock { holder }),
            None if wait.reason == Some(WaitReason::Lock) && !wait.is_for_a_lock() => {
                let function = output.launchers.own_function(stack, &output.tree);
                function.map(|function| Hindrance::NoWork { process, function })
            }
            None => None,
        };
        if let Some(hindrance) = hindrance {
            self.by_thread.insert(thread, hindrance);
            *self.counts.entry(hindrance).or_default() += 1;
        }
    }

    pub fn end(&mut self, thread: ThreadId) {
        if let Some(count) = self.by_thread.remove(&thread).and_then(|key| self.counts.get_mut(&key)) {
            *count -= 1;
        }
    }

    fn count(&self, hindrance: Hindrance) -> u32 {
        self.counts.get(&hindrance).copied().unwrap_or(0)
    }

    pub fn are_locked_out_by(&self, holder: ThreadId) -> bool {
        self.count(Hindrance::Lock { holder }) > 0
    }

    /// Whether several wait in a function that this thread is working under, or one waits in its pipeline.
    pub fn could_help(&self, thread: ThreadId, stack: StackId, output: &Output) -> bool {
        let (profile, process) = (&output.tree.profile, output.tree.process_of(thread));
        if self.count(Hindrance::InPipeline { process }) > 0 && is_in_pipeline(profile, stack) {
            return true;
        }
        self.by_thread.len() >= LEAST_IDLE as usize
            && functions(profile, stack)
                .any(|function| self.count(Hindrance::NoWork { process, function }) >= LEAST_IDLE)
    }
}
