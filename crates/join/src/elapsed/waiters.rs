//! Puts elapsed time that has no line of the user's under the line that was waiting for it, as for a child process.

use crate::output::Output;
use scoville_profile::{Link, StackId, ThreadId, Wait, WaitReason, WakeSource};
use std::collections::BTreeMap;

/// A line that reads what a child writes works a little between its waits.
const LINGER_NS: u64 = 100_000_000;
const MOST_GENERATIONS: usize = 8;
const MOST_CANDIDATES: usize = 64;

struct Waiter {
    stack: StackId,
    wait: Wait,
    until_ns: u64,
}

/// By process and thread, the latest wait of an own line that another thread can end.
#[derive(Default)]
pub struct Waiters(BTreeMap<(ThreadId, ThreadId), Waiter>);

impl Waiters {
    pub fn begin(&mut self, thread: ThreadId, stack: StackId, wait: Wait, output: &mut Output) {
        let key = (output.tree.process_of(thread), thread);
        if matches!(wait.source, WakeSource::Thread | WakeSource::Process | WakeSource::Unknown)
            && !wait.is_for_a_lock()
            && output.launchers.has_own_line(stack, &output.tree)
        {
            self.0.insert(key, Waiter { stack, wait, until_ns: u64::MAX });
        }
    }

    pub fn end(&mut self, thread: ThreadId, time_ns: u64, output: &Output) {
        if let Some(waiter) = self.0.get_mut(&(output.tree.process_of(thread), thread)) {
            waiter.until_ns = waiter.until_ns.min(time_ns + LINGER_NS);
        }
    }

    pub fn forget(&mut self, thread: ThreadId, output: &Output) {
        self.0.remove(&(output.tree.process_of(thread), thread));
    }

    /// The stack of the only thread that waits for this process, or else that of the main thread.
    fn in_process(&self, process: ThreadId, awaited: ThreadId, thread: ThreadId, time_ns: u64) -> Option<StackId> {
        let is_waiting = |waiter: &&Waiter| waiter.until_ns > time_ns;
        let waiters = self.0.range((process, 0)..=(process, ThreadId::MAX)).take(MOST_CANDIDATES).map(|(_, it)| it);
        let is_for_it =
            |waiter: &&Waiter| waiter.wait.peer == Some(awaited) || waiter.wait.reason == Some(WaitReason::Child);
        let mut stacks =
            waiters.filter(is_waiting).filter(is_for_it).map(|waiter| waiter.stack).filter(|_| process != awaited);
        match stacks.next() {
            Some(first) => stacks.all(|stack| stack == first).then_some(first),
            None => {
                let main = self.0.get(&(process, process)).filter(is_waiting).filter(|_| thread != process);
                main.filter(|main| process != awaited || main.until_ns == u64::MAX).map(|main| main.stack)
            }
        }
    }

    pub fn above(&self, thread: ThreadId, stack: StackId, time_ns: u64, output: &mut Output) -> StackId {
        if self.0.is_empty() || output.launchers.has_own_line(stack, &output.tree) {
            return stack;
        }
        let own = output.tree.process_of(thread);
        let line = std::iter::successors(Some((own, own)), |&(process, _)| {
            Some((output.launchers.parent_of(process)?, process))
        });
        let found = line
            .take(MOST_GENERATIONS)
            .find_map(|(process, awaited)| Some((process, self.in_process(process, awaited, thread, time_ns)?)));
        let Some((process, waiter)) = found else { return stack };
        let tree = &mut output.tree;
        let to = tree.pool(if process == own { "a thread" } else { "a child" });
        let head = tree.without_system_frames(waiter);
        let head = tree.hand_over(head, to, Link::Awaited);
        tree.concatenate(head, stack)
    }
}
