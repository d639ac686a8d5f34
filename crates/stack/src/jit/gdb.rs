//! gdb's JIT interface: a list, in the process, of object files with symbols, lines and unwind tables.

use super::{Change, Description, LARGEST_CODE, News};
use rustc_hash::{FxHashMap, FxHashSet};
use scoville_binary::Image;
use scoville_machine::Memory;
use std::ops::Range;
use std::sync::Arc;

pub const DESCRIPTOR: &str = "__jit_debug_descriptor";
const MOST_ENTRIES: usize = 1 << 20;

/// An entry's address, and its object's address and size.
type Entry = [u64; 3];

pub struct Reader {
    descriptor: u64,
    /// The descriptor as last read. It changes with every registration and removal.
    state: Vec<u8>,
    known: FxHashMap<Entry, Vec<Range<u64>>>,
    /// The list is walked to its end only now and then, since that is slow and removals are rare.
    readings: u64,
}

impl Reader {
    pub fn new(descriptor: u64) -> Self {
        Self { descriptor, state: Vec::new(), known: FxHashMap::default(), readings: 0 }
    }

    pub fn has_entries(&self) -> bool {
        !self.known.is_empty()
    }

    pub fn read(&mut self, memory: &dyn Memory, news: &mut News) -> Option<()> {
        const REMOVAL: u8 = 2;
        let state = memory.bytes_at(self.descriptor, 24).filter(|state| *state != self.state)?;
        self.readings += 1;
        let is_thorough = state[4] == REMOVAL || self.readings.is_multiple_of(256);
        let (mut listed, mut address) = (Vec::new(), u64::from_le_bytes(*state.last_chunk()?));
        let mut seen = FxHashSet::default();
        // New entries are put first. The process is running, so a failed read is simply tried again later.
        while address != 0 && listed.len() < MOST_ENTRIES {
            let fields = memory.bytes_at(address, 32)?;
            let field = |index: usize| u64::from_le_bytes(fields.as_chunks().0[index]);
            let entry = [address, field(2), field(3)];
            if (self.known.contains_key(&entry) && !is_thorough) || !seen.insert(entry) {
                break;
            }
            listed.push(entry);
            address = field(0);
        }
        if is_thorough {
            let removed = self.known.extract_if(|entry, _| !seen.contains(entry)).flat_map(|(_, ranges)| ranges);
            news.changes.extend(removed.map(|range| Change { time_ns: None, range, code: None }));
        }
        for entry @ [_, start, size] in listed.into_iter().rev() {
            self.known.entry(entry).or_insert_with(|| {
                let image = (size <= LARGEST_CODE)
                    .then(|| Image::from_jit_object(memory.bytes_at(start, size as usize)?))
                    .flatten()
                    .map(Arc::new);
                news.damaged += usize::from(image.is_none());
                let ranges: Vec<_> = image.iter().flat_map(|image| image.code_ranges()).collect();
                news.changes.extend(ranges.iter().map(|range| Change {
                    time_ns: None,
                    range: range.clone(),
                    code: image.clone().map(Description::Object),
                }));
                ranges
            });
        }
        self.state = state;
        Some(())
    }
}
