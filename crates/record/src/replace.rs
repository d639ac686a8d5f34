//! Makes a file beside its place, so that it can take that place whole or not at all.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// It is removed unless it is put in place.
pub struct Draft {
    pub file: File,
    pub path: PathBuf,
    is_kept: bool,
}

impl Draft {
    /// Only its owner may read it, since command lines, stacks and source lines can be private.
    pub fn beside(place: &Path) -> io::Result<Self> {
        // A file that may not be written may not be replaced either.
        if place.exists() {
            File::options().write(true).open(place)?;
        }
        let path = place.with_added_extension(format!("{}.new", std::process::id()));
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let draft = Self { file: options.read(true).write(true).create_new(true).open(&path)?, path, is_kept: false };
        #[cfg(unix)]
        give_to_the_caller_of_sudo(&draft.file, place);
        Ok(draft)
    }

    pub fn replace(place: &Path, contents: &[u8]) -> io::Result<()> {
        #[cfg(target_os = "linux")]
        scoville_launch::linux::survive_the_file_size_limit();
        let mut draft = Self::beside(place)?;
        draft.file.write_all(contents)?;
        draft.move_to(place)
    }

    pub fn move_to(&mut self, place: &Path) -> io::Result<()> {
        fs::rename(&self.path, place)?;
        (self.path, self.is_kept) = (place.to_owned(), true);
        Ok(())
    }

    /// Leaves it under the name that it has.
    pub fn keep(&mut self) {
        self.is_kept = true;
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if !self.is_kept {
            let _ = fs::remove_file(&self.path);
        }
    }
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// It does so only in a folder where the caller could have made the file.
#[cfg(unix)]
fn give_to_the_caller_of_sudo(file: &File, place: &Path) {
    use std::os::unix::fs::{MetadataExt, fchown};
    const WRITABLE_BY_ALL: u32 = 0o002;
    let id = |name| std::env::var(name).ok()?.parse::<u32>().ok();
    let (Some(user), Ok(folder)) = (id("SUDO_UID"), folder_of(place).metadata()) else { return };
    let is_roots = file.metadata().is_ok_and(|file| file.uid() == 0);
    if is_roots
        && (folder.uid() == user || folder.mode() & WRITABLE_BY_ALL != 0)
        && let Err(error) = fchown(file, Some(user), id("SUDO_GID"))
    {
        log::info!("the file stays root's: {error}");
    }
}
