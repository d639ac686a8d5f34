//! Carries each thread's path forward through the changes.

use super::chain::{Chain, Part, Segment};
use super::changes::{Activity, Change, News};
use super::wakers::{MOST_NEARBY, Wake, Waker, Wakers};
use super::{BRIEF_NS, CriticalPath, Handoff, Handoffs};
use rustc_hash::FxHashMap;
use scoville_profile::{Profile, StackId, ThreadId, Wait, WaitReason, WakeSource};
use std::collections::VecDeque;

/// A wait counts as hardly any if the past that it would replace is so many times as long.
const HARDLY: u64 = 50;
/// A path that has so many segments follows only waits that are not brief, which bounds its memory.
const LONG_PATH: u32 = 1 << 19;
/// The threads of a process that exits all end within this time.
const EXIT_NS: u64 = 50_000_000;
const MOST_WAKERS: usize = 16;
const MOST_GENERATIONS: usize = 8;

#[derive(Clone)]
struct Thread {
    activity: Activity,
    since_ns: u64,
    chain: Chain,
    /// A look at its present wait, with that wait's start.
    seen: Option<(StackId, Wait, u64)>,
    /// Who has ended that wait, and when, if the kernel has told.
    woken: Option<(ThreadId, u64)>,
    latest_brief: Option<Wait>,
    was_spinning: bool,
    /// When a wait on its path last ended for no known reason.
    unexplained_ns: u64,
    /// How long it has waited for other threads, and kept its own past, since it last took a whole path.
    slack_ns: u64,
    /// The end of its last sleep but one, and the start and end of its last.
    sleeps_ns: [u64; 3],
    /// Its latest sleep was cut short.
    was_interrupted: bool,
}

pub struct Search {
    threads: Vec<Thread>,
    wakers: Wakers,
    ahead: VecDeque<Change>,
    /// Each thread with its start and its maker, latest first.
    births: Vec<(u64, ThreadId, Option<ThreadId>)>,
    handoffs: Handoffs,
    is_polled: bool,
    /// The thread that ended the first process, and when.
    last: Option<(ThreadId, u64)>,
}

fn handoff(stack: StackId, wait: Wait, waker: &Waker) -> Option<Handoff> {
    let is_for_work =
        wait.source == WakeSource::Thread && wait.reason == Some(WaitReason::Lock) && !wait.is_for_a_lock();
    let wakers = match waker {
        Waker::Thread { thread, .. } => std::slice::from_ref(thread),
        Waker::Several(threads) => &threads[..threads.len().min(MOST_WAKERS)],
        _ => &[],
    };
    (is_for_work && !wakers.is_empty()).then(|| Handoff { stack, wakers: wakers.to_vec() })
}

impl Thread {
    /// Ends a wait whose waker is not followed.
    fn wake_alone(&mut self, wake: &Wake, waker: &Waker, is_too_fine: bool) {
        let &Wake { thread, since_ns, time_ns, wait, .. } = wake;
        let (source, is_brief) = (wait.map(|wait| wait.source), time_ns - since_ns < BRIEF_NS);
        let part = match waker {
            _ if source == Some(WakeSource::Client) => Part::Serving,
            Waker::Thread { .. } | Waker::Several(_) => Part::Shared,
            _ => Part::Own,
        };
        let is_cut_short = source == Some(WakeSource::Timer) && !matches!(waker, Waker::Timer);
        self.was_interrupted = is_cut_short || (self.was_interrupted && is_brief);
        match waker {
            Waker::Timer => self.sleeps_ns = [self.sleeps_ns[2], since_ns, time_ns],
            Waker::Unknown | Waker::Outside if part == Part::Serving => self.unexplained_ns = time_ns,
            Waker::Unknown if !is_brief || wait.is_some() => self.unexplained_ns = time_ns,
            _ => {}
        }
        if part != Part::Own {
            self.chain.push(since_ns, thread, part);
            if !is_too_fine {
                self.chain.push(time_ns, thread, Part::Own);
            }
        }
    }
}

impl Search {
    pub fn new(profile: &Profile) -> Self {
        let (mut by_tid, mut births) = (FxHashMap::default(), Vec::new());
        for (thread, id) in profile.threads.iter().zip(0..) {
            births.push((thread.start_ns, id, by_tid.get(&thread.creator_tid).copied()));
            by_tid.extend((thread.tid != 0).then_some((thread.tid, id)));
        }
        births.sort_by_key(|&birth| std::cmp::Reverse(birth));
        let unborn = Thread {
            activity: Activity::Unborn,
            since_ns: 0,
            chain: Chain::default(),
            seen: None,
            woken: None,
            latest_brief: None,
            was_spinning: false,
            unexplained_ns: 0,
            slack_ns: 0,
            sleeps_ns: [0; 3],
            was_interrupted: false,
        };
        let (threads, is_polled) = (vec![unborn; births.len()], profile.meta.has_polled_states);
        let (ahead, handoffs) = Default::default();
        Self { threads, wakers: Wakers::new(profile), ahead, births, handoffs, is_polled, last: None }
    }

    pub fn push(&mut self, change: Change) {
        let time_ns = self.ahead.back().map_or(0, |last| last.time_ns).max(change.time_ns);
        self.ahead.push_back(Change { time_ns, ..change });
        if self.ahead.len() > MOST_NEARBY {
            self.step();
        }
    }

    /// A birth may end a wait, whose cause may be the next change. So that change is still ahead of it.
    fn step(&mut self) {
        let Some(&next) = self.ahead.front() else { return };
        while let Some((start_ns, new, maker)) = self.births.pop_if(|birth| birth.0 <= next.time_ns) {
            self.start(start_ns, new, maker);
        }
        self.ahead.pop_front();
        self.take(next);
    }

    fn is_waiting(&self, thread: ThreadId) -> bool {
        matches!(self.threads[thread as usize].activity, Activity::Blocked | Activity::Spinning)
    }

    fn start(&mut self, time_ns: u64, thread: ThreadId, maker: Option<ThreadId>) {
        let process = self.wakers.processes[thread as usize];
        let home = if process == thread { self.wakers.parents[thread as usize] } else { Some(process) };
        let maker = maker.or_else(|| {
            let mut running = self.wakers.running.range((home?, 0)..=(home?, ThreadId::MAX));
            running.next().filter(|_| running.next().is_none()).map(|&(_, only)| only).or(home)
        });
        // Polling has not yet seen that a parent ran. A new thread is seen by polling too.
        if let Some(maker) = maker.filter(|&maker| self.is_polled && process == thread && self.is_waiting(maker)) {
            let wait = self.threads[maker as usize].seen;
            self.wake(maker, time_ns, 0);
            let own = &mut self.threads[maker as usize];
            (own.activity, own.since_ns, own.seen) = (Activity::Blocked, time_ns, wait);
        }
        let inherited =
            maker.map(|maker| &self.threads[maker as usize]).map(|it| (it.chain.clone(), it.unexplained_ns));
        let own = &mut self.threads[thread as usize];
        (own.chain, own.unexplained_ns) = inherited.unwrap_or_default();
        own.chain.push(time_ns, thread, Part::Own);
        if self.is_polled {
            (own.activity, own.since_ns) = (Activity::Working, time_ns);
            self.wakers.follow(Change { time_ns, thread, news: News::Now(Activity::Working) }, true);
        }
    }

    fn take(&mut self, mut change: Change) {
        let Change { time_ns, thread, news } = change;
        let activity = match news {
            News::Now(activity) => activity,
            News::ProcessEnded => Activity::Ended,
            // What a spinning thread has done since its last sample is not known.
            News::WokenBy(waker) if self.is_waiting(waker) => return,
            News::WokenBy(waker) => return self.threads[thread as usize].woken = Some((waker, time_ns)),
            News::Seen(stack, wait) => {
                let own = &mut self.threads[thread as usize];
                match own.activity {
                    Activity::Switching => own.latest_brief = Some(wait),
                    _ => {
                        (own.activity, own.seen) =
                            (Activity::Blocked, Some((stack, wait, time_ns - wait.waited_ns.min(time_ns))))
                    }
                }
                return;
            }
        };
        let before = self.threads[thread as usize].activity;
        // A thread that gives up spinning still waits for the same thing.
        if (before, activity) == (Activity::Spinning, Activity::Blocked) {
            return self.threads[thread as usize].activity = activity;
        }
        let has_woken = self.is_waiting(thread);
        if has_woken {
            self.wake(thread, time_ns, 0);
        }
        let own = &mut self.threads[thread as usize];
        (own.activity, own.since_ns, own.was_spinning) = (activity, time_ns, activity == Activity::Spinning);
        if activity == Activity::Switching || before == Activity::Switching {
            own.chain.push(time_ns, thread, if activity == Activity::Switching { Part::Shared } else { Part::Own });
        }
        if let News::ProcessEnded = news {
            change.thread = self.ender_of(thread, time_ns);
            if self.wakers.processes[thread as usize] == 0 {
                self.last = Some((change.thread, time_ns));
            }
            self.wakers.running.remove(&(self.wakers.processes[thread as usize], thread));
        }
        self.wakers.follow(change, has_woken || before == Activity::Switching);
    }

    /// The others are only killed, so the main thread stands for a process unless it has long gone.
    fn ender_of(&self, last: ThreadId, time_ns: u64) -> ThreadId {
        let process = self.wakers.processes[last as usize];
        let main = &self.threads[process as usize];
        if main.activity == Activity::Ended && main.since_ns + EXIT_NS < time_ns { last } else { process }
    }

    fn wake(&mut self, thread: ThreadId, time_ns: u64, generation: usize) {
        let own = &mut self.threads[thread as usize];
        let (since_ns, seen) = (own.since_ns.min(time_ns), own.seen.take());
        let is_brief = time_ns - since_ns < BRIEF_NS;
        let wait = seen.map(|(_, wait, _)| wait).or(own.latest_brief.filter(|_| is_brief && !own.was_spinning));
        if seen.is_some() && is_brief {
            own.latest_brief = wait;
        }
        own.activity = Activity::Working;
        let wake = Wake { thread, since_ns, time_ns, wait, was_spinning: own.was_spinning, told: own.woken.take() };
        let is_too_fine = is_brief && own.chain.length() > LONG_PATH;
        let waker = self.wakers.of(&wake, seen.is_some(), &self.ahead);
        if let Some((stack, wait, began_ns)) = seen {
            self.handoffs.extend(handoff(stack, wait, &waker).map(|handoff| ((thread, began_ns), handoff)));
        }
        match waker {
            Waker::Thread { thread: waker, at_ns, has_ended } if !is_too_fine => {
                let waker = if has_ended { self.reap(waker, &wake) } else { waker };
                self.wake_by(&wake, waker, generation);
                // After an exit, the time may as well be the kernel's, which takes the process apart.
                let is_own = has_ended || self.is_polled || wake.was_spinning;
                let chain = &mut self.threads[thread as usize].chain;
                chain.push(at_ns.max(since_ns), thread, if is_own { Part::Own } else { Part::Woken });
                chain.push(time_ns, thread, Part::Own);
            }
            _ => self.threads[thread as usize].wake_alone(&wake, &waker, is_too_fine),
        }
    }

    /// The thread that stands for one whose exit has ended a wait.
    fn reap(&mut self, ended: ThreadId, wake: &Wake) -> ThreadId {
        let process = self.wakers.processes[ended as usize];
        if process == self.wakers.processes[wake.thread as usize] {
            return ended;
        }
        self.wakers.reapers[process as usize] = Some(wake.thread);
        self.ender_of(ended, wake.time_ns)
    }

    fn wake_by(&mut self, wake: &Wake, waker: ThreadId, generation: usize) {
        let time_ns = wake.time_ns;
        // Polling has yet to tell that the waker ran.
        if self.is_polled
            && self.is_waiting(waker)
            && self.threads[waker as usize].since_ns + BRIEF_NS / 10 < time_ns
            && generation < MOST_GENERATIONS
            && !wake.is_for_a_lock()
        {
            self.wake(waker, time_ns, generation + 1);
            self.wakers.follow(Change { time_ns, thread: waker, news: News::Now(Activity::Working) }, true);
        }
        self.follow(wake, waker);
    }

    fn follow(&mut self, wake: &Wake, waker: ThreadId) {
        let &Wake { thread, since_ns, time_ns, .. } = wake;
        let (own, other) = (&self.threads[thread as usize], &self.threads[waker as usize]);
        let waited_ns = own.slack_ns.saturating_add(time_ns - since_ns);
        let horizon_ns = since_ns.saturating_sub(waited_ns.saturating_mul(HARDLY));
        let had_time_to_spare = |parted_ns: u64| {
            let [earlier_sleep_ns, sleep_ns, _] = other.sleeps_ns;
            let was_polling = sleep_ns < since_ns && earlier_sleep_ns > parted_ns;
            let doubtful_until_ns = if was_polling { since_ns } else { since_ns.min(other.unexplained_ns) };
            doubtful_until_ns.saturating_sub(parted_ns) <= waited_ns / 4
        };
        if !wake.is_for_a_lock() && own.chain.parted_ns(&other.chain, horizon_ns).is_some_and(had_time_to_spare) {
            let taken = (other.chain.clone(), other.unexplained_ns, 0);
            let own = &mut self.threads[thread as usize];
            return (own.chain, own.unexplained_ns, own.slack_ns) = taken;
        }
        let segments = other.chain.since(since_ns).filter(|segments| !segments.is_empty());
        let Thread { chain, slack_ns, .. } = &mut self.threads[thread as usize];
        if !wake.is_for_a_lock() {
            *slack_ns = waited_ns;
        }
        for Segment { from_ns, thread, part } in
            segments.unwrap_or(vec![Segment { from_ns: since_ns, thread, part: Part::Shared }])
        {
            chain.push(from_ns, thread, if part == Part::Own && wake.is_for_a_lock() { Part::Holder } else { part });
        }
    }

    pub fn finish(mut self) -> CriticalPath {
        while !self.ahead.is_empty() {
            self.step();
        }
        while let Some((start_ns, thread, maker)) = self.births.pop() {
            self.start(start_ns, thread, maker);
        }
        let thread = self.last.map_or(0, |(thread, _)| thread);
        let (is_waiting, own) = (self.is_waiting(thread), &mut self.threads[thread as usize]);
        match own.seen.map(|(_, wait, _)| wait.source) {
            _ if own.activity == Activity::Ended => own.chain.push(own.since_ns, thread, Part::Shared),
            Some(WakeSource::Client) => own.chain.push(own.since_ns, thread, Part::Serving),
            Some(WakeSource::Timer | WakeSource::Outside) => {}
            _ if is_waiting => own.chain.push(own.since_ns, thread, Part::Open),
            _ => {}
        }
        let is_anchored = self.last.is_some() && !own.was_interrupted;
        CriticalPath { segments: own.chain.segments(), is_anchored, handoffs: self.handoffs }
    }
}
