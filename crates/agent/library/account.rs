//! The totals of this process's heap, which lie in the channel.

use crate::shared::layout::{Channel, Counts, LANES, Process, Refusal};
use crate::sys::PerProcess;
use crate::{arch, channel, sandbox};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

static IS_CLOSED: AtomicBool = AtomicBool::new(false);
// SAFETY: Zeroes are valid integers.
static ENTRY: PerProcess<Entry> = unsafe { PerProcess::new() };

struct Entry {
    /// One more than this process's index in the channel.
    number: AtomicUsize,
    /// The thread pointer of the thread that has the first lane.
    lane_owner: AtomicUsize,
    /// How many threads have been given one of the other lanes.
    others: AtomicUsize,
}

/// A thread's part in the account. All zeroes is that of a new thread.
pub struct Share {
    /// One of the shared lanes, or 0 before it has needed one.
    lane: u32,
    /// How far its own blocks have risen from their lowest, since it last added up the lanes.
    risen: u32,
}

/// Reading the lanes of other threads takes their cache lines from them, so a thread does that only after such a rise.
const UNSEEN_RISE: u64 = 4096;

#[derive(Clone, Copy)]
pub struct Account {
    pub channel: &'static Channel,
    pub totals: &'static Process,
    pub index: usize,
    entry: &'static Entry,
}

impl Account {
    #[inline(always)]
    pub fn get() -> Option<Self> {
        if IS_CLOSED.load(Relaxed) {
            return None;
        }
        let (channel, entry) = (channel::get()?, ENTRY.get()?);
        if entry.number.load(Relaxed) == 0 {
            Self::open(channel, entry);
        }
        let index = entry.number.load(Relaxed).wrapping_sub(1);
        Some(Self { channel, totals: channel.processes.get(index)?, index, entry })
    }

    #[cold]
    fn open(channel: &Channel, entry: &Entry) {
        let pids = channel.processes.iter().map(|process| &process.pid);
        let index = channel::own_pid().and_then(|pid| channel::claim(pids, pid, &channel.processes_reached));
        // If two threads race, the loser's entry stays empty and ends with the process.
        let _ = entry.number.compare_exchange(0, index.map_or(usize::MAX, |index| index + 1), Relaxed, Relaxed);
        let _ = entry.lane_owner.compare_exchange(0, arch::thread_storage().0, Relaxed, Relaxed);
    }

    pub fn close(refusal: Refusal) {
        if let Some(account) = Self::get() {
            account.totals.stopped.store(refusal as u8 + 1, Relaxed);
        }
        Self::set_closed(true);
    }

    pub fn set_closed(is_closed: bool) {
        IS_CLOSED.store(is_closed, Relaxed);
    }

    /// For a new channel.
    pub fn forget() {
        ENTRY.if_used().inspect(|entry| entry.number.store(0, Relaxed));
    }

    /// Call it before other system calls. False if the program has installed a seccomp filter past every hook.
    pub fn may_call_the_system() -> bool {
        if !IS_CLOSED.load(Relaxed) && sandbox::look_for_a_filter() {
            Self::close(Refusal::Sandboxed);
        }
        !IS_CLOSED.load(Relaxed)
    }

    /// Something was not counted, since a signal handler kept a thread from finishing in the library.
    pub fn note_interruption(self) {
        self.totals.was_interrupted.store(1, Relaxed);
    }

    /// Counts a block that no exact record tells of.
    #[inline(always)]
    pub fn add(self, share: &mut Share, size: u64) {
        let lane = self.increase(share, |lane| &lane.allocated, size);
        if self.entry.others.load(Relaxed) == 0 {
            let live = lane.allocated.load(Relaxed).wrapping_sub(lane.freed.load(Relaxed)) as i64;
            if live > lane.most.load(Relaxed) {
                lane.most.store(live, Relaxed);
            }
        } else if u64::from(share.risen) + size < UNSEEN_RISE {
            share.risen += size as u32;
        } else {
            share.risen = 0;
            lane.most.fetch_max(self.channel.allocated_and_live(self.index).1, Relaxed);
        }
    }

    #[inline(always)]
    pub fn subtract(self, share: &mut Share, size: u64) {
        self.increase(share, |lane| &lane.freed, size);
        share.risen = u64::from(share.risen).saturating_sub(size) as u32;
    }

    /// A locked instruction costs more than all the rest of a hook.
    #[inline(always)]
    fn increase(self, share: &mut Share, counter_of: impl Fn(&Counts) -> &AtomicU64, size: u64) -> &'static Counts {
        let lanes = self.channel.lanes.get(self.index);
        if let Some([own, ..]) = lanes
            && self.entry.lane_owner.load(Relaxed) == arch::thread_storage().0
        {
            counter_of(&own.0).store(counter_of(&own.0).load(Relaxed).wrapping_add(size), Relaxed);
            return &own.0;
        }
        // A forked child begins anew, and its thread may find the first lane taken.
        if share.lane == 0 || self.entry.others.load(Relaxed) == 0 {
            share.lane = (1 + self.entry.others.fetch_add(1, Relaxed) % (LANES - 1)) as u32;
        }
        let shared = lanes.map_or(&self.totals.counts, |lanes| &lanes[share.lane as usize % LANES].0);
        counter_of(shared).fetch_add(size, Relaxed);
        shared
    }
}
