//! Follows the executable and the DLLs of a process as they come and go.

use super::sys::{self, Handle};
use scoville_events::{Backing, Content, Mapping, read_bytes};
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use windows_sys::Win32::System::Diagnostics::ToolHelp::{
    MODULEENTRY32W, Module32FirstW, Module32NextW, TH32CS_SNAPMODULE,
};

/// Holds a module's link time, checksum and section table, which tell it from another at the same address.
const HEADER_BYTES: usize = 1024;

struct Module {
    range: Range<u64>,
    path: PathBuf,
    header: Vec<u8>,
    has_sample: bool,
}

#[derive(Default)]
pub struct Modules {
    known: Vec<Module>,
}

/// The COFF header, with the link time. The loader changes some later fields.
fn identity(header: &[u8]) -> Option<&[u8]> {
    const E_LFANEW: usize = 0x3c;
    const SIGNATURE_AND_FILE_HEADER: usize = 24;
    header.get(u32::from_le_bytes(*header.get(E_LFANEW..)?.first_chunk()?) as usize..)?.get(..SIGNATURE_AND_FILE_HEADER)
}

/// A loaded file cannot be changed, but it can be renamed and another put in its place.
fn content(path: &Path, loaded: &[u8]) -> Content {
    let mut header = Vec::new();
    match File::open(path).and_then(|file| (&file).take(HEADER_BYTES as u64).read_to_end(&mut header).map(|_| file)) {
        Ok(file) if identity(&header) == identity(loaded) => Content::Open(Arc::new(file)),
        Ok(_) => Content::Missing("it was replaced before it could be opened".to_owned()),
        Err(error) => Content::Missing(error.to_string()),
    }
}

impl Modules {
    pub fn is_empty(&self) -> bool {
        self.known.is_empty()
    }

    /// Whether the module at an address is still the one that was reported. `None` if none was.
    pub fn is_current(&self, process: &Handle, address: u64) -> Option<bool> {
        let module = self.known.iter().find(|module| module.range.contains(&address))?;
        Some(read_bytes(process, module.range.start, HEADER_BYTES).as_ref() == Ok(&module.header))
    }

    /// Notes a sample at an address. Returns whether it is the first in its module.
    pub fn note_sample(&mut self, address: u64) -> bool {
        let module = self.known.iter_mut().find(|module| module.range.contains(&address));
        module.is_some_and(|module| !std::mem::replace(&mut module.has_sample, true))
    }

    /// Forgets the module at an address, so that the next reading reports whatever is there.
    pub fn forget(&mut self, address: u64) -> Vec<Mapping> {
        self.remove(|module| module.range.contains(&address))
    }

    fn remove(&mut self, is_gone: impl Fn(&Module) -> bool) -> Vec<Mapping> {
        let gone = self.known.extract_if(.., |module| is_gone(module));
        gone.map(|module| Mapping {
            range: module.range,
            file_offset: 0,
            backing: Backing::Anonymous,
            is_fallback: false,
        })
        .collect()
    }

    /// What has changed since the last reading.
    pub fn read(&mut self, process: &Handle, pid: u32) -> Vec<Mapping> {
        let blank = MODULEENTRY32W { dwSize: size_of::<MODULEENTRY32W>() as u32, ..Default::default() };
        let entries = Handle::list(TH32CS_SNAPMODULE, pid, blank, [Module32FirstW, Module32NextW]);
        let describe = |entry: &MODULEENTRY32W| {
            let start = entry.modBaseAddr as u64;
            (start..start.saturating_add(entry.modBaseSize.into()), PathBuf::from(sys::from_wide(&entry.szExePath)))
        };
        let mut loaded: Vec<_> = entries.iter().map(describe).collect();
        let is_same =
            |module: &Module, (range, path): &(Range<u64>, PathBuf)| module.range == *range && module.path == *path;
        // The list cannot be had while the loader is changing it, or as the process starts or ends.
        let mut changes = self.remove(|module| !loaded.is_empty() && !loaded.iter().any(|now| is_same(module, now)));
        loaded.retain(|now| !self.known.iter().any(|module| is_same(module, now)));
        for (range, path) in loaded {
            let Ok(header) = read_bytes(process, range.start, HEADER_BYTES) else { continue };
            let backing = Backing::File { content: content(&path, &header), path: path.clone(), root: None };
            changes.push(Mapping { range: range.clone(), file_offset: 0, backing, is_fallback: false });
            self.known.push(Module { range, path, header, has_sample: false });
        }
        changes
    }
}
