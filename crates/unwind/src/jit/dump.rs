//! jitdump files, as specified in Linux's tools/perf/Documentation/jitdump-specification.txt.

use super::{Change, Changes, Description, LARGEST_CODE, Symbol, code_range};
use rustc_hash::FxHashMap;
use scoville_events::Fields;
use scoville_profile::text;
use std::path::PathBuf;
use std::sync::Arc;

const MAGIC: &[u8] = b"DTiJ";
const LOAD: u32 = 0;
const MOVE: u32 = 1;
const LINES: u32 = 2;
/// Writers shift line addresses by the size of the header that perf puts before the code.
const LINE_SHIFT: u64 = 0x40;

#[derive(Default)]
pub struct Reader {
    /// Once the header is read: whether times are on the monotonic clock.
    has_times: Option<bool>,
    /// Records have no markers between them, so nothing after a damaged length can be trusted.
    is_lost: bool,
    /// Lines come before the code that they describe.
    lines: FxHashMap<u64, Vec<(u64, PathBuf, u32)>>,
    loaded: FxHashMap<u64, Arc<Symbol>>,
}

impl Reader {
    /// Reads the whole records of `pending`, and leaves the rest for when more has been written.
    pub fn read(&mut self, pending: &mut Vec<u8>, changes: &mut Changes) {
        let mut rest = &pending[..];
        while !self.is_lost {
            let (shortest, length_at) = if self.has_times.is_none() { (40, 8) } else { (16, 4) };
            let Some(length) = rest.get(length_at..).and_then(|bytes| Fields(bytes).u32()) else { break };
            if !(shortest..=LARGEST_CODE).contains(&length.into())
                || (self.has_times.is_none() && !rest.starts_with(MAGIC))
            {
                self.is_lost = true;
                changes.damaged += 1;
                break;
            }
            let Some(record) = rest.split_off(..length as usize) else { break };
            match self.has_times {
                None => self.has_times = Some(record[32] & 1 == 0),
                Some(has_times) => {
                    changes.damaged += usize::from(self.record(Fields(record), has_times, changes).is_none())
                }
            }
        }
        let used = if self.is_lost { pending.len() } else { pending.len() - rest.len() };
        pending.drain(..used);
    }

    fn record(&mut self, mut fields: Fields, has_times: bool, changes: &mut Changes) -> Option<()> {
        let (kind, _length, time_ns) = (fields.u32()?, fields.u32()?, Some(fields.u64()?).filter(|_| has_times));
        let mut change = |start, size, symbol: Option<Arc<Symbol>>| {
            changes.list.push(Change {
                time_ns,
                range: code_range(start, size)?,
                code: symbol.map(Description::Symbol),
            });
            Some(())
        };
        match kind {
            LOAD => {
                let (_thread, _vma, start, size, _index) =
                    (fields.u64()?, fields.u64()?, fields.u64()?, fields.u64()?, fields.u64()?);
                let symbol = Arc::new(Symbol {
                    name: fields.text()?.to_vec(),
                    lines: self.lines.remove(&start).unwrap_or_default(),
                });
                self.loaded.insert(start, symbol.clone());
                change(start, size, Some(symbol))
            }
            MOVE => {
                let (_thread, _vma, old, new, size) =
                    (fields.u64()?, fields.u64()?, fields.u64()?, fields.u64()?, fields.u64()?);
                let symbol = self.loaded.remove(&old)?;
                self.loaded.insert(new, symbol.clone());
                change(old, size, None).and(change(new, size, Some(symbol)))
            }
            LINES => {
                let (start, count) = (fields.u64()?, fields.u64()?);
                let mut lines =
                    named_lines(Fields(fields.0), start, count).or_else(|| nameless_lines(fields.0, start, count))?;
                let shift = if lines.iter().all(|&(offset, ..)| offset >= LINE_SHIFT) { LINE_SHIFT } else { 0 };
                lines.iter_mut().for_each(|(offset, ..)| *offset -= shift);
                lines.sort_by_key(|&(offset, ..)| offset);
                self.lines.insert(start, lines);
                Some(())
            }
            _ => Some(()),
        }
    }
}

/// A record is padded to a multiple of this.
const PADDING: usize = 8;

type Lines = Vec<(u64, PathBuf, u32)>;

fn named_lines(mut fields: Fields, start: u64, count: u64) -> Option<Lines> {
    let mut lines = Lines::new();
    for _ in 0..count {
        let (address, line, _column, file) = (fields.u64()?, fields.u32()?, fields.u32()?, fields.text()?);
        // This one byte stands for the file before.
        let file = if file == b"\xff" { lines.last()?.1.clone() } else { text::to_path(file) };
        lines.push((address.checked_sub(start).filter(|&offset| offset < LARGEST_CODE)?, file, line));
    }
    (fields.0.len() < PADDING).then_some(lines)
}

/// Some JITs write freed memory for each file's name, though as many bytes as the name has.
fn nameless_lines(entries: &[u8], start: u64, count: u64) -> Option<Lines> {
    let longest = entries.len().checked_div(count.try_into().ok()?)?;
    let with_size = |size: usize| {
        let line = |entry: &[u8]| {
            let mut fields = Fields(entry);
            let offset = fields.u64()?.checked_sub(start).filter(|&offset| offset < LARGEST_CODE)?;
            Some((offset, PathBuf::new(), fields.u32()?))
        };
        entries.chunks(size).take(count as usize).map(line).collect()
    };
    (longest.saturating_sub(PADDING).max(1)..=longest).rev().find_map(with_size)
}
