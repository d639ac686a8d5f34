//! Finds, by what they hold, the two variables that a stripped libruby does not name.

use super::frames::{Env, control_frames};
use super::layout::{Layout, cfp, env, symbols};
use super::objects::Objects;
use crate::error::if_valid;
use crate::memory::field_in;
use crate::{Memory, Span, Thread, WalkError};
use core::ops::Range;

/// The part of glibc's `struct pthread` that holds the values of the first pthread keys.
const PTHREAD_SIZE: i64 = 1536;
/// On arm64, thread-local variables lie above the thread pointer. This much of them is searched.
const ARM64_STATIC_TLS: i64 = 8192;

/// The execution context that a thread keeps at this distance from its thread pointer. 0 if the thread is not Ruby's.
pub fn context_in(slot: i64, layout: &Layout, thread: &Thread, memory: &dyn Memory) -> Result<u64, WalkError> {
    let value = memory.u64_at(thread.thread_pointer.wrapping_add_signed(slot))?;
    if layout.has_thread_local_ec || value == 0 {
        return Ok(value);
    }
    Ok(memory.field(value, layout.thread_ec)?)
}

/// Searches the thread's own storage for `ruby_current_ec`. Finding it also proves the layout.
pub fn context_slot(layout: &Layout, thread: &Thread, memory: &dyn Memory) -> Result<i64, WalkError> {
    let slots = match (cfg!(target_arch = "aarch64"), layout.has_thread_local_ec) {
        (false, true) => -static_tls_size(thread, memory)?..0,
        (false, false) => 0..PTHREAD_SIZE,
        (true, true) => 0..ARM64_STATIC_TLS,
        (true, false) => -PTHREAD_SIZE..0,
    };
    for slot in slots.step_by(8) {
        let Some(context) = if_valid(context_in(slot, layout, thread, memory))? else { continue };
        if if_valid(is_context(context, layout, memory))? == Some(true) {
            return Ok(slot);
        }
    }
    Err(WalkError::Mismatch("ruby_current_ec"))
}

/// A context and its thread point at each other. So do the allocator's thread-local lists, so the frames must fit too.
fn is_context(context: u64, layout: &Layout, memory: &dyn Memory) -> Result<bool, WalkError> {
    const LOWEST_ADDRESS: u64 = 0x1_0000;
    if context < LOWEST_ADDRESS {
        return Ok(false);
    }
    let frames = control_frames(memory, context)?;
    if frames.is_empty() || !(frames.end - frames.start).is_multiple_of(layout.control_frame_size) {
        return Ok(false);
    }
    let thread = memory.field(context, layout.ec_thread_ptr)?;
    let outermost = Env::at(memory, memory.field(frames.end - layout.control_frame_size, cfp::EP)?)?;
    Ok(memory.field(thread, layout.thread_ec)? == context && outermost.magic() == env::VM_FRAME_MAGIC_DUMMY)
}

/// How far thread-local variables reach below the thread pointer on x86-64. The thread's stack comes
/// next, and may hold another thread's context. glibc lists each binary's block in the thread's DTV.
fn static_tls_size(thread: &Thread, memory: &dyn Memory) -> Result<i64, WalkError> {
    /// `tcbhead_t.dtv`
    const DTV: u64 = 8;
    const WORDS_IN_SHORTEST_DTV: u64 = 28;
    const LARGEST: u64 = 64 << 10;
    let dtv = memory.field(thread.thread_pointer, DTV)?;
    let mut size = 0;
    for index in 0..WORDS_IN_SHORTEST_DTV {
        let Some(block) = if_valid(memory.field(dtv, index * 8))? else { break };
        let distance = thread.thread_pointer.wrapping_sub(block);
        if distance <= LARGEST {
            size = size.max(distance);
        }
    }
    Ok(size.next_multiple_of(8) as i64)
}

/// Searches libruby's data for `ruby_global_symbols`: the table in which the ID of `+` is its character.
pub fn symbol_table(objects: &Objects, data: Span) -> Result<Option<u64>, WalkError> {
    /// Every operator has an ID, and no program has this many.
    const LAST_IDS: Range<u64> = 170..1 << 28;
    const STEP: u64 = 1024;
    /// Each read overlaps the next, so that it holds both fields of every candidate in it.
    const READ: u64 = STEP + symbols::STR_SYM;
    for start in (0..data.length).step_by(STEP as usize) {
        let mut room = [0; READ as usize];
        let bytes = &mut room[..READ.min(data.length - start) as usize];
        objects.memory.read(data.address.wrapping_add(start), bytes)?;
        for offset in (0..STEP).step_by(8) {
            let candidate = data.address.wrapping_add(start + offset);
            if LAST_IDS.contains(&field_in(bytes, offset + symbols::LAST_ID))
                && field_in(bytes, offset + symbols::STR_SYM) != 0
                && (Objects { symbols: candidate, ..*objects }).id_spells(b'+'.into(), b"+")?
            {
                return Ok(Some(candidate));
            }
        }
    }
    Ok(None)
}
