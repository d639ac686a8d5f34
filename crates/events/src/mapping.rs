//! Executable memory, and the file behind it.

use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

#[derive(Debug)]
pub struct Mapping {
    pub range: Range<u64>,
    pub file_offset: u64,
    pub backing: Backing,
    /// It counts only where no code is known yet. Any other mapping replaces what it overlaps.
    pub is_fallback: bool,
}

#[derive(Debug)]
pub enum Backing {
    Anonymous,
    /// What was there has gone, at a time that is not known.
    Gone,
    /// With its bytes, if they could be had.
    Vdso(Option<Arc<[u8]>>),
    File {
        /// As the process names it.
        path: PathBuf,
        content: Content,
        /// The process's root folder, when it is not ours.
        root: Option<Arc<Root>>,
    },
}

#[derive(Debug)]
pub enum Content {
    /// As a sampler reports it. The file is opened before the event leaves its source.
    Unopened { inode: u64 },
    /// The very file that is mapped, whatever has become of its name.
    Open(Arc<File>),
    /// Its loaded parts, read from the process, each at its file offset.
    Loaded(Vec<u8>),
    /// With the reason.
    Missing(String),
}

#[derive(Debug)]
pub struct Root {
    /// It leads to the folder for as long as that stays open.
    pub path: PathBuf,
    pub folder: File,
}

/// Whether a mapped file is a jitdump, which its writer maps only to announce it.
pub fn is_jit_dump(path: &Path) -> bool {
    path.file_name()
        .and_then(|name| name.to_str())
        .is_some_and(|name| name.starts_with("jit-") && name.ends_with(".dump"))
}
