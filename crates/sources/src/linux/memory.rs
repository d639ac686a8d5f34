//! Reading another process's memory.

use super::{procfs, sys};
use scoville_events::{Fault, Memory, ReadError, Region};
use std::sync::{Arc, LazyLock};

/// A live process, through any one of its threads.
#[derive(Clone, Copy, Debug)]
pub struct ProcessMemory(pub u32);

impl ProcessMemory {
    /// Fills `buffer` from each of `sources` in turn. Returns how many bytes came before the first fault.
    pub fn gather(self, sources: &[libc::iovec], buffer: &mut [u8]) -> Result<usize, Fault> {
        // SAFETY: `buffer` is writable for its whole length.
        unsafe { self.read_raw(sources, buffer.as_mut_ptr(), buffer.len()) }
    }

    /// # Safety
    /// `target` must be writable for `length` bytes.
    unsafe fn read_raw(self, sources: &[libc::iovec], target: *mut u8, length: usize) -> Result<usize, Fault> {
        let local = libc::iovec { iov_base: target.cast(), iov_len: length };
        // SAFETY: The caller vouches for `local`. The kernel checks `sources`, which name remote memory.
        let count =
            unsafe { libc::process_vm_readv(self.0 as i32, &local, 1, sources.as_ptr(), sources.len() as _, 0) };
        sys::check(count).map(|count| count as usize).map_err(|error| match error.raw_os_error().unwrap_or(0) {
            libc::EFAULT => Fault::Unmapped,
            libc::ESRCH => Fault::Exited,
            number => Fault::Refused(number),
        })
    }

    /// As much of a range as is mapped, from its start.
    pub fn region(self, start: u64, length: usize) -> Result<Region, ReadError> {
        let mut bytes = Vec::with_capacity(length);
        // SAFETY: The vector has room for `length` bytes, and keeps only those that the kernel wrote.
        unsafe {
            let count = self.read_raw(&[remote(start, length)], bytes.as_mut_ptr(), length);
            bytes.set_len(count.map_err(|fault| ReadError { address: start, fault })?);
        }
        Ok(Region { start, bytes })
    }
}

pub fn remote(address: u64, length: usize) -> libc::iovec {
    libc::iovec { iov_base: address as *mut _, iov_len: length }
}

impl Memory for ProcessMemory {
    fn read(&self, address: u64, buffer: &mut [u8]) -> Result<(), ReadError> {
        match self.gather(&[remote(address, buffer.len())], buffer) {
            Ok(count) if count == buffer.len() => Ok(()),
            Ok(count) => Err(ReadError { address: address.wrapping_add(count as u64), fault: Fault::Unmapped }),
            Err(fault) => Err(ReadError { address, fault }),
        }
    }
}

pub fn own_vdso() -> Option<Arc<[u8]>> {
    static VDSO: LazyLock<Option<Arc<[u8]>>> = LazyLock::new(|| {
        let range = procfs::maps(std::process::id()).into_iter().find(|entry| entry.path == b"[vdso]")?.range;
        let (start, length) = (range.start as *const u8, (range.end - range.start) as usize);
        // SAFETY: The kernel keeps the vDSO mapped, readable and unchanged for the life of the process.
        Some(unsafe { std::slice::from_raw_parts(start, length) }.into())
    });
    VDSO.clone()
}
