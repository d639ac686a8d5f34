//! Empties the channel, and frees the entries of threads and processes that have ended.

use crate::message::{self, Messages};
use crate::sample::Assembler;
use crate::shared::layout::{CHUNK_BYTES, CHUNKS, Channel, FULL, PROCESSES, Refusal, WRITING};
use scoville_events::{Event, EventKind, HeapEvent, HeapTotals, SmallBlocks};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// How many entries of each table are checked for a dead owner in one reading.
const CHECKS: usize = 128;

fn is_gone(pid: u32, tid: u32) -> bool {
    // SAFETY: The call takes no pointers, and signal 0 only asks whether the thread exists.
    let result = unsafe { libc::syscall(libc::SYS_tgkill, pid, tid, 0) };
    result == -1 && std::io::Error::last_os_error().raw_os_error() != Some(libc::EPERM)
}

/// False for a chunk whose record is half written. Its thread may not be gone after all, so it is never used again.
fn revoke(lease: &AtomicU64) -> bool {
    let held = lease.load(Relaxed);
    held != 0 && held & WRITING == 0 && lease.compare_exchange(held, 0, Acquire, Relaxed).is_ok()
}

fn totals_of(channel: &Channel, index: usize) -> HeapTotals {
    let (process, (allocated, live)) = (&channel.processes[index], channel.allocated_and_live(index));
    let most = channel.counts_of(index).map(|counts| counts.most.load(Relaxed)).fold(live, i64::max);
    let small = SmallBlocks { allocated, live, most };
    let stopped_by =
        process.stopped.load(Relaxed).checked_sub(1).map(|refusal| match refusal == Refusal::Limited as u8 {
            true => "locked all its future memory, with a low `ulimit -l`",
            false => "entered a sandbox",
        });
    let (untracked, lost) = (process.untracked.load(Relaxed), process.lost.load(Relaxed).into());
    let was_interrupted = process.was_interrupted.load(Relaxed) != 0;
    HeapTotals { small, untracked, lost, stopped_by, was_interrupted, ..HeapTotals::default() }
}

fn clear(channel: &Channel, index: usize) {
    let process = &channel.processes[index];
    for counts in channel.counts_of(index) {
        counts.allocated.store(0, Relaxed);
        counts.freed.store(0, Relaxed);
        counts.most.store(0, Relaxed);
    }
    for word in process.interpreters.iter().chain([&process.lost]) {
        word.store(0, Relaxed);
    }
    process.untracked.store(0, Relaxed);
    process.sampled.store(0, Relaxed);
    process.stopped.store(0, Relaxed);
    process.was_interrupted.store(0, Relaxed);
    process.pid.store(0, Release);
}

pub struct Reader {
    data: &'static [[AtomicU64; CHUNK_BYTES / 8]; CHUNKS],
    assembler: Assembler,
    /// How much of each chunk has been read.
    cursors: Vec<usize>,
    reported: Vec<Option<HeapTotals>>,
    round: usize,
}

impl Reader {
    pub fn new(data: &'static [[AtomicU64; CHUNK_BYTES / 8]; CHUNKS]) -> Self {
        Self { data, assembler: Assembler::default(), cursors: Vec::new(), reported: Vec::new(), round: 0 }
    }

    /// Appends what is new, in no order. Returns a time before which every cause has come with its effect.
    pub fn read(&mut self, channel: &Channel, now_ns: fn() -> u64, out: &mut Messages) -> u64 {
        self.round += 1;
        // Ends are noticed first, so that the last records of a process are read in this same round.
        let totals = self.totals(channel);
        let time_ns = now_ns();
        self.cursors.resize((channel.chunks_reached.load(Acquire) as usize).min(CHUNKS), 0);
        for index in 0..self.cursors.len() {
            self.read_chunk(channel, index, now_ns, out);
        }
        self.assembler.finish_samples(time_ns, out);
        for (pid, totals) in totals {
            out.events.push(Event::new(time_ns, pid, pid, EventKind::Heap(HeapEvent::Totals(totals.into()))));
        }
        time_ns
    }

    fn is_due(&self, index: usize, count: usize) -> bool {
        (index + self.round).is_multiple_of(count.div_ceil(CHECKS))
    }

    fn totals(&mut self, channel: &Channel) -> Vec<(u32, HeapTotals)> {
        self.reported.resize((channel.processes_reached.load(Acquire) as usize).min(PROCESSES), None);
        let mut changed = Vec::new();
        for (program, process) in channel.processes[..self.reported.len()].iter().enumerate() {
            let pid @ 1.. = process.pid.load(Acquire) as u32 else { continue };
            let has_ended = self.is_due(program, self.reported.len()) && is_gone(pid, pid);
            let totals = HeapTotals { program, has_ended, ..totals_of(channel, program) };
            if self.reported[program].replace(totals) != Some(totals) {
                changed.push((pid, totals));
            }
            if has_ended {
                self.reported[program] = None;
                clear(channel, program);
            }
        }
        changed
    }

    fn read_chunk(&mut self, channel: &Channel, index: usize, now_ns: fn() -> u64, out: &mut Messages) {
        let chunk = &channel.chunks[index];
        let owner @ 1.. = chunk.owner.load(Acquire) else { return };
        let (pid, tid) = ((owner >> 32) as u32, owner as u32);
        let is_abandoned = self.is_due(index, self.cursors.len()) && is_gone(pid, tid) && revoke(&chunk.lease);
        let used = chunk.used.load(Acquire);
        let end = ((used & !FULL) as usize).min(CHUNK_BYTES);
        let start = std::mem::replace(&mut self.cursors[index], end);
        if start < end {
            // The program can write anywhere in the channel at any time, so only a copy is decoded.
            let mut bytes = vec![[0; 8]; end / 8 - start / 8];
            for (copy, word) in bytes.iter_mut().zip(&self.data[index][start / 8..]) {
                *copy = word.load(Relaxed).to_ne_bytes();
            }
            message::decode(bytes.as_flattened(), pid, tid, now_ns(), &mut self.assembler, out);
        }
        if used & FULL != 0 {
            channel.backlog.fetch_sub(1, Relaxed);
        }
        if used & FULL != 0 || is_abandoned {
            self.cursors[index] = 0;
            chunk.used.store(0, Relaxed);
            chunk.owner.store(0, Release);
        }
    }
}
