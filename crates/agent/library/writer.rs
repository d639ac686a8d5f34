//! Appends records to the channel.

use crate::channel::{claim, map_chunk, own_pid, remembered_pid};
use crate::shared::layout::{CHUNK_BYTES, Channel, FULL, WRITING};
use crate::sys;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// Bounds the memory that a program fills when scoville is slow or gone.
const LARGEST_BACKLOG: u32 = 512;

/// Appends records to one chunk after another. All zeroes is a writer that has none yet.
pub struct Writer {
    /// 0 while it has no chunk.
    lease: u64,
    /// The process that took the lease.
    pid: u64,
    chunk: usize,
    start: usize,
    used: usize,
    /// Whether its chunks outlive the thread that claims them.
    pub is_shared: bool,
}

impl Writer {
    /// The bytes that a record with so many words can hold in the present chunk.
    pub fn room(&self, words: usize) -> usize {
        CHUNK_BYTES.saturating_sub(self.used + 16 + 8 * words)
    }

    /// Appends a record. `fill` gets `room` bytes and says how many it used. False when it was dropped.
    #[inline(always)]
    pub fn write(
        &mut self,
        channel: &Channel,
        (kind, time_ns): (u32, impl FnOnce() -> u64),
        words: &[u64],
        room: usize,
        fill: impl FnOnce(&mut [u8]) -> usize,
    ) -> bool {
        let head = 16 + size_of_val(words);
        let room = room.min(CHUNK_BYTES - head);
        let is_locked = self.lock_chunk(channel);
        if !(is_locked && self.used + head + room <= CHUNK_BYTES) && self.next_chunk(channel, is_locked).is_none() {
            return false;
        }
        // SAFETY: The record fits the rest of the chunk. While the lease says `WRITING`, the chunk is given to
        // no other thread, and scoville reads only what lies before `used`.
        let length = unsafe {
            let start = (self.start + self.used) as *mut u64;
            start.add(2).copy_from_nonoverlapping(words.as_ptr(), words.len());
            let length = head + fill(core::slice::from_raw_parts_mut(start.cast::<u8>().add(head), room)).min(room);
            start.cast::<[u64; 2]>().write([u64::from(kind) | (length as u64) << 32, time_ns()]);
            length
        };
        self.used += length.next_multiple_of(8);
        channel.chunks[self.chunk].used.store(self.used as u32, Release);
        channel.chunks[self.chunk].lease.store(self.lease, Release);
        true
    }

    /// Fails if scoville has taken the chunk back. A forked child has a copy of this state, and no right to it.
    #[inline(always)]
    fn lock_chunk(&self, channel: &Channel) -> bool {
        self.lease != 0
            && remembered_pid() == Some(self.pid)
            && channel.chunks[self.chunk]
                .lease
                .compare_exchange(self.lease, self.lease | WRITING, Acquire, Relaxed)
                .is_ok()
    }

    /// Gives up the chunk if it is locked, and claims and locks another.
    #[cold]
    fn next_chunk(&mut self, channel: &Channel, is_locked: bool) -> Option<()> {
        if is_locked {
            let chunk = &channel.chunks[self.chunk];
            chunk.lease.store(0, Relaxed);
            channel.backlog.fetch_add(1, Relaxed);
            chunk.used.store(self.used as u32 | FULL, Release);
        }
        self.lease = 0;
        if channel.backlog.load(Relaxed) >= LARGEST_BACKLOG {
            return None;
        }
        self.pid = own_pid()?;
        let owner = self.pid << 32 | if self.is_shared { self.pid } else { sys::tid() };
        self.chunk = claim(channel.chunks.iter().map(|chunk| &chunk.owner), owner, &channel.chunks_reached)?;
        let Some(start) = map_chunk(channel, self.chunk) else {
            channel.chunks[self.chunk].owner.store(0, Release);
            return None;
        };
        self.start = start;
        (self.lease, self.used) = ((channel.leases.fetch_add(1, Relaxed) + 1) << 1, 0);
        channel.chunks[self.chunk].lease.store(self.lease | WRITING, Release);
        Some(())
    }
}
