//! The bytes of a binary, mapped from its file or held in memory.

use memmap2::Mmap;
use std::fs::File;
use std::{io, ops::Deref};

pub enum Bytes {
    Mapped(Mmap),
    Owned(Vec<u8>),
}

impl Bytes {
    #[allow(unsafe_code)]
    pub fn map(file: &File) -> io::Result<Self> {
        // SAFETY: This is an accepted risk, as in every reader that maps its input. Linkers and package
        // managers replace a file rather than change it, and holders of an `Image` ask `is_unchanged`
        // before they come back to it. A file that is rewritten in place during a read can still give
        // wrong bytes, and one that is cut short ends scoville with SIGBUS. It never harms the program.
        unsafe { Mmap::map(file) }.map(Self::Mapped)
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Mapped(map) => map,
            Self::Owned(bytes) => bytes,
        }
    }
}
