//! Finds out which lock a blocked thread waits for, and who holds it.

use super::syscall::{Futex, Syscall};
use crate::linux::memory::ProcessMemory;
use crate::linux::procfs;
use crate::linux::scripts::Scripts;
use scoville_events::{AwaitedLock, LockKind, Memory};

pub fn awaited_by(pid: u32, tid: u32, call: &Syscall, scripts: &mut Scripts) -> Option<AwaitedLock> {
    let futex = call.futex();
    let by_script = scripts.awaited_lock((pid, tid), futex.map(|futex| futex.address));
    by_script.or_else(|| mutex(pid, tid, futex?))
}

/// glibc's mutex begins with its futex, and holds its owner's id.
fn mutex(pid: u32, tid: u32, futex: Futex) -> Option<AwaitedLock> {
    const OWNER_FIELD: u64 = 8;
    const CONTENDED: u32 = 2;
    /// A robust mutex, and one that inherits priorities, keep the id in the futex itself.
    const WAITERS: u32 = 1 << 31;
    const LOCK_PI2: i32 = 13;
    let memory = ProcessMemory(tid);
    let owner = match futex.operation {
        libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET if futex.value == CONTENDED => {
            memory.u32_at(futex.address.wrapping_add(OWNER_FIELD))
        }
        libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET if futex.value & WAITERS == 0 => return None,
        libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET | libc::FUTEX_LOCK_PI | LOCK_PI2 => {
            memory.u32_at(futex.address).map(|word| word & (u32::MAX >> 2))
        }
        _ => return None,
    };
    let holder = owner.ok().filter(|&id| id != 0).and_then(|id| procfs::thread_known_to_itself_as(pid, id));
    Some(AwaitedLock { kind: LockKind::Mutex, holder })
}
