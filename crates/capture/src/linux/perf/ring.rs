//! The buffer that the kernel writes one CPU's records into.

use perf_event_open_sys::bindings::perf_event_mmap_page;
use rustix::io::Errno;
use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap, munmap};
use rustix::param::page_size;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::sync::atomic::{AtomicU64, Ordering};

pub struct Ring {
    owner: OwnedFd,
    control: *mut perf_event_mmap_page,
    data: *const u8,
    size: usize,
    /// Holds a record that wraps around the end.
    joined: Vec<u8>,
}

// SAFETY: The pointers are into a mapping that this value alone owns, and that no thread is tied to.
unsafe impl Send for Ring {}

impl Ring {
    /// `size` is a power of two, of at least a page.
    pub fn map(owner: OwnedFd, size: usize) -> io::Result<Self> {
        let (page, access) = (page_size(), ProtFlags::READ | ProtFlags::WRITE);
        // SAFETY: The kernel chooses the address, so no existing memory is affected.
        let start = unsafe { mmap(std::ptr::null_mut(), page + size, access, MapFlags::SHARED, &owner, 0) };
        // The kernel says EPERM for the locked-memory limit, which would read as a denial.
        let start = start.map_err(|error| if error == Errno::PERM { Errno::NOMEM } else { error })?;
        // SAFETY: The mapping is new and ours. Left out of forks, it is freed when we are done with it.
        if let Err(error) = unsafe { madvise(start, page + size, Advice::LinuxDontFork) } {
            log::debug!("forks will share a perf buffer: {error}");
        }
        Ok(Self { owner, control: start.cast(), data: start.cast::<u8>().wrapping_add(page), size, joined: Vec::new() })
    }

    pub fn fd(&self) -> RawFd {
        self.owner.as_raw_fd()
    }

    fn head_and_tail(&self) -> (&AtomicU64, &AtomicU64) {
        // SAFETY: Both fields are aligned words of the control page, which the kernel accesses atomically.
        unsafe {
            (
                AtomicU64::from_ptr(&raw mut (*self.control).data_head),
                AtomicU64::from_ptr(&raw mut (*self.control).data_tail),
            )
        }
    }

    pub fn free(&self) -> usize {
        let (head, tail) = self.head_and_tail();
        self.size.saturating_sub(head.load(Ordering::Relaxed).wrapping_sub(tail.load(Ordering::Relaxed)) as usize)
    }

    /// Passes each waiting record to `visit`, header included, and frees its room. False if a bad header made it skip some.
    pub fn drain(&mut self, mut visit: impl FnMut(&[u8])) -> bool {
        let (head, tail) = self.head_and_tail();
        let (end, mut position) = (head.load(Ordering::Acquire), tail.load(Ordering::Relaxed));
        let data = self.data;
        // SAFETY: Every use stays within the buffer and between tail and head, where the kernel does not write.
        let part = |offset: usize, length: usize| unsafe { std::slice::from_raw_parts(data.add(offset), length) };
        while position < end {
            // Records are aligned to 8 bytes, so a header never wraps.
            let offset = position as usize & (self.size - 1);
            let header = part(offset, 8);
            let length = usize::from(u16::from_ne_bytes([header[6], header[7]]));
            if length < 8 || length % 8 != 0 || length as u64 > (end - position).min(self.size as u64) {
                break;
            }
            if offset + length <= self.size {
                visit(part(offset, length));
            } else {
                self.joined.clear();
                self.joined.extend_from_slice(part(offset, self.size - offset));
                self.joined.extend_from_slice(part(0, offset + length - self.size));
                visit(&self.joined);
            }
            position += length as u64;
        }
        self.head_and_tail().1.store(end, Ordering::Release);
        position >= end
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        // SAFETY: This is the mapping that `map` made, and nothing borrows from it any more.
        let _ = unsafe { munmap(self.control.cast(), page_size() + self.size) };
    }
}
