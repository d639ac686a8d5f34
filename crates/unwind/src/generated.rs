//! Reads generated code that no JIT has described, to learn the way out of it.

use crate::{AddressSpace, Unwound};
use scoville_binary::disassemble::{LONGEST_CALL, ends_with_call};
use scoville_events::{Arch, Memory, read_bytes};
use scoville_profile::Gap;

const PAGE: u64 = 4096;
const PIECE: u64 = 1024;

/// Returns whether a walk that stopped in such code would now get further. `memory` is the process's.
pub fn learn_way_out(arch: Arch, space: &mut AddressSpace, unwound: &Unwound, memory: &dyn Memory) -> bool {
    let is_stuck = arch == Arch::X86_64 && unwound.gap == Some(Gap::NoUnwindInfo);
    let Some(pc) = unwound.frames.last().map(|last| last.pc).filter(|_| is_stuck) else { return false };
    if !space.at(pc).is_some_and(|placed| placed.code.is_generated()) {
        return false;
    }
    let read = |address: u64, length: u64| read_bytes(memory, address, length as usize);
    let is_return_address = unwound.frames.len() > 1;
    let follows_call = || {
        read(pc.wrapping_sub(LONGEST_CALL as u64), LONGEST_CALL as u64).is_ok_and(|code| ends_with_call(arch, &code))
    };
    // The next page may not be mapped.
    let fetch =
        |address| read(address, PIECE).or_else(|_| read(address, PAGE - address % PAGE)).unwrap_or_default().into();
    (!is_return_address || follows_call()) && space.epilogues.follow(pc, is_return_address, &fetch)
}
