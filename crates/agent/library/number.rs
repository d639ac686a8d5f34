//! The numbers of system calls.

const fn by_architecture(x86_64: usize, arm64: usize) -> usize {
    if cfg!(target_arch = "aarch64") { arm64 } else { x86_64 }
}

pub const CLOSE: usize = by_architecture(3, 57);
pub const FLOCK: usize = by_architecture(73, 32);
pub const GETPID: usize = by_architecture(39, 172);
pub const GETTID: usize = by_architecture(186, 178);
pub const MADVISE: usize = by_architecture(28, 233);
pub const MMAP: usize = by_architecture(9, 222);
pub const MUNMAP: usize = by_architecture(11, 215);
pub const NANOSLEEP: usize = by_architecture(35, 101);
pub const OPENAT: usize = by_architecture(257, 56);
pub const PROCESS_VM_READV: usize = by_architecture(310, 270);
pub const READ: usize = by_architecture(0, 63);
