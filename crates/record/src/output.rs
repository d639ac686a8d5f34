//! The profile's file. It is proved writable before the program starts, and takes its name only
//! once the program has started, so a failed start leaves the last profile alone.

use crate::rank::rank;
use scoville_binary::sniff;
use scoville_profile::text;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
#[error("cannot write {path}: {cause}; choose another place with --output")]
pub struct OutputError {
    path: String,
    cause: io::Error,
}

fn expand(pattern: &Path, pid: u32) -> PathBuf {
    let mut path = Vec::new();
    let mut rest = pattern.as_os_str().as_encoded_bytes();
    while let Some((&first, after)) = rest.split_first() {
        let value = match rest {
            [b'%', b'p', ..] => pid.to_string(),
            [b'%', b'h', ..] => scoville_sources::machine::host_name(),
            [b'%', b'r', ..] => rank().unwrap_or(0).to_string(),
            [b'%', b'%', ..] => "%".to_owned(),
            _ => {
                path.push(first);
                rest = after;
                continue;
            }
        };
        path.extend(value.bytes());
        rest = &rest[2..];
    }
    text::to_path(&path)
}

/// `-o NAME` is an easy slip for someone who has just typed it to a compiler.
fn is_program(path: &Path) -> bool {
    let start = sniff::start_of(path);
    sniff::is_machine_code(&start) || start.starts_with(b"#!")
}

pub struct Output {
    pattern: PathBuf,
    /// Absent when the output is a device or a pipe, which is written as it is.
    temporary: Option<PathBuf>,
}

impl Output {
    pub fn reserve(pattern: &Path) -> Result<(Self, File), OutputError> {
        let path = expand(pattern, std::process::id());
        let mut options = File::options();
        options.write(true);
        // Stacks and source lines can be private.
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let is_special = path.metadata().is_ok_and(|existing| !existing.is_file());
        let temporary = (!is_special).then(|| path.with_added_extension(format!("{}.new", std::process::id())));
        let file = match &temporary {
            Some(_) if is_program(&path) => Err(io::Error::other("it is a program, not a profile")),
            // A file that may not be written may not be moved aside either.
            Some(_)
                if path.exists()
                    && let Err(error) = options.open(&path) =>
            {
                Err(error)
            }
            Some(temporary) => options.create_new(true).open(temporary),
            None => options.open(&path),
        };
        let file = file.map_err(|cause| OutputError { path: text::from_path(&path), cause })?;
        Ok((Self { pattern: pattern.to_owned(), temporary }, file))
    }

    /// Returns where the profile is: under its temporary name, if the real one cannot be had.
    pub fn commit(mut self, pid: u32) -> PathBuf {
        let path = expand(&self.pattern, pid);
        let Some(temporary) = self.temporary.take() else { return path };
        let kept_old = !path.exists() || fs::rename(&path, path.with_added_extension("old")).is_ok();
        if kept_old && fs::rename(&temporary, &path).is_ok() { path } else { temporary }
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        if let Some(temporary) = &self.temporary {
            let _ = fs::remove_file(temporary);
        }
    }
}
