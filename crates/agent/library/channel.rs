//! Finds the memory that is shared with scoville.

use crate::shared::file::{File, MAP_SHARED, PROT_READ_WRITE};
use crate::shared::layout::{CHUNK_BYTES, CHUNKS, Channel, DATA_OFFSET, PATH_MARK};
use crate::shared::syscall::syscall;
use crate::shared::{limit, number};
use crate::sys::{self, PerProcess};
use core::ffi::CStr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize};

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
    use core::sync::atomic::Ordering::SeqCst;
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
pub fn map_chunk(channel: &Channel, index: usize) -> Option<usize> {
    const SMALLEST_LEVEL: usize = 2;
    let level = ((index + 1).next_power_of_two().ilog2() as usize).max(SMALLEST_LEVEL);
    let mapped = MAPPINGS.get(level..)?.iter().map(|start| start.load(Acquire)).find(|&start| start != 0);
    let start = match mapped {
        Some(start) => start,
        // The smaller mappings stay, and together they are about as large as this one.
        None if !limit::can_spare((2 * CHUNK_BYTES) << level) => return None,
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

/// Remembered, so that a child of `vfork`, which shares this memory, counts as its parent.
pub fn own_pid() -> Option<u64> {
    let pid = PID.get()?;
    if pid.load(Relaxed) == 0 {
        pid.store(sys::pid(), Relaxed);
    }
    Some(pid.load(Relaxed))
}

/// The same, if this process has asked for it before.
#[inline(always)]
pub fn remembered_pid() -> Option<u64> {
    PID.if_used().map(|pid| pid.load(Relaxed))
}

/// False in a child of `vfork`, which must change nothing in the memory that it has borrowed.
pub fn is_own_process() -> bool {
    own_pid() == Some(sys::pid())
}
