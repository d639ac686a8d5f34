//! The profile's file. It is proved writable before the program starts, and takes its name only once its first
//! bytes are written, so a failed start or a full disk leaves the last profile alone.

use crate::replace::{Draft, folder_of};
use scoville_binary::sniff;
use scoville_profile::{chunk, text};
use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

#[derive(Debug, thiserror::Error)]
#[error("cannot write {path}: {cause}; choose another place with --output")]
pub struct OutputError {
    path: String,
    cause: io::Error,
}

/// `20261229T225022Z`, with milliseconds where windows may share a second.
pub fn stamp(time: SystemTime, every: Option<Duration>) -> String {
    let text = match every.is_some_and(|every| every < Duration::from_secs(1)) {
        true => humantime::format_rfc3339_millis(time),
        false => humantime::format_rfc3339_seconds(time),
    };
    text.to_string().replace(['-', ':'], "")
}

fn expand(pattern: &Path, pid: u32, stamp: &str) -> PathBuf {
    let mut path = Vec::new();
    let mut rest = pattern.as_os_str().as_encoded_bytes();
    while let Some((&first, after)) = rest.split_first() {
        let value = match rest {
            [b'%', b'p', ..] => pid.to_string(),
            [b'%', b'h', ..] => scoville_capture::machine::host_name(),
            [b'%', b'r', ..] => scoville_capture::own_rank().unwrap_or(0).to_string(),
            [b'%', b't', ..] => stamp.to_owned(),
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

/// Whether profiles that begin at different times would not replace each other.
pub fn suits_windows(pattern: &Path) -> bool {
    expand(pattern, 0, "1") != expand(pattern, 0, "2") || pattern == Path::new("/dev/null")
}

/// `-o NAME` is an easy slip for someone who has just typed it to a compiler.
fn check_replaceable(path: &Path) -> io::Result<()> {
    let start = sniff::start_of(path);
    if sniff::is_machine_code(&start) || start.starts_with(b"#!") {
        return Err(io::Error::other("it is a program, not a profile"));
    }
    if !start.is_empty() && !scoville_profile::is_profile(&start) {
        return Err(io::Error::other("it exists, and is not a profile"));
    }
    Ok(())
}

/// Whether a profile runs to its end mark.
fn is_whole(path: &Path) -> bool {
    let ends_with_mark = || -> io::Result<bool> {
        let (mark, mut file) = (chunk::encode(chunk::END, &[])?, File::open(path)?);
        let mut last = vec![0; mark.len()];
        file.seek(SeekFrom::End(-(mark.len() as i64)))?;
        file.read_exact(&mut last)?;
        Ok(last == mark)
    };
    ends_with_mark().unwrap_or(false)
}

/// A recording locks its file until it ends. On Windows that would keep readers out too.
pub fn is_being_recorded(path: &Path) -> bool {
    cfg!(unix) && File::open(path).is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

/// Keeps the last profile as `.old`. One that was cut short does not push a whole one out.
fn move_aside(path: &Path) -> io::Result<()> {
    let old = path.with_added_extension("old");
    let place = if is_whole(&old) && !is_whole(path) { path.with_added_extension("incomplete") } else { old };
    check_replaceable(path)?;
    check_replaceable(&place).map_err(|_| io::Error::other(format!("{} is not a profile", text::from_path(&place))))?;
    fs::rename(path, place)
}

#[cfg(unix)]
fn is_at(file: &File, path: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;
    let identity = |metadata: io::Result<fs::Metadata>| metadata.map(|file| (file.dev(), file.ino())).ok();
    identity(file.metadata()) == identity(path.metadata())
}

#[cfg(not(unix))]
fn is_at(_: &File, path: &Path) -> bool {
    path.exists()
}

pub struct Output {
    pattern: PathBuf,
    stamp: String,
    /// Absent when the output is a device or a pipe, which is written as it is.
    draft: Option<Draft>,
    pub path: PathBuf,
}

impl Output {
    pub fn reserve(pattern: &Path, stamp: String) -> Result<(Self, File), OutputError> {
        let path = expand(pattern, std::process::id(), &stamp);
        let open = || {
            if path == Path::new("-") {
                return Err(io::Error::other("standard output belongs to the program"));
            }
            if path.metadata().is_ok_and(|existing| !existing.is_file()) {
                return Ok((None, File::options().write(true).open(&path)?));
            }
            check_replaceable(&path)?;
            let draft = Draft::beside(&path)?;
            let file = draft.file.try_clone()?;
            Ok((Some(draft), file))
        };
        let (draft, file) = open().map_err(|cause| OutputError { path: text::from_path(&path), cause })?;
        Ok((Self { pattern: pattern.to_owned(), stamp, draft, path }, file))
    }

    /// Gives the file its name, if it holds anything. Returns a line for the user if it had to take another.
    pub fn commit(&mut self, pid: u32) -> Option<String> {
        self.path = expand(&self.pattern, pid, &self.stamp);
        let draft = self.draft.as_mut().filter(|draft| draft.file.metadata().is_ok_and(|file| file.len() > 0))?;
        // Recordings that start at once take turns here. A file system without locks only loses that.
        let folder = File::open(folder_of(&self.path));
        if cfg!(unix) {
            let _ = folder.as_ref().map(File::lock);
            let _ = draft.file.try_lock();
        }
        let freed = match self.path.exists() {
            true if is_being_recorded(&self.path) => Err(io::Error::other("another scoville is recording to it")),
            true => move_aside(&self.path),
            false => Ok(()),
        };
        let cause = freed.and_then(|()| draft.move_to(&self.path)).err()?;
        let other = with_pid(&self.path, pid);
        if other.exists() || draft.move_to(&other).is_err() {
            draft.keep();
        }
        let wanted = std::mem::replace(&mut self.path, draft.path.clone());
        Some(format!(
            "recording to {}, since {} cannot be used: {cause}",
            text::from_path(&self.path),
            text::from_path(&wanted)
        ))
    }

    pub fn is_in_place(&self) -> bool {
        self.draft.as_ref().is_some_and(|draft| is_at(&draft.file, &self.path))
    }

    /// What the disk holds, after a write has failed.
    pub fn what_is_left(&self) -> String {
        let (path, old) = (text::from_path(&self.path), self.path.with_added_extension("old"));
        match self.is_in_place() {
            true if is_whole(&old) => {
                format!("{path} is cut short, and the earlier run is in {}", text::from_path(&old))
            }
            true => format!("{path} is cut short"),
            false if self.path.is_file() => format!("Nothing was saved, and {path} is still the earlier run"),
            false => "Nothing was saved".to_owned(),
        }
    }

    /// Makes sure that the finished profile is where [`Output::path`] says. The program may have removed it.
    pub fn confirm(&mut self, pid: u32) -> io::Result<()> {
        let Some(mut draft) = self.draft.take().filter(|draft| !is_at(&draft.file, &self.path)) else { return Ok(()) };
        if self.path.exists() {
            self.path = with_pid(&self.path, pid);
        }
        check_replaceable(&self.path)?;
        let mut copy = Draft::beside(&self.path)?;
        draft.file.rewind()?;
        io::copy(&mut draft.file, &mut copy.file)?;
        copy.move_to(&self.path)
    }
}

/// Saves a finished profile by the rules for a recording. Returns a line for the user if it had to take another name.
pub fn save_profile(pattern: &Path, bytes: &[u8]) -> Result<Option<String>, OutputError> {
    let (mut output, mut file) = Output::reserve(pattern, stamp(SystemTime::now(), None))?;
    file.write_all(bytes).map_err(|cause| OutputError { path: text::from_path(&output.path), cause })?;
    Ok(output.commit(std::process::id()))
}

/// `profile.1234.scov`
fn with_pid(path: &Path, pid: u32) -> PathBuf {
    path.with_extension(pid.to_string()).with_added_extension(path.extension().unwrap_or_default())
}
