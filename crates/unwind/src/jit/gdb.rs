//! gdb's JIT interface: a list, in the process, of object files with symbols, lines and unwind tables.

use super::{Change, Changes, Description, LARGEST_CODE};
use rustc_hash::{FxHashMap, FxHashSet};
use scoville_binary::Image;
use scoville_events::{Memory, ReadError, read_bytes};
use std::ops::Range;
use std::sync::Arc;

pub const DESCRIPTOR: &str = "__jit_debug_descriptor";
/// `struct jit_descriptor`, in <https://sourceware.org/gdb/current/onlinedocs/gdb.html/Declarations.html>
const DESCRIPTOR_SIZE: usize = 24;
const ACTION_FLAG: usize = 4;
const FIRST_ENTRY: usize = 16;
const JIT_UNREGISTER_FN: u8 = 2;
const MOST_ENTRIES: usize = 1 << 20;

/// An entry's address, and its object's address and size.
type Entry = [u64; 3];

pub struct Reader {
    descriptor: u64,
    /// The descriptor as last read. It changes with every registration and removal.
    state: Option<[u8; DESCRIPTOR_SIZE]>,
    known: FxHashMap<Entry, Vec<Range<u64>>>,
    /// The list is walked to its end only now and then, since that is slow and removals are rare.
    readings: u64,
}

impl Reader {
    pub fn new(descriptor: u64) -> Self {
        Self { descriptor, state: None, known: FxHashMap::default(), readings: 0 }
    }

    pub fn descriptor(&self) -> u64 {
        self.descriptor
    }

    pub fn has_entries(&self) -> bool {
        !self.known.is_empty()
    }

    /// The process is running, so after a failed read it is simply asked again later.
    pub fn read(&mut self, memory: &dyn Memory, changes: &mut Changes) -> Result<(), ReadError> {
        let mut state = [0; DESCRIPTOR_SIZE];
        memory.read(self.descriptor, &mut state)?;
        if Some(state) == self.state {
            return Ok(());
        }
        self.readings += 1;
        let is_thorough = state[ACTION_FLAG] == JIT_UNREGISTER_FN || self.readings.is_multiple_of(256);
        let (mut listed, mut seen) = (Vec::new(), FxHashSet::default());
        let mut address = u64::from_le_bytes(state.as_chunks().0[FIRST_ENTRY / 8]);
        // New entries are put first.
        while address != 0 && listed.len() < MOST_ENTRIES {
            let mut fields = [[0; 8]; 4];
            memory.read(address, fields.as_flattened_mut())?;
            let [next_entry, _prev_entry, symfile_addr, symfile_size] = fields.map(u64::from_le_bytes);
            let entry = [address, symfile_addr, symfile_size];
            if (self.known.contains_key(&entry) && !is_thorough) || !seen.insert(entry) {
                break;
            }
            listed.push(entry);
            address = next_entry;
        }
        if is_thorough {
            let removed = self.known.extract_if(|entry, _| !seen.contains(entry)).flat_map(|(_, ranges)| ranges);
            changes.list.extend(removed.map(|range| Change { time_ns: None, range, code: None }));
        }
        for entry @ [_, start, size] in listed.into_iter().rev() {
            self.known.entry(entry).or_insert_with(|| {
                let image = (size <= LARGEST_CODE)
                    .then(|| Image::from_jit_object(read_bytes(memory, start, size as usize).ok()?, memory))
                    .flatten()
                    .map(Arc::new);
                changes.damaged += usize::from(image.is_none());
                let ranges: Vec<_> = image.iter().flat_map(|image| image.code_ranges()).collect();
                changes.list.extend(ranges.iter().map(|range| Change {
                    time_ns: None,
                    range: range.clone(),
                    code: image.clone().map(Description::Object),
                }));
                ranges
            });
        }
        self.state = Some(state);
        Ok(())
    }
}
