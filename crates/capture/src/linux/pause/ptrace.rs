//! The ptrace requests that the pause sampler makes. All must come from one thread.

#[cfg(target_arch = "aarch64")]
mod arm64;

use crate::linux::sys::check;
#[cfg(target_arch = "x86_64")]
use scoville_events::Registers;
use std::io;
use std::os::fd::RawFd;

/// # Safety
/// `data` must be what `request` expects: an integer, or the address of a place of the right type.
unsafe fn request(request: u32, tid: u32, address: usize, data: usize) -> io::Result<()> {
    // SAFETY: The caller vouches for the arguments.
    check(unsafe { libc::syscall(libc::SYS_ptrace, request as usize, tid as usize, address, data) }).map(drop)
}

fn plain(kind: u32, tid: u32, data: i32) -> io::Result<()> {
    // SAFETY: Every request that comes here takes an integer.
    unsafe { request(kind, tid, 0, data as usize) }
}

/// Becomes a thread's tracer without stopping it.
pub fn seize(tid: u32, follows_births: bool) -> io::Result<()> {
    let births =
        libc::PTRACE_O_TRACECLONE | libc::PTRACE_O_TRACEFORK | libc::PTRACE_O_TRACEVFORK | libc::PTRACE_O_TRACEEXIT;
    plain(
        libc::PTRACE_SEIZE,
        tid,
        libc::PTRACE_O_TRACEEXEC | libc::PTRACE_O_TRACESYSGOOD | if follows_births { births } else { 0 },
    )
}

pub fn interrupt(tid: u32) -> bool {
    plain(libc::PTRACE_INTERRUPT, tid, 0).is_ok()
}

// These fail only for a thread that was killed meanwhile, whose end is reported anyway.

pub fn resume(tid: u32, signal: i32) {
    let _ = plain(libc::PTRACE_CONT, tid, signal);
}

/// The thread stops again when it next enters or leaves a system call.
pub fn resume_until_call(tid: u32) {
    let _ = plain(libc::PTRACE_SYSCALL, tid, 0);
}

/// Leaves a thread in its job-control stop, to go on when it is sent SIGCONT.
pub fn listen(tid: u32) {
    let _ = plain(libc::PTRACE_LISTEN, tid, 0);
}

pub fn detach(tid: u32) {
    detach_with(tid, 0);
}

pub fn detach_with(tid: u32, signal: i32) {
    let _ = plain(libc::PTRACE_DETACH, tid, signal);
}

/// The new thread after a birth; the former id after an exec.
pub fn event_thread(tid: u32) -> Option<u32> {
    let mut message = 0u64;
    // SAFETY: The request writes one word.
    unsafe { request(libc::PTRACE_GETEVENTMSG, tid, 0, &raw mut message as usize) }.ok().map(|()| message as u32)
}

/// The descriptor behind the signal that a thread is stopped for, if a descriptor sent it.
pub fn signalling_fd(tid: u32) -> Option<RawFd> {
    /// `POLL_IN`, and `SI_SIGIO` for a signal that has codes of its own.
    const CODES: [i32; 2] = [1, -5];
    const SI_CODE: usize = 2;
    const SI_FD: usize = 6;
    let mut info = [0i32; 32];
    // SAFETY: The request writes a `siginfo_t`, which is 128 bytes.
    unsafe { request(libc::PTRACE_GETSIGINFO, tid, 0, info.as_mut_ptr() as usize) }.ok()?;
    CODES.contains(&info[SI_CODE]).then_some(info[SI_FD])
}

/// Returns the mask that was replaced.
pub fn swap_signal_mask(tid: u32, mask: u64) -> Option<u64> {
    const GETSIGMASK: u32 = 0x420a;
    const SETSIGMASK: u32 = 0x420b;
    let mut old = 0u64;
    // SAFETY: Each request takes the size of the mask and its address.
    unsafe {
        request(GETSIGMASK, tid, size_of::<u64>(), &raw mut old as usize).ok()?;
        request(SETSIGMASK, tid, size_of::<u64>(), &raw const mask as usize).ok()?;
    }
    Some(old)
}

/// Reads or writes a whole register set. Returns whether it was done: a 32-bit thread has a smaller set.
///
/// # Safety
/// Any bytes must be a valid `T`.
unsafe fn transfer<T: Copy>(kind: u32, tid: u32, set: i32, value: &mut T) -> bool {
    let mut place = libc::iovec { iov_base: (&raw mut *value).cast(), iov_len: size_of::<T>() };
    // SAFETY: `place` describes `value`, and the kernel stays within it.
    match unsafe { request(kind, tid, set as usize, &raw mut place as usize) } {
        Ok(()) => place.iov_len == size_of::<T>(),
        Err(error) => {
            log::debug!("cannot reach the registers of thread {tid}: {error}");
            false
        }
    }
}

/// Results by which the kernel makes a call again: always, or unless a handler runs first.
pub const ERESTARTNOINTR: i64 = -513;
const ERESTARTNOHAND: i64 = -514;

/// A stopped thread's registers.
#[derive(Clone, Copy)]
pub struct Context {
    tid: u32,
    raw: libc::user_regs_struct,
}

impl Context {
    pub fn of(tid: u32) -> Option<Self> {
        // SAFETY: The structure holds only integers.
        unsafe {
            let mut raw = std::mem::zeroed();
            transfer(libc::PTRACE_GETREGSET, tid, libc::NT_PRSTATUS, &mut raw).then_some(Self { tid, raw })
        }
    }

    /// Whether the stop came while the thread was, or was about to be, blocked in a system call.
    pub fn broke_a_call(&self) -> bool {
        const RESTART_CODES: std::ops::RangeInclusive<i64> = -516..=-512;
        self.call().is_some_and(|(_, result)| result == -i64::from(libc::EINTR) || RESTART_CODES.contains(&result))
    }

    /// Has the kernel make again a call that failed only because of this stop. If a handler of the
    /// program runs first, the call still fails, as it would have.
    pub fn restart_broken_call(&mut self) {
        // A descriptor is gone even when closing it is interrupted.
        if self.call().is_some_and(|(number, result)| result == -i64::from(libc::EINTR) && number != libc::SYS_close) {
            self.set_result(ERESTARTNOHAND);
        }
    }
}

#[cfg(target_arch = "x86_64")]
impl Context {
    pub fn registers(&self) -> Registers {
        let r = &self.raw;
        let in_dwarf_order = [
            r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8, r.r9, r.r10, r.r11, r.r12, r.r13, r.r14,
            r.r15,
        ];
        Registers::in_order(r.rip, in_dwarf_order)
    }

    pub fn thread_pointer(&self) -> Option<u64> {
        Some(self.raw.fs_base)
    }

    /// The number and result of the system call that the thread is leaving.
    pub fn call(&self) -> Option<(i64, i64)> {
        Some((self.raw.orig_rax as i64, self.raw.rax as i64)).filter(|&(number, _)| number >= 0)
    }

    pub fn arguments(&self) -> Option<[u64; 6]> {
        Some([self.raw.rdi, self.raw.rsi, self.raw.rdx, self.raw.r10, self.raw.r8, self.raw.r9])
    }

    pub fn set_result(&mut self, result: i64) {
        self.raw.rax = result as u64;
        // SAFETY: The structure holds only integers.
        unsafe { transfer(libc::PTRACE_SETREGSET, self.tid, libc::NT_PRSTATUS, &mut self.raw) };
    }
}
