//! Signals sent to scoville, and whether the program has had them too.
//!
//! A signal does not say if it went to one process or to its whole group. A witness in the same
//! group, which nobody addresses alone, does: it holds the same signal only in the second case.
//!
//! scoville stops when the program does, so that its shell sees the job stop. Whoever knows the program's id may
//! continue it alone. So the witness then watches the program, and continues scoville too.

use super::{check_call as check, pid};
use rustix::process::{self, Signal, WaitOptions};
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, RawFd};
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
    witness: UnixStream,
    witness_pid: u32,
}

impl Signals {
    /// Blocks the signals for this thread and those that it starts, and queues them instead.
    pub fn take_over() -> io::Result<Self> {
        let set = set_of(catchable());
        mask(libc::SIG_BLOCK, &set);
        let (witness, far_end) = UnixStream::pair()?;
        witness.set_read_timeout(Some(std::time::Duration::from_millis(200)))?;
        // SAFETY: This is fork with no exit signal, which hides the child from `waitpid`. The child
        // only makes system calls, and never returns.
        let witness_pid = match check(unsafe { libc::syscall(libc::SYS_clone, 0, 0, 0, 0, 0) })? {
            0 => bear_witness(far_end.as_raw_fd(), witness.as_raw_fd()),
            pid => pid as u32,
        };
        Ok(Self { set, taken: 0, witness, witness_pid })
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
        let asked = self.witness.write_all(&signal.to_ne_bytes()).and_then(|()| self.witness.read_exact(&mut answer));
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

    /// Stops this process as the signal would have, unless it has been told to continue since. It also goes on once a
    /// `program` that has stopped does.
    pub fn suspend(&mut self, signal: i32, program: Option<u32>) {
        if let Some(program) = program {
            let _ = self.witness.write_all(&(-(program as i32)).to_ne_bytes());
        }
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
        if program.is_some() {
            let _ = self.witness.write_all(&0i32.to_ne_bytes());
        }
    }
}

/// Lets Ctrl-C and Ctrl-Z act on the calling thread again.
pub fn restore_signals() {
    mask(libc::SIG_UNBLOCK, &set_of(ENDING.into_iter().chain(SUSPENDING)));
}

/// Ends this process by SIGINT. A shell goes on with its loop after a program that only exits with 130.
pub fn die_of_an_interrupt() {
    // SAFETY: Neither call takes a pointer.
    unsafe {
        libc::signal(libc::SIGINT, libc::SIG_DFL);
        libc::raise(libc::SIGINT);
    }
    mask(libc::SIG_UNBLOCK, &set_of([libc::SIGINT]));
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

/// It allocates nothing, since the witness is a fork.
fn is_stopped(process_id: i32) -> bool {
    let (mut path, mut stat) = ([0; 32], [0; 128]);
    let _ = write!(&mut path[..], "/proc/{process_id}/stat");
    let open = |path| rustix::fs::open(path, rustix::fs::OFlags::RDONLY, rustix::fs::Mode::empty()).ok();
    let file = std::ffi::CStr::from_bytes_until_nul(&path).ok().and_then(open);
    let length = file.and_then(|file| rustix::io::read(file, &mut stat).ok()).unwrap_or(0);
    let after_name = stat[..length].iter().rposition(|&byte| byte == b')');
    after_name.is_none_or(|end| matches!(stat.get(end + 2), Some(b'T' | b't')))
}

/// Continues scoville whenever the program is not stopped, until scoville's next request.
fn watch(socket: RawFd, process_id: i32) {
    const LOOK_EVERY_MS: i32 = 20;
    let mut request = libc::pollfd { fd: socket, events: libc::POLLIN, revents: 0 };
    // SAFETY: `poll` gets one live entry, and the other calls take no pointers.
    unsafe {
        while libc::poll(&mut request, 1, LOOK_EVERY_MS) <= 0 {
            if !is_stopped(process_id) {
                libc::kill(libc::getppid(), libc::SIGCONT);
            }
        }
    }
}

/// A request is a number. For a signal, it answers whether it holds that. The negative of a process id has it
/// [`watch`] that process. It ends with scoville.
fn bear_witness(socket: RawFd, near_end: RawFd) -> ! {
    mask(libc::SIG_BLOCK, &set_of(catchable()));
    // SAFETY: Only system calls follow, with pointers to live locals and to a static string.
    unsafe {
        libc::prctl(libc::PR_SET_NAME, c"signal-witness".as_ptr());
        for fd in [0, 1, 2, near_end].into_iter().filter(|&fd| fd != socket) {
            libc::close(fd);
        }
        let mut request = 0i32;
        while libc::read(socket, (&raw mut request).cast(), 4) == 4 {
            if request < 0 {
                watch(socket, -request);
            } else if request > 0 {
                let answer = u8::from(take(&set_of([request]), 0).is_some());
                libc::write(socket, (&raw const answer).cast(), 1);
            }
        }
        libc::_exit(0)
    }
}
