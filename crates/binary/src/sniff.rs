//! Finds a file, and tells what it is by its first bytes.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

/// The first bytes of a regular file. Anything else, such as a pipe, is left unread and gives none.
pub fn start_of(path: &Path) -> Vec<u8> {
    const ENOUGH: u64 = 4096;
    let mut start = Vec::new();
    if path.is_file() {
        let _ = File::open(path).and_then(|file| file.take(ENOUGH).read_to_end(&mut start));
    }
    start
}

/// Whether a file that begins with these bytes is ELF or PE.
pub fn is_machine_code(start: &[u8]) -> bool {
    start.starts_with(b"\x7fELF") || start.starts_with(b"MZ")
}

pub fn on_path(name: &Path) -> Option<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?).map(|folder| folder.join(name)).find(|path| path.is_file())
}
