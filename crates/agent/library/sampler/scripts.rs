//! Walks the process's interpreters, and sends each code object when it is first seen.

use super::records::Records;
use crate::shared::layout::{CHUNK_BYTES, Channel, WALKER_WORDS, WALKERS, WALKERS_IN_A_PROCESS, kind, outcome};
use crate::sys::{OwnMemory, PerProcess};
use crate::workspace::{Memo, WORKSPACES};
use core::cell::UnsafeCell;
use core::mem::MaybeUninit;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use core::sync::atomic::{AtomicU32, AtomicU64};
use scoville_vm::{
    Fault, FrameKind, Frames, MOST_FRAMES, Memory, Prefetch, RawFrame, ReadError, Span, Thread, VmState, WalkError,
    Walker,
};

const FIRST_FRAMES: usize = 256;
/// After a walk that could not reach the root, walks stop at the first frames for this long.
const SHALLOW_FOR_NS: u64 = 100_000_000;
const SENT_SLOTS: usize = 16_384;
const FRAME_BYTES: usize = 8 * RawFrame::WORDS;
/// A larger line table does not fit a record, and its lines stay unknown.
const LONGEST_LINE_TABLE: u64 = CHUNK_BYTES as u64 / 2;
const BEING_WRITTEN: u32 = u32::MAX;

const _: () = assert!(size_of::<Walker>() <= 8 * WALKER_WORDS);

/// An interpreter of this process. A forked child keeps them.
struct Adopted {
    /// One more than its id.
    id: AtomicU32,
    words: [AtomicU64; WALKER_WORDS],
}

static ADOPTED: [Adopted; WALKERS_IN_A_PROCESS] =
    [const { Adopted { id: AtomicU32::new(0), words: [const { AtomicU64::new(0) }; _] } }; _];

/// A workspace's part for scripts.
struct Scratch {
    prefetch: Prefetch,
    /// Each has its own copy, since a walker learns as it goes.
    walkers: [MaybeUninit<Walker>; WALKERS_IN_A_PROCESS],
    walkers_copied: usize,
    /// Only as many are set up as have been needed, so that the rest is never touched.
    frames: [MaybeUninit<RawFrame>; MOST_FRAMES],
    frames_set_up: usize,
}

// SAFETY: Zeroes are an empty prefetch, with no walkers and no frames.
static SCRATCH: [PerProcess<UnsafeCell<Scratch>>; WORKSPACES] = [const { unsafe { PerProcess::new() } }; _];
/// By a hash of its address, a hash of the code that scoville has for that address.
// SAFETY: Zeroes are valid integers.
static SENT: PerProcess<[AtomicU64; SENT_SLOTS]> = unsafe { PerProcess::new() };

/// For a new recording, which knows no interpreter and no code. No workspace may be in use.
#[cfg(heap)]
pub fn forget() {
    ADOPTED.iter().for_each(|adopted| adopted.id.store(0, SeqCst));
    // SAFETY: The scratch belongs to the workspaces, and the other is atomic.
    unsafe {
        SCRATCH.iter().for_each(|scratch| scratch.wipe());
        SENT.wipe();
    }
}

/// Takes any walker that scoville has offered.
pub fn adopt(channel: &Channel, offered: &[AtomicU32; WALKERS_IN_A_PROCESS]) {
    for id in offered.iter().map(|id| id.load(Acquire)).filter(|&id| id != 0) {
        let Some(place) = ADOPTED.iter().find(|place| [0, id, BEING_WRITTEN].contains(&place.id.load(Acquire))) else {
            return;
        };
        if place.id.compare_exchange(0, BEING_WRITTEN, Acquire, Relaxed).is_err() {
            continue;
        }
        let offered = &channel.walkers[(id - 1) as usize % WALKERS];
        let was_there = offered.id.load(SeqCst) == u64::from(id);
        for (word, offered) in place.words.iter().zip(&offered.words) {
            word.store(offered.load(SeqCst), Relaxed);
        }
        place.id.store(if was_there && offered.id.load(SeqCst) == u64::from(id) { id } else { 0 }, Release);
    }
}

pub fn has_interpreter() -> bool {
    ADOPTED[0].id.load(Acquire) != 0
}

/// The caller holds the workspace that `memo` names. `None` if the channel was full.
pub fn walk(records: &mut Records, thread_pointer: u64, memo: &mut Memo) -> Option<()> {
    let ids = ADOPTED.each_ref().map(|adopted| adopted.id.load(Acquire));
    let count = ids.iter().take_while(|&&id| id != 0 && id != BEING_WRITTEN).count();
    let Some(scratch) = (count > 0).then(|| SCRATCH.get(memo.workspace)?.get()).flatten() else { return Some(()) };
    // SAFETY: The scratch belongs to the workspace.
    let Scratch { prefetch, walkers, walkers_copied, frames, frames_set_up } = unsafe { &mut *scratch.get() };
    let own_memory = OwnMemory(records.tid);
    let memory = prefetch.begin(&own_memory);
    for index in 0..count {
        if index == *walkers_copied {
            let words = ADOPTED[index].words.each_ref().map(|word| word.load(Relaxed));
            // SAFETY: scoville wrote these bytes from a `Walker` that the same compiler built from the same source.
            walkers[index].write(unsafe { words.as_ptr().cast::<Walker>().read() });
            *walkers_copied += 1;
        }
        // SAFETY: It has been copied.
        let walker = unsafe { walkers[index].assume_init_mut() };
        let mut thread = Thread { thread_pointer, hint: memo.hints[index] };
        let slots = &mut frames[..if records.time_ns < memo.shallow_until_ns { FIRST_FRAMES } else { MOST_FRAMES }];
        let most = slots.len();
        let (found, result) = walk_deep_enough(walker, &mut thread, &memory, slots, frames_set_up);
        memo.hints[index] = thread.hint;
        if found.len() == MOST_FRAMES {
            memo.shallow_until_ns = records.time_ns + SHALLOW_FOR_NS;
        }
        send(records, (ids[index] - 1).into(), walker, &memory, (found, found.len() == most), result)?;
    }
    Some(())
}

fn walk_deep_enough<'a>(
    walker: &mut Walker,
    thread: &mut Thread,
    memory: &dyn Memory,
    slots: &'a mut [MaybeUninit<RawFrame>],
    set_up: &mut usize,
) -> (&'a [RawFrame], Result<VmState, WalkError>) {
    let mut room = FIRST_FRAMES.max(*set_up).min(slots.len());
    loop {
        if room > *set_up {
            slots[*set_up..room].fill(MaybeUninit::new(RawFrame::default()));
            *set_up = room;
        }
        // SAFETY: That many have been set up.
        let mut frames = Frames::new(unsafe { slots[..room].assume_init_mut() });
        let result = walker.attach(thread, memory).and_then(|()| walker.walk(thread, memory, &mut frames));
        let count = frames.filled().len();
        if result != Err(WalkError::TooDeep) || count < room || room == slots.len() {
            // SAFETY: As above.
            return (unsafe { slots[..count].assume_init_ref() }, result);
        }
        room = (room * 4).min(slots.len());
    }
}

fn send(
    records: &mut Records,
    interpreter: u64,
    walker: &Walker,
    memory: &dyn Memory,
    (mut frames, is_full): (&[RawFrame], bool),
    result: Result<VmState, WalkError>,
) -> Option<()> {
    let (outcome, detail) = match result {
        Ok(_) => (outcome::WHOLE, 0),
        Err(WalkError::TooDeep) if is_full => (outcome::CUT, 0),
        Err(WalkError::Read(ReadError { fault: Fault::Refused(number), .. })) => (outcome::REFUSED, number as u64),
        Err(WalkError::Read(error)) => (outcome::UNMAPPED, error.address),
        Err(_) => (outcome::MISMATCH, 0),
    };
    if ![outcome::WHOLE, outcome::CUT].contains(&outcome) {
        frames = &[];
    }
    for frame in frames.iter().filter(|frame| frame.kind != FrameKind::Empty) {
        send_code_once(records, interpreter, walker, memory, frame)?;
    }
    while !frames.is_empty() {
        let part;
        (part, frames) = frames.split_at(records.room_for(2, frames.len() * FRAME_BYTES) / FRAME_BYTES);
        records.write(kind::FRAMES, &[records.tid, interpreter], part.len() * FRAME_BYTES, |room| {
            for (place, frame) in room.as_chunks_mut::<FRAME_BYTES>().0.iter_mut().zip(part) {
                place.copy_from_slice(frame.to_words().map(u64::to_ne_bytes).as_flattened());
            }
            room.len()
        })?;
    }
    let is_collecting = result.is_ok_and(|state| state.is_collecting);
    records.write(kind::WALKED, &[records.tid, interpreter, outcome, detail, is_collecting.into()], 0, |_| 0)
}

/// Code that cannot be read is not sent, and its frames then show as a gap.
fn send_code_once(
    records: &mut Records,
    interpreter: u64,
    walker: &Walker,
    memory: &dyn Memory,
    frame: &RawFrame,
) -> Option<()> {
    const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
    // A walker that was meant for the program before an exec may find the same code, under an id that is forgotten.
    let key = (frame.code ^ frame.owner.rotate_left(32) ^ interpreter.rotate_left(48)).wrapping_mul(GOLDEN_RATIO);
    let (slot, value) = (&SENT.get()?[(key >> 40) as usize % SENT_SLOTS], key ^ frame.fingerprint);
    if slot.load(Acquire) == value {
        return Some(());
    }
    let Ok(mut code) = walker.describe(frame, memory) else { return Some(()) };
    if code.line_table.length + code.line_index.length > LONGEST_LINE_TABLE {
        (code.line_table, code.line_index) = (Span::default(), Span::default());
    }
    let texts = [code.name, code.method, code.class, code.file].map(|text| (text.width, text.bytes));
    let parts = [texts[0], texts[1], texts[2], texts[3], (0, code.line_table), (0, code.line_index)];
    let head = [records.tid, interpreter].into_iter().chain(frame.to_words());
    let flags = u64::from(code.is_singleton) | u64::from(code.is_coroutine) << 1;
    let facts = [code.first_line.into(), code.native_address, flags];
    let mut all = head.chain(facts).chain(parts.iter().flat_map(|(width, span)| [u64::from(*width), span.length]));
    let words: [u64; 5 + RawFrame::WORDS + 12] = core::array::from_fn(|_| all.next().unwrap_or(0));
    let (length, mut is_read) = (parts.iter().map(|(_, span)| span.length as usize).sum(), false);
    records.write(kind::CODE, &words, length, |mut room| {
        is_read = parts.iter().all(|(_, span)| {
            room.split_off_mut(..span.length as usize).is_some_and(|place| memory.read(span.address, place).is_ok())
        });
        if is_read { length } else { 0 }
    })?;
    if is_read {
        slot.store(value, Release);
    }
    Some(())
}
