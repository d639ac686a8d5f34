//! The numbers of system calls.

const fn by_architecture(x86_64: usize, arm64: usize) -> usize {
    if cfg!(target_arch = "aarch64") { arm64 } else { x86_64 }
}

pub const CLOCK_GETTIME: usize = by_architecture(228, 113);
pub const CLOSE: usize = by_architecture(3, 57);
pub const FACCESSAT: usize = by_architecture(269, 48);
pub const GETPID: usize = by_architecture(39, 172);
pub const GETPPID: usize = by_architecture(110, 173);
pub const GETTID: usize = by_architecture(186, 178);
pub const MADVISE: usize = by_architecture(28, 233);
pub const MEMFD_CREATE: usize = by_architecture(319, 279);
pub const MINCORE: usize = by_architecture(27, 232);
pub const MMAP: usize = by_architecture(9, 222);
pub const MPROTECT: usize = by_architecture(10, 226);
pub const MREMAP: usize = by_architecture(25, 216);
pub const MUNMAP: usize = by_architecture(11, 215);
pub const NANOSLEEP: usize = by_architecture(35, 101);
pub const NEWFSTATAT: usize = by_architecture(262, 79);
pub const OPENAT: usize = by_architecture(257, 56);
pub const PRCTL: usize = by_architecture(157, 167);
pub const PRLIMIT64: usize = by_architecture(302, 261);
pub const PROCESS_VM_WRITEV: usize = by_architecture(311, 271);
pub const PWRITE64: usize = by_architecture(18, 68);
pub const READ: usize = by_architecture(0, 63);
pub const RT_SIGACTION: usize = by_architecture(13, 134);
pub const RT_SIGPROCMASK: usize = by_architecture(14, 135);
pub const SECCOMP: usize = by_architecture(317, 277);
pub const SIGALTSTACK: usize = by_architecture(131, 132);
pub const TGKILL: usize = by_architecture(234, 131);
pub const TIMER_CREATE: usize = by_architecture(222, 107);
pub const TIMER_DELETE: usize = by_architecture(226, 111);
pub const TIMER_SETTIME: usize = by_architecture(223, 110);
