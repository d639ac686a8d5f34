//! Safe wrappers for the small system calls that several parts need.

use rustix::time::{ClockId, clock_gettime};

pub use scoville_launch::linux::check_call as check;

pub const MILLISECOND: u64 = 1_000_000;

fn clock_ns(clock: ClockId) -> u64 {
    let time = clock_gettime(clock);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

pub fn now_ns() -> u64 {
    clock_ns(ClockId::Monotonic)
}

/// This thread's CPU time. A rest that is a multiple of some work's cost must not grow because the work was preempted.
pub fn own_cpu_ns() -> u64 {
    clock_ns(ClockId::ThreadCPUTime)
}

/// The CPU time of all the threads that a process has had.
pub fn process_cpu_ns(pid: u32) -> Option<u64> {
    let (mut clock, mut time) = (0, libc::timespec { tv_sec: 0, tv_nsec: 0 });
    // SAFETY: `clock` and `time` are valid places for the results.
    let is_read =
        unsafe { libc::clock_getcpuclockid(pid as i32, &mut clock) == 0 && libc::clock_gettime(clock, &mut time) == 0 };
    is_read.then_some(time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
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
    ask_for_turns_of(SHORTEST_TURN_NS);
}

/// While a thread with short turns waits for a CPU, the turns of all others there are as short.
pub fn ask_for_usual_turns() {
    ask_for_turns_of(0);
}

fn ask_for_turns_of(length_ns: u64) {
    let size = size_of::<libc::sched_attr>();
    // SAFETY: All zeroes is a valid `sched_attr`, and each call is given its address and size.
    unsafe {
        let mut attr: libc::sched_attr = std::mem::zeroed();
        if libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attr, size, 0) == 0
            && attr.sched_policy == libc::SCHED_OTHER as u32
        {
            attr.sched_runtime = length_ns;
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const attr, 0);
        }
    }
}

/// Puts the calling thread before every ordinary one, and before no other real-time thread. False without the privilege.
pub fn ask_for_real_time() -> bool {
    // SAFETY: All zeroes is a valid `sched_param`, which the call only reads.
    unsafe {
        let mut lowest: libc::sched_param = std::mem::zeroed();
        lowest.sched_priority = 1;
        libc::syscall(libc::SYS_sched_setscheduler, 0, libc::SCHED_FIFO, &raw const lowest) == 0
    }
}
