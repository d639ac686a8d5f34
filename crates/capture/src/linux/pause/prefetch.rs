//! Makes an interpreter walk cheap. It reads much the same memory as the walk before it, so that
//! memory is fetched in one system call. Nothing is kept from one pause to the next but addresses.

use crate::linux::memory::{ProcessMemory, remote};
use rustc_hash::FxHashMap;
use scoville_machine::Memory;
use std::cell::RefCell;

const BLOCK: usize = 512;
/// The kernel takes no more ranges than this in one call.
const MOST_BLOCKS: usize = 1024;
/// How many walks a block is fetched for after its last use.
const PATIENCE: u8 = 3;

struct Block {
    offset: usize,
    idle_walks: u8,
}

#[derive(Default)]
pub struct Prefetch {
    blocks: FxHashMap<u64, Block>,
    bytes: Vec<u8>,
}

/// A process's memory during one pause.
pub struct Paused<'a> {
    process: ProcessMemory,
    cache: RefCell<&'a mut Prefetch>,
}

impl Prefetch {
    pub fn begin(&mut self, process: ProcessMemory) -> Paused<'_> {
        let wanted = self.blocks.drain().filter(|(_, block)| block.idle_walks < PATIENCE).take(MOST_BLOCKS);
        let mut wanted: Vec<(u64, u8)> = wanted.map(|(address, block)| (address, block.idle_walks + 1)).collect();
        wanted.sort_unstable();
        let runs = wanted.chunk_by(|a, b| a.0 + BLOCK as u64 == b.0);
        let sources: Vec<_> = runs.map(|run| remote(run[0].0, run.len() * BLOCK)).collect();
        self.bytes.resize(wanted.len() * BLOCK, 0);
        let fetched = if wanted.is_empty() { 0 } else { process.gather(&sources, &mut self.bytes) / BLOCK };
        let blocks = wanted.into_iter().take(fetched).enumerate();
        self.blocks.extend(
            blocks.map(|(index, (address, idle_walks))| (address, Block { offset: index * BLOCK, idle_walks })),
        );
        Paused { process, cache: RefCell::new(self) }
    }

    fn block(&mut self, process: ProcessMemory, address: u64) -> Option<&[u8]> {
        let offset = match self.blocks.get_mut(&address) {
            Some(block) => {
                block.idle_walks = 0;
                block.offset
            }
            None => {
                let mut bytes = [0; BLOCK];
                process.read(address, &mut bytes)?;
                let offset = self.bytes.len();
                self.bytes.extend(bytes);
                self.blocks.insert(address, Block { offset, idle_walks: 0 });
                offset
            }
        };
        self.bytes.get(offset..offset + BLOCK)
    }
}

impl Memory for Paused<'_> {
    fn read(&self, mut address: u64, mut buffer: &mut [u8]) -> Option<()> {
        if buffer.len() > 32 * BLOCK {
            return self.process.read(address, buffer);
        }
        let mut cache = self.cache.borrow_mut();
        while !buffer.is_empty() {
            let skipped = address as usize % BLOCK;
            let part = buffer.split_off_mut(..buffer.len().min(BLOCK - skipped))?;
            part.copy_from_slice(&cache.block(self.process, address - skipped as u64)?[skipped..skipped + part.len()]);
            address = address.checked_add(part.len() as u64)?;
        }
        Some(())
    }
}
