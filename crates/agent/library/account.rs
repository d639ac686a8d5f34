//! The totals of this process's heap, which lie in the channel.

use crate::shared::layout::{Channel, Process, Refusal};
use crate::sys::PerProcess;
use crate::{channel, sandbox};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicUsize};

static IS_CLOSED: AtomicBool = AtomicBool::new(false);
/// One more than this process's index in the channel.
// SAFETY: Zero is a valid integer.
static ENTRY: PerProcess<AtomicUsize> = unsafe { PerProcess::new() };

#[derive(Clone, Copy)]
pub struct Account {
    pub channel: &'static Channel,
    pub totals: &'static Process,
    pub index: usize,
}

impl Account {
    #[inline(always)]
    pub fn get() -> Option<Self> {
        if IS_CLOSED.load(Relaxed) {
            return None;
        }
        let (channel, entry) = (channel::get()?, ENTRY.get()?);
        if entry.load(Relaxed) == 0 {
            Self::open(channel, entry);
        }
        let index = entry.load(Relaxed).wrapping_sub(1);
        Some(Self { channel, totals: channel.processes.get(index)?, index })
    }

    #[cold]
    fn open(channel: &Channel, entry: &AtomicUsize) {
        let pids = channel.processes.iter().map(|process| &process.pid);
        let index = channel::own_pid().and_then(|pid| channel::claim(pids, pid, &channel.processes_reached));
        // If two threads race, the loser's entry stays empty and ends with the process.
        let _ = entry.compare_exchange(0, index.map_or(usize::MAX, |index| index + 1), Relaxed, Relaxed);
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
        ENTRY.if_used().inspect(|entry| entry.store(0, Relaxed));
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
    pub fn add(self, size: u64) {
        let allocated = self.totals.allocated.fetch_add(size, Relaxed).wrapping_add(size);
        let live = allocated.wrapping_sub(self.totals.freed.load(Relaxed)) as i64;
        if live > self.totals.most.load(Relaxed) {
            self.totals.most.fetch_max(live, Relaxed);
        }
    }

    #[inline(always)]
    pub fn subtract(self, size: u64) {
        self.totals.freed.fetch_add(size, Relaxed);
    }
}
