//! Gives each instant of the critical path to a stack.
//!
//! The time of a thread on the path is *owed* until something shows where the thread was: its next CPU sample, or the
//! end of a wait that was looked at. A look at a brief wait also stands for the brief waits before it that had none.
//!
//! Where the path is not known, or is a server's wait for clients, the time is shared among the threads that work, by
//! their samples. While none works, it goes to the user's lines that sleep or wait for I/O, and otherwise to `[idle]`.

mod claims;
mod entries;
mod helpers;
mod owed;
mod sleepers;
mod waiters;
mod waits;

use crate::awaits::Awaits;
use crate::output::Output;
use crate::path::{Activity, Change, Changes, CriticalPath, News, Part, Segment};
use entries::{Entries, Entry};
use helpers::IdleHelpers;
use owed::Owed;
use rustc_hash::FxHashMap;
use scoville_profile::{
    Company, Fact, Label, MAX_AMOUNT, Observation, Profile, Sample, StackId, ThreadId, Wait, WakeSource,
};
use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;

/// Shared time is divided so often. Time in the kernel is accounted as often.
const SLICE_NS: u64 = 50_000_000;
/// One look stands for at most this much of other waits.
const MOST_PER_LOOK_NS: u64 = 200_000_000;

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
    /// With polled states: the waits that came after its latest work, and when each began.
    after_work: VecDeque<(u64, Entry)>,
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
    helpers: IdleHelpers,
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
            helpers: IdleHelpers::default(),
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
            News::WokenBy(_) => return,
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
        let needs_a_thread =
            own.seen.is_some_and(|(_, wait)| wait.source == WakeSource::Thread && wait.timeout_ns.is_none());
        let may_not_matter = (needs_a_thread || !self.is_anchored)
            && own.activity == Some(Activity::Blocked)
            && !self.working.is_empty();
        let (label, left) = match part {
            Part::Woken => (Label::Ready, Some(stretch)),
            Part::Own | Part::Holder if !may_not_matter => {
                let is_alone = self.working.iter().chain(&self.ready).all(|&other| other == thread);
                let is_holder = part == Part::Holder || self.helpers.are_locked_out_by(thread);
                let company = if is_holder { Some(Company::Holder) } else { is_alone.then_some(Company::Alone) };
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
            _ => {
                let oldest = own.working.add(stretch);
                (Label::Unsampled, oldest.filter(|oldest| !self.add_to_next_wait(thread, oldest, output)))
            }
        };
        if left.is_some() {
            self.entries.add(Entry::labelled(thread, label, output), left, output);
        }
    }

    /// Nothing more will be heard of a thread.
    fn settle(&mut self, thread: ThreadId, output: &mut Output) {
        let own = &mut self.threads[thread as usize];
        let (mut working, unseen) = (own.working.take(u64::MAX), own.unseen.take(u64::MAX));
        working.retain(|stretch| !self.add_to_next_wait(thread, stretch, output));
        self.threads[thread as usize].after_work = VecDeque::new();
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
