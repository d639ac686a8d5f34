//! Nim expands an inline iterator in place, under the iterator's own lines and with no inline record.
//! This puts the missing frame back: the iterator, called from the `for` statement that uses it.

use super::syntax;
use crate::{Binary, Line, Resolved};
use scoville_binary::{SourceFrame, disassemble};
use scoville_source_text::Located;
use std::ops::Range;
use std::sync::Arc;

pub fn restore_iterators(binary: &Binary, address: u64, frames: &[SourceFrame], places: &mut Vec<Resolved>) {
    for depth in (0..places.len()).rev() {
        let place = &places[depth];
        let (Some(defined), Some(line)) = (&place.defined, &place.line) else { continue };
        if place.language != "nim" || Arc::ptr_eq(&defined.file, &line.file) {
            continue;
        }
        let line = &Line { file: with_known_folder(binary, address, &line.file), ..line.clone() };
        let routine = line.file.text().map(|source| syntax::routine_around(source, line.number));
        let (name, defined_at) = match routine {
            Some(Some((name, number))) => (name, Some(Line { number, ..line.clone() })),
            // An included file holds the procedure's own lines.
            Some(None) => continue,
            None => ("[inline iterator]".to_owned(), None),
        };
        let caller = calling_line(binary, address, &frames[depth], depth, defined)
            .map(|number| Line { number, ..defined.clone() });
        let line = Some(line.clone());
        places[depth].line = caller;
        places.insert(depth + 1, Resolved { defined: defined_at, line, ..Resolved::plain(name, "nim") });
    }
}

/// Nim 1.6 names some library files without their folder, beside rows that give it.
fn with_known_folder(binary: &Binary, address: u64, file: &Arc<Located>) -> Arc<Located> {
    let rows = binary
        .debug
        .as_ref()
        .zip(binary.function_range(address))
        .filter(|_| file.readable.is_none())
        .map(|(debug, range)| debug.rows(range));
    let mut namesakes = rows.iter().flatten().map(|row| binary.context.sources.locate(row.file.as_ref()));
    namesakes
        .find(|other| other.readable.is_some() && other.path.file_name() == file.path.file_name())
        .unwrap_or_else(|| file.clone())
}

fn calling_line(binary: &Binary, address: u64, frame: &SourceFrame, depth: usize, defined: &Line) -> Option<u32> {
    let function = frame.function.as_ref()?;
    let whole = binary.function_range(address)?;
    let rows = binary.debug.as_ref()?.rows(whole.clone());
    // The lines of this same procedure among some addresses, in order of address.
    let own_lines = |range: Range<u64>| {
        rows.iter().filter(move |row| range.contains(&row.range.start)).filter_map(|row| {
            let other = binary.source_frames(row.range.start).into_iter().nth(depth)?;
            let is_same = other.function.is_some_and(|other| other.name == function.name)
                && other.file == function.file.as_deref();
            other.line.filter(|&line| is_same && (line != defined.number || row.range.start == whole.start))
        })
    };
    let mut loops = disassemble::loops(binary.image.arch, binary.image.bytes_in(whole.clone())?, whole.start);
    loops.retain(|span| span.contains(&address));
    loops.sort_by_key(|span| span.end - span.start);
    let body = loops.into_iter().map(|span| own_lines(span).collect::<Vec<_>>()).find(|lines| !lines.is_empty());
    let statement = body.zip(defined.file.text()).and_then(|(lines, source)| syntax::for_statement(source, &lines));
    // Outside a loop, the expansion follows the line that asked for it.
    statement.or_else(|| own_lines(whole.start..address).next_back())
}
