//! Signals sent to scoville, and whether the program has had them too.
//!
//! A signal does not say if it went to one process or to its whole group. A witness in the same
//! group, which nobody addresses alone, does: it holds the same signal only in the second case.

use super::sys::{self, check};
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;

pub const ENDING: [i32; 4] = [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM];
pub const SUSPENDING: [i32; 3] = [libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU];
const OTHERS: [i32; 5] = [libc::SIGUSR1, libc::SIGUSR2, libc::SIGALRM, libc::SIGCONT, libc::SIGCHLD];

pub fn signal_name(signal: i32) -> String {
    const NAMES: [&str; 31] = [
        "HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "BUS", "FPE", "KILL", "USR1", "SEGV", "USR2", "PIPE", "ALRM",
        "TERM", "STKFLT", "CHLD", "CONT", "STOP", "TSTP", "TTIN", "TTOU", "URG", "XCPU", "XFSZ", "VTALRM", "PROF",
        "WINCH", "IO", "PWR", "SYS",
    ];
    NAMES.get((signal as usize).wrapping_sub(1)).map_or_else(|| format!("signal {signal}"), |name| format!("SIG{name}"))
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

pub struct Received {
    pub signal: i32,
    /// The sender; for SIGCHLD, the thread whose state changed.
    pub pid: u32,
}

fn take(set: &libc::sigset_t, timeout_ns: u64) -> Option<Received> {
    // SAFETY: All zeroes is a valid record, and the pointers are to live values. The signals that we
    // take leave the sender's field zero when they have none.
    unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        let signal = check(libc::sigtimedwait(set, &mut info, &sys::timespec(timeout_ns))).ok()?;
        Some(Received { signal, pid: info.si_pid() as u32 })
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
        let set = set_of(ENDING.into_iter().chain(SUSPENDING).chain(OTHERS));
        mask(libc::SIG_BLOCK, &set);
        // A file size limit must fail the write, not end the recording.
        mask(libc::SIG_BLOCK, &set_of([libc::SIGXFSZ]));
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
    pub fn fd(&self) -> RawFd {
        self.queue.as_raw_fd()
    }

    pub fn witness_pid(&self) -> u32 {
        self.witness_pid
    }

    /// Takes one signal from the queue, waiting this long for it.
    pub fn receive(&mut self, timeout_ns: u64) -> Option<Received> {
        // The kernel gives the lowest number first, so an endless run of stops would hide Ctrl-Z.
        const STOPS_IN_A_ROW: u32 = 16;
        self.taken = self.taken.wrapping_add(1);
        let after_stops = || take(&set_of(SUSPENDING.into_iter().chain([libc::SIGCONT])), 0);
        self.taken.is_multiple_of(STOPS_IN_A_ROW).then(after_stops).flatten().or_else(|| take(&self.set, timeout_ns))
    }

    /// Passes a signal on to `pid`, unless it went to a group that both are in.
    pub fn forward(&mut self, signal: i32, pid: u32) {
        let mut answer = [0];
        let asked = self.witness.write_all(&[signal as u8]).and_then(|()| self.witness.read_exact(&mut answer));
        // SAFETY: The calls take no pointers.
        let shares_group = unsafe { libc::getpgid(pid as i32) == libc::getpgid(0) };
        if !(asked.is_ok() && answer[0] == 1 && shares_group) {
            let _ = sys::kill(pid, signal);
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

impl Drop for Signals {
    fn drop(&mut self) {
        while self.receive(0).is_some() {}
        let _ = sys::kill(self.witness_pid, libc::SIGKILL);
        // SAFETY: A null status pointer is allowed.
        unsafe { libc::waitpid(self.witness_pid as i32, std::ptr::null_mut(), libc::__WALL) };
    }
}

/// Answers, for each signal number that it is sent, whether it holds that signal. Ends with scoville.
fn bear_witness(socket: RawFd, near_end: RawFd) -> ! {
    mask(libc::SIG_BLOCK, &set_of(1..32));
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
