//! This process's totals in the channel, and the records that change its heap.

use crate::channel::{self, Thread};
use crate::shared::file::File;
use crate::shared::layout::{CHUNK_BYTES, Channel, Process, Refusal, class, kind, mode};
use crate::sys::{self, PerProcess};
use crate::{arch, sampler};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

/// The sampling interval doubles with each so many samples, up to 256 KiB.
const SAMPLES_PER_DOUBLING: u32 = 256;
const MOST_INTERVAL_BITS: u32 = 18;
/// With more full chunks waiting than this, it doubles again with each 16.
const EASY_BACKLOG: u32 = 192;

static FIRST_INTERVAL_BITS: AtomicU32 = AtomicU32::new(4);
static IS_CLOSED: AtomicBool = AtomicBool::new(false);
/// One more than this process's index in the channel.
// SAFETY: Zero is a valid integer.
static ENTRY: PerProcess<AtomicUsize> = unsafe { PerProcess::new() };

/// A runtime allocates megabytes before the program begins, and their lines are of little interest.
pub fn start_coarsely() {
    FIRST_INTERVAL_BITS.store(13, Relaxed);
}

/// Writes a [`kind::HEAP_NOTE`].
pub fn note(what: u64, detail: u64, text: &[u8]) {
    channel::with_thread(|thread| {
        let account = Account::get()?;
        let fill = |room: &mut [u8]| {
            room.copy_from_slice(text);
            text.len()
        };
        Some(account.write(thread, kind::HEAP_NOTE, &[what, detail], text.len(), fill))
    });
}

/// What a record is about.
#[derive(Clone, Copy)]
pub struct Change {
    /// One of [`class`].
    pub class: u64,
    pub address: usize,
    pub size: u64,
    pub weight: u64,
}

impl Change {
    pub fn of_mapping(start: usize, end: usize, touched: u64) -> Self {
        Self { class: class::MAPPING, address: start, size: (end - start) as u64, weight: touched }
    }
}

#[derive(Clone, Copy)]
pub struct Account {
    pub channel: &'static Channel,
    pub totals: &'static Process,
    index: usize,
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
        sampler::look_for_a_filter();
        !IS_CLOSED.load(Relaxed)
    }

    pub fn interval(self) -> u32 {
        let doublings = u32::from(self.totals.sampled.load(Relaxed)) / SAMPLES_PER_DOUBLING;
        let strain = self.channel.backlog.load(Relaxed).saturating_sub(EASY_BACKLOG) / 16;
        1 << ((FIRST_INTERVAL_BITS.load(Relaxed) + doublings).min(MOST_INTERVAL_BITS) + strain.min(12))
    }

    /// Without perf events, nothing else tells where the code of the first stacks lies.
    pub fn lay_out(self, thread: &mut Thread) {
        if self.channel.settings.mode.load(Relaxed) & mode::TELLS_ALL != 0 && !sampler::is_guest() {
            let read = |room: &mut [u8]| File::open(c"/proc/self/maps", false).map_or(0, |file| file.read(room));
            self.write(thread, kind::LAID_OUT, &[], CHUNK_BYTES / 2, read);
        }
    }

    /// Sends the stack of an allocation, before it is counted. False when that was dropped.
    #[inline(never)]
    pub fn send_stack(self, thread: &mut Thread, change: Change) -> bool {
        if !Self::may_call_the_system() {
            return false;
        }
        let sampled = self.totals.sampled.load(Relaxed);
        self.totals.sampled.store(sampled.saturating_add(1), Relaxed);
        if sampled == 0 {
            self.lay_out(thread);
        }
        let (words, interpreters) = (self.describe(change), &self.totals.interpreters);
        self.note_loss(sampler::send_allocation(self.channel, interpreters, words, arch::registers()))
    }

    /// Tells of a block or a mapping whose stack was sent. Send a release before its address can be used again.
    #[inline(never)]
    pub fn send(self, thread: &mut Thread, kind: u32, change: Change) -> bool {
        self.note_loss(self.write(thread, kind, &self.describe(change), 0, |_| 0))
    }

    /// Its time is on the same clock as that of a stack, whatever library fakes the program's.
    fn write(
        self,
        thread: &mut Thread,
        kind: u32,
        words: &[u64],
        room: usize,
        fill: impl FnOnce(&mut [u8]) -> usize,
    ) -> bool {
        thread.writer.write(self.channel, (kind, || sys::clock_ns(sys::CLOCK_MONOTONIC)), words, room, fill)
    }

    fn describe(self, Change { class, address, size, weight }: Change) -> [u64; 8] {
        let freed = self.totals.freed.load(Relaxed);
        let allocated = self.totals.allocated.load(Relaxed);
        let live = allocated.wrapping_sub(freed) as i64;
        let most = self.totals.most.swap(live, Relaxed);
        [self.index as u64, allocated, live as u64, most as u64, class, address as u64, size, weight]
    }

    /// Something was not counted, since a signal handler kept a thread from finishing in the library.
    pub fn note_interruption(self) {
        self.totals.was_interrupted.store(1, Relaxed);
    }

    fn note_loss(self, is_written: bool) -> bool {
        if !is_written {
            self.totals.lost.fetch_add(1, Relaxed);
        }
        is_written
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
