//! Reading another process's memory.

use super::{procfs, sys};
use scoville_events::{Fault, Memory, ReadError, Region};
use scoville_vm::{Gather, Span};
use std::sync::{Arc, LazyLock};

/// A live process, through any one of its threads.
#[derive(Clone, Copy, Debug)]
pub struct ProcessMemory(pub u32);

impl ProcessMemory {
    /// # Safety
    /// `target` must be writable for `length` bytes.
    unsafe fn read_raw(self, sources: &[Span], target: *mut u8, length: usize) -> Result<usize, Fault> {
        let local = libc::iovec { iov_base: target.cast(), iov_len: length };
        // SAFETY: The caller vouches for `local`. A span is laid out as an `iovec`, and the kernel checks `sources`,
        // which name remote memory.
        let count =
            unsafe { libc::process_vm_readv(self.0 as i32, &local, 1, sources.as_ptr().cast(), sources.len() as _, 0) };
        sys::check(count).map(|count| count as usize).map_err(|error| match error.raw_os_error().unwrap_or(0) {
            libc::EFAULT => Fault::Unmapped,
            libc::ESRCH => Fault::Exited,
            number => Fault::Refused(number),
        })
    }

    /// Writes as much as the process could have written there itself. Returns how much that was.
    pub fn write(self, address: u64, bytes: &[u8]) -> std::io::Result<usize> {
        let local = libc::iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() };
        let target = remote(address, bytes.len());
        // SAFETY: The kernel only reads `bytes`. A span is laid out as an `iovec`, and names another process's memory.
        let count = unsafe { libc::process_vm_writev(self.0 as i32, &local, 1, (&raw const target).cast(), 1, 0) };
        sys::check(count).map(|count| count as usize)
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

fn remote(address: u64, length: usize) -> Span {
    Span { address, length: length as u64 }
}

impl Gather for ProcessMemory {
    fn gather(&self, spans: &[Span], buffer: &mut [u8]) -> Result<usize, Fault> {
        // SAFETY: `buffer` is writable for its whole length.
        unsafe { self.read_raw(spans, buffer.as_mut_ptr(), buffer.len()) }
    }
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
        let range =
            procfs::parse_maps(&std::fs::read("/proc/self/maps").ok()?).find(|entry| entry.path == b"[vdso]")?.range;
        let (start, length) = (range.start as *const u8, (range.end - range.start) as usize);
        // SAFETY: The kernel keeps the vDSO mapped, readable and unchanged for the life of the process.
        Some(unsafe { std::slice::from_raw_parts(start, length) }.into())
    });
    VDSO.clone()
}

#[cfg(test)]
mod tests {
    use super::*;
    use scoville_events::read_bytes;
    use scoville_vm::Prefetch;

    #[test]
    fn each_prefetched_walk_reads_what_is_there_now() {
        const PAGE: usize = 4096;
        // SAFETY: All zeroes is its empty state.
        let mut prefetch = unsafe { Box::<Prefetch>::new_zeroed().assume_init() };
        let (mut memory, process) = (vec![0u8; 200 * PAGE], ProcessMemory(std::process::id()));
        for walk in 0..60 {
            for (byte, value) in memory.iter_mut().zip(walk..) {
                *byte = (value % 251) as u8;
            }
            let (prefetched, start) = (prefetch.begin(&process), std::hint::black_box(&memory).as_ptr() as u64);
            let before_an_edge = PAGE - start as usize % PAGE + PAGE - 3;
            // Now and then a walk reads more pages than the prefetch holds.
            let sweep = (0..if walk % 20 == 5 { 190 } else { 0 }).map(|page| page * PAGE);
            for offset in [walk * 997 % (5 * PAGE), walk / 9 * 811, before_an_edge].into_iter().chain(sweep) {
                assert_eq!(prefetched.u64_at(start + offset as u64).unwrap().to_le_bytes(), memory[offset..][..8]);
                assert_eq!(read_bytes(&prefetched, start + offset as u64, 700).unwrap(), memory[offset..][..700]);
            }
            assert_eq!(prefetched.u64_at(8).unwrap_err().fault, Fault::Unmapped);
        }
    }
}
