//! Who ended a wait, by the kind of wait and by the timing of the other threads.
//!
//! A time-out or a device needs no thread. Of the threads that could have ended any other wait, the best evidence wins:
//!
//! 1. the holder of its lock, or the thread that it joins;
//! 2. a child that has just exited;
//! 3. the thread that the kernel names;
//! 4. a thread that stopped at that very moment, or had only just started;
//! 5. the only thread that was running, for a kind of wait that only a thread can end.

use super::changes::{Activity, Change, News};
use scoville_profile::{Profile, ThreadId, Wait, WaitReason, WakeSource, held};
use std::collections::{BTreeSet, VecDeque};

const MS: u64 = 1_000_000;
/// A woken thread waits no longer than this for a CPU, as far as timing can tell.
const LONGEST_LATENCY_NS: u64 = 20 * MS;
/// Polling notices an exit this late.
const LOOK_AHEAD_NS: u64 = 60 * MS;
pub const MOST_NEARBY: usize = 512;

pub struct Wake {
    pub thread: ThreadId,
    pub since_ns: u64,
    pub time_ns: u64,
    /// This wait, or else an earlier one of its thread that was as brief.
    pub wait: Option<Wait>,
    pub was_spinning: bool,
    /// The waker that the kernel names, and the time.
    pub told: Option<(ThreadId, u64)>,
}

pub enum Waker {
    Timer,
    /// A device, or a process that is not recorded.
    Outside,
    /// It may have been a thread, but nothing shows that.
    Unknown,
    /// It was a thread, and nothing tells which. It is one of these, if there are any.
    Several(Vec<ThreadId>),
    Thread {
        thread: ThreadId,
        /// When it stopped, if that was earlier.
        at_ns: u64,
        has_ended: bool,
    },
}

pub struct Wakers {
    /// By thread, the main thread of its process, and that of the process's parent.
    pub processes: Vec<ThreadId>,
    pub parents: Vec<Option<ThreadId>>,
    /// By their processes.
    pub running: BTreeSet<(ThreadId, ThreadId)>,
    starts_ns: Vec<u64>,
    /// By thread, when it last began to run after a wait.
    began_ns: Vec<u64>,
    /// The latest changes by which a thread stopped.
    stops: VecDeque<Change>,
    /// By process, the latest thread that its exit has woken.
    pub reapers: Vec<Option<ThreadId>>,
    is_polled: bool,
    period_ns: u64,
}

impl Wake {
    pub fn is_for_a_lock(&self) -> bool {
        self.wait.is_some_and(|wait| wait.is_for_a_lock())
    }
}

impl Wakers {
    pub fn new(profile: &Profile) -> Self {
        let (processes, mut by_pid) = (held::processes(profile), rustc_hash::FxHashMap::default());
        let mut parents = Vec::new();
        for (thread, &process) in profile.threads.iter().zip(&processes) {
            let own = parents.get(process as usize).copied();
            parents.push(
                own.unwrap_or_else(|| by_pid.get(&thread.parent_pid).copied().filter(|_| thread.parent_pid != 0)),
            );
            by_pid.insert(thread.pid, process);
        }
        let (began_ns, is_polled) = (vec![0; processes.len()], profile.meta.has_polled_states);
        let period_ns = profile.meta.period_ns.min(LONGEST_LATENCY_NS);
        Self {
            reapers: vec![None; processes.len()],
            processes,
            parents,
            running: BTreeSet::new(),
            starts_ns: profile.threads.iter().map(|thread| thread.start_ns).collect(),
            began_ns,
            stops: VecDeque::new(),
            is_polled,
            period_ns,
        }
    }

    pub fn follow(&mut self, change: Change, has_woken: bool) {
        let key = (self.processes[change.thread as usize], change.thread);
        if has_woken {
            self.began_ns[change.thread as usize] = change.time_ns;
        }
        match change.news {
            News::Now(Activity::Working | Activity::Switching) => _ = self.running.insert(key),
            News::Seen(..) | News::WokenBy(_) => {}
            _ if self.running.remove(&key) || has_woken || matches!(change.news, News::ProcessEnded) => {
                self.stops.push_front(change);
                self.stops.truncate(MOST_NEARBY);
            }
            _ => {}
        }
    }

    fn has_timed_out(&self, wake: &Wake) -> bool {
        let waited_ns = wake.time_ns - wake.since_ns + if self.is_polled { 10 * MS } else { MS / 10 };
        // An interpreter's lock is tried again and again.
        !wake.is_for_a_lock() && wake.wait.and_then(|wait| wait.timeout_ns).is_some_and(|it| waited_ns >= it)
    }

    fn could_wake(&self, thread: ThreadId, wake: &Wake) -> bool {
        let (its, own) = (self.processes[thread as usize], self.processes[wake.thread as usize]);
        thread != wake.thread
            && wake.wait.is_none_or(|wait| match wait.source {
                _ if wait.reason == Some(WaitReason::Child) => self.parents[thread as usize] == Some(own),
                WakeSource::Thread => its == own,
                WakeSource::Outside | WakeSource::Timer => false,
                _ => wait.peer.is_none_or(|peer| self.processes[peer as usize] == its),
            })
    }

    /// `ahead` has the changes that follow.
    pub fn of(&self, wake: &Wake, is_seen: bool, ahead: &VecDeque<Change>) -> Waker {
        let &Wake { thread: waiter, since_ns, time_ns, wait, was_spinning, told } = wake;
        let source = wait.map(|wait| wait.source);
        if told.is_none() && (self.has_timed_out(wake) || (source == Some(WakeSource::Timer) && !is_seen)) {
            let is_a_sleep = wait.is_some_and(|wait| wait.reason == Some(WaitReason::Sleep));
            return if is_a_sleep { Waker::Timer } else { Waker::Unknown };
        }
        let still = |thread| Waker::Thread { thread, at_ns: time_ns, has_ended: false };
        let holder = wait.and_then(|wait| wait.confirm(wait.lock)?.holder).filter(|&holder| holder != waiter);
        if let Some(holder) = holder.filter(|_| is_seen) {
            return still(holder);
        }
        let is_joined = |&peer: &ThreadId| self.processes[peer as usize] != peer;
        if let Some(thread) = wait.and_then(|wait| wait.peer).filter(is_joined).filter(|_| is_seen) {
            return Waker::Thread { thread, at_ns: time_ns, has_ended: true };
        }
        let slack_ns = match (was_spinning, self.is_polled) {
            (true, _) => 2 * self.period_ns,
            (_, true) => 2 * MS,
            _ => MS * 3 / 10,
        };
        let recent = || self.stops.iter().take_while(|stop| stop.time_ns >= since_ns);
        let next = |within_ns| {
            let near = ahead.iter().take(MOST_NEARBY).take_while(move |next| next.time_ns <= time_ns + within_ns);
            near.filter(|next| self.starts_ns[next.thread as usize] < time_ns)
        };
        let stopped = |stop: &Change| {
            let has_ended = !matches!(stop.news, News::Now(Activity::Blocked | Activity::Spinning | Activity::Ready));
            Waker::Thread { thread: stop.thread, at_ns: stop.time_ns.min(time_ns), has_ended }
        };

        let is_for_a_child = wait.is_some_and(|wait| wait.reason == Some(WaitReason::Child));
        let is_a_childs_exit = |stop: &&Change| {
            matches!(stop.news, News::ProcessEnded)
                && self.parents[stop.thread as usize] == Some(self.processes[waiter as usize])
                && self.reapers[self.processes[stop.thread as usize] as usize] != Some(waiter)
                && ((is_for_a_child && !self.is_polled) || stop.time_ns + LONGEST_LATENCY_NS >= time_ns)
        };
        let exits = || recent().chain(next(if self.is_polled { LOOK_AHEAD_NS } else { 0 })).filter(is_a_childs_exit);
        // Of those that polling finds gone at once, one that was not held up by the others has ended last.
        let exit = exits().next().and_then(|first| {
            exits().filter(|exit| exit.time_ns == first.time_ns).min_by_key(|exit| self.began_ns[exit.thread as usize])
        });
        if let Some(exit) = exit.filter(|_| !was_spinning && source != Some(WakeSource::Thread)) {
            return stopped(exit);
        }

        if let Some((thread, at_ns)) = told.filter(|_| source != Some(WakeSource::Timer) || !is_seen) {
            return Waker::Thread { thread, at_ns, has_ended: false };
        }

        let is_candidate = |stop: &&Change| self.could_wake(stop.thread, wake);
        let is_a_stop = |stop: &&Change| {
            matches!(
                stop.news,
                News::ProcessEnded | News::Now(Activity::Blocked | Activity::Spinning | Activity::Ended)
            )
        };
        let is_running = |thread: ThreadId| self.running.contains(&(self.processes[thread as usize], thread));
        let just = || recent().take_while(|stop| stop.time_ns + slack_ns >= time_ns).filter(is_candidate);
        let running = self.running.iter().map(|&(_, thread)| thread).filter(|&thread| self.could_wake(thread, wake));
        let running: BTreeSet<ThreadId> = running.chain(just().map(|stop| stop.thread)).collect();
        // A waiter that goes on to exit ends every thread of its process.
        let is_an_end = |next: &Change| matches!(next.news, News::ProcessEnded | News::Now(Activity::Ended));
        let is_exiting = running.len() > 1 && next(LOOK_AHEAD_NS).any(|next| next.thread == waiter && is_an_end(next));
        let is_killed = |next: &&Change| {
            is_exiting && is_an_end(next) && self.processes[next.thread as usize] == self.processes[waiter as usize]
        };
        let coming = |within_ns| next(within_ns).filter(is_candidate).filter(|next| !is_killed(next));
        let about_to = coming(slack_ns).filter(|next| self.is_polled || is_running(next.thread));
        // A pipe is seldom written by the process that reads it.
        let is_unlikely = |stop: &&Change| {
            source == Some(WakeSource::Process)
                && self.processes[stop.thread as usize] == self.processes[waiter as usize]
        };
        if let Some(stop) = about_to.chain(just()).filter(is_a_stop).min_by_key(is_unlikely) {
            return stopped(stop);
        }
        // Polling sees an exit and the wake-up that it causes at different times, in either order.
        let earlier = || recent().take_while(|stop| stop.time_ns + LONGEST_LATENCY_NS >= time_ns).filter(is_candidate);
        let mut exits = earlier().chain(coming(LOOK_AHEAD_NS).filter(|next| is_running(next.thread)));
        if self.is_polled
            && is_seen
            && let Some(exit) = exits.find(|stop| matches!(stop.news, News::Now(Activity::Ended)))
        {
            return stopped(exit);
        }
        let mut fresh = running.iter().filter(|&&thread| self.began_ns[thread as usize] + 3 * slack_ns >= time_ns);
        let needs_a_thread = match source {
            Some(WakeSource::Client) => wait.is_some_and(|wait| wait.peer.is_some()),
            Some(WakeSource::Thread | WakeSource::Process) => true,
            _ => was_spinning,
        };
        match (fresh.next(), fresh.next(), running.first()) {
            _ if let Some(holder) = holder.filter(|holder| running.contains(holder)) => still(holder),
            (Some(&only), None, _) => still(only),
            _ if source == Some(WakeSource::Outside) => Waker::Outside,
            _ if !needs_a_thread && wait.is_some() => Waker::Unknown,
            (.., Some(&only)) if running.len() == 1 => still(only),
            (.., Some(_)) => Waker::Several(running.iter().copied().collect()),
            _ if !needs_a_thread => Waker::Unknown,
            _ => earlier().next().map_or(Waker::Several(Vec::new()), stopped),
        }
    }
}
