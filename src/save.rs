//! Writes the files that commands make.

use anyhow::{Context, Result, bail};
use scoville_binary::sniff;
use scoville_profile::text::from_path;
use std::io::{self, ErrorKind, Write};
use std::path::Path;

/// A slip such as `-o *.scov` must not cost a recording.
fn holds_a_profile(path: &Path) -> bool {
    let start = sniff::start_of(path);
    scoville_profile::is_profile(&start) || start.starts_with(b"thread: ")
}

/// Finds the faults that show before there is anything to write.
pub fn check(path: &Path) -> Result<()> {
    if path.parent().is_some_and(|folder| !folder.as_os_str().is_empty() && !folder.is_dir()) {
        bail!("cannot write {}: its folder does not exist", from_path(path));
    }
    if holds_a_profile(path) {
        bail!("{} is a profile, and would be overwritten; choose another name for the output", from_path(path));
    }
    Ok(())
}

/// `-` stands for standard output.
pub fn to(path: &Path, contents: &[u8]) -> Result<()> {
    check(path)?;
    let written = match path == Path::new("-") {
        true => io::stdout().write_all(contents).and_then(|()| io::stdout().flush()),
        false => std::fs::write(path, contents),
    };
    match written {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        other => other.with_context(|| format!("cannot write {}", from_path(path))),
    }
}
