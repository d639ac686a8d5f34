//! What the library tells, decoded. A program can overwrite the channel, so nothing in it is trusted.

use crate::sample::{Assembler, words};
use crate::shared::layout::{Refusal, class, heap_note, kind};
use scoville_events::{BlockClass, Event, EventKind, Fields, HeapChange, HeapEvent, MarkKind, Marks, SmallBlocks};

#[derive(Default)]
pub struct Messages {
    pub events: Vec<Event>,
    pub notes: Vec<Note>,
}

/// What a source needs to know, and is no event by itself.
pub struct Note {
    pub time_ns: u64,
    pub pid: u32,
    pub tid: u32,
    pub kind: NoteKind,
}

pub enum NoteKind {
    /// The text of `/proc/self/maps`, perhaps cut short.
    Maps(Vec<u8>),
    /// The process now runs a program that has the library.
    Started {
        parent_pid: u32,
    },
    Forked {
        parent_pid: u32,
    },
    Name(Vec<u8>),
    Refused(Refusal),
}

/// A thread's name, from the two words that hold it.
pub(crate) fn name_in(fields: &mut Fields) -> Option<Vec<u8>> {
    Fields(fields.bytes(16)?).text().map(<[u8]>::to_vec)
}

fn add_notes(kind: u32, body: &[u8], (time_ns, pid, tid): (u64, u32, u32), out: &mut Vec<Note>) -> Option<()> {
    let mut fields = Fields(body);
    let mut add = |pid, tid, kind| out.push(Note { time_ns, pid, tid, kind });
    match kind {
        kind::STARTED => {
            add(pid, tid, NoteKind::Started { parent_pid: fields.u64()? as u32 });
            add(pid, tid, NoteKind::Name(name_in(&mut fields)?));
        }
        kind::FORKED => add(pid, tid, NoteKind::Forked { parent_pid: fields.u64()? as u32 }),
        kind::REFUSED => {
            let refused = fields.u64()? as u32;
            add(refused, refused, NoteKind::Refused(*Refusal::ALL.get(fields.u64()? as usize)?));
        }
        _ => add(pid, tid, NoteKind::Maps(body.to_vec())),
    }
    Some(())
}

/// The kind, time and body of each record.
fn records(bytes: &[u8]) -> impl Iterator<Item = (u32, u64, &[u8])> {
    let mut fields = Fields(bytes);
    std::iter::from_fn(move || {
        let (kind, length, time_ns) = (fields.u32()?, (fields.u32()? as usize).checked_sub(16)?, fields.u64()?);
        Some((kind, time_ns, &fields.bytes(length.next_multiple_of(8))?[..length]))
    })
}

/// With its name.
fn mark(kind: u32, body: &[u8]) -> Option<(MarkKind, &[u8])> {
    Some(match kind {
        kind::BEGIN_PLAIN => (MarkKind::Plain, body),
        kind::BEGIN_WORK => (MarkKind::Work, body),
        kind::BEGIN_WAIT => (MarkKind::Wait, body),
        kind::COUNT => {
            let (&count, name) = body.split_first_chunk()?;
            (MarkKind::Count(i64::from_le_bytes(count)), name)
        }
        kind::CALL => {
            let (&length, name) = body.split_first_chunk()?;
            (MarkKind::Call(u64::from_le_bytes(length)), name)
        }
        kind::END => (MarkKind::End, &[]),
        _ => (MarkKind::Lost, &[]),
    })
}

/// A program can write any number, and no block is this large.
const LARGEST_BLOCK: u64 = 1 << 50;

pub(crate) fn heap_change(fields: &mut Fields) -> Option<HeapChange> {
    let [program, allocated, live, most, class, address, size, weight] = words(fields)?;
    let class = match class {
        class::EXACT => BlockClass::Exact,
        class::ESTIMATE => BlockClass::Estimate,
        class::MAPPING => BlockClass::Mapping,
        class::TRANSIENT => BlockClass::Transient,
        _ => return None,
    };
    if size.max(weight) >= LARGEST_BLOCK || address.checked_add(size).is_none() {
        return None;
    }
    let small = SmallBlocks { allocated, live: live as i64, most: most as i64 };
    Some(HeapChange { program: program as usize, small, class, address, size, weight })
}

fn about_heap(kind: u32, body: &[u8]) -> Option<HeapEvent> {
    let mut fields = Fields(body);
    Some(match kind {
        kind::RELEASED => HeapEvent::Released(heap_change(&mut fields)?.into()),
        kind::TOUCHED => HeapEvent::Touched(heap_change(&mut fields)?.into()),
        _ => match words(&mut fields)? {
            [heap_note::ARRIVED, detail] => HeapEvent::Arrived { has_own_malloc: detail != 0 },
            [heap_note::OBJECTS, detail] => {
                HeapEvent::Objects { language: String::from_utf8_lossy(fields.0).into(), are_counted: detail != 0 }
            }
            _ => return None,
        },
    })
}

/// Appends the messages in a stretch of one thread's chunk. None can be later than `now_ns`.
pub(crate) fn decode(bytes: &[u8], pid: u32, tid: u32, now_ns: u64, assembler: &mut Assembler, out: &mut Messages) {
    let mut marks = Marks::default();
    for (kind, time_ns, body) in records(bytes).take_while(|&(_, time_ns, _)| time_ns <= now_ns) {
        match kind {
            ..=kind::MARKS_LOST | kind::CALL => {
                if let Some((kind, name)) = mark(kind, body) {
                    marks.push(time_ns, kind, name);
                }
            }
            kind::LAID_OUT..=kind::REFUSED => _ = add_notes(kind, body, (time_ns, pid, tid), &mut out.notes),
            kind::STACK..=kind::ALLOCATED => _ = assembler.add(kind, time_ns, pid, body, out),
            kind::HEAP_NOTE | kind::RELEASED | kind::TOUCHED => {
                if let Some(event) = about_heap(kind, body) {
                    out.events.push(Event::new(time_ns, pid, tid, EventKind::Heap(event)));
                }
            }
            _ => break,
        }
    }
    if let Some(first) = marks.marks.first() {
        out.events.push(Event::new(first.time_ns, pid, tid, EventKind::Marks(marks)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_of_any_kind_and_length_is_read_within_its_bytes() {
        let (mut decoded, mut assembler) = (Messages::default(), Assembler::default());
        for (kind, length) in (0..23).flat_map(|kind| (0..300).chain([u64::from(u32::MAX)]).map(move |n| (kind, n))) {
            let words = [kind | length << 32, 1].into_iter().chain([0; 32]);
            decode(&words.flat_map(u64::to_ne_bytes).collect::<Vec<_>>(), 1, 1, 1, &mut assembler, &mut decoded);
            assembler.finish_samples(1, &mut decoded);
        }
        let is_release = |event: &&Event| matches!(event.kind, EventKind::Heap(HeapEvent::Released(_)));
        // From the shortest record that holds a change to the longest that the bytes hold.
        assert_eq!(decoded.events.iter().filter(is_release).count(), (16 + 8 * 8..=16 + 8 * 32).count());
    }
}
