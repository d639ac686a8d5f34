//! What the library tells, decoded. A program can overwrite the channel, so nothing in it is trusted.

use crate::layout::{REGISTERS, kind};
use scoville_machine::{Fields, Region, Registers};

pub struct Message {
    /// On the monotonic clock.
    pub time_ns: u64,
    pub pid: u32,
    pub tid: u32,
    pub kind: MessageKind,
}

pub enum MessageKind {
    /// A run of one thread's marks, which begins at the message's time.
    Marks(Marks),
    /// A program has loaded the library.
    Arrived {
        has_own_malloc: bool,
    },
    /// The text of its `/proc/self/maps`, perhaps cut short.
    LaidOut(Vec<u8>),
    Taken(Change, Box<Allocation>),
    Released(Change),
    Totals(Totals),
}

#[derive(Clone, Copy)]
pub struct Change {
    /// Tells the programs that run at one time apart.
    pub account: usize,
    /// The exact peak just before this change.
    pub peak: u64,
    pub address: u64,
    pub size: u64,
    pub is_mapping: bool,
}

pub struct Allocation {
    /// The bytes that it stands for. More than its size when it was picked by chance.
    pub weight: u64,
    pub registers: Registers,
    pub stack: Region,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Totals {
    pub account: usize,
    pub allocated: u64,
    pub live: u64,
    pub peak: u64,
    /// Records that were dropped.
    pub lost: u64,
    pub has_ended: bool,
}

pub enum Mark<'a> {
    Plain(&'a [u8]),
    Work(&'a [u8]),
    Wait(&'a [u8]),
    Count(&'a [u8], i64),
    End,
    /// Some marks are missing here.
    Lost,
}

/// Left encoded, since a program can make millions a second.
pub struct Marks(Vec<u8>);

impl Marks {
    /// Each mark with its time.
    pub fn iter(&self) -> impl Iterator<Item = (u64, Mark<'_>)> {
        records(&self.0).filter_map(|(kind, time_ns, body)| {
            let mark = match kind {
                kind::BEGIN_PLAIN => Mark::Plain(body),
                kind::BEGIN_WORK => Mark::Work(body),
                kind::BEGIN_WAIT => Mark::Wait(body),
                kind::COUNT => {
                    body.split_first_chunk().map(|(&count, name)| Mark::Count(name, i64::from_le_bytes(count)))?
                }
                kind::END => Mark::End,
                kind::MARKS_LOST => Mark::Lost,
                _ => return None,
            };
            Some((time_ns, mark))
        })
    }
}

/// The kind, time and body of each record.
fn records(bytes: &[u8]) -> impl Iterator<Item = (u32, u64, &[u8])> {
    let mut fields = Fields(bytes);
    std::iter::from_fn(move || {
        let (kind, length, time_ns) = (fields.u32()?, (fields.u32()? as usize).checked_sub(16)?, fields.u64()?);
        Some((kind, time_ns, &fields.bytes(length.next_multiple_of(8))?[..length]))
    })
}

fn about_heap(kind: u32, body: &[u8]) -> Option<MessageKind> {
    let mut fields = Fields(body);
    let mut next = || fields.u64();
    if kind == kind::ARRIVED {
        return Some(MessageKind::Arrived { has_own_malloc: next()? != 0 });
    }
    let is_mapping = matches!(kind, kind::MAPPED | kind::UNMAPPED);
    let change = Change { account: next()? as usize, peak: next()?, address: next()?, size: next()?, is_mapping };
    change.address.checked_add(change.size)?;
    if matches!(kind, kind::FREED | kind::UNMAPPED) {
        return Some(MessageKind::Released(change));
    }
    let (weight, mut registers) = (next()?, Registers::at(next()?));
    for number in REGISTERS {
        registers.set(number, Some(next()?));
    }
    let stack = Region { start: registers.get(REGISTERS[0])?, bytes: fields.0.to_vec() };
    Some(MessageKind::Taken(change, Box::new(Allocation { weight, registers, stack })))
}

/// Appends the messages in a stretch of one thread's chunk. None can be later than `now_ns`.
pub(crate) fn decode(bytes: Vec<u8>, pid: u32, tid: u32, now_ns: u64, out: &mut Vec<Message>) {
    let mut first_mark_ns = None;
    for (kind, time_ns, body) in records(&bytes).take_while(|&(_, time_ns, _)| time_ns <= now_ns) {
        match kind {
            ..=kind::MARKS_LOST => _ = first_mark_ns.get_or_insert(time_ns),
            kind::LAID_OUT => out.push(Message { time_ns, pid, tid, kind: MessageKind::LaidOut(body.to_vec()) }),
            kind::ARRIVED | kind::ALLOCATED | kind::MAPPED | kind::FREED | kind::UNMAPPED => {
                out.extend(about_heap(kind, body).map(|kind| Message { time_ns, pid, tid, kind }))
            }
            _ => break,
        }
    }
    out.extend(first_mark_ns.map(|time_ns| Message { time_ns, pid, tid, kind: MessageKind::Marks(Marks(bytes)) }));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_of_any_kind_and_length_is_read_within_its_bytes() {
        let mut decoded = Vec::new();
        for (kind, length) in (0..12).flat_map(|kind| (0..200).chain([u64::from(u32::MAX)]).map(move |n| (kind, n))) {
            let words = [kind | length << 32, 1].into_iter().chain([7; 20]);
            decode(words.flat_map(u64::to_ne_bytes).collect(), 1, 1, 1, &mut decoded);
        }
        let stacks = decoded.iter().filter_map(|message| match &message.kind {
            MessageKind::Taken(_, allocation) => Some(allocation.stack.bytes.len()),
            _ => None,
        });
        assert_eq!(stacks.max(), Some(8 * (20 - 6 - REGISTERS.len())));
    }
}
