//! Where one profile goes while it is recorded, and how it is finished there.

use crate::journal::{self, Journal};
use crate::output::{Output, OutputError};
use scoville_profile::{Builder, Finding, INCOMPLETE, Meta, Names, Profile, Writer, text};
use std::path::{Path, PathBuf};

pub struct Destination {
    pub writer: Writer<Journal>,
    output: Option<Output>,
    pid: u32,
}

impl Destination {
    pub fn nowhere() -> Self {
        Self { writer: Writer::new(Journal::default()), output: None, pid: 0 }
    }

    /// `stamp` stands for `%t`. Without a pattern, nothing is saved.
    pub fn reserve(pattern: Option<&Path>, stamp: String) -> Result<Self, OutputError> {
        let Some(pattern) = pattern else { return Ok(Self::nowhere()) };
        let (output, file) = Output::reserve(pattern, stamp)?;
        Ok(Self { writer: Writer::new(Journal::to(file)), output: Some(output), pid: 0 })
    }

    /// Returns a line for the user if the file had to take another name.
    pub fn begin(&mut self, meta: &Meta, pid: u32) -> Option<String> {
        self.pid = pid;
        self.writer.begin(meta);
        self.output.as_mut()?.commit(pid)
    }

    /// Names the frames and closes the file. Without a path, the profile's last finding says why there is none.
    pub fn finish(
        self,
        builder: Builder,
        is_whole: bool,
        symbolize: impl FnOnce(&Profile) -> Names,
    ) -> (Profile, Option<PathBuf>) {
        let (mut profile, written) = journal::close(self.writer, builder, is_whole, symbolize);
        let Some(mut output) = self.output else { return (profile, None) };
        let Err(error) = written.and_then(|()| output.confirm(self.pid)) else { return (profile, Some(output.path)) };
        let path = text::from_path(&output.path);
        let message = format!("{path} could not be written: {error}. {}.", output.what_is_left());
        let fix = match error.kind() {
            std::io::ErrorKind::NotFound => "Choose a folder that the program does not remove, with --output.",
            _ => "Free some space, or choose another place with --output.",
        };
        profile.findings.push(Finding::new(INCOMPLETE, message).with_fix(fix));
        (profile, None)
    }

    pub fn has_file(&self) -> bool {
        self.output.is_some()
    }

    /// Where its file is, whole or not.
    pub fn file(&self) -> Option<PathBuf> {
        self.output.as_ref().filter(|output| output.is_in_place()).map(|output| output.path.clone())
    }
}
