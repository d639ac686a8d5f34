//! The memory that the agent shares with scoville.
//!
//! Each thread appends records to a chunk of its own, so none ever waits, and one that is killed
//! in the middle of a record holds up nobody. All zeroes is the empty state.

use core::ffi::CStr;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicI64, AtomicU8, AtomicU16, AtomicU32, AtomicU64};

pub const CHUNK_BYTES: usize = 128 << 10;
pub const CHUNKS: usize = 2048;
pub const PROCESSES: usize = 4096;
/// Set in [`Chunk::used`] once its thread has moved on.
pub const FULL: u32 = 1 << 31;

/// Set in [`Chunk::lease`] while its thread is in the middle of a record.
pub const WRITING: u64 = 1;

/// Stands in the library's bytes where scoville writes the paths of the channel and of the library.
pub const PATH_MARK: [u8; 64] = *b"scoville writes the paths of its channel and its library here..\0";

pub const BRIEF_PROGRAMS: usize = 64;
pub const OPTION_BYTES: usize = 256;
pub const THREADS: usize = 4096;
/// How many walkers the channel holds at a time, how many one process can have, and the room for each.
pub const WALKERS: usize = 64;
pub const WALKERS_IN_A_PROCESS: usize = 4;
pub const WALKER_WORDS: usize = 63;

/// The signal that makes a thread take a sample of itself. It is glibc's `SIGSETXID`, which glibc lets no program
/// handle, block or wait for. glibc's own handler ignores any that glibc did not send.
pub const SIGNAL: i32 = 33;

/// A process gets no signal until it has run this long since its exec, or its fork. Until then it may be on its way to
/// an exec, and reset its signals by a call that no hook sees.
pub const QUIET_AFTER_EXEC_NS: u64 = 10_000_000;
pub const QUIET_AFTER_FORK_NS: u64 = 30_000_000;

/// It comes and goes with an `LD_PRELOAD` that names only the library. `library/environment.rs` says why.
pub const PADDING: &CStr = c"SCOVILLE_PADDING=";

/// The chunks' bytes follow it in the file, from [`DATA_OFFSET`] on.
#[repr(C)]
pub struct Channel {
    pub settings: Settings,
    /// Nobody reads any more.
    pub is_closed: AtomicU32,
    /// A program has waited for a walker, and none came. No other waits then.
    pub has_waited_in_vain: AtomicU32,
    pub lost_samples: AtomicU64,
    /// No entry at or past these indices has ever been used.
    pub chunks_reached: AtomicU32,
    pub processes_reached: AtomicU32,
    /// Full chunks that have not been read.
    pub backlog: AtomicU32,
    /// The [`super::file::Stat::digest`] of each program that is started without the library, or 0.
    pub brief_programs: [AtomicU64; BRIEF_PROGRAMS],
    pub lost_marks: AtomicU64,
    /// The number of the last lease. It begins at the time, so that none is mistaken for one of an earlier channel.
    pub leases: AtomicU64,
    pub processes: [Process; PROCESSES],
    /// Those of the first processes. One thread has the first lane to itself, and so needs no locked instruction.
    pub lanes: [[Lane; LANES]; PROCESSES_WITH_LANES],
    pub chunks: [Chunk; CHUNKS],
    /// By thread id, modulo its length.
    pub threads: [ThreadEntry; THREADS],
    /// By interpreter id, modulo its length.
    pub walkers: [WalkerEntry; WALKERS],
}

impl Channel {
    pub fn has_mode(&self, bit: u32) -> bool {
        self.settings.mode.load(Relaxed) & bit != 0
    }

    /// All that add up to the heap of the process at this index.
    pub fn counts_of(&self, index: usize) -> impl Iterator<Item = &Counts> {
        let lanes = self.lanes.get(index).into_iter().flatten().map(|lane| &lane.0);
        self.processes.get(index).map(|process| &process.counts).into_iter().chain(lanes)
    }

    /// The bytes that it has allocated, and those that are live.
    pub fn allocated_and_live(&self, index: usize) -> (u64, i64) {
        let sum = |of: fn(&Counts) -> &AtomicU64| {
            self.counts_of(index).map(|counts| of(counts).load(Relaxed)).fold(0, u64::wrapping_add)
        };
        let (allocated, freed) = (sum(|counts| &counts.allocated), sum(|counts| &counts.freed));
        (allocated, allocated.wrapping_sub(freed) as i64)
    }

    /// How many times the rate is halved, so that the backlog stays within its limit.
    pub fn strain(&self) -> u32 {
        const FIRST_CHUNKS: u32 = 256;
        const CHUNKS_FOR_EACH: u32 = 32;
        self.backlog.load(Relaxed).saturating_sub(FIRST_CHUNKS).div_ceil(CHUNKS_FOR_EACH).min(5)
    }
}

pub const DATA_OFFSET: usize = size_of::<Channel>().next_multiple_of(CHUNK_BYTES);
// Every program maps this much, and it counts against the limits on its address space and its locked memory.
const _: () = assert!(DATA_OFFSET <= 1 << 20);

/// scoville writes them before the program starts.
#[repr(C)]
pub struct Settings {
    /// The bits in [`mode`].
    pub mode: AtomicU32,
    pub period_ns: AtomicU64,
    /// The digests of scoville's own status, and the identities of its loader and of the library.
    pub credentials: AtomicU64,
    pub sandbox: AtomicU64,
    pub loader: [AtomicU64; 2],
    pub library: [AtomicU64; 2],
    /// The fields of a `HiddenOption` and then its `MAP_SUFFIX`, each with a zero after it. All zeroes is none.
    pub hidden_option: [AtomicU8; OPTION_BYTES],
}

pub mod mode {
    pub const HEAP: u32 = 1;
    /// Threads get ready to take samples of themselves.
    pub const SAMPLES: u32 = 2;
    /// The kernel raises a CPU timer's signal only on the way back to user code, so such a timer is harmless.
    pub const MAY_USE_TIMERS: u32 = 4;
    /// Every thread starts a timer by itself, and samples its time in the kernel.
    pub const TIMES_ALL: u32 = 8;
    /// Every thread samples its time in user code too.
    pub const SERVES_ALL: u32 = 16;
    /// There are no perf events, so each program tells of its start, its mappings and its forks.
    pub const TELLS_ALL: u32 = 32;
    /// A runtime's objects are counted even where that is costly.
    pub const OBJECTS: u32 = 64;
}

/// Those that may signal a thread: one of page faults, then one for each event that the user named.
pub const COUNTERS: usize = 5;

/// What one thread and scoville tell each other. Times are 0 until the thing happens.
#[repr(C)]
pub struct ThreadEntry {
    /// The process id above the thread id, while that thread may be sent [`SIGNAL`].
    pub owner: AtomicU64,
    pub thread_pointer: AtomicU64,
    pub ready_ns: AtomicU64,
    /// Since when its samples stand for its time in the kernel, and for its time in user code.
    pub timed_ns: AtomicU64,
    pub served_ns: AtomicU64,
    /// How many signals of its perf clock it has had.
    pub answers: AtomicU32,
    /// The same for each of its counters.
    pub counter_answers: [AtomicU32; COUNTERS],

    /// The rest is written by scoville. This is 1 while a perf clock may signal the thread.
    pub has_clock: AtomicU32,
    pub should_serve: AtomicU32,
    /// The descriptor that the signals of each counter carry, or 0.
    pub counter_fds: [AtomicU32; COUNTERS],
    /// One more than the id of each interpreter to walk.
    pub interpreters: [AtomicU32; WALKERS_IN_A_PROCESS],
    /// See [`super::stack::Plan`].
    pub guess: AtomicU32,
    pub has_other_stack: AtomicU32,
    pub left_out: [AtomicU64; 2],
}

#[repr(C)]
pub struct WalkerEntry {
    /// One more than its interpreter's id; 0 while it is being written.
    pub id: AtomicU64,
    /// The bytes of a `Walker`.
    pub words: [AtomicU64; WALKER_WORDS],
}

/// Why the library stays out of a program, or stops sampling in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// There is no such program, so the exec will fail.
    Missing,
    Unreadable,
    Static,
    /// It is 32-bit, or has another C library.
    Foreign,
    Sanitizer,
    Privileged,
    OtherUser,
    Sandboxed,
    TinySignalStack,
    /// It may have little memory, or few pending signals.
    Limited,
    /// It is started through a loader that is not scoville's, or with options for the loader.
    Loader,
    /// Another library stands in front of the call that starts it.
    Intercepted,
    /// It resets or blocks the library's signal, past glibc.
    RawSignals,
    /// It has often been run, and was over too soon to need the library.
    Brief,
}

impl Refusal {
    pub const ALL: [Self; 14] = [
        Self::Missing,
        Self::Unreadable,
        Self::Static,
        Self::Foreign,
        Self::Sanitizer,
        Self::Privileged,
        Self::OtherUser,
        Self::Sandboxed,
        Self::TinySignalStack,
        Self::Limited,
        Self::Loader,
        Self::Intercepted,
        Self::RawSignals,
        Self::Brief,
    ];
}

/// The heap of one program, from its fork or exec on. The totals leave out what [`class::EXACT`] records tell of.
#[repr(C, align(64))]
pub struct Process {
    /// 0 while the entry is free.
    pub pid: AtomicU64,
    /// For all its threads, if it has no lanes.
    pub counts: Counts,
    /// The bytes of blocks for which the table of sizes had no room.
    pub untracked: AtomicU64,
    pub lost: AtomicU32,
    /// How many stacks it has sent, as far as that changes the interval.
    pub sampled: AtomicU16,
    /// One more than the [`Refusal`] for which it has stopped counting.
    pub stopped: AtomicU8,
    /// 1 once a signal handler has kept a thread from finishing a count.
    pub was_interrupted: AtomicU8,
    /// Written by scoville, as in a [`ThreadEntry`].
    pub interpreters: [AtomicU32; WALKERS_IN_A_PROCESS],
}

pub const LANES: usize = 8;
pub const PROCESSES_WITH_LANES: usize = 96;

#[repr(C)]
pub struct Counts {
    pub allocated: AtomicU64,
    pub freed: AtomicU64,
    /// The most that its threads have seen live in the whole process, since the last record.
    pub most: AtomicI64,
}

/// Counts with a cache line of their own.
#[repr(C, align(64))]
pub struct Lane(pub Counts);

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
    /// Bytes: the name. These five and [`CALL`] are also the operations of `scoville_span_v1`, and never change.
    pub const BEGIN_PLAIN: u32 = 0;
    pub const BEGIN_WORK: u32 = 1;
    pub const BEGIN_WAIT: u32 = 2;
    /// The count. Bytes: the name.
    pub const COUNT: u32 = 3;
    pub const END: u32 = 4;
    /// Marks of this thread were dropped before this point.
    pub const MARKS_LOST: u32 = 5;
    /// One of [`super::heap_note`], and a detail. Bytes: a name.
    pub const HEAP_NOTE: u32 = 6;
    /// The length of a coroutine's call that ends now. Bytes: the name.
    pub const CALL: u32 = 7;
    /// A change, which is eight words: a process's entry; its `allocated`, its live bytes and its `most` before the
    /// change; a [`super::class`], an address, a size and a weight.
    pub const RELEASED: u32 = 9;
    /// A change, whose weight is how much of that part of a mapping is in memory.
    pub const TOUCHED: u32 = 10;
    /// Bytes: `/proc/self/maps`, before the first stack.
    pub const LAID_OUT: u32 = 11;
    /// A program has loaded the library. Its parent, and its name as two words.
    pub const STARTED: u32 = 12;
    /// Its parent.
    pub const FORKED: u32 = 13;
    /// A process, and its [`super::Refusal`].
    pub const REFUSED: u32 = 14;

    /// The records from here on begin with a thread. Each one's time is that of its sample, plus its place in it.
    /// An address. Bytes: the stack from there up.
    pub const STACK: u32 = 15;
    /// An interpreter. Bytes: raw frames, which go on from any before them.
    pub const FRAMES: u32 = 16;
    /// An interpreter, how its walk ended as two words, and whether it is collecting garbage.
    pub const WALKED: u32 = 17;
    /// An interpreter, a raw frame, its code's first line, native address and singleton flag, and the width and
    /// length of each of its six parts. Bytes: those parts.
    pub const CODE: u32 = 18;
    /// How many records came before it, its weight in user code and in the kernel, the error of its stack's copy,
    /// its counter, the thread's name as two words, the program counter, and each register in DWARF's order.
    /// One that a counter set off has no weight.
    pub const SAMPLE: u32 = 19;
    /// Time that goes with the thread's last sample, which was too slow to repeat yet.
    pub const RESTED: u32 = 20;
    /// It ends the records of an allocation: how many came before it, the error of its stack's copy, a change, the
    /// program counter, and [`super::REGISTERS`].
    pub const ALLOCATED: u32 = 21;
}

pub mod heap_note {
    /// The detail is whether the program has a `malloc` of its own.
    pub const ARRIVED: u64 = 0;
    /// The detail is whether the objects of the named language are counted.
    pub const OBJECTS: u64 = 1;
}

/// What a change of the heap is about.
pub mod class {
    /// A block that stands for itself.
    pub const EXACT: u64 = 0;
    /// A block that was picked by chance, and stands for its weight.
    pub const ESTIMATE: u64 = 1;
    /// Its weight is how much of it is in memory.
    pub const MAPPING: u64 = 2;
    /// A picked object whose end is never known.
    pub const TRANSIENT: u64 = 3;
}

/// The DWARF numbers of the stack pointer and of the registers that a call preserves.
#[cfg(not(target_arch = "aarch64"))]
pub const REGISTERS: [u16; 7] = [7, 3, 6, 12, 13, 14, 15];
#[cfg(target_arch = "aarch64")]
pub const REGISTERS: [u16; 13] = [31, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30];

pub const GENERAL_REGISTERS: usize = if cfg!(target_arch = "aarch64") { 32 } else { 16 };

/// How a walk ended, in a [`kind::WALKED`] record.
pub mod outcome {
    pub const WHOLE: u64 = 0;
    pub const CUT: u64 = 1;
    pub const MISMATCH: u64 = 2;
    /// With the address.
    pub const UNMAPPED: u64 = 3;
    /// With the error number.
    pub const REFUSED: u64 = 4;
}
