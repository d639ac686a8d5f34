//! What a file says of its recording: in its header and feature sections, or in records if it came through a pipe.

use super::Error;
use super::attr::Attr;
use crate::perf_record::{PERF_RECORD_MISC_KERNEL, RawRecord};
use rustc_hash::FxHashMap;
use scoville_events::{Arch, Fields};
use scoville_profile::limits::{EVENTS, MODULES, THREADS};
use scoville_profile::text;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;

pub const MAGIC: &[u8] = b"PERFILE2";
pub const BIG_ENDIAN_MAGIC: &[u8] = b"2ELIFREP";
const PIPE_HEADER_SIZE: u64 = 16;
const FILE_HEADER_SIZE: u64 = 104;
/// `struct perf_file_section`
const SECTION_SIZE: u64 = 16;
const LARGEST_SECTION: u64 = 128 << 20;

const HEADER_BUILD_ID: u64 = 2;
const HEADER_HOSTNAME: u64 = 3;
const HEADER_OSRELEASE: u64 = 4;
const HEADER_ARCH: u64 = 6;
const HEADER_CMDLINE: u64 = 11;
const HEADER_EVENT_DESC: u64 = 12;
const HEADER_STAT: u64 = 19;
const HEADER_DIR_FORMAT: u64 = 24;
const USED_FEATURES: [u64; 8] = [
    HEADER_BUILD_ID,
    HEADER_HOSTNAME,
    HEADER_OSRELEASE,
    HEADER_ARCH,
    HEADER_CMDLINE,
    HEADER_EVENT_DESC,
    HEADER_STAT,
    HEADER_DIR_FORMAT,
];

const PERF_RECORD_HEADER_ATTR: u32 = 64;
const PERF_RECORD_HEADER_BUILD_ID: u32 = 67;
const PERF_RECORD_HEADER_FEATURE: u32 = 80;
const PERF_RECORD_MISC_BUILD_ID_SIZE: u16 = 1 << 15;

#[derive(Default)]
pub struct Header {
    pub attrs: Vec<Attr>,
    /// The kernel gives an event another id for each CPU or thread.
    pub attr_by_id: FxHashMap<u64, usize>,
    /// Where the records lie in the file.
    pub data: Range<u64>,
    /// False if perf was killed, or the file was cut short.
    pub is_finished: bool,
    /// By the name of the mapping.
    pub build_ids: FxHashMap<Vec<u8>, Vec<u8>>,
    pub kernel_build_id: Option<Vec<u8>>,
    pub host: Option<String>,
    pub os_release: Option<String>,
    pub machine: Option<String>,
    pub command: Vec<String>,
}

fn section(fields: &mut Fields) -> Option<Range<u64>> {
    let (offset, size) = (fields.u64()?, fields.u64()?);
    Some(offset..offset.checked_add(size)?)
}

/// `None` if the file does not hold all of it.
fn read_section(mut file: &File, range: Range<u64>) -> Result<Option<Vec<u8>>, Error> {
    let size = range.end - range.start;
    if size > LARGEST_SECTION || range.end > file.metadata()?.len() {
        return Ok(None);
    }
    let mut bytes = vec![0; size as usize];
    file.seek(SeekFrom::Start(range.start))?;
    file.read_exact(&mut bytes)?;
    Ok(Some(bytes))
}

/// `struct perf_header_string`
fn string(fields: &mut Fields) -> Option<String> {
    let length = fields.u32()? as usize;
    Fields(fields.bytes(length)?).text().map(text::from_bytes)
}

struct FileHeader {
    attr_size: u64,
    attrs: Range<u64>,
    data: Range<u64>,
    /// The first word of the bitmap. Later features come after these, and none of them is used.
    features: u64,
}

impl FileHeader {
    fn parse(bytes: &[u8]) -> Option<Self> {
        let mut fields = Fields(bytes);
        let (_magic, _size, attr_size) = (fields.u64()?, fields.u64()?, fields.u64()?);
        let (attrs, data, _event_types) = (section(&mut fields)?, section(&mut fields)?, section(&mut fields)?);
        (attr_size > SECTION_SIZE).then_some(Self { attr_size, attrs, data, features: fields.u64()? })
    }
}

impl Header {
    pub fn read(file: &File) -> Result<Self, Error> {
        let length = file.metadata()?.len();
        let start = read_section(file, 0..PIPE_HEADER_SIZE)?.ok_or(Error::Damaged("header"))?;
        match start.strip_prefix(MAGIC) {
            None => return Err(unsupported_machine("a big-endian machine")),
            Some(size) if size == PIPE_HEADER_SIZE.to_le_bytes() => {
                return Ok(Self { data: PIPE_HEADER_SIZE..length, is_finished: true, ..Self::default() });
            }
            Some(_) => {}
        }
        let bytes = read_section(file, 0..FILE_HEADER_SIZE)?;
        let fixed = bytes.as_deref().and_then(FileHeader::parse).ok_or(Error::Damaged("header"))?;
        // perf writes the size of the data, and the features after it, only when it ends.
        let is_finished = !fixed.data.is_empty() && fixed.data.end <= length;
        let data = if is_finished { fixed.data.clone() } else { fixed.data.start.min(length)..length };
        let mut header = Self { data, is_finished, ..Self::default() };
        header.read_attrs(file, &fixed)?;
        if is_finished {
            header.read_features(file, &fixed)?;
        }
        Ok(header)
    }

    fn read_attrs(&mut self, file: &File, fixed: &FileHeader) -> Result<(), Error> {
        const DAMAGED: Error = Error::Damaged("list of events");
        let table = read_section(file, fixed.attrs.clone())?.ok_or(DAMAGED)?;
        for entry in table.chunks_exact(fixed.attr_size as usize) {
            let (attr, ids) = entry.split_at(entry.len() - SECTION_SIZE as usize);
            let ids = read_section(file, section(&mut Fields(ids)).ok_or(DAMAGED)?)?.ok_or(DAMAGED)?;
            self.add_attr(Attr::parse(&mut Fields(attr)).ok_or(DAMAGED)?, &ids)?;
        }
        Ok(())
    }

    fn add_attr(&mut self, attr: Attr, ids: &[u8]) -> Result<(), Error> {
        EVENTS.check(self.attrs.len() + 1)?;
        THREADS.check(self.attr_by_id.len() + ids.len() / 8)?;
        self.attr_by_id.extend(ids.as_chunks().0.iter().map(|&id| (u64::from_le_bytes(id), self.attrs.len())));
        self.attrs.push(attr);
        Ok(())
    }

    fn read_features(&mut self, file: &File, fixed: &FileHeader) -> Result<(), Error> {
        let present = (0..64).filter(|feature| fixed.features >> feature & 1 == 1);
        for (feature, index) in present.zip(0..).filter(|(feature, _)| USED_FEATURES.contains(feature)) {
            let entry = fixed.data.end + index * SECTION_SIZE;
            let range = read_section(file, entry..entry + SECTION_SIZE)?.and_then(|bytes| section(&mut Fields(&bytes)));
            match range.map(|range| read_section(file, range)).transpose()?.flatten() {
                Some(bytes) => self.add_feature(feature, &bytes)?,
                None => self.is_finished = false,
            }
        }
        Ok(())
    }

    /// Takes what a record says of the recording, if it says anything.
    pub fn add_record(&mut self, record: RawRecord) -> Result<(), Error> {
        let mut fields = Fields(record.body);
        match record.kind {
            PERF_RECORD_HEADER_ATTR => {
                let attr = Attr::parse(&mut fields).ok_or(Error::Damaged("list of events"))?;
                self.add_attr(attr, fields.0)
            }
            PERF_RECORD_HEADER_BUILD_ID => self.add_build_id(record),
            PERF_RECORD_HEADER_FEATURE if let Some(feature) = fields.u64() => self.add_feature(feature, fields.0),
            _ => Ok(()),
        }
    }

    fn add_feature(&mut self, feature: u64, bytes: &[u8]) -> Result<(), Error> {
        let mut fields = Fields(bytes);
        match feature {
            HEADER_BUILD_ID => {
                while let Some(record) = RawRecord::take(&mut fields) {
                    self.add_build_id(record)?;
                }
            }
            HEADER_HOSTNAME => self.host = string(&mut fields),
            HEADER_OSRELEASE => self.os_release = string(&mut fields),
            HEADER_ARCH => self.machine = string(&mut fields),
            HEADER_CMDLINE => {
                let count = fields.u32().unwrap_or(0);
                self.command = (0..count).map_while(|_| string(&mut fields)).collect();
            }
            HEADER_EVENT_DESC => self.name_attrs(fields).ok_or(Error::Damaged("list of event names"))?,
            HEADER_STAT => {
                return Err(Error::Unsupported(
                    "it holds counts from `perf stat`, and no samples; use `perf record`".into(),
                ));
            }
            HEADER_DIR_FORMAT => {
                return Err(Error::Unsupported(
                    "it is a part of a `perf record --threads` folder; record without that option".into(),
                ));
            }
            _ => {}
        }
        Ok(())
    }

    fn name_attrs(&mut self, mut fields: Fields) -> Option<()> {
        let (count, attr_size) = (fields.u32()?, fields.u32()?);
        for attr in self.attrs.iter_mut().take(count as usize) {
            let (_attr, id_count) = (fields.bytes(attr_size as usize)?, fields.u32()?);
            attr.given_name = Some(string(&mut fields)?);
            fields.bytes(id_count as usize * 8)?;
        }
        Some(())
    }

    /// `struct perf_record_header_build_id`
    fn add_build_id(&mut self, record: RawRecord) -> Result<(), Error> {
        const LONGEST: usize = 20;
        let mut fields = Fields(record.body);
        let (Some(_pid), Some(id), Some(size), Some(name)) =
            (fields.u32(), fields.bytes(LONGEST), fields.u32(), fields.text())
        else {
            return Err(Error::Damaged("list of build ids"));
        };
        let size = if record.misc & PERF_RECORD_MISC_BUILD_ID_SIZE != 0 { usize::from(size as u8) } else { LONGEST };
        let id = id[..size.min(LONGEST)].to_vec();
        if record.cpu_mode() == PERF_RECORD_MISC_KERNEL && name.starts_with(b"[kernel.kallsyms]") {
            self.kernel_build_id = Some(id);
        } else {
            MODULES.check(self.build_ids.len() + 1)?;
            self.build_ids.insert(name.to_vec(), id);
        }
        Ok(())
    }

    /// A file that does not say is taken to be from a machine like this one.
    pub fn arch(&self) -> Result<Arch, Error> {
        match self.machine.as_deref() {
            None => Ok(Arch::HOST),
            Some("x86_64") => Ok(Arch::X86_64),
            Some("aarch64" | "arm64") => Ok(Arch::Arm64),
            Some(other) => Err(unsupported_machine(other)),
        }
    }

    /// The index of the event that wrote a record. perf's own records belong to none, and are laid out like the first.
    pub fn attr_of(&self, record: RawRecord) -> Option<usize> {
        let first = self.attrs.first()?;
        if self.attrs.len() == 1 {
            return Some(0);
        }
        match first.layout.event_id(record)? {
            0 => Some(0),
            id => self.attr_by_id.get(&id).copied(),
        }
    }
}

fn unsupported_machine(machine: &str) -> Error {
    Error::Unsupported(format!("it was recorded on {machine}, and scoville reads x86-64 and arm64; use `perf report`"))
}
