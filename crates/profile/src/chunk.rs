//! The container: a header, then chunks that each stand or fall alone. See docs/format.md.

use std::io::{self, Read};

pub const MAGIC: &[u8; 8] = b"\x89SCOV\r\n\x1a";
pub const FORMAT_VERSION: u32 = 3;
/// The largest chunk, packed or unpacked.
pub const MAX_CHUNK_BYTES: usize = 256 << 20;
/// No LZ4 block grows by more than this.
const MAX_EXPANSION: usize = 255;

pub const META: u32 = 1;
pub const BATCH: u32 = 2;
pub const NAMES: u32 = 3;
pub const END: u32 = 4;
pub const JIT_OBJECT: u32 = 5;

pub fn header() -> Vec<u8> {
    [&MAGIC[..], &FORMAT_VERSION.to_le_bytes()].concat()
}

pub fn encode(kind: u32, body: &[u8]) -> io::Result<Vec<u8>> {
    let packed = lz4_flex::block::compress(body);
    if body.len().max(packed.len()) > MAX_CHUNK_BYTES {
        return Err(io::Error::other("a chunk is over the limit of 256 MiB"));
    }
    let mut chunk: Vec<u8> = [kind, packed.len() as u32, body.len() as u32].map(u32::to_le_bytes).concat();
    chunk.extend(checksum(&chunk, &packed).to_le_bytes());
    chunk.extend(packed);
    Ok(chunk)
}

fn checksum(head: &[u8], packed: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new();
    hasher.update(head);
    hasher.update(packed);
    hasher.finalize()
}

pub enum Next {
    Chunk {
        kind: u32,
        body: Vec<u8>,
    },
    /// The input ended, between chunks or inside one.
    CutShort,
    Damaged,
}

/// Reads up to `length` bytes, allocating only for those that are really there.
pub fn read_up_to(input: &mut impl Read, length: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(length.min(1 << 16));
    input.take(length as u64).read_to_end(&mut bytes)?;
    Ok(bytes)
}

pub fn next(input: &mut impl Read) -> io::Result<Next> {
    let head = read_up_to(input, 16)?;
    let &[kind, packed_length, length, sum] = head.as_chunks::<4>().0 else {
        return Ok(Next::CutShort);
    };
    let [packed_length, length] = [packed_length, length].map(|word| u32::from_le_bytes(word) as usize);
    if packed_length.max(length) > MAX_CHUNK_BYTES || length > packed_length.saturating_mul(MAX_EXPANSION) {
        return Ok(Next::Damaged);
    }
    let packed = read_up_to(input, packed_length)?;
    if packed.len() < packed_length {
        return Ok(Next::CutShort);
    }
    if checksum(&head[..12], &packed) != u32::from_le_bytes(sum) {
        return Ok(Next::Damaged);
    }
    Ok(match lz4_flex::block::decompress(&packed, length) {
        Ok(body) => Next::Chunk { kind: u32::from_le_bytes(kind), body },
        Err(_) => Next::Damaged,
    })
}
