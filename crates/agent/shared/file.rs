//! Files, by system calls alone.

use super::number;
use super::syscall::{AT_FDCWD, syscall};
use core::ffi::CStr;

pub const PROT_READ: usize = 1;
pub const PROT_READ_WRITE: usize = 3;
pub const MAP_SHARED: usize = 1;
const MAP_PRIVATE: usize = 2;

/// The fields of `struct stat` that are needed.
#[derive(Clone, Copy)]
pub struct Stat {
    /// The device and the inode.
    pub identity: [u64; 2],
    pub mode: u32,
    pub size: usize,
    /// In seconds and nanoseconds.
    modified: [u64; 2],
}

impl Stat {
    pub fn of(path: &CStr) -> Option<Self> {
        const ST_MODE: usize = if cfg!(target_arch = "aarch64") { 2 } else { 3 };
        const ST_SIZE: usize = 6;
        const ST_MTIM: usize = 11;
        let mut words = [0u64; 18];
        // SAFETY: `newfstatat` reads the path, and writes a `struct stat`, which fits `words`.
        unsafe { syscall(number::NEWFSTATAT, [AT_FDCWD, path.as_ptr() as usize, &raw mut words as usize]) }.ok()?;
        let (identity, modified) = ([words[0], words[1]], [words[ST_MTIM], words[ST_MTIM + 1]]);
        Some(Self { identity, mode: words[ST_MODE] as u32, size: words[ST_SIZE] as usize, modified })
    }

    /// It changes when the file is replaced or written, and is never 0.
    pub fn digest(self) -> u64 {
        const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
        let words = self.identity.into_iter().chain(self.modified).chain([self.size as u64]);
        words.fold(0, |digest: u64, word| (digest.rotate_left(29) ^ word).wrapping_mul(GOLDEN_RATIO)) | 1
    }

    pub fn is_file(self) -> bool {
        const S_IFMT: u32 = 0o170_000;
        const S_IFREG: u32 = 0o100_000;
        self.mode & S_IFMT == S_IFREG
    }
}

pub struct File(usize);

impl File {
    pub fn open(path: &CStr, is_writable: bool) -> Option<Self> {
        const O_RDWR: usize = 2;
        const O_CLOEXEC: usize = 0o2_000_000;
        let flags = O_CLOEXEC | if is_writable { O_RDWR } else { 0 };
        // SAFETY: `openat` reads the path.
        unsafe { syscall(number::OPENAT, [AT_FDCWD, path.as_ptr() as usize, flags]) }.ok().map(Self)
    }

    /// Reads until the buffer is full or the file ends.
    pub fn read(&self, buffer: &mut [u8]) -> usize {
        let mut filled = 0;
        while let Some(rest @ [_, ..]) = buffer.get_mut(filled..)
            // SAFETY: `read` writes within `rest`.
            && let Ok(count @ 1..) = unsafe { syscall(number::READ, [self.0, rest.as_mut_ptr() as usize, rest.len()]) }
        {
            filled += count;
        }
        filled
    }

    /// Whether all of it was written.
    pub fn write_at(&self, offset: usize, bytes: &[u8]) -> bool {
        // SAFETY: `pwrite64` reads `bytes`.
        unsafe { syscall(number::PWRITE64, [self.0, bytes.as_ptr() as usize, bytes.len(), offset]) == Ok(bytes.len()) }
    }

    pub fn map(&self, length: usize, access: usize, flags: usize) -> Option<usize> {
        // SAFETY: `mmap` picks a free place.
        unsafe { syscall(number::MMAP, [0, length, access, flags, self.0]) }.ok()
    }

    /// Calls `read` with the first `length` bytes, which the file must have.
    pub fn with_bytes<T>(&self, length: usize, read: impl FnOnce(&[u8]) -> T) -> Option<T> {
        let start = self.map(length, PROT_READ, MAP_PRIVATE)?;
        // SAFETY: The mapping lasts until `read` has returned. As for the loader, a program that is cut short
        // at the very moment at which it is started would fault.
        unsafe {
            let result = read(core::slice::from_raw_parts(start as *const u8, length));
            let _ = syscall(number::MUNMAP, [start, length]);
            Some(result)
        }
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: `close` gets a descriptor that is ours.
        let _ = unsafe { syscall(number::CLOSE, [self.0]) };
    }
}
