//! Writes the files that commands make.

use anyhow::{Context, Result, bail};
use scoville_binary::sniff;
use scoville_profile::text::from_path;
use scoville_record::Draft;
use std::io::{self, ErrorKind, Write};
use std::path::Path;

/// A slip such as `-o *.scov` must not cost a recording.
pub fn holds_a_profile(path: &Path) -> bool {
    let start = sniff::start_of(path);
    scoville_profile::is_profile(&start) || start.starts_with(b"thread: ")
}

/// Finds the faults that show before there is anything to write.
pub fn check(path: &Path) -> Result<()> {
    if path == Path::new("-") {
        return Ok(());
    }
    if path.parent().is_some_and(|folder| !folder.as_os_str().is_empty() && !folder.is_dir()) {
        bail!("cannot write {}: its folder does not exist", from_path(path));
    }
    if holds_a_profile(path) {
        bail!("{} is a profile, and would be overwritten; choose another name for the output", from_path(path));
    }
    let start = sniff::start_of(path);
    if !start.is_empty() && !scoville_export::is_an_export(&start) {
        bail!("{} exists and scoville did not write it; remove it, or choose another name", from_path(path));
    }
    Ok(())
}

/// Replaces a file whole or not at all. A device or a pipe is written as it is.
fn replace(path: &Path, contents: &[u8]) -> io::Result<()> {
    // These lead to a descriptor, whatever kind of file that is open on.
    let is_descriptor =
        ["/dev", "/proc"].iter().any(|folder| path.starts_with(folder)) && !path.starts_with("/dev/shm");
    if is_descriptor || path.metadata().is_ok_and(|existing| !existing.is_file()) {
        return std::fs::write(path, contents);
    }
    let place = if path.is_symlink() { path.canonicalize()? } else { path.to_owned() };
    Draft::replace(&place, contents)
}

/// `-` stands for standard output.
pub fn to(path: &Path, contents: &[u8]) -> Result<()> {
    check(path)?;
    let written = match path == Path::new("-") {
        true => io::stdout().write_all(contents).and_then(|()| io::stdout().flush()),
        false => replace(path, contents),
    };
    match written {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        other if path.is_file() => {
            other.with_context(|| format!("cannot write {}, which is still the old one", from_path(path)))
        }
        other => other.with_context(|| format!("cannot write {}", from_path(path))),
    }
}
