//! Gives each instant of the critical path to a stack.
//!
//! The time of a thread on the path is *owed* until something shows where the thread was: its next CPU sample, or the
//! end of a wait that was looked at. A look at a brief wait also stands for the brief waits before it that had none.
//!
//! Where the path is not known, or is a server's wait for clients, the time is shared among the threads that work, by
//! their samples. While none works, it goes to the user's lines that sleep or wait for I/O, and otherwise to `[idle]`.

mod entries;
mod owed;
mod waiters;

use crate::awaits::Awaits;
use crate::output::Output;
use crate::path::{Activity, BRIEF_NS, Change, Changes, CriticalPath, News, Part, Segment};
use entries::{Entries, Entry};
use owed::Owed;
use rustc_hash::FxHashMap;
use scoville_profile::{
    Company, Fact, Label, MAX_AMOUNT, NO_ATTRIBUTES, Observation, Profile, Sample, SampleType, StackId, ThreadId, Wait,
    WaitReason, WakeSource,
};
use std::collections::BTreeSet;
use std::ops::Range;

/// Shared time is divided so often. Time in the kernel is accounted as often.
const SLICE_NS: u64 = 50_000_000;
/// One look stands for at most this much of other waits.
const MOST_PER_LOOK_NS: u64 = 200_000_000;
const TURN_NS: u64 = 1_000_000;
const MOST_TURNS: u64 = 64;

#[derive(Default)]
struct Thread {
    activity: Option<Activity>,
    since_ns: u64,
    seen: Option<(StackId, Wait)>,
    /// Its latest brief wait that was looked at.
    brief: Option<(StackId, Wait)>,
    working: Owed,
    /// In its present wait, and in earlier ones that were not looked at.
    waiting: Owed,
    unseen: Owed,
    company: Option<Company>,
    /// It was on the path until this time.
    critical_ns: u64,
    /// It has taken work from a client, or from a queue.
    is_serving: bool,
}

pub struct Elapsed {
    /// Latest first. The last is the present one.
    segments: Vec<Segment>,
    is_anchored: bool,
    now_ns: u64,
    period_ns: u64,
    changes: Changes,
    threads: Vec<Thread>,
    /// By thread and start, the waits that will be looked at.
    looks: FxHashMap<(ThreadId, u64), (StackId, Wait)>,
    working: BTreeSet<ThreadId>,
    ready: BTreeSet<ThreadId>,
    /// Those that sleep or wait for I/O on a line of the user's, by whether they are serving.
    sleeping: BTreeSet<(bool, ThreadId)>,
    /// Whose turn it last was.
    turn: ThreadId,
    /// When a thread first waited for a client.
    serves_since_ns: Option<u64>,
    shared: Owed,
    /// The samples that will divide it, and when the first of them came.
    claims: Vec<Sample>,
    entries: Entries,
}

impl Elapsed {
    pub fn new(path: &mut CriticalPath, profile: &Profile) -> Option<Self> {
        path.segments.last_mut()?.from_ns = 0;
        let (looks, working, ready, sleeping, shared, claims, entries) = Default::default();
        Some(Self {
            segments: std::mem::take(&mut path.segments),
            is_anchored: path.is_anchored,
            now_ns: 0,
            period_ns: profile.meta.period_ns.min(SLICE_NS),
            changes: Changes::new(profile),
            threads: profile.threads.iter().map(|_| Thread::default()).collect(),
            turn: 0,
            serves_since_ns: None,
            looks,
            working,
            ready,
            sleeping,
            shared,
            claims,
            entries,
        })
    }

    /// Hears of an observation a while before [`Elapsed::take`] does.
    pub fn look_ahead(&mut self, &Observation { time_ns, thread, stack, fact }: &Observation) {
        if let Fact::Waiting(wait) = fact {
            self.looks.insert((thread, time_ns.saturating_sub(wait.waited_ns)), (stack, wait));
        }
    }

    pub fn take(&mut self, observation: &Observation, awaits: &Awaits, output: &mut Output) {
        self.advance(observation.time_ns, output);
        if observation.fact == Fact::CoroutinesRead {
            self.close_reading(observation.thread, awaits, output);
        }
        if let Fact::Waiting(wait) = observation.fact {
            self.looks.remove(&(observation.thread, observation.time_ns.saturating_sub(wait.waited_ns)));
        }
        let Some(Change { time_ns, thread, news }) = self.changes.of(observation, &output.tree.profile) else { return };
        let activity = match news {
            News::Now(activity) => activity,
            News::ProcessEnded => Activity::Ended,
            News::Seen(stack, wait) if self.threads[thread as usize].activity == Some(Activity::Switching) => {
                self.divide_shared(output);
                let entry = self.entry_of(thread, stack, wait, output);
                self.threads[thread as usize].brief = Some((stack, wait));
                return self.entries.add_awaited(entry, self.shared.take(MOST_PER_LOOK_NS), output);
            }
            News::Seen(stack, wait) => {
                self.ready.remove(&thread);
                self.threads[thread as usize].activity = Some(Activity::Blocked);
                return self.begin_wait(thread, Some((stack, wait)), output);
            }
        };
        self.end_wait(thread, awaits, output);
        let own = &mut self.threads[thread as usize];
        own.since_ns = time_ns;
        if own.activity.replace(activity).is_none() {
            own.is_serving = self.serves_since_ns.is_some_and(|since_ns| since_ns + SLICE_NS < time_ns);
        }
        let is_working = matches!(activity, Activity::Working | Activity::Switching);
        for (set, is_in) in [(&mut self.working, is_working), (&mut self.ready, activity == Activity::Ready)] {
            _ = if is_in { set.insert(thread) } else { set.remove(&thread) };
        }
        if self.working.is_empty() {
            self.divide_shared(output);
        }
        match activity {
            Activity::Blocked => self.begin_wait(thread, self.looks.get(&(thread, time_ns)).copied(), output),
            Activity::Ended => self.settle(thread, output),
            _ => {}
        }
    }

    fn advance(&mut self, time_ns: u64, output: &mut Output) {
        while self.now_ns < time_ns {
            let next_ns = self.segments.iter().rev().nth(1).map_or(u64::MAX, |next| next.from_ns);
            let stretch = self.now_ns..next_ns.clamp(self.now_ns, time_ns);
            self.now_ns = stretch.end;
            if let Some(&segment) = self.segments.last().filter(|_| !stretch.is_empty()) {
                self.give(segment, stretch, output);
            }
            self.segments.pop_if(|_| next_ns <= self.now_ns);
        }
    }

    fn give(&mut self, Segment { thread, part, .. }: Segment, stretch: Range<u64>, output: &mut Output) {
        let own = &self.threads[thread as usize];
        let may_not_matter = !self.is_anchored && own.activity == Some(Activity::Blocked) && !self.working.is_empty();
        let (label, left) = match part {
            Part::Woken => (Label::Ready, Some(stretch)),
            Part::Own | Part::Holder if !may_not_matter => {
                let is_alone = self.working.iter().chain(&self.ready).all(|&other| other == thread);
                let company =
                    if part == Part::Holder { Some(Company::Holder) } else { is_alone.then_some(Company::Alone) };
                return self.give_to(thread, company, stretch, output);
            }
            _ if !self.working.is_empty() => (Label::Unsampled, self.shared.add(stretch)),
            _ if !self.ready.is_empty() => (Label::Ready, Some(stretch)),
            _ => return self.give_to_sleepers(thread, part, stretch, output),
        };
        self.entries.add(Entry::labelled(thread, label, output), left, output);
    }

    fn give_to(&mut self, thread: ThreadId, company: Option<Company>, stretch: Range<u64>, output: &mut Output) {
        let own = &mut self.threads[thread as usize];
        (own.company, own.critical_ns) = (company, stretch.end);
        let (label, left) = match own.activity {
            Some(Activity::Ready) => (Label::Ready, Some(stretch)),
            Some(Activity::Blocked) => {
                (Label::Unsampled, own.waiting.add(stretch).and_then(|oldest| own.unseen.add(oldest)))
            }
            Some(Activity::Ended) => (Label::Unsampled, Some(stretch)),
            _ => (Label::Unsampled, own.working.add(stretch)),
        };
        if left.is_some() {
            self.entries.add(Entry::labelled(thread, label, output), left, output);
        }
    }

    /// No thread works. `thread` is the one that waits for the others, or for clients.
    fn give_to_sleepers(&mut self, thread: ThreadId, part: Part, stretch: Range<u64>, output: &mut Output) {
        let is_a_server = part == Part::Serving || self.serves_since_ns.is_some();
        let sleepers = || self.sleeping.range((is_a_server, 0)..).map(|&(_, sleeper)| sleeper);
        let count = sleepers().take(MOST_TURNS as usize).count() as u64;
        if count == 0 {
            let own = &self.threads[thread as usize];
            // The tasks of an event loop are known only once its wait has ended.
            let is_a_loop = own.seen.or(own.brief).is_some_and(|(_, wait)| wait.is_poll);
            return match part {
                Part::Serving | Part::Open if !is_a_loop => {
                    self.entries.add(Entry::labelled(thread, Label::Idle, output), [stretch], output)
                }
                _ if part == Part::Shared && own.seen.is_some() && self.is_a_server_waiting() => {
                    self.entries.add(Entry::labelled(thread, Label::Idle, output), [stretch], output)
                }
                _ => self.give_to(thread, None, stretch, output),
            };
        }
        let turns = (stretch.end - stretch.start).div_ceil(TURN_NS).min(count) as usize;
        let later = sleepers().filter(|&sleeper| sleeper > self.turn);
        let chosen: Vec<ThreadId> = later.chain(sleepers()).take(turns).collect();
        for (sleeper, part) in chosen.into_iter().zip(owed::divide(vec![stretch], &vec![1; turns])) {
            self.turn = sleeper;
            let company = (count > 1).then_some(Company::Shared);
            part.into_iter().for_each(|stretch| self.give_to(sleeper, company, stretch, output));
        }
    }

    fn is_a_server_waiting(&self) -> bool {
        self.serves_since_ns.is_some() && !self.is_anchored
    }

    fn begin_wait(&mut self, thread: ThreadId, seen: Option<(StackId, Wait)>, output: &mut Output) {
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
            self.entries.waiters.begin(thread, own.since_ns, (stack, wait), output);
        }
    }

    fn entry_of(&mut self, thread: ThreadId, stack: StackId, wait: Wait, output: &mut Output) -> Entry {
        let (time_ns, attributes) = (self.now_ns, output.tree.attributes(wait.reason));
        let sample =
            Sample { time_ns, weight: 0, thread, stack, count: 1, sample_type: SampleType::Blocked, attributes };
        let (_, stack) = output.launchers.place(&sample, &mut output.tree);
        let company = wait.is_for_a_lock().then_some(Company::Holder).or(self.threads[thread as usize].company);
        Entry { thread, stack, count: 1, company, wait: Some(wait) }
    }

    fn end_wait(&mut self, thread: ThreadId, awaits: &Awaits, output: &mut Output) {
        let own = &mut self.threads[thread as usize];
        if own.activity != Some(Activity::Blocked) {
            return;
        }
        self.sleeping.remove(&(own.is_serving, thread));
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
        }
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
            let stack = Awaits::above_loop(task, entry.stack, output);
            self.entries.add(Entry { stack, company: None, wait, ..entry }, part, output);
        }
    }

    /// A new reading of tasks may come before the news that their loop has woken.
    fn close_reading(&mut self, process: ThreadId, awaits: &Awaits, output: &mut Output) {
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
    fn add_unseen(&mut self, thread: ThreadId, stretches: Vec<Range<u64>>, output: &mut Output) {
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

    /// Takes a sample of CPU time, or of time without a CPU, with its whole stack.
    pub fn claim(&mut self, sample: Sample, awaits: &Awaits, output: &mut Output) {
        /// A task that runs for longer keeps the others of its loop waiting.
        const LONG_STEP_NS: u64 = 20_000_000;
        let Sample { thread, stack, weight, count, .. } = sample;
        let own = &mut self.threads[thread as usize];
        // Polling knows only roughly when a thread was on the path.
        let is_accounted = (count == 0 || output.tree.profile.meta.has_polled_states)
            && own.working.until_ns().is_some_and(|it| it + 2 * SLICE_NS >= self.now_ns);
        if own.critical_ns.saturating_add(weight.saturating_sub(self.period_ns)) >= self.now_ns || is_accounted {
            let stretches = own.working.pay(weight, self.period_ns);
            let is_in_loop = awaits.holds_up_loop(thread, self.now_ns, LONG_STEP_NS, output);
            let company = is_in_loop.then_some(Company::InLoop).or(own.company);
            let entry = Entry { thread, stack, count, company, wait: None };
            return match sample.sample_type {
                SampleType::Cpu => self.entries.add_awaited(entry, stretches, output),
                _ => self.entries.add(Entry { company: None, ..entry }, stretches, output),
            };
        }
        if self
            .shared
            .until_ns()
            .is_some_and(|until_ns| until_ns >= self.now_ns.saturating_sub(if count == 0 { SLICE_NS } else { 0 }))
        {
            self.claims.push(sample);
        }
        if self.claims.first().is_some_and(|first| first.time_ns + SLICE_NS <= self.now_ns) {
            self.divide_shared(output);
        }
    }

    /// Spinning, and waiting for a CPU, get only what work leaves.
    fn divide_shared(&mut self, output: &mut Output) {
        let is_work =
            |claim: &Sample| claim.sample_type == SampleType::Cpu && !output.tree.profile.is_spinning(claim.stack);
        let (work, rest): (Vec<_>, Vec<_>) = std::mem::take(&mut self.claims).into_iter().partition(is_work);
        for claims in [work, rest].into_iter().filter(|claims| !claims.is_empty()) {
            let weights: Vec<u64> = claims.iter().map(|claim| claim.weight.max(1)).collect();
            let stretches =
                self.shared.pay(weights.iter().fold(0, |sum, weight| weight.saturating_add(sum)), self.period_ns);
            let is_shared = claims.iter().any(|claim| claim.thread != claims[0].thread);
            let is_locking = |claim: &Sample| {
                let own = &self.threads[claim.thread as usize];
                own.activity == Some(Activity::Switching) && own.brief.is_some_and(|(_, wait)| wait.is_for_a_lock())
            };
            let company = match is_shared {
                true if claims.iter().any(is_locking) => Company::Holder,
                true => Company::Shared,
                false => Company::Alone,
            };
            for (Sample { thread, stack, count, .. }, part) in claims.into_iter().zip(owed::divide(stretches, &weights))
            {
                self.entries.add(Entry { thread, stack, count, company: Some(company), wait: None }, part, output);
            }
        }
    }

    /// Nothing more will be heard of a thread.
    fn settle(&mut self, thread: ThreadId, output: &mut Output) {
        let own = &mut self.threads[thread as usize];
        let (working, unseen) = (own.working.take(u64::MAX), own.unseen.take(u64::MAX));
        self.add_unseen(thread, unseen, output);
        if !working.is_empty() {
            self.entries.add_awaited(Entry::labelled(thread, Label::Unsampled, output), working, output);
        }
        self.entries.waiters.forget(thread, output);
    }

    pub fn finish(mut self, awaits: &Awaits, output: &mut Output) {
        self.advance(output.tree.profile.summary.duration_ns.min(MAX_AMOUNT - 1), output);
        self.divide_shared(output);
        let count = self.threads.len() as ThreadId;
        // A child's time stands under its parent's wait, so that ends last.
        for thread in (0..count).rev() {
            self.end_wait(thread, awaits, output);
            self.settle(thread, output);
        }
        let left = self.shared.take(u64::MAX);
        if !left.is_empty() {
            self.entries.add(Entry::labelled(0, Label::Unsampled, output), left, output);
        }
        self.entries.finish(output);
    }
}
