//! The totals of this process's heap, which lie in the channel.

use crate::shared::layout::{Channel, Lane, Process, Refusal};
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
}

#[derive(Clone, Copy)]
pub struct Account {
    pub channel: &'static Channel,
    pub totals: &'static Process,
    pub index: usize,
    has_own_lane: bool,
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
        let has_own_lane = entry.lane_owner.load(Relaxed) == arch::thread_storage().0;
        Some(Self { channel, totals: channel.processes.get(index)?, index, has_own_lane })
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

    /// Counts a block that no exact record tells of. Call it inside [`crate::thread::with_thread`].
    #[inline(always)]
    pub fn add(self, size: u64) {
        let lane = self.increase(|lane| &lane.allocated, size);
        let (_, live) = self.totals.allocated_and_live();
        if live <= lane.most.load(Relaxed) {
            return;
        }
        if self.has_own_lane {
            lane.most.store(live, Relaxed);
        } else {
            lane.most.fetch_max(live, Relaxed);
        }
    }

    #[inline(always)]
    pub fn subtract(self, size: u64) {
        self.increase(|lane| &lane.freed, size);
    }

    /// A locked instruction costs more than all the rest of a hook.
    #[inline(always)]
    fn increase(self, counter_of: impl Fn(&Lane) -> &AtomicU64, size: u64) -> &'static Lane {
        let [own, shared] = &self.totals.lanes;
        if self.has_own_lane {
            counter_of(own).store(counter_of(own).load(Relaxed).wrapping_add(size), Relaxed);
            return own;
        }
        counter_of(shared).fetch_add(size, Relaxed);
        shared
    }
}
