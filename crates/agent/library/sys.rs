//! The system, reached past the C library wherever that could set `errno`, cancel or come back to us.

use crate::shared::file::PROT_READ_WRITE;
use crate::shared::number;
use crate::shared::syscall::syscall;
use core::ffi::c_char;
use core::sync::atomic::{AtomicPtr, Ordering};
use scoville_vm::{Fault, Gather, Memory, ReadError, Span};

unsafe extern "C" {
    pub safe fn abort() -> !;
    pub safe fn geteuid() -> u32;
    pub safe fn getpagesize() -> i32;
    #[cfg(heap)]
    pub fn dlopen(path: *const c_char, flags: i32) -> *mut core::ffi::c_void;
    #[cfg(heap)]
    pub fn dlsym(library: isize, name: *const c_char) -> *mut core::ffi::c_void;
    pub safe fn getauxval(entry: usize) -> usize;
    pub fn fopen(path: *const c_char, mode: *const c_char) -> usize;
    pub fn fdopen(fd: i32, mode: *const c_char) -> usize;
    pub fn getenv(name: *const c_char) -> *const c_char;
    pub fn setenv(name: *const c_char, value: *const c_char, overwrites: i32) -> i32;
    pub fn unsetenv(name: *const c_char) -> i32;
    pub safe fn pthread_atfork(before: usize, in_parent: usize, in_child: extern "C" fn()) -> i32;
    safe fn clock_gettime(clock: i32, time: &mut [u64; 2]) -> i32;
    safe fn __errno_location() -> *mut i32;
    pub safe static __libc_stack_end: usize;
    pub static mut environ: *mut *const c_char;
}

pub const CLOCK_MONOTONIC: i32 = 1;
pub const ESRCH: i32 = 3;
const EFAULT: i32 = 14;

pub fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: The C library gives the address of this thread's `errno`.
    let errno = unsafe { *__errno_location() };
    let result = work();
    // SAFETY: As above.
    unsafe { *__errno_location() = errno };
    result
}

/// It is quick, but goes through the C library.
pub fn now_ns() -> u64 {
    let mut time = [0; 2];
    clock_gettime(CLOCK_MONOTONIC, &mut time);
    time[0] * 1_000_000_000 + time[1]
}

/// It is a system call, which no other library can fake.
pub fn clock_ns(clock: i32) -> u64 {
    let mut time = [0u64; 2];
    // SAFETY: `clock_gettime` writes a `timespec`.
    let _ = unsafe { syscall(number::CLOCK_GETTIME, [clock as usize, &raw mut time as usize]) };
    time[0] * 1_000_000_000 + time[1]
}

fn id(call: usize) -> u64 {
    // SAFETY: The three calls that come here take no arguments.
    unsafe { syscall(call, []) }.unwrap_or(0) as u64
}

pub fn pid() -> u64 {
    id(number::GETPID)
}

/// It is 0 in the first process of a PID namespace.
pub fn parent_pid() -> u64 {
    id(number::GETPPID)
}

pub fn tid() -> u64 {
    id(number::GETTID)
}

pub fn thread_name() -> [u64; 2] {
    const PR_GET_NAME: usize = 16;
    let mut name = [0; 2];
    // SAFETY: The call writes 16 bytes.
    let _ = unsafe { syscall(number::PRCTL, [PR_GET_NAME, &raw mut name as usize]) };
    name
}

/// Signal 0 only asks whether the thread exists.
pub fn signal_thread(pid: u64, tid: u64, signal: i32) -> Result<usize, i32> {
    // SAFETY: `tgkill` takes no pointers.
    unsafe { syscall(number::TGKILL, [pid as usize, tid as usize, signal as usize]) }
}

pub fn nap(nanoseconds: u64) {
    let time: [u64; 2] = [0, nanoseconds];
    // SAFETY: `nanosleep` reads `time`.
    let _ = unsafe { syscall(number::NANOSLEEP, [&raw const time as usize]) };
}

/// Returns the mask that there was.
#[cfg(heap)]
#[inline(always)]
pub fn set_signal_mask(mask: u64) -> u64 {
    const SIG_SETMASK: usize = 2;
    let mut old = 0u64;
    // SAFETY: `rt_sigprocmask` reads one word and writes another.
    let _ =
        unsafe { syscall(number::RT_SIGPROCMASK, [SIG_SETMASK, &raw const mask as usize, &raw mut old as usize, 8]) };
    old
}

/// Whether the word that holds an address can be read. The kernel reads a mask before it refuses the request.
pub fn is_readable(address: usize) -> bool {
    const NO_SUCH_REQUEST: usize = 99;
    // SAFETY: `rt_sigprocmask` only reads there, and checks the address.
    address >= 8 && unsafe { syscall(number::RT_SIGPROCMASK, [NO_SUCH_REQUEST, address & !7, 0, 8]) } != Err(EFAULT)
}

/// `stack_t`
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct SignalStack {
    pub start: usize,
    pub flags: i32,
    pub size: usize,
}

pub const SS_ONSTACK: i32 = 1;
pub const SS_DISABLE: i32 = 2;

/// Returns the stack that the calling thread had.
pub fn swap_signal_stack(new: Option<&SignalStack>) -> SignalStack {
    let mut old = SignalStack::default();
    let new = new.map_or(0, |stack| &raw const *stack as usize);
    // SAFETY: `sigaltstack` reads and writes the two descriptions. Ours is memory that only this thread's signals use.
    let _ = unsafe { syscall(number::SIGALTSTACK, [new, &raw mut old as usize]) };
    old
}

/// Room for a stack, above a page that ends an overflow.
pub fn map_stack(length: usize) -> Option<usize> {
    let guard = getpagesize() as usize;
    let start = map_anonymous(guard + length)?;
    // SAFETY: `mprotect` touches only the first page of the new mapping.
    let _ = unsafe { syscall(number::MPROTECT, [start, guard, 0]) };
    Some(start + guard)
}

pub fn map_anonymous(length: usize) -> Option<usize> {
    const PRIVATE_ANONYMOUS_NORESERVE: usize = 0x4022;
    const MADV_NOHUGEPAGE: usize = 15;
    // SAFETY: `mmap` picks a free place, and `madvise` touches only that.
    unsafe {
        let start =
            syscall(number::MMAP, [0, length, PROT_READ_WRITE, PRIVATE_ANONYMOUS_NORESERVE, usize::MAX]).ok()?;
        let _ = syscall(number::MADVISE, [start, length, MADV_NOHUGEPAGE]);
        Some(start)
    }
}

/// A forked child finds zeroes there.
pub fn map_wiped_on_fork(length: usize) -> Option<usize> {
    const MADV_WIPEONFORK: usize = 18;
    let start = map_anonymous(length)?;
    // SAFETY: `madvise` and `munmap` touch only the new mapping.
    unsafe {
        if syscall(number::MADVISE, [start, length, MADV_WIPEONFORK]).is_err() {
            unmap(start, length);
            return None;
        }
    }
    Some(start)
}

/// Gives the pages of an anonymous mapping back. They read as zeroes from then on.
///
/// # Safety
/// Whatever uses that memory must cope with that.
#[cfg(heap)]
pub unsafe fn wipe(start: usize, length: usize) {
    const MADV_DONTNEED: usize = 4;
    // SAFETY: The caller has given its contents up.
    let _ = unsafe { syscall(number::MADVISE, [start, length, MADV_DONTNEED]) };
}

/// # Safety
/// Nothing may use that memory again.
pub unsafe fn unmap(start: usize, length: usize) {
    // SAFETY: The caller has given it up.
    let _ = unsafe { syscall(number::MUNMAP, [start, length]) };
}

/// This process's memory, through one of its threads. The kernel does the reading, so a bad pointer cannot fault.
#[derive(Clone, Copy)]
pub struct OwnMemory(pub u64);

impl Gather for OwnMemory {
    /// It writes to itself rather than reads, since the kernel takes many local ranges far faster than remote ones.
    fn gather(&self, spans: &[Span], buffer: &mut [u8]) -> Result<usize, Fault> {
        let target = Span { address: buffer.as_mut_ptr() as u64, length: buffer.len() as u64 };
        let arguments = [self.0 as usize, spans.as_ptr() as usize, spans.len(), &raw const target as usize, 1];
        // SAFETY: `process_vm_writev` writes within `buffer`, and stops at memory that cannot be read.
        let count = unsafe { syscall(number::PROCESS_VM_WRITEV, arguments) };
        count.map_err(|number| if number == EFAULT { Fault::Unmapped } else { Fault::Refused(number) })
    }
}

impl Memory for OwnMemory {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<(), ReadError> {
        match self.gather(&[Span { address, length: buffer.len() as u64 }], buffer) {
            Ok(count) if count == buffer.len() => Ok(()),
            Ok(_) => Err(ReadError { address, fault: Fault::Unmapped }),
            Err(fault) => Err(ReadError { address, fault }),
        }
    }
}

/// A `T` that is mapped at its first use, begins as zeroes, and is zeroes again in a forked child.
pub struct PerProcess<T>(AtomicPtr<T>);

impl<T> PerProcess<T> {
    /// # Safety
    /// All zeroes must be a valid `T`.
    pub const unsafe fn new() -> Self {
        Self(AtomicPtr::new(core::ptr::null_mut()))
    }

    pub fn if_used(&self) -> Option<&T> {
        // SAFETY: The pointer is null, or to a valid `T` that is never unmapped.
        unsafe { self.0.load(Ordering::Acquire).as_ref() }
    }

    #[inline]
    pub fn get(&self) -> Option<&T> {
        self.if_used().or_else(|| self.map())
    }

    /// # Safety
    /// No thread may be using any part of it that is not atomic.
    #[cfg(heap)]
    pub unsafe fn wipe(&self) {
        if let Some(value) = self.if_used() {
            // SAFETY: Zeroes are a valid `T`.
            unsafe { wipe(&raw const *value as usize, size_of::<T>()) };
        }
    }

    #[cold]
    fn map(&self) -> Option<&T> {
        let start = map_wiped_on_fork(size_of::<T>())?;
        if self.0.compare_exchange(core::ptr::null_mut(), start as _, Ordering::AcqRel, Ordering::Acquire).is_err() {
            // SAFETY: No other thread has seen it.
            unsafe { unmap(start, size_of::<T>()) };
        }
        self.if_used()
    }
}
