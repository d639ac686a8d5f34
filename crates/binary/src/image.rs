//! One executable, library or debug file, and its layout.

use crate::bytes::Bytes;
use crate::section::{self, Section};
use object::read::elf::ProgramHeader;
use object::{Object, ObjectSection, ObjectSegment, ObjectSymbol, ObjectSymbolTable};
use scoville_events::{Arch, KeptObject, Memory, read_bytes};
use std::fs::{File, Metadata};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

const JIT: &str = "[jit]";

#[derive(Debug, thiserror::Error)]
pub enum ImageError {
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("not a regular file")]
    NotAFile,
    #[error("not a readable executable ({0})")]
    Format(#[from] object::Error),
    #[error("built for a processor that scoville does not read ({0:?})")]
    Architecture(object::Architecture),
}

/// Tells one content of a file from the next, without reading it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct FileStamp {
    pub size: u64,
    pub modified_ns: u64,
}

impl FileStamp {
    pub fn of(metadata: &Metadata) -> Self {
        let modified = metadata.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        Self { size: metadata.len(), modified_ns: modified.map_or(0, |age| age.as_nanos() as u64) }
    }
}

#[derive(Clone, Copy, Debug)]
struct Segment {
    address: u64,
    offset: u64,
    file_size: u64,
    executable: bool,
}

pub struct Image {
    bytes: Bytes,
    /// The file's name for itself; where its debug files are looked for.
    pub path: PathBuf,
    pub arch: Arch,
    pub build_id: Vec<u8>,
    pub entry: u64,
    pub stamp: FileStamp,
    identity: Option<(u64, u64)>,
    segments: Vec<Segment>,
    /// By slot, once [`crate::inspect::pointer_at`] has been asked.
    pub(crate) pointers: std::sync::OnceLock<Vec<(u64, u64)>>,
}

#[cfg(unix)]
fn identity_of(metadata: &Metadata) -> Option<(u64, u64)> {
    use std::os::unix::fs::MetadataExt;
    Some((metadata.dev(), metadata.ino()))
}

#[cfg(not(unix))]
fn identity_of(_: &Metadata) -> Option<(u64, u64)> {
    None
}

impl Image {
    pub fn open(path: &Path) -> Result<Self, ImageError> {
        // Opening a FIFO would block for ever.
        if !path.metadata()?.is_file() {
            return Err(ImageError::NotAFile);
        }
        Self::from_file(&File::open(path)?, path)
    }

    pub fn from_file(file: &File, path: &Path) -> Result<Self, ImageError> {
        let metadata = file.metadata()?;
        let image = Self::parse(Bytes::map(file)?, path)?;
        Ok(Self { stamp: FileStamp::of(&metadata), identity: identity_of(&metadata), ..image })
    }

    pub fn from_bytes(bytes: Vec<u8>, path: &Path) -> Result<Self, ImageError> {
        Self::parse(Bytes::Owned(bytes), path)
    }

    /// From the loaded parts of an ELF file, each at its file offset. Section headers are never loaded.
    pub fn from_loaded_parts(mut bytes: Vec<u8>, path: &Path) -> Result<Self, ImageError> {
        const SECTION_HEADER_FIELDS: [Range<usize>; 2] = [0x28..0x30, 0x3c..0x40];
        for field in SECTION_HEADER_FIELDS {
            bytes.get_mut(field).unwrap_or_default().fill(0);
        }
        Self::from_bytes(bytes, path)
    }

    /// From an object file that a JIT has loaded. Its addresses are those of the process, which alone has the
    /// code with its calls filled in.
    pub fn from_jit_object(mut bytes: Vec<u8>, process: &dyn Memory) -> Option<Self> {
        crate::relocate::in_place(&mut bytes)?;
        let mut image = Self::from_saved_jit_object(bytes)?;
        if let Bytes::Owned(bytes) = &mut image.bytes {
            for &Segment { address, offset, file_size, .. } in &image.segments {
                let code = bytes.get_mut(offset as usize..offset.saturating_add(file_size) as usize)?;
                if let Ok(loaded) = read_bytes(process, address, code.len()) {
                    code.copy_from_slice(&loaded);
                }
            }
        }
        Some(image)
    }

    pub fn from_kept_object(kept: KeptObject, process: &dyn Memory) -> Option<Self> {
        let mut bytes = section::unpack_file(kept.bytes)?;
        crate::relocate::place_code(&mut bytes, kept.code)?;
        Self::from_jit_object(bytes, process)
    }

    /// From the [bytes](Self::bytes) of an image that came from a JIT.
    pub fn from_saved_jit_object(bytes: Vec<u8>) -> Option<Self> {
        let mut image = Self::from_bytes(bytes, Path::new(JIT)).ok()?;
        let code = |section: object::Section| {
            let (offset, file_size) = section
                .file_range()
                .filter(|_| section.kind() == object::SectionKind::Text && section.address() != 0)?;
            Some(Segment { address: section.address(), offset, file_size, executable: true })
        };
        image.segments = image.object()?.sections().filter_map(code).collect();
        Some(image)
    }

    pub fn is_from_a_jit(&self) -> bool {
        self.path == Path::new(JIT)
    }

    pub fn code_ranges(&self) -> impl Iterator<Item = Range<u64>> {
        self.segments
            .iter()
            .filter(|segment| segment.executable)
            .map(|segment| segment.address..segment.address.saturating_add(segment.file_size))
    }

    fn parse(bytes: Bytes, path: &Path) -> Result<Self, ImageError> {
        let file = object::File::parse(&*bytes)?;
        let arch = match file.architecture() {
            object::Architecture::X86_64 => Arch::X86_64,
            object::Architecture::Aarch64 => Arch::Arm64,
            other => return Err(ImageError::Architecture(other)),
        };
        let segments = file.segments().map(|segment| {
            let (offset, file_size) = segment.file_range();
            Segment { address: segment.address(), offset, file_size, executable: segment.permissions().executable() }
        });
        let segments = segments.collect();
        let build_id = file.build_id().ok().flatten().map(<[u8]>::to_vec);
        let build_id = build_id.or_else(|| crate::pe::build_id(&file)).unwrap_or_default();
        let entry = file.entry();
        Ok(Self {
            bytes,
            path: path.to_owned(),
            arch,
            build_id,
            entry,
            stamp: FileStamp::default(),
            identity: None,
            segments,
            pointers: Default::default(),
        })
    }

    /// False once the file was overwritten in place, after which its mapping must not be read.
    pub fn is_unchanged(&self) -> bool {
        match self.path.metadata() {
            Ok(now) if self.identity.is_some() && identity_of(&now) == self.identity => {
                FileStamp::of(&now) == self.stamp
            }
            _ => true,
        }
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub(crate) fn object(&self) -> Option<object::File<'_>> {
        object::File::parse(self.bytes()).ok()
    }

    /// What to subtract from a run-time address in an executable mapping of this file.
    pub fn load_bias(&self, mapping: Range<u64>, file_offset: u64) -> Option<u64> {
        if let Some(base) = crate::pe::base(self) {
            return Some(mapping.start.wrapping_sub(base));
        }
        let mapped_end = file_offset.saturating_add(mapping.end.saturating_sub(mapping.start));
        let overlap = |segment: &&Segment| {
            let end = segment.offset.saturating_add(segment.file_size).min(mapped_end);
            end.saturating_sub(segment.offset.max(file_offset))
        };
        // Some linkers let segments share a page of the file, so the offset alone is ambiguous.
        let candidates = self.segments.iter().filter(|segment| overlap(segment) > 0);
        let segment = candidates.max_by_key(|segment| (segment.executable, overlap(segment)))?;
        Some(mapping.start.wrapping_sub(file_offset).wrapping_add(segment.offset).wrapping_sub(segment.address))
    }

    /// The file's bytes from this address to the end of its segment.
    pub fn bytes_from(&self, address: u64) -> Option<&[u8]> {
        let segment = self.segments.iter().find(|segment| address.wrapping_sub(segment.address) < segment.file_size)?;
        let start = usize::try_from(segment.offset.checked_add(address.wrapping_sub(segment.address))?).ok()?;
        let end = usize::try_from(segment.offset.checked_add(segment.file_size)?).ok()?;
        self.bytes.get(start..end.min(self.bytes.len()))
    }

    pub fn bytes_in(&self, range: Range<u64>) -> Option<&[u8]> {
        self.bytes_from(range.start)?.get(..usize::try_from(range.end.checked_sub(range.start)?).ok()?)
    }

    pub fn is_code(&self, address: u64) -> bool {
        self.segments
            .iter()
            .any(|segment| segment.executable && address.wrapping_sub(segment.address) < segment.file_size)
    }

    /// A section's contents, unpacked. `None` when it is absent, empty or damaged.
    pub fn section(&self, name: &str) -> Option<Section<'_>> {
        section::read(&self.object()?, name)
    }

    pub fn has_section(&self, name: &str) -> bool {
        self.object().is_some_and(|file| section::find(&file, name).is_some())
    }

    pub fn section_range(&self, name: &str) -> Option<Range<u64>> {
        let file = self.object()?;
        let section = file.section_by_name(name)?;
        Some(section.address()..section.address().checked_add(section.size())?)
    }

    /// Where the dynamic symbol table defines this name.
    pub fn exported(&self, name: &str) -> Option<u64> {
        let (file, name) = (self.object()?, name.as_bytes());
        let index = if let object::File::Elf64(elf) = &file
            && let Ok(Some((table, _))) = elf.elf_section_table().gnu_hash(elf.endian(), elf.data())
        {
            let (hash, symbols) = (object::elf::gnu_hash(name), elf.elf_dynamic_symbol_table());
            table.find(elf.endian(), name, hash, None, symbols, &Default::default())?.0
        } else {
            file.dynamic_symbols().find(|symbol| symbol.name_bytes() == Ok(name))?.index()
        };
        let symbol = file.dynamic_symbol_table()?.symbol_by_index(index).ok()?;
        symbol.is_definition().then(|| symbol.address())
    }

    /// Whether it takes a symbol with such a name from another binary.
    pub fn imports_any(&self, is_wanted: impl Fn(&[u8]) -> bool) -> bool {
        let Some(file) = self.object() else { return false };
        file.dynamic_symbols().any(|symbol| symbol.is_undefined() && symbol.name_bytes().is_ok_and(&is_wanted))
    }

    /// The address of `.eh_frame_hdr` by the program headers, which survive stripping and loading.
    pub(crate) fn unwind_index_address(&self) -> Option<u64> {
        let object::File::Elf64(elf) = self.object()? else { return None };
        let is_index =
            |header: &&object::elf::ProgramHeader64<_>| header.p_type(elf.endian()) == object::elf::PT_GNU_EH_FRAME;
        elf.elf_program_headers().iter().find(is_index).map(|header| header.p_vaddr(elf.endian()))
    }
}
