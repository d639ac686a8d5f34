//! Safe wrappers for the small system calls that several parts need.

use std::io;
use std::os::fd::RawFd;

pub const MILLISECOND: u64 = 1_000_000;

/// Turns the C convention of -1 and `errno` into a result.
pub fn check<T: PartialEq + From<i8>>(result: T) -> io::Result<T> {
    if result == T::from(-1) { Err(io::Error::last_os_error()) } else { Ok(result) }
}

fn clock_ns(clock: libc::clockid_t) -> Option<u64> {
    let mut time = timespec(0);
    // SAFETY: `time` is a valid place for the result.
    check(unsafe { libc::clock_gettime(clock, &mut time) }).ok()?;
    Some(time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
}

pub fn now_ns() -> u64 {
    clock_ns(libc::CLOCK_MONOTONIC).unwrap_or(0)
}

/// The CPU time of all the threads that a process has had.
pub fn process_cpu_ns(pid: u32) -> Option<u64> {
    let mut clock = 0;
    // SAFETY: `clock` is a valid place for the result.
    (unsafe { libc::clock_getcpuclockid(pid as i32, &mut clock) } == 0).then(|| clock_ns(clock))?
}

/// The CPU time of every descendant that has been waited for.
pub fn children_cpu_ns() -> u64 {
    // SAFETY: All zeroes is a valid `rusage`, and the call only writes to it.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    };
    [usage.ru_utime, usage.ru_stime]
        .iter()
        .map(|time| time.tv_sec as u64 * 1_000_000_000 + time.tv_usec as u64 * 1000)
        .sum()
}

/// Asks for short turns on the CPU, which lets the calling thread in as soon as it wakes. It needs
/// no privilege, and does nothing before Linux 6.12.
pub fn ask_for_prompt_wakeups() {
    const SHORTEST_TURN_NS: u64 = 100_000;
    let size = size_of::<libc::sched_attr>();
    // SAFETY: All zeroes is a valid `sched_attr`, and each call is given its address and size.
    unsafe {
        let mut attr: libc::sched_attr = std::mem::zeroed();
        if libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attr, size, 0) == 0
            && attr.sched_policy == libc::SCHED_OTHER as u32
        {
            attr.sched_runtime = SHORTEST_TURN_NS;
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const attr, 0);
        }
    }
}

pub fn file_limit() -> libc::rlimit {
    let mut limit = libc::rlimit { rlim_cur: 1024, rlim_max: 1024 };
    // SAFETY: `limit` is a valid place for the result.
    unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) };
    limit
}

pub fn page_size() -> usize {
    // SAFETY: The call takes no pointers.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

pub fn kill(pid: u32, signal: i32) -> io::Result<()> {
    // SAFETY: The call takes no pointers.
    check(unsafe { libc::kill(pid as i32, signal) }).map(drop)
}

pub fn readable(fd: RawFd) -> libc::pollfd {
    libc::pollfd { fd, events: libc::POLLIN, revents: 0 }
}

pub fn timespec(nanoseconds: u64) -> libc::timespec {
    libc::timespec { tv_sec: (nanoseconds / 1_000_000_000) as _, tv_nsec: (nanoseconds % 1_000_000_000) as _ }
}

/// Sleeps until one of the descriptors is ready or the time is up.
pub fn poll(fds: &mut [libc::pollfd], timeout_ns: u64) {
    let timeout = timespec(timeout_ns);
    // SAFETY: The pointer and the count describe `fds`, and `timeout` outlives the call.
    unsafe { libc::ppoll(fds.as_mut_ptr(), fds.len() as _, &timeout, std::ptr::null()) };
}

pub enum Waited {
    /// A child or tracee changed state; with its id and wait status.
    Changed(u32, i32),
    Nothing,
    NoChildren,
}

/// Collects one change of state without blocking, from `tid` or else from anyone.
pub fn wait(tid: Option<u32>) -> Waited {
    let mut status = 0;
    // SAFETY: `status` is a valid place for the result.
    match unsafe { libc::waitpid(tid.map_or(-1, |tid| tid as i32), &mut status, libc::WNOHANG) } {
        -1 => Waited::NoChildren,
        0 => Waited::Nothing,
        tid => Waited::Changed(tid as u32, status),
    }
}
