//! Makes a walk cheap where each read is a system call. A walk reads much the same memory as the walks before it,
//! so that memory is fetched in one call. Only addresses are kept from one walk to the next.

use crate::{Fault, Memory, ReadError, Span};
use core::cell::RefCell;

const PAGE: usize = 4096;
const MOST_PAGES: usize = 128;
const BUCKETS: usize = 4 * MOST_PAGES;
/// How many walks a page is fetched for after its last use. Missing one costs as much as fetching these.
const PATIENCE: u8 = 4;
/// Longer reads are rare searches, and are not remembered.
const LONGEST_READ: usize = PAGE;

/// Memory that can be read without a fault, at a cost for each call.
pub trait Gather: Memory {
    /// Fills `buffer` from each span in turn. Returns how many bytes came before the first fault.
    fn gather(&self, spans: &[Span], buffer: &mut [u8]) -> Result<usize, Fault>;
}

/// Of each page, one stretch is fetched: copying the gaps within it costs less than more spans would.
#[derive(Clone, Copy)]
struct Page {
    address: u64,
    /// The start and the end of what has been read in the page, and of what this walk has a copy of.
    wanted: (u16, u16),
    held: (u16, u16),
    /// Where the copy lies.
    offset: usize,
    idle_walks: u8,
}

const NOTHING: (u16, u16) = (u16::MAX, 0);

impl Page {
    fn held_bytes(&self) -> usize {
        usize::from(self.held.1.saturating_sub(self.held.0))
    }
}

/// It is too large for a stack. All zeroes is its empty state.
pub struct Prefetch {
    pages: [Page; MOST_PAGES],
    count: usize,
    /// An open hash table of one more than each page's index.
    buckets: [u8; BUCKETS],
    spans: [Span; MOST_PAGES],
    used: usize,
    bytes: [u8; MOST_PAGES * PAGE],
}

/// The memory during one walk.
struct Prefetched<'a, G> {
    memory: &'a G,
    cache: RefCell<&'a mut Prefetch>,
}

impl Prefetch {
    pub fn begin<'a, G: Gather>(&'a mut self, memory: &'a G) -> impl Memory + 'a {
        let earlier = self.count;
        self.clear();
        for index in 0..earlier {
            let page = self.pages[index];
            if page.idle_walks < PATIENCE {
                let page = Page { held: page.wanted, offset: self.used, idle_walks: page.idle_walks + 1, ..page };
                self.spans[self.count] =
                    Span { address: page.address + u64::from(page.held.0), length: page.held_bytes() as u64 };
                self.used += page.held_bytes();
                self.insert(page);
            }
        }
        if self.count > 0 {
            // The call stops at a page that it cannot read. If that page is wanted again, reading it gives the cause.
            let fetched = memory.gather(&self.spans[..self.count], &mut self.bytes[..self.used]).unwrap_or(0);
            for page in &mut self.pages[..self.count] {
                if page.offset + page.held_bytes() > fetched {
                    (page.held, page.idle_walks) = (NOTHING, PATIENCE);
                }
            }
        }
        Prefetched { memory, cache: RefCell::new(self) }
    }

    fn clear(&mut self) {
        (self.count, self.used) = (0, 0);
        self.buckets.fill(0);
    }

    /// The bucket that holds a page, or the empty one where it belongs.
    #[inline]
    fn bucket_of(&self, address: u64) -> usize {
        const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
        let mut bucket = (address.wrapping_mul(GOLDEN_RATIO) >> 48) as usize % BUCKETS;
        while self.buckets[bucket] != 0
            && self.pages[usize::from(self.buckets[bucket] - 1) % MOST_PAGES].address != address
        {
            bucket = (bucket + 1) % BUCKETS;
        }
        bucket
    }

    fn insert(&mut self, page: Page) {
        self.pages[self.count] = page;
        self.count += 1;
        self.buckets[self.bucket_of(page.address)] = self.count as u8;
    }

    /// A stretch that lies within one page, and is not empty.
    #[inline(always)]
    fn get(&mut self, memory: &impl Memory, address: u64, length: usize) -> Result<&[u8], ReadError> {
        let start = (address as usize % PAGE) as u16;
        let (page_address, end) = (address - u64::from(start), start + length as u16);
        let mut index = usize::from(self.buckets[self.bucket_of(page_address)]).wrapping_sub(1);
        if self.pages.get(index).is_none_or(|page| start < page.held.0 || end > page.held.1) {
            index = self.fetch(memory, page_address, index).map_err(|error| ReadError { address, ..error })?;
        }
        let page = &mut self.pages[index];
        (page.wanted, page.idle_walks) = ((page.wanted.0.min(start), page.wanted.1.max(end)), 0);
        Ok(&self.bytes[page.offset + usize::from(start - page.held.0)..][..length])
    }

    /// Reads a whole page. `index` is its entry, if it has one.
    #[cold]
    fn fetch(&mut self, memory: &impl Memory, address: u64, mut index: usize) -> Result<usize, ReadError> {
        if self.count == MOST_PAGES || self.used + PAGE > self.bytes.len() {
            self.clear();
        }
        let offset = self.used;
        memory.read(address, &mut self.bytes[offset..][..PAGE])?;
        self.used += PAGE;
        if index >= self.count {
            index = self.count;
            self.insert(Page { address, wanted: NOTHING, held: NOTHING, offset, idle_walks: 0 });
        }
        (self.pages[index].held, self.pages[index].offset) = ((0, PAGE as u16), offset);
        Ok(index)
    }
}

impl<G: Gather> Memory for Prefetched<'_, G> {
    fn read(&self, mut address: u64, mut buffer: &mut [u8]) -> Result<(), ReadError> {
        if buffer.len() > LONGEST_READ {
            return self.memory.read(address, buffer);
        }
        let mut cache = self.cache.borrow_mut();
        while !buffer.is_empty() {
            let (part, rest) = buffer.split_at_mut(buffer.len().min(PAGE - address as usize % PAGE));
            part.copy_from_slice(cache.get(self.memory, address, part.len())?);
            (address, buffer) = (address.wrapping_add(part.len() as u64), rest);
        }
        Ok(())
    }

    /// It spares the most common read a copy of unknown length.
    fn u64_at(&self, address: u64) -> Result<u64, ReadError> {
        let mut bytes = [0; 8];
        if address as usize % PAGE <= PAGE - bytes.len() {
            bytes.copy_from_slice(self.cache.borrow_mut().get(self.memory, address, 8)?);
        } else {
            self.read(address, &mut bytes)?;
        }
        Ok(u64::from_le_bytes(bytes))
    }
}

#[cfg(test)]
mod tests {
    extern crate std;
    use super::*;
    use core::cell::Cell;
    use std::boxed::Box;

    /// Each byte follows from its address and the round. One page in 16 cannot be read, and another in each round.
    struct Changing(u64, Cell<usize>);

    impl Changing {
        fn byte(&self, address: u64) -> Option<u8> {
            ((address / PAGE as u64) % 16 != self.0 / 50 % 16).then_some((address * 31 + address / 251 + self.0) as u8)
        }

        fn fill(&self, addresses: impl Iterator<Item = u64>, buffer: &mut [u8]) -> usize {
            self.1.set(self.1.get() + 1);
            addresses.map_while(|address| self.byte(address)).zip(buffer).map(|(byte, place)| *place = byte).count()
        }
    }

    impl Memory for Changing {
        fn read(&self, address: u64, buffer: &mut [u8]) -> Result<(), ReadError> {
            let is_whole = self.fill(address.., buffer) == buffer.len();
            if is_whole { Ok(()) } else { Err(ReadError { address, fault: Fault::Unmapped }) }
        }
    }

    impl Gather for Changing {
        fn gather(&self, spans: &[Span], buffer: &mut [u8]) -> Result<usize, Fault> {
            Ok(self.fill(spans.iter().flat_map(|span| span.address..span.address + span.length), buffer))
        }
    }

    fn empty() -> Box<Prefetch> {
        let page = Page { address: 0, wanted: NOTHING, held: NOTHING, offset: 0, idle_walks: 0 };
        let (spans, bytes) = ([Span::default(); _], [0; _]);
        Box::new(Prefetch { pages: [page; _], count: 0, buckets: [0; _], spans, used: 0, bytes })
    }

    #[test]
    fn every_read_gives_what_the_memory_holds_now() {
        let (mut prefetch, mut seed) = (empty(), 1u64);
        let mut below = |bound: u64| {
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (seed >> 33) % bound
        };
        for round in 0..200 {
            let memory = Changing(round, Cell::new(0));
            let (cached, pages) = (prefetch.begin(&memory), [3, 40, 300][round as usize / 7 % 3]);
            for _ in 0..300 {
                let (address, length) = (below(pages * PAGE as u64), below(200) as usize);
                let (mut found, mut expected) = ([0; 200], [0; 200]);
                let is_read = memory.read(address, &mut expected[..length]).is_ok();
                assert_eq!(cached.read(address, &mut found[..length]).is_ok(), is_read);
                assert!(!is_read || found == expected);
                assert_eq!(cached.u64_at(address).ok(), memory.u64_at(address).ok());
            }
        }
    }

    #[test]
    fn a_walk_like_the_last_takes_one_call() {
        let mut prefetch = empty();
        let calls = [0, 1].map(|round| {
            let memory = Changing(round, Cell::new(0));
            let cached = prefetch.begin(&memory);
            assert!((5000..45_000).step_by(1000).all(|address| cached.u64_at(address).is_ok()));
            memory.1.get()
        });
        assert_eq!(calls, [10, 1]);
    }
}
