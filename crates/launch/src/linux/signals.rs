//! Signals sent to scoville, and whether the program has had them too.
//!
//! A signal does not say if it went to one process or to its whole group. A witness in the same
//! group, which nobody addresses alone, does: it holds the same signal only in the second case.

use super::{check_call as check, pid};
use rustix::process::{self, Signal, WaitOptions};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;

pub const ENDING: [i32; 4] = [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM];
pub const SUSPENDING: [i32; 3] = [libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU];

/// All that a program can catch. A real fault of scoville's own still ends it, blocked or not.
fn catchable() -> impl Iterator<Item = i32> {
    (1..32)
        .filter(|&signal| signal != libc::SIGKILL && signal != libc::SIGSTOP)
        .chain(libc::SIGRTMIN()..=libc::SIGRTMAX())
}

fn set_of(signals: impl IntoIterator<Item = i32>) -> libc::sigset_t {
    // SAFETY: All zeroes is the empty set, and `sigaddset` writes only within it.
    unsafe {
        let mut set = std::mem::zeroed();
        for signal in signals {
            libc::sigaddset(&mut set, signal);
        }
        set
    }
}

fn mask(how: i32, set: &libc::sigset_t) {
    // SAFETY: `set` is a valid signal set.
    unsafe { libc::pthread_sigmask(how, set, std::ptr::null_mut()) };
}

#[derive(Clone, Copy)]
pub struct Received {
    pub signal: i32,
    /// The sender; for SIGCHLD, the thread whose state changed.
    pub pid: u32,
    code: i32,
    /// What `sigqueue` sent with it.
    value: usize,
}

impl Received {
    /// Whether the kernel raised it for something that scoville did, such as writing to a closed pipe.
    pub fn is_about_us(&self) -> bool {
        match self.signal {
            libc::SIGXCPU => self.code == libc::SI_KERNEL,
            _ => self.pid == std::process::id(),
        }
    }

    /// Real-time signals queue, and the others merge.
    pub fn merges_with(&self, other: &Self) -> bool {
        self.signal == other.signal && self.signal < libc::SIGRTMIN()
    }
}

fn take(set: &libc::sigset_t, timeout_ns: u64) -> Option<Received> {
    let timeout =
        libc::timespec { tv_sec: (timeout_ns / 1_000_000_000) as _, tv_nsec: (timeout_ns % 1_000_000_000) as _ };
    // SAFETY: All zeroes is a valid record, and the pointers are to live values. The signals that we
    // take leave the sender's field zero when they have none.
    unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        let signal = check(libc::sigtimedwait(set, &mut info, &timeout)).ok()?;
        Some(Received {
            signal,
            pid: info.si_pid() as u32,
            code: info.si_code,
            value: info.si_value().sival_ptr as usize,
        })
    }
}

pub struct Signals {
    set: libc::sigset_t,
    taken: u32,
    queue: OwnedFd,
    witness: UnixStream,
    witness_pid: u32,
}

impl Signals {
    /// Blocks the signals for this thread and those that it starts, and queues them instead.
    pub fn take_over() -> io::Result<Self> {
        let set = set_of(catchable());
        mask(libc::SIG_BLOCK, &set);
        // SAFETY: `set` is valid, and the new descriptor has no other owner.
        let queue =
            unsafe { OwnedFd::from_raw_fd(check(libc::signalfd(-1, &set, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK))?) };
        let (witness, far_end) = UnixStream::pair()?;
        witness.set_read_timeout(Some(std::time::Duration::from_millis(200)))?;
        // SAFETY: This is fork with no exit signal, which hides the child from `waitpid`. The child
        // only makes system calls, and never returns.
        let witness_pid = match check(unsafe { libc::syscall(libc::SYS_clone, 0, 0, 0, 0, 0) })? {
            0 => bear_witness(far_end.as_raw_fd(), witness.as_raw_fd()),
            pid => pid as u32,
        };
        Ok(Self { set, taken: 0, queue, witness, witness_pid })
    }

    /// Readable while a signal is waiting.
    pub fn fd(&self) -> BorrowedFd<'_> {
        self.queue.as_fd()
    }

    pub fn witness_pid(&self) -> u32 {
        self.witness_pid
    }

    /// Takes one signal from the queue, waiting this long for it.
    pub fn receive(&mut self, timeout_ns: u64) -> Option<Received> {
        // The kernel gives the lowest number first, so an endless run of stops would hide Ctrl-Z.
        const STOPS_IN_A_ROW: u32 = 16;
        self.taken = self.taken.wrapping_add(1);
        if self.taken.is_multiple_of(STOPS_IN_A_ROW)
            && let Some(received) = take(&set_of(SUSPENDING.into_iter().chain([libc::SIGCONT])), 0)
        {
            return Some(received);
        }
        take(&self.set, timeout_ns)
    }

    /// Passes a signal on to a process, unless it went to a group that both are in.
    pub fn forward(&mut self, Received { signal, code, value, .. }: Received, process_id: u32) {
        let Some(target) = pid(process_id) else { return };
        let mut answer = [0];
        let asked = self.witness.write_all(&[signal as u8]).and_then(|()| self.witness.read_exact(&mut answer));
        let shares_group = process::getpgid(Some(target)) == Ok(process::getpgrp());
        if !(asked.is_ok() && answer[0] == 1 && shares_group) {
            // SAFETY: Neither call follows a pointer. They fail only for a program that has just ended.
            unsafe {
                if code == libc::SI_QUEUE {
                    libc::sigqueue(process_id as i32, signal, libc::sigval { sival_ptr: value as _ });
                } else {
                    libc::kill(process_id as i32, signal);
                }
            }
        }
    }

    /// Stops this process as the signal would have, unless it has been told to continue since.
    pub fn suspend(&self, signal: i32) {
        let mut pending = set_of([]);
        // SAFETY: `pending` is a valid set, and `raise` takes no pointers.
        unsafe {
            libc::sigpending(&mut pending);
            if libc::sigismember(&pending, libc::SIGCONT) != 1 {
                libc::raise(signal);
            }
        }
        mask(libc::SIG_UNBLOCK, &set_of([signal]));
        mask(libc::SIG_BLOCK, &set_of([signal]));
    }
}

/// Lets Ctrl-C and Ctrl-Z act on the calling thread again.
pub fn restore_signals() {
    mask(libc::SIG_UNBLOCK, &set_of(ENDING.into_iter().chain(SUSPENDING)));
}

/// From now on, a write of this thread's past `ulimit -f` fails, and does not end scoville.
pub fn survive_the_file_size_limit() {
    mask(libc::SIG_BLOCK, &set_of([libc::SIGXFSZ]));
}

impl Drop for Signals {
    fn drop(&mut self) {
        while self.receive(0).is_some() {}
        if let Some(witness) = pid(self.witness_pid) {
            let _ = process::kill_process(witness, Signal::KILL);
            let _ = process::waitpid(Some(witness), WaitOptions::from_bits_retain(libc::__WALL as u32));
        }
    }
}

/// Answers, for each signal number that it is sent, whether it holds that signal. Ends with scoville.
fn bear_witness(socket: RawFd, near_end: RawFd) -> ! {
    mask(libc::SIG_BLOCK, &set_of(catchable()));
    // SAFETY: Only system calls follow, with pointers to live locals and to a static string.
    unsafe {
        libc::prctl(libc::PR_SET_NAME, c"signal-witness".as_ptr());
        for fd in [0, 1, 2, near_end].into_iter().filter(|&fd| fd != socket) {
            libc::close(fd);
        }
        let mut byte = 0u8;
        while libc::read(socket, (&raw mut byte).cast(), 1) == 1 {
            byte = u8::from(take(&set_of([byte.into()]), 0).is_some());
            libc::write(socket, (&raw const byte).cast(), 1);
        }
        libc::_exit(0)
    }
}
