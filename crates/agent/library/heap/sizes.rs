//! The size of each live block, kept beside the heap so that the allocator works as it would without us.
//!
//! A small block has the byte that stands for its first 8 bytes, and the next one if it is long enough to own that.
//! A large block has the word that stands for the 4 KiB in which it begins, where no other can begin. So no lock is
//! needed. A forked child starts empty: what it inherits belongs to its parent's account.

use super::sparse;
use core::sync::atomic::{AtomicU8, AtomicU64, Ordering::Relaxed};

const LARGE: u64 = 4096;
const ADDRESS_BITS: u32 = 48;
/// A byte has [`Sent`] in its top two bits, then this flag, and then the lowest bits of the size.
const HAS_SECOND_BYTE: u8 = 0x20;
const LOW_SIZE_BITS: u32 = 5;
/// A word has `Sent` in its top two bits, then the block's offset in its 4 KiB, and then the size.
const OFFSET_SHIFT: u32 = 50;

/// What scoville has been told of a block.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sent {
    No = 1,
    Estimate = 2,
    Exact = 3,
}

#[inline(always)]
fn sent(bits: u64) -> Option<Sent> {
    [None, Some(Sent::No), Some(Sent::Estimate), Some(Sent::Exact)][bits as usize % 4]
}

/// arm64 may keep a tag in the top byte.
#[inline(always)]
fn byte_index(address: usize) -> usize {
    address % (1 << ADDRESS_BITS) / 8
}

#[inline(always)]
fn word_index(address: usize) -> usize {
    (1 << ADDRESS_BITS) / 8 + address % (1 << ADDRESS_BITS) / LARGE as usize * 8
}

/// The place for a new block.
pub struct Cell {
    place: *mut AtomicU8,
    offset: u64,
    size: u64,
}

impl Cell {
    /// `None` if the table may grow no further.
    #[inline(always)]
    pub fn of(address: usize, size: u64) -> Option<Self> {
        let index = if size < LARGE { byte_index(address) } else { word_index(address) };
        Some(Self { place: sparse::find(index).or_else(|| sparse::make(index))?, offset: address as u64 % LARGE, size })
    }

    #[inline(always)]
    pub fn fill(self, sent: Sent) {
        let Self { place, offset, size } = self;
        // SAFETY: Eight valid bytes begin there. A word's place is aligned, and is never used as bytes.
        unsafe {
            if size >= LARGE {
                (*place.cast::<AtomicU64>()).store((sent as u64) << 62 | offset << OFFSET_SHIFT | size, Relaxed);
                return;
            }
            let (mut first, second) =
                (((sent as u8) << 6) | (size as u8 % HAS_SECOND_BYTE), (size >> LOW_SIZE_BITS) as u8);
            if second != 0 {
                first |= HAS_SECOND_BYTE;
                (*place.add(1)).store(second, Relaxed);
            }
            (*place).store(first, Relaxed);
        }
    }
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub fn has_small_block(address: usize) -> bool {
    // SAFETY: A valid byte is there.
    sparse::find(byte_index(address)).is_some_and(|place| unsafe { &*place }.load(Relaxed) != 0)
}

#[inline(always)]
pub fn remove(address: usize) -> Option<(u64, Sent)> {
    remove_small(address).or_else(|| remove_large(address))
}

#[inline(always)]
fn remove_small(address: usize) -> Option<(u64, Sent)> {
    // SAFETY: Eight valid bytes begin there.
    let [first, second] = unsafe { &*sparse::find(byte_index(address))?.cast::<[AtomicU8; 2]>() };
    let code = first.load(Relaxed);
    let (mut size, sent) = (u64::from(code % HAS_SECOND_BYTE), sent(u64::from(code) >> 6)?);
    first.store(0, Relaxed);
    if code & HAS_SECOND_BYTE != 0 {
        size |= u64::from(second.load(Relaxed)) << LOW_SIZE_BITS;
        second.store(0, Relaxed);
    }
    Some((size, sent))
}

fn remove_large(address: usize) -> Option<(u64, Sent)> {
    // SAFETY: A word's place is valid and aligned.
    let word = unsafe { &*sparse::find(word_index(address))?.cast::<AtomicU64>() };
    let code = word.load(Relaxed);
    let sent = sent(code >> 62).filter(|_| (code >> OFFSET_SHIFT) % LARGE == address as u64 % LARGE)?;
    word.store(0, Relaxed);
    Some((code % (1 << OFFSET_SHIFT), sent))
}
