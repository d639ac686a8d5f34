//! `/proc/PID/syscall`: where a blocked thread stands, and what it waits for.

use crate::linux::procfs;
use scoville_events::{Arch, Registers};
use scoville_profile::WaitReason;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Syscall {
    /// It is negative for a thread that is blocked outside a system call, as in a page fault.
    pub number: i64,
    arguments: Vec<u64>,
    sp: u64,
    pc: u64,
}

#[derive(Clone, Copy)]
pub struct Futex {
    pub address: u64,
    /// Without its flags.
    pub operation: i32,
    pub value: u32,
    pub has_timeout: bool,
}

impl Syscall {
    /// `None` for a thread that is running.
    pub fn of(tid: u32) -> Option<Self> {
        let line = std::fs::read_to_string(procfs::thread_file(tid, "syscall"));
        let line = line.inspect_err(|error| log::debug!("cannot see where thread {tid} waits: {error}")).ok()?;
        let mut words = line.split_whitespace();
        let number = words.next()?.parse().ok()?;
        let hex = |word: &str| u64::from_str_radix(word.trim_start_matches("0x"), 16).ok();
        let mut arguments: Vec<u64> = words.map(hex).collect::<Option<_>>()?;
        let (pc, sp) = (arguments.pop()?, arguments.pop()?);
        (pc != 0).then_some(Self { number, arguments, sp, pc })
    }

    pub fn registers(&self) -> Registers {
        let mut registers = Registers::at(self.pc);
        registers.set(Arch::HOST.stack_pointer(), Some(self.sp));
        registers
    }

    pub fn reason(&self) -> Option<WaitReason> {
        reason_of(self.number, &self.arguments)
    }

    /// Whether it waits as event loops do. A socket with a timeout and a subprocess are waited for with `poll`.
    pub fn is_epoll(&self) -> bool {
        #[cfg(target_arch = "x86_64")]
        if self.number == libc::SYS_epoll_wait {
            return true;
        }
        [libc::SYS_epoll_pwait, libc::SYS_epoll_pwait2].contains(&self.number)
    }

    pub fn futex(&self) -> Option<Futex> {
        let (libc::SYS_futex, &[address, operation, value, timeout, ..]) = (self.number, &self.arguments[..]) else {
            return None;
        };
        let operation = operation as i32 & !(libc::FUTEX_PRIVATE_FLAG | libc::FUTEX_CLOCK_REALTIME);
        Some(Futex { address, operation, value: value as u32, has_timeout: timeout != 0 })
    }
}

#[allow(non_upper_case_globals)]
fn reason_of(call: i64, arguments: &[u64]) -> Option<WaitReason> {
    use libc::*;
    const FUTEX_WAITV: i64 = 449;
    #[cfg(target_arch = "x86_64")]
    let call = match call {
        SYS_pause => SYS_nanosleep,
        SYS_vfork => SYS_wait4,
        SYS_select => SYS_pselect6,
        SYS_poll => SYS_ppoll,
        SYS_epoll_wait | SYS_open | SYS_sendfile => SYS_read,
        other => other,
    };
    Some(match call {
        SYS_futex | FUTEX_WAITV | SYS_flock | SYS_fcntl | SYS_semop | SYS_semtimedop => WaitReason::Lock,
        SYS_nanosleep | SYS_clock_nanosleep | SYS_rt_sigsuspend | SYS_rt_sigtimedwait => WaitReason::Sleep,
        // Waiting on no descriptors is a way to sleep.
        SYS_pselect6 if arguments.first() == Some(&0) => WaitReason::Sleep,
        SYS_ppoll if arguments.get(1) == Some(&0) => WaitReason::Sleep,
        SYS_wait4 | SYS_waitid | SYS_clone | SYS_clone3 => WaitReason::Child,
        SYS_read | SYS_readv | SYS_pread64 | SYS_preadv | SYS_write | SYS_writev | SYS_pwrite64 | SYS_pwritev
        | SYS_openat | SYS_close | SYS_fsync | SYS_fdatasync | SYS_ioctl | SYS_splice | SYS_getdents64 | SYS_statx
        | SYS_newfstatat | SYS_pselect6 | SYS_ppoll | SYS_epoll_pwait | SYS_epoll_pwait2 | SYS_accept | SYS_accept4
        | SYS_connect | SYS_recvfrom | SYS_recvmsg | SYS_recvmmsg | SYS_sendto | SYS_sendmsg | SYS_sendmmsg
        | SYS_io_getevents | SYS_io_uring_enter => WaitReason::Io,
        _ => return None,
    })
}
