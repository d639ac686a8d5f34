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
        // SAFETY: The mapping is only read, by parsers that accept any content. Linkers and package
        // managers replace a file rather than change it; for the rest, holders of an `Image` ask
        // `is_unchanged` before they come back to it.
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
