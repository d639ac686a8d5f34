//! `struct _gil_runtime_state`: who holds the GIL, and where its waiters sleep.

use super::Walker;
use super::inspector::interpreter_of;
use super::offsets::Gil;
use crate::memory::Head;
use crate::{Lock, Memory, Span, Thread, WalkError};

const LAST_HOLDER: u64 = 8;
const LOCKED: u64 = 16;
/// Its size where a mutex has 40 bytes. With the 48 of glibc on arm64, this still holds the last mutex's futex.
const SIZE: u64 = 208;

pub fn read(walker: &Walker, thread: &Thread, memory: &dyn Memory) -> Result<Option<Lock>, WalkError> {
    let offsets = &walker.offsets;
    let address = match offsets.gil {
        Gil::InRuntime(offset) => walker.runtime.wrapping_add(offset),
        Gil::PerInterpreter(offset) => match interpreter_of(walker, thread, memory)? {
            Some(interpreter) => memory.field(interpreter, offset)?,
            None => 0,
        },
    };
    if address == 0 {
        return Ok(None);
    }
    // A free-threaded build puts `enabled` before the other fields.
    let start = if offsets.is_free_threaded { 8 } else { 0 };
    let gil = Head::<32>::read(memory, address, 32)?;
    if offsets.is_free_threaded && gil.field(0) as u32 == 0 {
        return Ok(None);
    }
    let holder = match (gil.field(start + LOCKED) as i32, gil.field(start + LAST_HOLDER)) {
        // It has not been created yet, or has been destroyed.
        (-1, _) => return Ok(None),
        (0, _) | (1, 0) => None,
        (1, tstate) => match memory.field(tstate, walker.layout.tstate_thread_id)? {
            0 => return Err(WalkError::Mismatch("holder of the GIL")),
            id => Some(id),
        },
        _ => return Err(WalkError::Mismatch("GIL")),
    };
    Ok(Some(Lock { holder, is_awaited: None, futexes: Span { address, length: start + SIZE } }))
}
