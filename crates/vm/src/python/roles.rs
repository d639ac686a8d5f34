//! What a function may do to a lock, as far as its names tell.

use super::code;
use super::objects::Objects;
use crate::WalkError;
use crate::memory::field_in;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// `threading.Condition.wait`, which is under every `Event`, `Semaphore`, `Barrier`, queue and future.
    ConditionWait,
    /// Until 3.12, `Thread.join` waits for a lock that stands for the thread's life.
    Join,
    /// The rest of `threading`.
    Threading,
    Other,
}

pub fn of(objects: &Objects, code: u64) -> Result<Role, WalkError> {
    const FILE: &[u8; 13] = b"/threading.py";
    let Objects { memory, layout, offsets, .. } = *objects;
    let file = code::string(layout, memory, memory.field(code, layout.co_filename)?)?;
    let (width, mut bytes) = (usize::from(file.width), [0; 4 * FILE.len()]);
    let Some(end) = bytes.get_mut(..width * FILE.len()) else { return Ok(Role::Other) };
    let Some(start) = file.bytes.length.checked_sub(end.len() as u64) else { return Ok(Role::Other) };
    memory.read(file.bytes.address.wrapping_add(start), end)?;
    if !end.iter().step_by(width).eq(FILE) {
        return Ok(Role::Other);
    }
    let name = memory.field(code, layout.co_qualname)?;
    let (wait, join) = match offsets.minor {
        ..11 => ("wait", "_wait_for_tstate_lock"),
        _ => ("Condition.wait", "Thread._wait_for_tstate_lock"),
    };
    if objects.is_string(name, wait)? {
        return Ok(Role::ConditionWait);
    }
    Ok(if objects.is_string(name, join)? { Role::Join } else { Role::Threading })
}

/// Whether the code may use an attribute or a global of this name.
pub fn names(objects: &Objects, code: u64, name: &str) -> Result<bool, WalkError> {
    const MOST_NAMES: u64 = 512;
    let co_names = if objects.offsets.minor < 11 { 48 } else { 16 };
    let (names, count) = objects.items(objects.field(code, co_names)?)?;
    if count > MOST_NAMES {
        return Ok(true);
    }
    let found = objects
        .find_in_array(names, 0..count, 8, |_, item| Ok(objects.is_string(field_in(item, 0), name)?.then_some(())))?;
    Ok(found.is_some())
}
