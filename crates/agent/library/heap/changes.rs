//! The records that change this process's heap.

use crate::account::Account;
use crate::shared::file::File;
use crate::shared::layout::{CHUNK_BYTES, class, heap_note, kind, mode};
use crate::thread::{Thread, with_thread};
use crate::{arch, sampler, sys};
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

/// The sampling interval doubles with each so many samples, up to 256 KiB.
const SAMPLES_PER_DOUBLING: u32 = 256;
const MOST_INTERVAL_BITS: u32 = 18;
/// With more full chunks waiting than this, it doubles again with each 16.
const EASY_BACKLOG: u32 = 192;

static FIRST_INTERVAL_BITS: AtomicU32 = AtomicU32::new(4);

/// A runtime allocates megabytes before the program begins, and their lines are of little interest.
pub fn start_coarsely() {
    FIRST_INTERVAL_BITS.store(13, Relaxed);
}

/// Writes a [`kind::HEAP_NOTE`].
pub fn note(what: u64, detail: u64, text: &[u8]) {
    with_thread(|thread| {
        let account = Account::get()?;
        let fill = |room: &mut [u8]| {
            room.copy_from_slice(text);
            text.len()
        };
        Some(account.write(thread, kind::HEAP_NOTE, &[what, detail], text.len(), fill))
    });
}

pub fn note_objects(language: &str, are_counted: bool) {
    note(heap_note::OBJECTS, are_counted.into(), language.as_bytes());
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

impl Account {
    pub fn interval(self) -> u32 {
        let doublings = u32::from(self.totals.sampled.load(Relaxed)) / SAMPLES_PER_DOUBLING;
        let strain = self.channel.backlog.load(Relaxed).saturating_sub(EASY_BACKLOG) / 16;
        1 << ((FIRST_INTERVAL_BITS.load(Relaxed) + doublings).min(MOST_INTERVAL_BITS) + strain.min(12))
    }

    /// Without perf events, nothing else tells where the code of the first stacks lies.
    pub fn lay_out(self, thread: &mut Thread) {
        if self.channel.has_mode(mode::TELLS_ALL) && !sampler::is_guest() {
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
        self.note_loss(sampler::send_allocation(self.channel, &mut thread.memo, interpreters, words, arch::registers()))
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
        let (allocated, live) = self.channel.allocated_and_live(self.index);
        let most =
            self.channel.counts_of(self.index).map(|counts| counts.most.swap(live, Relaxed)).fold(live, i64::max);
        [self.index as u64, allocated, live as u64, most as u64, class, address as u64, size, weight]
    }

    fn note_loss(self, is_written: bool) -> bool {
        if !is_written {
            self.totals.lost.fetch_add(1, Relaxed);
        }
        is_written
    }
}
