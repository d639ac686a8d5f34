//! Gives the time that a blocked thread owes to the stack of its wait, or to the tasks of its event loop.

use super::entries::Entry;
use super::{Elapsed, MOST_PER_LOOK_NS, SLICE_NS, owed};
use crate::awaits::Awaits;
use crate::output::Output;
use crate::path::{Activity, BRIEF_NS};
use scoville_profile::{
    Company, Label, NO_ATTRIBUTES, Sample, SampleType, StackId, ThreadId, Wait, WaitReason, WakeSource,
};
use std::ops::Range;

impl Elapsed {
    pub(super) fn begin_wait(&mut self, thread: ThreadId, seen: Option<(StackId, Wait)>, output: &mut Output) {
        let own = &mut self.threads[thread as usize];
        own.seen = seen;
        self.sleeping.remove(&(own.is_serving, thread));
        let Some((stack, wait)) = seen.or(own.brief) else { return };
        if wait.source == WakeSource::Client {
            self.serves_since_ns.get_or_insert(self.now_ns);
        } else if matches!(wait.reason, Some(WaitReason::Sleep | WaitReason::Io))
            && wait.source != WakeSource::Process
            && output.launchers.has_own_line(stack, &output.tree)
        {
            self.sleeping.insert((own.is_serving, thread));
        }
        if seen.is_some() {
            self.helpers.begin(thread, stack, wait, own.critical_ns > 0, output);
            self.entries.waiters.begin(thread, own.since_ns, (stack, wait), output);
        }
    }

    pub(super) fn entry_of(&mut self, thread: ThreadId, stack: StackId, wait: Wait, output: &mut Output) -> Entry {
        let (time_ns, attributes) = (self.now_ns, output.tree.attributes(wait.reason));
        let sample =
            Sample { time_ns, weight: 0, thread, stack, count: 1, sample_type: SampleType::Blocked, attributes };
        let (_, stack) = output.launchers.place(&sample, &mut output.tree);
        let company = wait.is_for_a_lock().then_some(Company::Holder).or(self.threads[thread as usize].company);
        Entry { thread, stack, count: 1, company, wait: Some(wait) }
    }

    pub(super) fn end_wait(&mut self, thread: ThreadId, awaits: &Awaits, output: &mut Output) {
        let own = &mut self.threads[thread as usize];
        if own.activity != Some(Activity::Blocked) {
            return;
        }
        self.sleeping.remove(&(own.is_serving, thread));
        self.helpers.end(thread);
        self.entries.waiters.end(thread, self.now_ns, output);
        let (since_ns, mut stretches) = (own.since_ns, own.waiting.take(u64::MAX));
        let Some((stack, wait)) = own.seen.take() else {
            let left: Vec<_> = stretches.into_iter().filter_map(|stretch| own.unseen.add(stretch)).collect();
            return self.add_unseen(thread, left, output);
        };
        let has_timed_out =
            wait.timeout_ns.is_some_and(|timeout_ns| self.now_ns.saturating_sub(since_ns) >= timeout_ns);
        let is_for_work = wait.reason == Some(WaitReason::Lock) && !wait.is_for_a_lock() && !has_timed_out;
        own.is_serving |= wait.source == WakeSource::Client || is_for_work;
        if self.now_ns.saturating_sub(since_ns) < BRIEF_NS {
            own.brief = Some((stack, wait));
            stretches.splice(..0, own.unseen.take(MOST_PER_LOOK_NS));
        }
        if stretches.is_empty() {
            return;
        }
        let (mut entry, tasks) =
            (self.entry_of(thread, stack, wait, output), awaits.awaited_by_loop(thread, since_ns, wait, output));
        if !tasks.is_empty() {
            self.add_to_tasks(Entry { stack, ..entry }, tasks, stretches, output);
        } else if wait.source == WakeSource::Client {
            self.entries.add(Entry::labelled(thread, Label::Idle, output), stretches, output);
        } else {
            let is_in_loop = !wait.is_poll && awaits.holds_up_loop(thread, self.now_ns, 0, output);
            entry.company = is_in_loop.then_some(Company::InLoop).or(entry.company);
            self.entries.add_awaited(entry, stretches, output);
            let own = &mut self.threads[thread as usize];
            let is_after_work = own.working.until_ns().is_some_and(|until_ns| until_ns + SLICE_NS > since_ns);
            if is_after_work && output.tree.profile.meta.has_polled_states {
                let is_full = own.after_work.len() >= 2 * owed::MOST_STRETCHES;
                own.after_work.pop_front_if(|_| is_full);
                own.after_work.push_back((since_ns, Entry { count: 0, ..entry }));
            }
        }
    }

    /// Polling sees a wait begin late. So work that no CPU time accounts for, just before a wait, is part of that wait.
    pub(super) fn add_to_next_wait(&mut self, thread: ThreadId, unpaid: &Range<u64>, output: &mut Output) -> bool {
        let waits = &self.threads[thread as usize].after_work;
        let next = waits.iter().find(|&&(since_ns, _)| since_ns >= unpaid.end);
        let Some(&(_, entry)) = next.filter(|&&(since_ns, _)| since_ns < unpaid.start + SLICE_NS) else { return false };
        self.entries.add_awaited(entry, vec![unpaid.clone()], output);
        true
    }

    fn add_to_tasks(
        &mut self,
        entry: Entry,
        tasks: Vec<(StackId, u64)>,
        stretches: Vec<Range<u64>>,
        output: &mut Output,
    ) {
        let weights: Vec<u64> = tasks.iter().map(|&(_, count)| count).collect();
        // A server's port is no task's.
        let wait = entry
            .wait
            .map(|it| Wait { target: if it.source == WakeSource::Client { NO_ATTRIBUTES } else { it.target }, ..it });
        for ((task, _), part) in tasks.into_iter().zip(owed::divide(stretches, &weights)) {
            let (stack, profile) = (Awaits::above_loop(task, entry.stack, output), &output.tree.profile);
            let innermost = profile.names.frames[profile.leaf_of(task).0 as usize].places.last();
            let is_a_sleep = innermost.is_some_and(|it| profile.names.functions[it.function as usize].name == "sleep");
            let asleep = |wait| Wait { reason: Some(WaitReason::Sleep), target: NO_ATTRIBUTES, ..wait };
            let wait = if is_a_sleep { wait.map(asleep) } else { wait };
            self.entries.add(Entry { stack, company: None, wait, ..entry }, part, output);
        }
    }

    /// A new reading of tasks may come before the news that their loop has woken.
    pub(super) fn close_reading(&mut self, process: ThreadId, awaits: &Awaits, output: &mut Output) {
        for thread in awaits.loops_of(process) {
            let own = &mut self.threads[thread as usize];
            let Some((stack, wait)) = own.seen.filter(|_| own.waiting.until_ns().is_some()) else { continue };
            let tasks = awaits.awaited_by_loop(thread, own.since_ns, wait, output);
            if !tasks.is_empty() {
                let (entry, stretches) =
                    (Entry { thread, stack, count: 0, company: None, wait: Some(wait) }, own.waiting.take(u64::MAX));
                self.add_to_tasks(entry, tasks, stretches, output);
            }
        }
    }

    /// They were brief, so the thread's latest brief wait stands for them.
    pub(super) fn add_unseen(&mut self, thread: ThreadId, stretches: Vec<Range<u64>>, output: &mut Output) {
        let (brief, long): (Vec<_>, Vec<_>) = stretches.into_iter().partition(|it| it.end - it.start < BRIEF_NS);
        if brief.is_empty() && long.is_empty() {
            return;
        }
        let unknown = Entry { wait: Some(Wait::default()), ..Entry::labelled(thread, Label::Unsampled, output) };
        let entry = match self.threads[thread as usize].brief {
            Some((_, wait)) if wait.source == WakeSource::Client => Entry::labelled(thread, Label::Idle, output),
            Some((stack, wait)) => Entry { count: 0, ..self.entry_of(thread, stack, wait, output) },
            None => unknown,
        };
        self.entries.add_awaited(entry, brief, output);
        self.entries.add_awaited(unknown, long, output);
    }
}
