//! Counts every allocation, and sends the stacks of some.

mod malloc;
mod mapping;
mod sizes;

use crate::arch;
use crate::channel::{self, Thread};
use crate::shared::file::File;
use crate::shared::layout::{CHUNK_BYTES, Channel, Process, REGISTERS, kind, mode};
use crate::sys::{self, OwnMemory, PerProcess};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use scoville_vm::{Gather, Span};

/// The sampling interval starts at 16 bytes and doubles with each so many samples, up to 256 KiB.
const SAMPLES_PER_DOUBLING: u64 = 256;
const INTERVAL_BITS: core::ops::RangeInclusive<u64> = 4..=18;
/// With more full chunks waiting than this, it doubles again with each 16.
const EASY_BACKLOG: u32 = 192;
/// Half a chunk, so that a chunk is at least half used when it is left.
const LARGEST_STACK: usize = CHUNK_BYTES / 2;

/// One more than this process's index in the channel.
// SAFETY: Zero is a valid integer.
static ENTRY: PerProcess<AtomicUsize> = unsafe { PerProcess::new() };

/// Calls the function of this name that the program would have reached without us.
#[macro_export]
macro_rules! next {
    ($name:literal($($argument:ident: $kind:ty),*) -> $result:ty, $otherwise:expr) => {{
        static NEXT: $crate::next::Next = $crate::next::Next::new($name);
        $crate::call_next!(NEXT, ($($argument: $kind),*) -> $result, $otherwise)
    }};
}

fn is_wanted(channel: &Channel) -> bool {
    channel.settings.mode.load(Relaxed) & mode::HEAP != 0
}

/// Tells scoville that this program is counted.
pub fn announce() {
    let has_own_malloc = channel::get().is_some_and(is_wanted) && !malloc::is_in_use();
    channel::with_thread(|thread| {
        let account = Account::get()?;
        Some(thread.write(account.channel, kind::HEAP_ARRIVED, &[has_own_malloc.into()], 0, |_| 0))
    });
}

/// Copies the stack from `sp` up. The kernel does it, since nothing says where a coroutine's stack ends.
fn copy_stack(sp: u64, buffer: &mut [u8]) -> usize {
    let tid = sys::tid();
    // glibc puts a thread's control block just above its stack.
    let top = if tid == sys::pid() { sys::__libc_stack_end + 16 } else { arch::thread_storage().0 };
    OwnMemory(tid)
        .gather(&[Span { address: sp, length: (top as u64).wrapping_sub(sp).min(buffer.len() as u64) }], buffer)
        .unwrap_or(0)
}

#[derive(Clone, Copy)]
pub struct Account {
    channel: &'static Channel,
    totals: &'static Process,
    index: usize,
}

impl Account {
    #[inline(always)]
    pub fn get() -> Option<Self> {
        let channel = channel::get().filter(|channel| is_wanted(channel))?;
        let entry = ENTRY.get()?;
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

    /// Picks a block with a chance of its size over the interval. Returns the bytes that it then stands for.
    #[inline(always)]
    pub fn pick(self, thread: &mut Thread, size: u64) -> Option<u64> {
        let doublings = self.totals.sampled.load(Relaxed) / SAMPLES_PER_DOUBLING;
        let strain = self.channel.backlog.load(Relaxed).saturating_sub(EASY_BACKLOG) / 16;
        let bits = (INTERVAL_BITS.start() + doublings).min(*INTERVAL_BITS.end()) + u64::from(strain.min(20));
        if thread.random == 0 {
            thread.random = sys::now_ns();
        }
        // Knuth's linear congruential generator, whose top bits are good.
        thread.random = thread.random.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (thread.random >> (64 - bits) < size).then(|| size.max(1 << bits))
    }

    /// Sends the stack of an allocation, before it is counted. False when that was dropped.
    #[inline(never)]
    pub fn send_stack(self, thread: &mut Thread, kind: u32, address: usize, size: u64, weight: u64) -> bool {
        let registers = arch::registers();
        let mut words = [0; 6 + REGISTERS.len()];
        words[..4].copy_from_slice(&self.describe(address, size));
        words[4] = weight;
        words[5..].copy_from_slice(&registers);
        if self.totals.sampled.fetch_add(1, Relaxed) == 0 {
            let read = |room: &mut [u8]| File::open(c"/proc/self/maps", false).map_or(0, |file| file.read(room));
            thread.write(self.channel, kind::LAID_OUT, &[], LARGEST_STACK, read);
        }
        let copy = |room: &mut [u8]| copy_stack(registers[1], room);
        self.note_loss(thread.write(self.channel, kind, &words, LARGEST_STACK, copy))
    }

    /// Tells of the end of a block whose stack was sent, before its address can be used again.
    #[inline(never)]
    pub fn send_release(self, thread: &mut Thread, kind: u32, address: usize, size: u64) {
        self.note_loss(thread.write(self.channel, kind, &self.describe(address, size), 0, |_| 0));
    }

    fn describe(self, address: usize, size: u64) -> [u64; 4] {
        [self.index as u64, self.totals.peak.load(Relaxed), address as u64, size]
    }

    fn note_loss(self, is_written: bool) -> bool {
        if !is_written {
            self.totals.lost.fetch_add(1, Relaxed);
        }
        is_written
    }

    #[inline(always)]
    pub fn add(self, size: u64) {
        self.totals.allocated.fetch_add(size, Relaxed);
        self.hold(size);
    }

    #[inline(always)]
    pub fn hold(self, size: u64) {
        let live = self.totals.live.fetch_add(size, Relaxed).wrapping_add(size);
        if live > self.totals.peak.load(Relaxed) {
            self.totals.peak.fetch_max(live, Relaxed);
        }
    }

    #[inline(always)]
    pub fn subtract(self, size: u64) {
        self.totals.live.fetch_sub(size, Relaxed);
    }
}
