//! The memory that the agent shares with scoville. Both are compiled from this file.
//!
//! Each thread appends records to a chunk of its own, so none ever waits, and one that is killed
//! in the middle of a record holds up nobody. All zeroes is the empty state.

use core::sync::atomic::{AtomicU32, AtomicU64};

pub const CHUNK_BYTES: usize = 128 << 10;
pub const CHUNKS: usize = 2048;
pub const PROCESSES: usize = 4096;
/// Set in [`Chunk::used`] once its thread has moved on.
pub const FULL: u32 = 1 << 31;

/// Set in [`Chunk::lease`] while its thread is in the middle of a record.
pub const WRITING: u64 = 1;

/// Stands in the library's bytes where scoville writes the path of the channel.
pub const PATH_MARK: [u8; 48] = *b"scoville writes the path of its channel here...\0";

#[repr(C)]
pub struct Channel {
    pub wants_heap: AtomicU32,
    /// Nobody reads any more.
    pub is_closed: AtomicU32,
    /// How many programs have loaded the library.
    pub arrivals: AtomicU32,
    /// No entry at or past these indices has ever been used.
    pub chunks_reached: AtomicU32,
    pub processes_reached: AtomicU32,
    /// Full chunks that have not been read.
    pub backlog: AtomicU32,
    pub lost_marks: AtomicU64,
    /// How many leases have been given out.
    pub leases: AtomicU64,
    pub processes: [Process; PROCESSES],
    pub chunks: [Chunk; CHUNKS],
    pub data: [[AtomicU64; CHUNK_BYTES / 8]; CHUNKS],
}

/// The exact heap totals of one program, from its fork or exec on.
#[repr(C, align(64))]
pub struct Process {
    /// 0 while the entry is free.
    pub pid: AtomicU64,
    pub allocated: AtomicU64,
    pub live: AtomicU64,
    pub peak: AtomicU64,
    pub sampled: AtomicU64,
    pub lost: AtomicU64,
}

#[repr(C, align(64))]
pub struct Chunk {
    /// The process id above the thread id; 0 while the chunk is free.
    pub owner: AtomicU64,
    /// The right to write here: an even number that no other claim ever has, plus [`WRITING`] during a record.
    /// Ids alone cannot grant it, since a thread may seem to be gone and write again, as after `vfork`.
    pub lease: AtomicU64,
    /// The bytes of whole records.
    pub used: AtomicU32,
}

/// A record is a word with its kind below its length in bytes, the time, the words listed here, and
/// any bytes. The next one starts at a multiple of 8.
pub mod kind {
    /// Bytes: the name. These five are also the operations of `scoville_span_v1`, and never change.
    pub const BEGIN_PLAIN: u32 = 0;
    pub const BEGIN_WORK: u32 = 1;
    pub const BEGIN_WAIT: u32 = 2;
    /// The count. Bytes: the name.
    pub const COUNT: u32 = 3;
    pub const END: u32 = 4;
    /// Marks of this thread were dropped before this point.
    pub const MARKS_LOST: u32 = 5;
    /// Whether the program has a `malloc` of its own.
    pub const ARRIVED: u32 = 6;
    /// Process, its peak so far, address, size, weight, pc, [`super::REGISTERS`]. Bytes: the stack.
    pub const ALLOCATED: u32 = 7;
    pub const MAPPED: u32 = 8;
    /// Process, its peak so far, address, size.
    pub const FREED: u32 = 9;
    pub const UNMAPPED: u32 = 10;
    /// Bytes: `/proc/self/maps`, before the first stack.
    pub const LAID_OUT: u32 = 11;
}

/// The DWARF numbers of the stack pointer and of the registers that a call preserves.
#[cfg(not(target_arch = "aarch64"))]
pub const REGISTERS: [u16; 7] = [7, 3, 6, 12, 13, 14, 15];
#[cfg(target_arch = "aarch64")]
pub const REGISTERS: [u16; 13] = [31, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30];
