//! The system, reached past the C library wherever that could set `errno`, cancel or come back to us.

use crate::arch::{self, system_call};
use crate::number;
use core::ffi::{CStr, c_char, c_void};
use core::sync::atomic::{AtomicPtr, Ordering};

#[link(name = "dl")]
#[link(name = "c")]
unsafe extern "C" {
    pub safe fn abort() -> !;
    pub safe fn getpagesize() -> i32;
    pub fn dlsym(library: isize, name: *const c_char) -> *mut c_void;
    safe fn clock_gettime(clock: i32, time: &mut [u64; 2]) -> i32;
    safe static __libc_stack_end: usize;
}

const READ_WRITE: usize = 3;

pub fn now_ns() -> u64 {
    const MONOTONIC: i32 = 1;
    let mut time = [0; 2];
    clock_gettime(MONOTONIC, &mut time);
    time[0] * 1_000_000_000 + time[1]
}

pub fn pid() -> u64 {
    // SAFETY: `getpid` takes no arguments.
    unsafe { system_call(number::GETPID, []) }.unwrap_or(0) as u64
}

pub fn tid() -> u64 {
    // SAFETY: `gettid` takes no arguments.
    unsafe { system_call(number::GETTID, []) }.unwrap_or(0) as u64
}

pub fn nap() {
    let time: [u64; 2] = [0, 20_000];
    // SAFETY: `nanosleep` reads `time`.
    unsafe { system_call(number::NANOSLEEP, [&raw const time as usize]) };
}

pub struct File(usize);

impl File {
    pub fn open(path: &CStr, is_writable: bool) -> Option<Self> {
        const CLOSE_ON_EXEC: usize = 0o2000000;
        let flags = CLOSE_ON_EXEC | if is_writable { 2 } else { 0 };
        // SAFETY: `openat` reads the path, which is absolute.
        unsafe { system_call(number::OPENAT, [0, path.as_ptr() as usize, flags]) }.map(Self)
    }

    /// Reads until the buffer is full or the file ends.
    pub fn read(&self, buffer: &mut [u8]) -> usize {
        let mut filled = 0;
        while let Some(rest) = buffer.get_mut(filled..)
            // SAFETY: `read` writes within `rest`.
            && let Some(count @ 1..) = unsafe { system_call(number::READ, [self.0, rest.as_mut_ptr() as usize, rest.len()]) }
        {
            filled += count;
        }
        filled
    }

    /// Maps the file, with a shared lock that lasts as long as any process has the mapping.
    pub fn map_and_hold(&self, length: usize) -> Option<usize> {
        const SHARED: usize = 1;
        const NO_WAITING: usize = 4;
        const NOT_IN_CORE_DUMPS: usize = 16;
        // SAFETY: These are `flock`, `mmap` at a place of the kernel's choice, and `madvise` on the result.
        unsafe {
            system_call(number::FLOCK, [self.0, SHARED | NO_WAITING]);
            let start = system_call(number::MMAP, [0, length, READ_WRITE, SHARED, self.0])?;
            system_call(number::MADVISE, [start, length, NOT_IN_CORE_DUMPS]);
            Some(start)
        }
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: `close` gets a descriptor that is ours.
        unsafe { system_call(number::CLOSE, [self.0]) };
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

    #[cold]
    fn map(&self) -> Option<&T> {
        const PRIVATE_ANONYMOUS_UNRESERVED: usize = 0x4022;
        const NO_HUGE_PAGES: usize = 15;
        const WIPE_ON_FORK: usize = 18;
        let length = size_of::<T>();
        // SAFETY: `mmap` picks a free place, and `madvise` and `munmap` touch only that.
        unsafe {
            let start = system_call(number::MMAP, [0, length, READ_WRITE, PRIVATE_ANONYMOUS_UNRESERVED, usize::MAX])?;
            system_call(number::MADVISE, [start, length, NO_HUGE_PAGES]);
            let place =
                || self.0.compare_exchange(core::ptr::null_mut(), start as _, Ordering::AcqRel, Ordering::Acquire);
            if system_call(number::MADVISE, [start, length, WIPE_ON_FORK]).is_none() || place().is_err() {
                system_call(number::MUNMAP, [start, length]);
            }
        }
        self.if_used()
    }
}

/// Copies the stack from `sp` up. The kernel does it, since nothing says where a coroutine's stack ends.
pub fn copy_stack(sp: usize, buffer: &mut [u8]) -> usize {
    // glibc puts a thread's control block just above its stack.
    let tops = [__libc_stack_end + 16, arch::thread_storage().0];
    let is_main = pid() == tid();
    let length = tops[usize::from(!is_main)].wrapping_sub(sp).min(buffer.len());
    let (local, remote) = ([buffer.as_mut_ptr() as usize, length], [sp, length]);
    let arguments = [tid() as usize, &raw const local as usize, 1, &raw const remote as usize, 1];
    // SAFETY: `process_vm_readv` writes within `buffer`, and stops at memory that cannot be read.
    unsafe { system_call(number::PROCESS_VM_READV, arguments) }.unwrap_or(0)
}
