//! Finds a thread's pointer without stopping the thread. Both ways know only x86-64's control block.

use super::memory::ProcessMemory;
use scoville_events::{Memory, Region};

/// Every address in a region at which a control block lies. It points to itself in two fields.
fn control_blocks(region: &Region) -> impl Iterator<Item = u64> {
    const ALIGNMENT: u64 = 64;
    const SELF_FIELD: u64 = 16;
    let addresses = region.start.next_multiple_of(ALIGNMENT)..region.start + region.bytes.len() as u64;
    let is_block =
        |&address: &u64| region.u64_at(address) == Ok(address) && region.field(address, SELF_FIELD) == Ok(address);
    addresses.step_by(ALIGNMENT as usize).filter(is_block)
}

/// Except for the main thread, the control block lies above the stack.
pub fn above(stack: &Region) -> Option<u64> {
    control_blocks(stack).next()
}

/// glibc tells the kernel of a list of robust mutexes, whose head lies a little after the control block.
pub fn by_robust_list(tid: u32) -> Option<u64> {
    /// The head's offset is 736 in every glibc since 2.10.
    const BEFORE_THE_HEAD: u64 = 768;
    let (mut head, mut length) = (0u64, 0usize);
    // SAFETY: The call writes one pointer and one length, to these two places.
    let result = unsafe { libc::syscall(libc::SYS_get_robust_list, tid, &raw mut head, &raw mut length) };
    let start = head.checked_sub(BEFORE_THE_HEAD).filter(|_| result == 0)?;
    control_blocks(&ProcessMemory(tid).region(start, BEFORE_THE_HEAD as usize).ok()?).last()
}
