//! Looks at blocked threads without stopping them: /proc says where each stands, and its stack is still.

use super::pause::Pauser;
use super::raw::Raw;
use super::{procfs, sys};
use crate::{EventKind, State, Wait};
use rustc_hash::FxHashMap;
use scoville_machine::{Arch, Registers};
use scoville_profile::WaitReason;

const MOST_PER_ROUND: usize = 64;
const POLL_EVERY_NS: u64 = 5 * sys::MILLISECOND;

/// A line of /proc/PID/syscall: the call's number and arguments, then the stack pointer and the program counter.
struct Standing {
    kind: Option<WaitReason>,
    registers: Registers,
}

impl Standing {
    /// `None` for a thread that is running.
    fn parse(line: &str) -> Option<Self> {
        let mut words = line.split_whitespace();
        let call: i64 = words.next()?.parse().ok()?;
        let numbers: Vec<u64> =
            words.map(|word| u64::from_str_radix(word.trim_start_matches("0x"), 16).ok()).collect::<Option<_>>()?;
        let &[sp, pc] = numbers.last_chunk().filter(|[_, pc]| *pc != 0)?;
        let mut registers = Registers::at(pc);
        registers.set(Arch::HOST.stack_pointer(), Some(sp));
        Some(Self { kind: kind_of(call, &numbers), registers })
    }
}

#[allow(non_upper_case_globals)]
fn kind_of(call: i64, arguments: &[u64]) -> Option<WaitReason> {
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

fn standing(tid: u32) -> Option<(String, Standing)> {
    let line = std::fs::read_to_string(procfs::thread_file(tid, "syscall")).ok()?;
    Standing::parse(&line).map(|standing| (line, standing))
}

#[derive(Default)]
pub struct Waits {
    /// The threads whose current wait has not been looked at: their process, and when it began.
    unseen: FxHashMap<u32, (u32, u64)>,
    /// Without switch records: where each blocked thread stood, and how much it had run.
    polled: FxHashMap<u32, (String, Option<u64>)>,
    next_poll_ns: u64,
}

impl Waits {
    /// Hears that a thread blocked, or that it may have been blocked since before the recording.
    pub fn begin(&mut self, pid: u32, tid: u32, since_ns: u64) {
        self.unseen.insert(tid, (pid, since_ns));
    }

    pub fn end(&mut self, tid: u32) {
        self.unseen.remove(&tid);
    }

    /// The event is stamped after the reading, so a thread that woke meanwhile is seen to have woken first.
    pub fn look(&mut self, pauser: &mut Pauser, out: &mut Vec<Raw>) {
        for (tid, (pid, since_ns)) in self.unseen.extract_if(|_, _| true).take(MOST_PER_ROUND) {
            if let Some((_, Standing { kind, registers })) = standing(tid) {
                let wait = Wait { since_ns, kind, snapshot: pauser.look_at_blocked(pid, tid, registers, out) };
                out.push(Raw::ready(sys::now_ns(), pid, tid, EventKind::Wait(wait.into())));
            }
        }
    }

    /// Makes up switch events by looking at every thread now and then. It cannot see a thread being ready.
    pub fn poll(&mut self, threads: impl Iterator<Item = (u32, u32)>, out: &mut Vec<Raw>) {
        let began_ns = sys::now_ns();
        if began_ns < self.next_poll_ns {
            return;
        }
        let mut before = std::mem::take(&mut self.polled);
        for (pid, tid) in threads {
            let now = standing(tid)
                .filter(|(line, _)| !line.starts_with('-'))
                .map(|(line, _)| (line, procfs::Gauge::new(tid, "schedstat").cpu_ns()));
            let last = before.remove(&tid);
            if now != last {
                let state = if now.is_some() { State::Blocked } else { State::Running };
                out.push(Raw::ready(sys::now_ns(), pid, tid, EventKind::Switch(state)));
            }
            self.polled.extend(now.map(|now| (tid, now)));
        }
        self.next_poll_ns = began_ns + POLL_EVERY_NS.max((sys::now_ns() - began_ns).min(20 * sys::MILLISECOND) * 10);
    }
}
