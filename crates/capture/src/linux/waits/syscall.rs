//! `/proc/PID/syscall`: where a blocked thread stands, and what it waits for.

use crate::linux::procfs::CachedFile;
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

/// What a call blocks on. Addresses are the program's.
#[derive(Clone, Copy)]
pub enum On {
    Descriptor(i32),
    Poll {
        address: u64,
        count: u64,
    },
    /// The sets for reading and for writing.
    Select {
        count: u64,
        sets: [u64; 2],
    },
    Epoll(i32),
    Path(u64),
    Futex {
        is_private: bool,
    },
    /// As in a page fault.
    Disk,
    Nothing,
}

/// An address of 0, or a negative number, means none.
#[derive(Clone, Copy)]
pub enum Timeout {
    None,
    Milliseconds(i32),
    Timespec(u64),
    #[cfg(target_arch = "x86_64")]
    Timeval(u64),
    /// A clock, and the address of a time on it.
    Until(i32, u64),
}

/// Their first argument is the descriptor.
const ON_A_DESCRIPTOR: [i64; 23] = {
    use libc::*;
    [
        SYS_read,
        SYS_readv,
        SYS_pread64,
        SYS_preadv,
        SYS_write,
        SYS_writev,
        SYS_pwrite64,
        SYS_pwritev,
        SYS_fsync,
        SYS_fdatasync,
        SYS_ioctl,
        SYS_getdents64,
        SYS_accept,
        SYS_accept4,
        SYS_connect,
        SYS_recvfrom,
        SYS_recvmsg,
        SYS_recvmmsg,
        SYS_sendto,
        SYS_sendmsg,
        SYS_sendmmsg,
        SYS_flock,
        SYS_fcntl,
    ]
};

impl Syscall {
    /// `None` for a thread that is running.
    pub fn of(tid: u32) -> Option<Self> {
        Self::read(&mut Self::file(tid))
    }

    pub fn file(tid: u32) -> CachedFile {
        CachedFile::new(tid, "syscall")
    }

    pub fn read(file: &mut CachedFile) -> Option<Self> {
        let mut buffer = [0; 256];
        let line = std::str::from_utf8(file.read(&mut buffer)?).ok()?;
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

    /// It is `None` for a call that scoville does not know.
    pub fn blocks_on(&self) -> Option<(On, Timeout)> {
        let &[first, second, third, fourth, fifth, ..] = &self.arguments[..] else { return None };
        let (descriptor, milliseconds) = (first as i32, |count: u64| Timeout::Milliseconds(count as i32));
        let absolute_if =
            |is_absolute, clock, at| if is_absolute { Timeout::Until(clock, at) } else { Timeout::Timespec(at) };
        let polled = On::Poll { address: first, count: second };
        let selected = On::Select { count: first, sets: [second, third] };
        Some(match self.number {
            #[cfg(target_arch = "x86_64")]
            libc::SYS_poll => (polled, milliseconds(third)),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_select => (selected, Timeout::Timeval(fifth)),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_epoll_wait => (On::Epoll(descriptor), milliseconds(fourth)),
            libc::SYS_ppoll => (polled, Timeout::Timespec(third)),
            libc::SYS_pselect6 => (selected, Timeout::Timespec(fifth)),
            libc::SYS_epoll_pwait => (On::Epoll(descriptor), milliseconds(fourth)),
            libc::SYS_epoll_pwait2 => (On::Epoll(descriptor), Timeout::Timespec(fourth)),
            libc::SYS_nanosleep => (On::Nothing, Timeout::Timespec(first)),
            libc::SYS_clock_nanosleep => {
                (On::Nothing, absolute_if(second as i32 & libc::TIMER_ABSTIME != 0, first as i32, third))
            }
            libc::SYS_rt_sigtimedwait => (On::Nothing, Timeout::Timespec(third)),
            libc::SYS_futex => {
                let (flags, is_relative) = (second as i32, self.futex()?.operation == libc::FUTEX_WAIT);
                let clock =
                    if flags & libc::FUTEX_CLOCK_REALTIME != 0 { libc::CLOCK_REALTIME } else { libc::CLOCK_MONOTONIC };
                (
                    On::Futex { is_private: flags & libc::FUTEX_PRIVATE_FLAG != 0 },
                    absolute_if(!is_relative, clock, fourth),
                )
            }
            libc::SYS_openat | libc::SYS_statx | libc::SYS_newfstatat => (On::Path(second), Timeout::None),
            number if ON_A_DESCRIPTOR.contains(&number) => (On::Descriptor(descriptor), Timeout::None),
            ..0 => (On::Disk, Timeout::None),
            _ => return None,
        })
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
        SYS_openat | SYS_close | SYS_splice | SYS_statx | SYS_newfstatat | SYS_pselect6 | SYS_ppoll
        | SYS_epoll_pwait | SYS_epoll_pwait2 | SYS_io_getevents | SYS_io_uring_enter => WaitReason::Io,
        _ if ON_A_DESCRIPTOR.contains(&call) => WaitReason::Io,
        _ => return None,
    })
}
