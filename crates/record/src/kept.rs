//! Which windows of a long recording keep their files.

use scoville_profile::text;
use std::collections::VecDeque;
use std::path::{Path, PathBuf};

/// Without `--keep`, the files take at most this much, and at most one part in so many of the room that they have.
const MOST_BYTES: u64 = 1 << 30;
const DISK_SHARE: u64 = 4;
const BLOCK_BYTES: u64 = 4096;

pub struct Kept {
    most_files: Option<usize>,
    files: VecDeque<(PathBuf, u64)>,
    bytes: u64,
    has_removed: bool,
}

#[cfg(unix)]
fn free_bytes(file: &Path) -> Option<u64> {
    rustix::fs::statvfs(file).ok().map(|disk| disk.f_bavail.saturating_mul(disk.f_frsize))
}

#[cfg(not(unix))]
fn free_bytes(_: &Path) -> Option<u64> {
    None
}

impl Kept {
    pub fn new(most_files: Option<usize>) -> Self {
        Self { most_files, files: VecDeque::new(), bytes: 0, has_removed: false }
    }

    /// Removes the oldest files that no longer fit. Returns a line for the user when it first does so unasked.
    pub fn add(&mut self, file: PathBuf) -> Option<String> {
        let size = file.metadata().ok().filter(|file| file.is_file())?.len().next_multiple_of(BLOCK_BYTES);
        self.bytes += size;
        let room = free_bytes(&file).map_or(u64::MAX, |free| free.saturating_add(self.bytes) / DISK_SHARE);
        let (most_bytes, count) = (MOST_BYTES.min(room), self.files.len() + 1);
        self.files.push_back((file, size));
        while self.most_files.map_or(self.bytes > most_bytes && self.files.len() > 1, |most| self.files.len() > most)
            && let Some((old, size)) = self.files.pop_front()
        {
            self.bytes -= size;
            if let Err(error) = std::fs::remove_file(&old) {
                log::info!("cannot remove {}: {error}", text::from_path(&old));
            }
        }
        let is_news =
            self.most_files.is_none() && self.files.len() < count && !std::mem::replace(&mut self.has_removed, true);
        is_news.then(|| {
            let most = text::bytes(most_bytes);
            format!("the windows' files have reached {most}, so the oldest are removed from now on; --keep sets another bound")
        })
    }

    pub fn files(self) -> Vec<PathBuf> {
        self.files.into_iter().map(|(file, _)| file).collect()
    }
}
