//! The records of one sample, and the copy of its stack.

use crate::shared::layout::{CHUNK_BYTES, Channel, ThreadEntry, kind};
use crate::shared::stack::{FIRST_GUESS, Plan};
use crate::sys::{self, OwnMemory};
use crate::writer::Writer;
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use scoville_vm::{Fault, Gather, Span, served_task};

/// Writes the records of one sample.
pub struct Records<'a> {
    pub channel: &'a Channel,
    writer: &'a mut Writer,
    pub tid: u64,
    pub time_ns: u64,
    pub count: u64,
}

impl<'a> Records<'a> {
    pub fn new(channel: &'a Channel, writer: &'a mut Writer, tid: u64, time_ns: u64) -> Self {
        Self { channel, writer, tid, time_ns, count: 0 }
    }

    pub fn write(
        &mut self,
        kind: u32,
        words: &[u64],
        room: usize,
        fill: impl FnOnce(&mut [u8]) -> usize,
    ) -> Option<()> {
        let time_ns = self.time_ns + self.count;
        self.count += 1;
        self.writer.write(self.channel, (kind, || time_ns), words, room, fill).then_some(())
    }

    /// As much of `wanted` bytes as the next record should take. The rest of a chunk is used up, unless it is tiny.
    pub fn room_for(&self, words: usize, wanted: usize) -> usize {
        const SMALLEST_PART: usize = 1024;
        wanted.min(match self.writer.room(words) {
            ..SMALLEST_PART => CHUNK_BYTES / 2,
            left => left,
        })
    }

    /// Copies a range up to its first fault. Returns the error number if the system refused.
    pub fn copy(&mut self, mut range: Range<u64>) -> Option<u64> {
        let memory = OwnMemory(self.tid);
        while !range.is_empty() {
            let (length, mut copied) = (self.room_for(2, (range.end - range.start) as usize), Ok(0));
            self.write(kind::STACK, &[self.tid, range.start], length, |room| {
                copied = memory.gather(&[Span { address: range.start, length: length as u64 }], room);
                copied.unwrap_or(0)
            })?;
            match copied {
                Ok(count) if count == length => range.start += length as u64,
                Err(Fault::Refused(number)) => return Some(number as u64),
                _ => break,
            }
        }
        Some(0)
    }

    pub fn copy_stack(&mut self, plan: &Plan, sp: u64, thread_pointer: u64) -> Option<u64> {
        let [first, second] = plan.parts(sp, Some(thread_pointer));
        let task = plan.has_other_stack.then(|| served_task(&OwnMemory(self.tid), thread_pointer, sp));
        Some(self.copy(first)? | self.copy(second)? | self.copy(task.flatten().map_or(0..0, |it| it.stack))?)
    }
}

/// How much of its stack scoville has told a thread to copy.
pub fn plan(entry: Option<&ThreadEntry>, is_main: bool) -> Plan {
    let [start, end] = entry.map_or([0; 2], |entry| entry.left_out.each_ref().map(|word| word.load(Relaxed)));
    Plan {
        main_top: Some(sys::__libc_stack_end as u64).filter(|_| is_main),
        guess: FIRST_GUESS.max(entry.map_or(0, |entry| entry.guess.load(Relaxed).into())),
        left_out: start..end,
        has_other_stack: entry.is_some_and(|entry| entry.has_other_stack.load(Relaxed) != 0),
    }
}
