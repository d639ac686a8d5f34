//! Recovers a frame pointer that was not recorded, as it is not for a blocked thread.

use crate::AddressSpace;
use crate::code::Step;
use crate::space::Placed;
use scoville_binary::inspect;
use scoville_events::Memory;

/// The most that a caller pushes as arguments, beyond its fixed frame.
const MOST_PUSHED: u64 = 64;
const LARGEST_VARIABLE_FRAME: u64 = 64 << 10;

/// The prologue says how large the frame is at least. The return address above it must then be a real
/// one; in a frame of variable size, one from a call to this very function.
pub fn recover(
    space: &AddressSpace,
    placed: &Placed,
    function_start: u64,
    sp: u64,
    stack: &impl Memory,
) -> Option<u64> {
    let (image, tables) = placed.code.tables()?;
    let (fixed, is_variable) = inspect::frame_size(image, tables.function_at(function_start)?)?;
    let is_frame = |&frame_pointer: &u64| {
        let Some((address, caller)) = stack
            .u64_at(frame_pointer.wrapping_add(8))
            .ok()
            .and_then(|address| Some((address, space.at(address.checked_sub(1)?)?)))
        else {
            return false;
        };
        let address = address.wrapping_sub(caller.bias);
        let callee = caller.code.tables().and_then(|(image, _)| inspect::called_before(image, address));
        let is_to_here =
            callee.is_some_and(|callee| callee.wrapping_add(caller.bias) == function_start.wrapping_add(placed.bias));
        is_to_here || (!is_variable && matches!(*caller.code.step(address, true), Step::Unwind(_) | Step::Root))
    };
    let extra = (0..=if is_variable { LARGEST_VARIABLE_FRAME } else { MOST_PUSHED }).step_by(16);
    extra.map(|extra| sp.wrapping_add(fixed).wrapping_add(extra)).find(is_frame)
}
