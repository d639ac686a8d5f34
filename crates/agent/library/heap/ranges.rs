//! The mappings that are counted, by address, and how much of each has been touched.

use crate::shared::number;
use crate::shared::syscall::syscall;
use crate::sys;

#[derive(Clone, Copy)]
pub struct Range {
    pub start: usize,
    pub end: usize,
    /// As scoville was last told.
    pub touched: u64,
}

/// All zeroes is an empty list.
pub struct Ranges {
    entries: *mut Range,
    count: usize,
    room: usize,
}

/// The bytes of a stretch that are in memory.
pub fn touched_in(start: usize, end: usize) -> u64 {
    let (page, mut flags, mut pages) = (sys::getpagesize() as usize, [0u8; 512], 0);
    for first in (start..end).step_by(flags.len() * page) {
        let count = ((end - first) / page).min(flags.len());
        // SAFETY: `mincore` writes a byte for each of that many pages.
        if unsafe { syscall(number::MINCORE, [first, count * page, flags.as_mut_ptr() as usize]) }.is_ok() {
            pages += flags[..count].iter().map(|flag| u64::from(flag & 1)).sum::<u64>();
        }
    }
    pages * page as u64
}

impl Ranges {
    pub fn all(&mut self) -> &mut [Range] {
        if self.count == 0 {
            return &mut [];
        }
        // SAFETY: That many entries have been written.
        unsafe { core::slice::from_raw_parts_mut(self.entries, self.count) }
    }

    /// The index of the first range that overlaps a stretch.
    pub fn first_in(&mut self, start: usize, end: usize) -> Option<usize> {
        // The highest comes first, since new mappings mostly lie below the others.
        let index = self.all().partition_point(|range| range.start >= end);
        self.all().get(index).filter(|range| range.end > start && start < end).map(|_| index)
    }

    pub fn clear(&mut self) {
        self.count = 0;
    }

    /// False if there is no room.
    pub fn insert(&mut self, range: Range) -> bool {
        if self.count == self.room && self.grow().is_none() {
            return false;
        }
        let index = self.all().partition_point(|other| other.start > range.start);
        // SAFETY: There is room for one more.
        unsafe {
            self.entries.add(index + 1).copy_from(self.entries.add(index), self.count - index);
            self.entries.add(index).write(range);
        }
        self.count += 1;
        true
    }

    pub fn remove(&mut self, index: usize) -> Range {
        let range = self.all()[index];
        self.all().copy_within(index + 1.., index);
        self.count -= 1;
        range
    }

    fn grow(&mut self) -> Option<()> {
        let room = (2 * self.room).max(512);
        let entries = sys::map_wiped_on_fork(room * size_of::<Range>())? as *mut Range;
        if self.room > 0 {
            // SAFETY: The new mapping is larger, and nothing else points into the old one.
            unsafe {
                entries.copy_from_nonoverlapping(self.entries, self.count);
                sys::unmap(self.entries as usize, self.room * size_of::<Range>());
            }
        }
        (self.entries, self.room) = (entries, room);
        Some(())
    }
}
