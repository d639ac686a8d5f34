//! From the futex on which a thread is blocked to its `threading.Lock` or `RLock`, and from there to the holder.

use super::holders::Searches;
use super::objects::{Kind, Object, Objects};
use super::roles::{self, Role};
use super::stacks::{Frame, Shape, Stack};
use super::with_blocks::bound_self;
use crate::error::if_valid;
use crate::memory::field_in;
use crate::{Allowance, Owner, WalkError};

/// `rlock_owner` follows the semaphore, as `_PyRecursiveMutex.thread` does the mutex. It is 0 while the lock is free.
const RLOCK_OWNER: u64 = 8;
/// `_Py_LOCKED` and `_Py_HAS_PARKED`, the bits of a `PyMutex`.
const LOCKED: u64 = 1;
const HAS_PARKED: u64 = 2;

pub fn owner(
    objects: &Objects,
    searches: &mut Searches,
    tstate: u64,
    futex: u64,
    allowance: &mut Allowance,
) -> Result<Option<Owner>, WalkError> {
    const MOST_ENTRY_FRAMES: u32 = 8;
    let mut stack = Stack::of(objects, tstate)?;
    let Some(frame) = stack.advance(objects, &mut { MOST_ENTRY_FRAMES })? else { return Ok(None) };
    // These wait on a `Lock` too, but on one that is a signal and has no holder.
    if matches!(roles::of(objects, frame.code)?, Role::ConditionWait | Role::Join) {
        return Ok(None);
    }
    let lock = match if_valid(parked_on(objects, futex))?.flatten() {
        Some(lock) => Some(lock),
        None => with_semaphore(objects, &frame, futex)?,
    };
    let Some(lock) = lock else { return Ok(None) };
    // A release wakes only one waiter, so the others may be asleep on a lock that is free.
    let is_locked = match has_mutex(objects, &lock) {
        true => lock.field(0) & LOCKED != 0,
        false => objects.memory.u32_at(futex)? as i32 <= 0,
    };
    let holder = match lock.class.kind {
        _ if !is_locked => None,
        Kind::RecursiveLock => Some(lock.field(RLOCK_OWNER)).filter(|&owner| owner != 0 && owner != stack.pthread),
        _ => searches.holder(objects, tstate, lock.address, allowance)?,
    };
    Ok(Some(holder.map_or(Owner::Unknown, Owner::Thread)))
}

/// A `Lock` became a `PyMutex` during 3.13, and an `RLock` in 3.14. Before, each pointed to a semaphore.
fn has_mutex(objects: &Objects, lock: &Object) -> bool {
    match lock.class.kind {
        Kind::Lock => lock.class.basic_size == objects.offsets.header() + 8,
        Kind::RecursiveLock => objects.offsets.minor >= 14,
        _ => false,
    }
}

/// In the parking lot a thread sleeps on the semaphore in its `wait_entry`, right after the address of the `PyMutex`.
fn parked_on(objects: &Objects, futex: u64) -> Result<Option<Object>, WalkError> {
    if objects.offsets.minor < 13 {
        return Ok(None);
    }
    let mutex = objects.memory.u64_at(futex.wrapping_sub(8))?;
    let lock: Object = objects.any(mutex.wrapping_sub(objects.offsets.header()))?;
    Ok((has_mutex(objects, &lock) && lock.field(0) & HAS_PARKED != 0).then_some(lock))
}

/// A semaphore does not lead back to its lock, but the frame that called `acquire` or `__enter__` has that on its stack.
fn with_semaphore(objects: &Objects, frame: &Frame, futex: u64) -> Result<Option<Object>, WalkError> {
    const MOST_SLOTS: u64 = 32;
    if objects.offsets.minor >= 14 {
        return Ok(None);
    }
    let shape = Shape::of(objects, frame.code)?;
    // Slots above the top are tried too. They may hold anything, but only one live lock has this semaphore.
    objects.find_in_array(frame.value_stack(objects, shape), 0..shape.stack_size.min(MOST_SLOTS), 8, |_, slot| {
        let Some(lock) = if_valid(lock_in(objects, field_in(slot, 0)))?.flatten() else { return Ok(None) };
        Ok((lock.field(0) == futex && lock.is_alive() && !has_mutex(objects, &lock)).then_some(lock))
    })
}

/// The lock that a value is, or is a method of.
fn lock_in(objects: &Objects, value: u64) -> Result<Option<Object>, WalkError> {
    if value == 0 {
        return Ok(None);
    }
    let mut object = objects.any(value)?;
    if let Some(bound) = bound_self(&object) {
        object = objects.any(bound)?;
    }
    Ok(matches!(object.class.kind, Kind::Lock | Kind::RecursiveLock).then_some(object))
}
