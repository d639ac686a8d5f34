//! The size of each live block, kept beside the heap so that the allocator works as it would without us.
//!
//! Each 8 bytes of address space have one byte here. A block owns the bytes of its own addresses, so
//! no lock is needed. A forked child starts empty: what it inherits belongs to its parent's account.

use crate::sys::PerProcess;
use core::sync::atomic::{AtomicU8, Ordering::Relaxed};

const LEAF_BITS: usize = 28;
const ADDRESS_BITS: usize = 48;
const SAMPLED: u8 = 0x80;
/// The size is in the next 8 bytes. Any smaller code is the size plus one, and 0 is no block.
const LONG: u8 = 0x7f;
const CELLS: usize = 9;

type Leaf = [AtomicU8; (1 << LEAF_BITS) / 8 + CELLS];

// SAFETY: Zeroes are valid bytes.
static LEAVES: [PerProcess<Leaf>; 1 << (ADDRESS_BITS - LEAF_BITS)] = [const { unsafe { PerProcess::new() } }; _];

#[derive(Clone, Copy)]
pub struct Block {
    pub size: u64,
    pub is_sampled: bool,
}

#[inline(always)]
fn leaf_of(address: usize) -> Option<&'static PerProcess<Leaf>> {
    // arm64 may keep a tag in the top byte.
    LEAVES.get((address << 8 >> 8) >> LEAF_BITS)
}

#[inline(always)]
fn cells(leaf: &Leaf, address: usize) -> Option<&[AtomicU8; CELLS]> {
    leaf[address % (1 << LEAF_BITS) / 8..].first_chunk()
}

#[inline(always)]
pub fn insert(address: usize, block: Block) -> Option<()> {
    let [first, rest @ ..] = cells(leaf_of(address)?.get()?, address)?;
    let code = (block.size + 1).min(LONG.into()) as u8;
    first.store(code | if block.is_sampled { SAMPLED } else { 0 }, Relaxed);
    if code == LONG {
        rest.iter().zip(block.size.to_le_bytes()).for_each(|(cell, byte)| cell.store(byte, Relaxed));
    }
    Some(())
}

#[inline(always)]
pub fn remove(address: usize) -> Option<Block> {
    let [first, rest @ ..] = cells(leaf_of(address)?.if_used()?, address)?;
    let take = |cell: &AtomicU8| {
        let byte = cell.load(Relaxed);
        cell.store(0, Relaxed);
        byte
    };
    let code = take(first);
    let size = match code & !SAMPLED {
        0 => return None,
        LONG => u64::from_le_bytes(rest.each_ref().map(take)),
        short => u64::from(short - 1),
    };
    Some(Block { size, is_sampled: code & SAMPLED != 0 })
}
