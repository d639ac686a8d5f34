//! Reads a task's frames from its innermost exception handler.
//!
//! Every wait of Julia's is inside a `try`, whose `jmp_buf` holds that frame's registers. Unlike the task's saved
//! context, it also serves while the task is still on a thread that has found no other to run.

use super::layout::Layout;
use scoville_events::{Arch, Memory, Region, Registers, StackCopy, read_bytes};
use std::ops::Range;

const PAGE: u64 = 4096;
const MOST_STACK: u64 = 256 << 10;
/// The thread's control block holds the key with which glibc scrambles the pointers in a `jmp_buf`.
const KEY_IN_PTHREAD: u64 = 0x30;
/// As many as lead from the search for another task out to the caller of `_wait`.
const NEAR_FRAMES: usize = 6;
const MOST_ROOTS: u64 = 64;
const LONGEST_VECTOR: u64 = 4096;

pub fn words(memory: &dyn Memory, address: u64, count: u64) -> Option<Vec<u64>> {
    let bytes = read_bytes(memory, address, usize::try_from(count).ok()?.checked_mul(8)?).ok()?;
    Some(bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)).collect())
}

pub fn key(layout: &Layout, thread: u64, memory: &dyn Memory) -> Option<u64> {
    memory.field(memory.field(thread, layout.pthread).ok()?, KEY_IN_PTHREAD).ok()
}

/// `None` unless they lie on this stack, which also shows that the key is right.
fn registers(buffer: u64, key: u64, stack: &Range<u64>, memory: &dyn Memory) -> Option<Registers> {
    let [_, frame, _, _, _, _, sp, pc] = words(memory, buffer, 8)?[..] else { return None };
    let [frame, sp, pc] = [frame, sp, pc].map(|word| word.rotate_right(17) ^ key);
    let mut registers = Registers::at(pc);
    registers.set(Arch::X86_64.stack_pointer(), Some(sp));
    registers.set(Arch::X86_64.frame_pointer(), Some(frame));
    (stack.start <= sp && sp <= buffer && buffer < stack.end).then_some(registers)
}

/// As much as is mapped.
fn copy(start: u64, end: u64, memory: &dyn Memory) -> Region {
    let (mut bytes, mut next, end) = (Vec::new(), start, end.min(start.saturating_add(MOST_STACK)));
    while next < end {
        let length = (PAGE - next % PAGE).min(end - next);
        let Ok(page) = read_bytes(memory, next, length as usize) else { break };
        bytes.extend(page);
        next += length;
    }
    Region { start, bytes }
}

/// `None` if the task moved while it was read.
pub fn frames(
    layout: &Layout,
    task: u64,
    handler: u64,
    key: u64,
    stack: &Range<u64>,
    memory: &dyn Memory,
) -> Option<(Registers, StackCopy)> {
    let buffer = handler.wrapping_add(layout.jump_buffer);
    let found = registers(buffer, key, stack, memory)?;
    let region = copy(found.get(Arch::X86_64.stack_pointer())?, stack.end, memory);
    let is_still = memory.field(task, layout.handler) == Ok(handler)
        && registers(buffer, key, stack, &region) == Some(found)
        && read_bytes(memory, region.start, region.bytes.len()).is_ok_and(|again| again == region.bytes);
    is_still.then(|| (found, StackCopy::of(region)))
}

/// The vector that holds `awaited`, among the objects of the frames nearest to a handler.
/// `@threads` keeps its tasks in one, and waits for each in turn.
pub fn vector_with(layout: &Layout, handler: u64, awaited: u64, stack: &StackCopy, memory: &dyn Memory) -> Vec<u64> {
    // Each frame lists its objects for the collector: their number times 4, its caller's list, and then the objects.
    let lists = std::iter::successors(stack.field(handler, layout.roots).ok(), |&list| stack.field(list, 8).ok());
    let objects = |list: u64| words(stack, list.wrapping_add(16), (stack.u64_at(list).ok()? >> 2).min(MOST_ROOTS));
    let elements = |object: u64| {
        let [data, second, third] = words(memory, object, 3)?[..] else { return None };
        // From 1.11 on, a pointer stands before the length.
        words(memory, data, [second, third].into_iter().find(|&length| length <= LONGEST_VECTOR)?)
    };
    let near = lists.take(NEAR_FRAMES).filter_map(objects).flatten().filter(|&object| object != 0);
    near.filter_map(elements).find(|elements| elements.contains(&awaited)).unwrap_or_default()
}
