//! The limits that the library would share with the program.

use super::number;
use super::syscall::syscall;

const RLIMIT_DATA: usize = 2;
pub const RLIMIT_MEMLOCK: usize = 8;
const RLIMIT_AS: usize = 9;
const RLIMIT_SIGPENDING: usize = 11;

/// Under a lower limit, the library's few megabytes might be the ones that the program lacks.
pub const AMPLE_MEMORY: u64 = 512 << 20;

/// The calling process's soft limit.
pub fn of(resource: usize) -> u64 {
    let mut limits = [u64::MAX; 2];
    // SAFETY: `prlimit64` writes the two limits.
    let _ = unsafe { syscall(number::PRLIMIT64, [0, resource, 0, &raw mut limits as usize]) };
    limits[0]
}

/// Each timer holds a place in the user's queue of signals.
pub fn most_timers() -> u64 {
    of(RLIMIT_SIGPENDING) / 4
}

/// Whether one of the library's tables may grow to this size.
pub fn can_spare(bytes: usize) -> bool {
    const SHARE: u64 = 32;
    bytes as u64 <= of(RLIMIT_AS).min(of(RLIMIT_DATA)) / SHARE
}

pub fn has_little_memory() -> bool {
    of(RLIMIT_AS).min(of(RLIMIT_DATA)) < AMPLE_MEMORY
}
