//! Finds the shared memory, and appends a thread's records to it.

use crate::arch;
use crate::layout::{CHUNK_BYTES, Channel, FULL, PATH_MARK, WRITING};
use crate::sys::{self, File, PerProcess};
use core::ffi::CStr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, compiler_fence};

/// Bounds the memory that a program fills when scoville is slow or gone.
const LARGEST_BACKLOG: u32 = 512;

static PATH: [u8; PATH_MARK.len()] = PATH_MARK;
static CHANNEL: AtomicPtr<Channel> = AtomicPtr::new(core::ptr::null_mut());
static WAS_SOUGHT: AtomicBool = AtomicBool::new(false);
// SAFETY: Zero is a valid integer.
static PID: PerProcess<AtomicU64> = unsafe { PerProcess::new() };

/// The channel, while scoville reads it.
#[inline]
pub fn get() -> Option<&'static Channel> {
    // SAFETY: The pointer is null, or to a channel that is never unmapped.
    let mapped = || unsafe { CHANNEL.load(Acquire).as_ref() };
    mapped().or_else(|| connect().and_then(|()| mapped())).filter(|channel| channel.is_closed.load(Relaxed) == 0)
}

#[cold]
fn connect() -> Option<()> {
    if WAS_SOUGHT.load(Relaxed) || WAS_SOUGHT.swap(true, Relaxed) {
        return None;
    }
    // SAFETY: The static is readable. Its bytes are not those that the compiler saw.
    let path = unsafe { core::ptr::read_volatile(&PATH) };
    let file = File::open(CStr::from_bytes_until_nul(&path).ok()?, true)?;
    let channel = file.map_and_hold(size_of::<Channel>())? as *mut Channel;
    // SAFETY: scoville made the file that large and sealed its size.
    unsafe { &*channel }.arrivals.fetch_add(1, Relaxed);
    CHANNEL.store(channel, Release);
    Some(())
}

/// Takes the first free entry of a table for `owner`.
pub fn claim<'a>(entries: impl Iterator<Item = &'a AtomicU64>, owner: u64, reached: &AtomicU32) -> Option<usize> {
    let take =
        |entry: &AtomicU64| entry.load(Relaxed) == 0 && entry.compare_exchange(0, owner, Acquire, Relaxed).is_ok();
    let index = entries.into_iter().position(take)?;
    reached.fetch_max(index as u32 + 1, Release);
    Some(index)
}

pub struct Thread {
    /// 0 while it has no chunk.
    lease: u64,
    /// The process that took the lease.
    pid: u64,
    chunk: usize,
    used: usize,
    pub random: u64,
    pub has_lost_marks: bool,
}

#[repr(C)]
struct Storage {
    is_busy: AtomicBool,
    was_reentered: AtomicBool,
    thread: Thread,
}

const _: () = assert!(size_of::<Storage>() <= arch::THREAD_BYTES);

/// Runs `work`, unless this thread is inside the library already, through an allocator or a signal.
#[inline(always)]
pub fn with_thread<T>(work: impl FnOnce(&mut Thread) -> T) -> Option<T> {
    let storage = arch::thread_storage().1 as *mut Storage;
    // SAFETY: The storage is this thread's, zeroes are valid for it, and `is_busy` keeps the borrow unique.
    unsafe {
        if (*storage).is_busy.load(Relaxed) {
            (*storage).was_reentered.store(true, Relaxed);
            return None;
        }
        (*storage).is_busy.store(true, Relaxed);
        compiler_fence(SeqCst);
        let result = work(&mut (*storage).thread);
        compiler_fence(SeqCst);
        (*storage).is_busy.store(false, Relaxed);
        Some(result)
    }
}

/// Whether `work` calls back into this library. What it does there is not counted.
pub fn comes_back(work: impl FnOnce()) -> bool {
    // SAFETY: As in `with_thread`; only the atomic is borrowed.
    let flag = unsafe { &(*(arch::thread_storage().1 as *const Storage)).was_reentered };
    flag.store(false, Relaxed);
    with_thread(|_| work());
    flag.load(Relaxed)
}

impl Thread {
    /// Appends a record. `fill` gets `room` bytes and says how many it used. False when it was dropped.
    #[inline(always)]
    pub fn write(
        &mut self,
        channel: &Channel,
        kind: u32,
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
            let start = channel.data[self.chunk].as_ptr().cast::<u64>().cast_mut().add(self.used / 8);
            start.add(2).copy_from_nonoverlapping(words.as_ptr(), words.len());
            let length = head + fill(core::slice::from_raw_parts_mut(start.cast::<u8>().add(head), room)).min(room);
            start.cast::<[u64; 2]>().write([u64::from(kind) | (length as u64) << 32, sys::now_ns()]);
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
            && PID.if_used().is_some_and(|pid| pid.load(Relaxed) == self.pid)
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
        let owner = self.pid << 32 | sys::tid();
        self.chunk = claim(channel.chunks.iter().map(|chunk| &chunk.owner), owner, &channel.chunks_reached)?;
        (self.lease, self.used) = ((channel.leases.fetch_add(1, Relaxed) + 1) << 1, 0);
        channel.chunks[self.chunk].lease.store(self.lease | WRITING, Release);
        Some(())
    }
}

/// Remembered, so that a child of `vfork`, which shares this memory, counts as its parent.
pub fn own_pid() -> Option<u64> {
    let pid = PID.get()?;
    if pid.load(Relaxed) == 0 {
        pid.store(sys::pid(), Relaxed);
    }
    Some(pid.load(Relaxed))
}
