//! Sections, unpacked within a bound.

use object::{CompressionFormat, Object, ObjectSection};
use std::borrow::Cow;
use std::io::Read;

/// No real debug section packs better than this; a header that claims more is damaged.
const MAX_EXPANSION: u64 = 1_100;

pub struct Section<'a> {
    pub address: u64,
    pub data: Cow<'a, [u8]>,
}

pub fn find<'data, 'file>(file: &'file object::File<'data>, name: &str) -> Option<object::Section<'data, 'file>> {
    let old_packed_name = || file.section_by_name(&format!(".zdebug_{}", name.strip_prefix(".debug_")?));
    let section = file.section_by_name(name).or_else(old_packed_name)?;
    section.file_range().is_some_and(|(_, size)| size > 0).then_some(section)
}

pub fn read<'data>(file: &object::File<'data>, name: &str) -> Option<Section<'data>> {
    let section = find(file, name)?;
    let packed = section.compressed_data().ok()?;
    let size = packed.uncompressed_size;
    if size > (packed.data.len() as u64).saturating_mul(MAX_EXPANSION) {
        return None;
    }
    let data = match packed.format {
        CompressionFormat::None => Cow::Borrowed(packed.data),
        CompressionFormat::Zlib => Cow::Owned(inflate(packed.data, size)?),
        CompressionFormat::Zstandard => Cow::Owned(unzstd(packed.data, size)?),
        _ => return None,
    };
    (data.len() as u64 == size).then(|| Section { address: section.address(), data })
}

/// An ELF file that may have been compressed as a whole.
pub fn unpack_file(bytes: Vec<u8>) -> Option<Vec<u8>> {
    const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];
    let most = (bytes.len() as u64).saturating_mul(MAX_EXPANSION);
    match *bytes.first_chunk()? {
        object::elf::ELFMAG => Some(bytes),
        ZSTD_MAGIC => unzstd(&bytes, most),
        _ => inflate(&bytes, most),
    }
}

/// The claimed size may be false, so it is trusted only as far as debug info really compresses.
fn with_room_for(packed: &[u8], size: u64) -> Vec<u8> {
    const USUAL_EXPANSION: usize = 8;
    Vec::with_capacity(packed.len().saturating_mul(USUAL_EXPANSION).min(size as usize))
}

fn inflate(packed: &[u8], size: u64) -> Option<Vec<u8>> {
    let mut bytes = with_room_for(packed, size);
    flate2::bufread::ZlibDecoder::new(packed).take(size.saturating_add(1)).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

fn unzstd(mut packed: &[u8], size: u64) -> Option<Vec<u8>> {
    let mut bytes = with_room_for(packed, size);
    // Linkers that pack in parallel write several frames.
    while !packed.is_empty() && (bytes.len() as u64) < size {
        let frame = ruzstd::decoding::StreamingDecoder::new(&mut packed).ok()?;
        frame.take(size - bytes.len() as u64).read_to_end(&mut bytes).ok()?;
    }
    Some(bytes)
}
