//! From a thread that sleeps in `Mutex#lock` to the thread that holds the mutex.

use super::layout::value;
use super::thread_layout::{MutexOwner, ThreadLayout};
use crate::memory::Head;
use crate::{Memory, WalkError};

const T_DATA: u64 = 0x0c;
/// `RTypedData.data`
const DATA: u64 = 32;
/// `rb_fiber_t.cont.saved_ec.thread_ptr`
const FIBER_THREAD: u64 = 128;
/// `rb_thread_t.self`
const THREAD_OBJECT: u64 = 16;
/// The most mutexes of one thread that are looked through, from the one that it took last.
const MOST_KEPT: usize = 64;

/// The `rb_mutex_t` that an `rb_thread_t` waits for.
pub fn awaited_by(waiter: u64, layout: &ThreadLayout, memory: &dyn Memory) -> Result<Option<u64>, WalkError> {
    let object = match memory.field(waiter, layout.locking_mutex)? {
        0 => return Ok(None),
        address => Head::<40>::read(memory, address, DATA + 8)?,
    };
    if object.field(value::FLAGS) & value::T_MASK != T_DATA {
        return Err(WalkError::Mismatch("Mutex"));
    }
    Ok(Some(object.field(DATA)))
}

/// The `rb_thread_t` that holds it. A mutex that is free is a mismatch.
pub fn owner(mutex: u64, layout: &ThreadLayout, memory: &dyn Memory) -> Result<u64, WalkError> {
    const NO_OWNER: WalkError = WalkError::Mismatch("owner of a Mutex");
    let head = Head::<16>::read(memory, mutex, 16)?;
    let owner = match (layout.mutex_owner, head.field(0)) {
        (_, 0) => return Err(NO_OWNER),
        (MutexOwner::Thread, thread) => thread,
        (MutexOwner::Fiber, fiber) => memory.field(fiber, FIBER_THREAD)?,
        (MutexOwner::SerialAndThread, _) => head.field(8),
    };
    // `next_mutex` follows the thread where the mutex has that too. A patch release of 3.4 added it.
    let has_thread = head.field(8) == owner || head.field(8) == memory.field(owner, THREAD_OBJECT)?;
    let next_mutex = if has_thread { 16 } else { 8 };
    // The fiber may have been collected, or the mutex handed on. The thread's `keeping_mutexes` is the proof.
    let newest = memory.field(owner, layout.locking_mutex + 8)?;
    if is_listed(mutex, newest, next_mutex, memory)? { Ok(owner) } else { Err(NO_OWNER) }
}

fn is_listed(mutex: u64, first: u64, link: u64, memory: &dyn Memory) -> Result<bool, WalkError> {
    let mut member = first;
    for _ in 0..MOST_KEPT {
        if member == 0 || member == mutex {
            break;
        }
        member = memory.field(member, link)?;
    }
    Ok(member == mutex)
}
