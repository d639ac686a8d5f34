//! Puts elapsed time that has no line of the user's under the line that was waiting for it, as for a child process.

use crate::output::Output;
use scoville_profile::{EMPTY_STACK, Link, StackId, ThreadId, Wait, WaitReason, WakeSource};
use std::collections::BTreeMap;

/// A line that reads what a child writes works a little between its waits.
const LINGER_NS: u64 = 100_000_000;
const MOST_GENERATIONS: usize = 8;
const MOST_CANDIDATES: usize = 64;

#[derive(Clone, Copy)]
struct Waiter {
    stack: StackId,
    wait: Wait,
    since_ns: u64,
    until_ns: u64,
}

/// By process and thread, the latest two waits of its own lines that another thread can end. Polling may see a child's
/// wait end after its parent has begun the next.
#[derive(Default)]
pub struct Waiters(BTreeMap<(ThreadId, ThreadId), [Waiter; 2]>);

impl Waiters {
    pub fn begin(&mut self, thread: ThreadId, since_ns: u64, (stack, wait): (StackId, Wait), output: &mut Output) {
        if matches!(wait.source, WakeSource::Thread | WakeSource::Process | WakeSource::Unknown)
            && !wait.is_for_a_lock()
            && output.launchers.has_own_line(stack, &output.tree)
        {
            let new = Waiter { stack, wait, since_ns, until_ns: u64::MAX };
            let [latest, earlier] = self.0.entry((output.tree.process_of(thread), thread)).or_insert([new; 2]);
            *earlier = if latest.stack == stack { *earlier } else { *latest };
            *latest = Waiter { since_ns: if latest.stack == stack { latest.since_ns } else { since_ns }, ..new };
        }
    }

    pub fn end(&mut self, thread: ThreadId, time_ns: u64, output: &Output) {
        for waiter in self.0.get_mut(&(output.tree.process_of(thread), thread)).into_iter().flatten() {
            waiter.until_ns = waiter.until_ns.min(time_ns);
        }
    }

    pub fn forget(&mut self, thread: ThreadId, output: &Output) {
        self.0.remove(&(output.tree.process_of(thread), thread));
    }

    /// The stack of the only thread that waits for this process, or else that of the main thread.
    fn in_process(&self, process: ThreadId, awaited: ThreadId, thread: ThreadId, time_ns: u64) -> Option<StackId> {
        let linger_ns = if process == awaited { 0 } else { LINGER_NS };
        let is_near =
            |it: &Waiter| it.since_ns <= time_ns + linger_ns && it.until_ns.saturating_add(linger_ns) > time_ns;
        let at_the_time = |waits: &[Waiter; 2]| {
            let begun = waits.iter().find(|it| it.since_ns <= time_ns && it.until_ns > time_ns);
            begun.or_else(|| waits.iter().find(|it| is_near(it))).copied()
        };
        let threads = self.0.range((process, 0)..=(process, ThreadId::MAX)).take(MOST_CANDIDATES);
        let waiters = threads.filter_map(|(_, waits)| at_the_time(waits)).filter(|_| process != awaited);
        let is_for_it = |it: &Waiter| it.wait.peer == Some(awaited) || it.wait.reason == Some(WaitReason::Child);
        let mut stacks = waiters.filter(is_for_it).map(|waiter| waiter.stack);
        match stacks.next() {
            Some(first) => stacks.all(|stack| stack == first).then_some(first),
            None => at_the_time(self.0.get(&(process, process)).filter(|_| thread != process)?).map(|main| main.stack),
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
        // Of a thread's time that has no stack, a line of its own may have the rest.
        let is_a_label = output.tree.parent(stack) == EMPTY_STACK;
        let Some((process, waiter)) = found.filter(|&(process, _)| process != own || !is_a_label) else { return stack };
        let tree = &mut output.tree;
        let to = tree.pool(if process == own { Link::THREAD } else { Link::CHILD });
        let head = tree.without_system_frames(waiter);
        let head = tree.hand_over(head, to, Link::Awaited);
        tree.concatenate(head, stack)
    }
}
