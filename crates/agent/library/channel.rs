//! Finds the shared memory, and appends a thread's records to it.

use crate::arch;
use crate::shared::file::{File, MAP_SHARED, PROT_READ_WRITE};
use crate::shared::layout::{CHUNK_BYTES, CHUNKS, Channel, DATA_OFFSET, FULL, PATH_MARK, WRITING};
use crate::shared::syscall::syscall;
use crate::shared::{limit, number};
use crate::sys::{self, PerProcess};
use core::ffi::CStr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize, compiler_fence};

/// Bounds the memory that a program fills when scoville is slow or gone.
const LARGEST_BACKLOG: u32 = 512;

const MADV_DONTDUMP: usize = 16;
const MREMAP_MAYMOVE: usize = 1;

/// Each of these many mappings of the channel holds twice the chunks of the one before.
const LEVELS: usize = CHUNKS.ilog2() as usize + 1;

/// The paths of the channel and of the library itself.
static PATHS: [u8; PATH_MARK.len()] = PATH_MARK;
static MAPPINGS: [AtomicUsize; LEVELS] = [const { AtomicUsize::new(0) }; _];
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
    let file = File::open(paths().next()?, true)?;
    let start = file.map(DATA_OFFSET, PROT_READ_WRITE, MAP_SHARED)?;
    // SAFETY: `madvise` touches only the new mapping.
    let _ = unsafe { syscall(number::MADVISE, [start, DATA_OFFSET, MADV_DONTDUMP]) };
    // scoville made the file large enough, and sealed its size.
    CHANNEL.store(start as *mut Channel, Release);
    Some(())
}

/// Connects to the channel of a later recording. It takes the addresses of the last, which a slow thread may yet use.
#[cfg(heap)]
pub fn replace(path: &CStr) -> Option<&'static Channel> {
    const MREMAP_FIXED: usize = 2;
    let new = File::open(path, true)?.map(DATA_OFFSET, PROT_READ_WRITE, MAP_SHARED)?;
    // SAFETY: `madvise` touches only the new mapping.
    let _ = unsafe { syscall(number::MADVISE, [new, DATA_OFFSET, MADV_DONTDUMP]) };
    WAS_SOUGHT.store(true, Relaxed);
    let Err(old) = CHANNEL.compare_exchange(core::ptr::null_mut(), new as *mut Channel, SeqCst, SeqCst) else {
        return get();
    };
    let levels = MAPPINGS.iter().enumerate().map(|(level, start)| (start.load(Acquire), CHUNK_BYTES << level));
    let mut places = levels.filter(|&(start, _)| start != 0).chain([(old as usize, 0)]);
    // SAFETY: Each is a mapping of a channel, and becomes one of the same length. Nothing else has seen `new`.
    unsafe {
        let flags = MREMAP_MAYMOVE | MREMAP_FIXED;
        let is_moved =
            places.all(|(start, data)| syscall(number::MREMAP, [new, 0, DATA_OFFSET + data, flags, start]).is_ok());
        sys::unmap(new, DATA_OFFSET);
        get().filter(|_| is_moved)
    }
}

fn paths() -> impl Iterator<Item = &'static CStr> {
    // Its bytes are not those that the compiler saw.
    let paths: &'static [u8] = core::hint::black_box(&PATHS);
    paths.split_inclusive(|&byte| byte == 0).filter_map(|path| CStr::from_bytes_with_nul(path).ok())
}

pub fn library_path() -> &'static CStr {
    paths().nth(1).unwrap_or_default()
}

/// The address of a chunk's bytes. They are mapped only as far as they are needed, since a program may have a limit
/// on its address space, or lock all of it.
fn map_chunk(channel: &Channel, index: usize) -> Option<usize> {
    const SMALLEST_LEVEL: usize = 2;
    let level = ((index + 1).next_power_of_two().ilog2() as usize).max(SMALLEST_LEVEL);
    let mapped = MAPPINGS.get(level..)?.iter().map(|start| start.load(Acquire)).find(|&start| start != 0);
    let start = match mapped {
        Some(start) => start,
        None if !limit::can_spare(CHUNK_BYTES << level) => return None,
        None => {
            let arguments = [&raw const *channel as usize, 0, DATA_OFFSET + (CHUNK_BYTES << level), MREMAP_MAYMOVE];
            // SAFETY: With an old size of 0, `mremap` makes a second mapping of the same file, and needs no descriptor.
            let start = unsafe { syscall(number::MREMAP, arguments) }.ok()?;
            MAPPINGS[level].store(start, Release);
            start
        }
    };
    Some(start + DATA_OFFSET + index * CHUNK_BYTES)
}

/// Takes the first free entry of a table for `owner`.
pub fn claim<'a>(entries: impl Iterator<Item = &'a AtomicU64>, owner: u64, reached: &AtomicU32) -> Option<usize> {
    let take =
        |entry: &AtomicU64| entry.load(Relaxed) == 0 && entry.compare_exchange(0, owner, Acquire, Relaxed).is_ok();
    let index = entries.into_iter().position(take)?;
    reached.fetch_max(index as u32 + 1, Release);
    Some(index)
}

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

pub struct Thread {
    pub writer: Writer,
    #[cfg(heap)]
    pub picker: crate::heap::Picker,
    pub has_lost_marks: bool,
}

#[repr(C)]
struct Storage {
    /// The stack pointer with which the thread entered the library, or 0 outside it.
    entered_at: AtomicUsize,
    was_reentered: AtomicBool,
    thread: Thread,
}

/// The sampler has the rest of a thread's bytes.
pub const STORAGE_BYTES: usize = 96;
const _: () = assert!(size_of::<Storage>() <= STORAGE_BYTES);

/// Runs `work`, unless this thread is inside the library already, through an allocator or a signal.
#[inline(always)]
pub fn with_thread<T>(work: impl FnOnce(&mut Thread) -> T) -> Option<T> {
    let storage = arch::thread_storage().1 as *mut Storage;
    // SAFETY: The storage is this thread's, zeroes are valid for it, and `entered_at` keeps the borrow unique.
    unsafe {
        let (entered_at, here) = ((*storage).entered_at.load(Relaxed), arch::stack_pointer());
        if entered_at != 0 && (here <= entered_at || !was_jumped_out_of()) {
            (*storage).was_reentered.store(true, Relaxed);
            return None;
        }
        (*storage).entered_at.store(here, Relaxed);
        compiler_fence(SeqCst);
        let result = work(&mut (*storage).thread);
        compiler_fence(SeqCst);
        (*storage).entered_at.store(0, Relaxed);
        Some(result)
    }
}

/// For a call from above the one that is under way: that one was left by a `longjmp`, unless a handler's stack is in use.
#[cold]
fn was_jumped_out_of() -> bool {
    #[cfg(heap)]
    return crate::heap::notice_a_jump();
    #[cfg(not(heap))]
    false
}

/// Whether `work` calls back into this library. What it does there is not counted.
#[cfg(heap)]
pub fn comes_back(work: impl FnOnce()) -> bool {
    // SAFETY: As in `with_thread`; only the atomic is borrowed.
    let flag = unsafe { &(*(arch::thread_storage().1 as *const Storage)).was_reentered };
    flag.store(false, Relaxed);
    with_thread(|_| work());
    flag.load(Relaxed)
}

impl Thread {
    #[inline(always)]
    pub fn write(
        &mut self,
        channel: &Channel,
        kind: u32,
        words: &[u64],
        room: usize,
        fill: impl FnOnce(&mut [u8]) -> usize,
    ) -> bool {
        self.writer.write(channel, (kind, sys::now_ns), words, room, fill)
    }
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

/// Remembered, so that a child of `vfork`, which shares this memory, counts as its parent.
pub fn own_pid() -> Option<u64> {
    let pid = PID.get()?;
    if pid.load(Relaxed) == 0 {
        pid.store(sys::pid(), Relaxed);
    }
    Some(pid.load(Relaxed))
}

/// False in a child of `vfork`, which must change nothing in the memory that it has borrowed.
pub fn is_own_process() -> bool {
    own_pid() == Some(sys::pid())
}
