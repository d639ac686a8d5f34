//! Makes an interpreter walk cheap. It reads much the same memory as the walks before it, so that
//! memory is fetched in one system call. Nothing is kept from one pause to the next but addresses.

use super::memory::{ProcessMemory, remote};
use rustc_hash::FxHashMap;
use scoville_events::{Fault, Memory, ReadError};
use std::cell::RefCell;
use std::ops::Range;

/// The kernel's work goes by pages, so each has one range in the call: from the first byte wanted to the last.
const PAGE: usize = 4096;
/// A range is this much wider than what was read, since stacks grow and shrink.
const MARGIN: usize = 128;
/// The kernel takes no more ranges than this in one call.
const MOST_PAGES: usize = 1024;
/// How many walks a page is fetched for after its last use. Missing one costs as much as fetching these.
const PATIENCE: u8 = 4;
/// Longer reads are rare searches, and are not remembered.
const LONGEST_READ: usize = 4 * PAGE;

struct Page {
    address: u64,
    wanted: Range<usize>,
    /// The part that this pause has a copy of, and where that copy begins.
    held: Range<usize>,
    offset: usize,
    idle_walks: u8,
}

#[derive(Default)]
pub struct Prefetch {
    pages: Vec<Page>,
    places: FxHashMap<u64, usize>,
    bytes: Vec<u8>,
}

/// A process's memory during one pause.
pub struct Paused<'a> {
    process: ProcessMemory,
    cache: RefCell<&'a mut Prefetch>,
}

impl Prefetch {
    pub fn begin(&mut self, process: ProcessMemory) -> Paused<'_> {
        self.forget_idle_pages();
        let (mut sources, mut length) = (Vec::with_capacity(self.pages.len()), 0);
        for page in &mut self.pages {
            page.held = page.wanted.start.saturating_sub(MARGIN)..(page.wanted.end + MARGIN).min(PAGE);
            (page.offset, page.idle_walks) = (length, page.idle_walks + 1);
            length += page.held.len();
            sources.push(remote(page.address + page.held.start as u64, page.held.len()));
        }
        self.bytes.resize(length, 0);
        let fetched = if sources.is_empty() { 0 } else { process.gather(&sources, &mut self.bytes).unwrap_or(0) };
        // The call stops at a page that it cannot read. If that page is wanted again, reading it gives the cause.
        for page in self.pages.iter_mut().rev().take_while(|page| page.offset >= fetched) {
            (page.held, page.idle_walks) = (0..0, PATIENCE);
        }
        Paused { process, cache: RefCell::new(self) }
    }

    fn forget_idle_pages(&mut self) {
        let mut index = 0;
        while let Some(page) = self.pages.get(index) {
            if page.idle_walks < PATIENCE && index < MOST_PAGES {
                index += 1;
                continue;
            }
            self.places.remove(&self.pages.swap_remove(index).address);
            if let Some(moved) = self.pages.get(index) {
                self.places.insert(moved.address, index);
            }
        }
    }

    /// A stretch that lies within one page.
    #[inline]
    fn get(&mut self, process: ProcessMemory, address: u64, length: usize) -> Result<&[u8], ReadError> {
        let part = address as usize % PAGE..address as usize % PAGE + length;
        let is_held = |page: &Page| page.held.start <= part.start && part.end <= page.held.end;
        let index = match self.places.get(&(address - part.start as u64)) {
            Some(&index) if is_held(&self.pages[index]) => index,
            _ => self.fetch(process, address - part.start as u64, part.clone())?,
        };
        let page = &mut self.pages[index];
        (page.wanted, page.idle_walks) = (page.wanted.start.min(part.start)..page.wanted.end.max(part.end), 0);
        let copy = self.bytes.get(page.offset + part.start - page.held.start..).and_then(|rest| rest.get(..length));
        copy.ok_or(ReadError { address, fault: Fault::NotCopied })
    }

    #[cold]
    fn fetch(&mut self, process: ProcessMemory, address: u64, wanted: Range<usize>) -> Result<usize, ReadError> {
        let (offset, mut bytes) = (self.bytes.len(), [0; PAGE]);
        process.read(address, &mut bytes)?;
        self.bytes.extend_from_slice(&bytes);
        let index = *self.places.entry(address).or_insert_with(|| {
            self.pages.push(Page { address, wanted, held: 0..0, offset, idle_walks: 0 });
            self.pages.len() - 1
        });
        (self.pages[index].held, self.pages[index].offset) = (0..PAGE, offset);
        Ok(index)
    }
}

impl Memory for Paused<'_> {
    fn read(&self, mut address: u64, mut buffer: &mut [u8]) -> Result<(), ReadError> {
        if buffer.len() > LONGEST_READ {
            return self.process.read(address, buffer);
        }
        let mut cache = self.cache.borrow_mut();
        while !buffer.is_empty() {
            let (part, rest) = buffer.split_at_mut(buffer.len().min(PAGE - address as usize % PAGE));
            part.copy_from_slice(cache.get(self.process, address, part.len())?);
            (address, buffer) = (address.wrapping_add(part.len() as u64), rest);
        }
        Ok(())
    }

    /// Nearly every read is one of these.
    fn u64_at(&self, address: u64) -> Result<u64, ReadError> {
        let mut bytes = [0; 8];
        if address as usize % PAGE <= PAGE - bytes.len() {
            bytes.copy_from_slice(self.cache.borrow_mut().get(self.process, address, 8)?);
        } else {
            self.read(address, &mut bytes)?;
        }
        Ok(u64::from_le_bytes(bytes))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_pause_reads_what_is_there_now() {
        let (mut memory, mut prefetch) = (vec![0u8; 6 * PAGE], Prefetch::default());
        for walk in 0..200 {
            memory.iter_mut().zip(walk..).for_each(|(byte, value): (_, usize)| *byte = (value % 251) as u8);
            let paused = prefetch.begin(ProcessMemory(std::process::id()));
            let start = std::hint::black_box(&memory).as_ptr() as u64;
            let before_an_edge = PAGE - start as usize % PAGE + PAGE - 3;
            for offset in [walk * 97 % (5 * PAGE), walk / 9 * 811, before_an_edge] {
                assert_eq!(paused.u64_at(start + offset as u64).unwrap().to_le_bytes(), memory[offset..][..8]);
                assert_eq!(
                    scoville_events::read_bytes(&paused, start + offset as u64, 700).unwrap(),
                    memory[offset..][..700]
                );
            }
            assert_eq!(paused.u64_at(8).unwrap_err().fault, Fault::Unmapped);
        }
    }
}
