//! Where every thread and task stood at one moment. It is never saved.

use crate::{Profile, StackId, ThreadId, WaitReason};

pub struct Dump {
    /// Its tables name the stacks. It has no samples.
    pub profile: Profile,
    pub threads: Vec<DumpedThread>,
    pub tasks: Vec<DumpedTask>,
}

pub struct DumpedThread {
    pub thread: ThreadId,
    /// `running`, `ready` or `blocked`.
    pub state: &'static str,
    pub wait: Option<WaitReason>,
    /// The id of the thread that holds the lock that it waits for.
    pub waits_for: Option<u32>,
    /// Whether that was still so at a second reading.
    pub is_stuck: bool,
    pub holds_interpreter_lock: Option<bool>,
    /// Absent if the thread could not be read.
    pub stack: Option<StackId>,
}

pub struct DumpedTask {
    /// Its chain of awaits, under those of the tasks that wait for it.
    pub stack: StackId,
    /// The id of the thread that is running it. Its own frames are then on that thread's stack.
    pub running_on: Option<u32>,
}

impl Dump {
    /// The ids of the threads in each cycle of waits, from the lowest on.
    pub fn deadlocks(&self) -> Vec<Vec<u32>> {
        let stuck = self.threads.iter().filter(|thread| thread.is_stuck);
        let edges: std::collections::BTreeMap<u32, u32> = stuck
            .filter_map(|thread| Some((self.profile.threads[thread.thread as usize].tid, thread.waits_for?)))
            .collect();
        let cycle_from = |&first: &u32| {
            let mut cycle = vec![first];
            while let Some(&next) = cycle.last().and_then(|last| edges.get(last)) {
                if next == first {
                    return Some(cycle);
                }
                if next < first || cycle.contains(&next) {
                    break;
                }
                cycle.push(next);
            }
            None
        };
        edges.keys().filter_map(cycle_from).collect()
    }
}
