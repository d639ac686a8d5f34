//! Where one profile goes while it is recorded, and how it is finished there.

use crate::journal::{self, Journal};
use crate::output::{Output, OutputError};
use scoville_profile::{Builder, Finding, INCOMPLETE, Meta, ModuleId, Names, Profile, Writer, text};
use scoville_symbolize::Inputs;
use std::path::{Path, PathBuf};

/// The first objects that samples meet are mostly the hot ones. Later ones are named only at the end.
const MOST_JIT_BYTES: usize = 4 << 20;

pub struct Destination {
    pub writer: Writer<Journal>,
    output: Option<Output>,
    pid: u32,
    /// The first module that has not been looked at for a JIT's object, and the size of those that were written.
    next_module: ModuleId,
    jit_bytes: usize,
}

impl Destination {
    pub fn nowhere() -> Self {
        Self { writer: Writer::new(Journal::default()), output: None, pid: 0, next_module: 0, jit_bytes: 0 }
    }

    /// `stamp` stands for `%t`. Without a pattern, nothing is saved.
    pub fn reserve(pattern: Option<&Path>, stamp: String) -> Result<Self, OutputError> {
        let Some(pattern) = pattern else { return Ok(Self::nowhere()) };
        let (output, file) = Output::reserve(pattern, stamp)?;
        Ok(Self { writer: Writer::new(Journal::to(file)), output: Some(output), ..Self::nowhere() })
    }

    /// Returns a line for the user if the file had to take another name.
    pub fn begin(&mut self, meta: &Meta, pid: u32) -> Option<String> {
        self.pid = pid;
        self.writer.begin(meta);
        self.output.as_mut()?.commit(pid)
    }

    /// A JIT's code is in no file, so without this only the recorder could name it. Call it just after a flush.
    pub fn save_jit_objects(&mut self, inputs: &Inputs, modules: ModuleId) {
        for id in std::mem::replace(&mut self.next_module, modules)..modules {
            let Some(open) = inputs.images.get(&id).filter(|open| open.image.is_from_a_jit()) else { continue };
            let object = open.image.bytes();
            if self.has_file() && self.jit_bytes + object.len() <= MOST_JIT_BYTES {
                self.jit_bytes += object.len();
                self.writer.append_jit_object(id, object);
            }
        }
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
