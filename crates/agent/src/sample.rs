//! Puts a sample together from its records, which may lie in several chunks and come in any order.

use crate::message::{Messages, Note, NoteKind, heap_change, name_in};
use crate::shared::layout::{GENERAL_REGISTERS, REGISTERS, kind, outcome};
use crate::thread::counted_types;
use scoville_events::*;
use scoville_vm::{Code, RawFrame, Text, VmState, WalkError};
use std::collections::BTreeMap;

/// The records of a sample that was never finished are dropped after this long.
const PATIENCE_NS: u64 = 2_000_000_000;
/// No signal stands for this long. The program has overwritten the record.
const HEAVIEST_NS: u64 = 1 << 45;

enum Part {
    Stack(Region),
    Frames(Vec<RawFrame>),
    Walked {
        interpreter: InterpreterId,
        outcome: u64,
        detail: u64,
        is_collecting: bool,
    },
    /// It has become an event of its own.
    Code,
}

/// What a stack was taken for.
enum Purpose {
    Time { user_ns: u64, kernel_ns: u64, name: Vec<u8> },
    Overflow(SampleType),
    Allocation(HeapChange),
}

/// The last record of a sample.
struct Last {
    pid: u32,
    tid: u32,
    time_ns: u64,
    parts: u64,
    error: i32,
    registers: Registers,
    purpose: Purpose,
}

#[derive(Default)]
pub struct Assembler {
    /// By thread and time.
    parts: BTreeMap<(u32, u64), Part>,
    waiting: Vec<Last>,
}

pub(crate) fn words<const N: usize>(fields: &mut Fields) -> Option<[u64; N]> {
    let words = fields.bytes(8 * N)?.as_chunks::<8>().0.first_chunk::<N>()?;
    Some(std::array::from_fn(|index| u64::from_ne_bytes(words[index])))
}

fn code(mut fields: Fields) -> Option<CodeCopy> {
    let (interpreter, frame) = (InterpreterId(fields.u64()? as u32), RawFrame::from_words(words(&mut fields)?)?);
    let [first_line, native_address, flags] = words(&mut fields)?;
    let sizes: [u64; 12] = words(&mut fields)?;
    let mut sizes = sizes.as_chunks().0.iter();
    let mut text = || {
        let &[width, length] = sizes.next()?;
        Some(Text { bytes: fields.bytes(length as usize)?.to_vec(), width: width as u8 })
    };
    let (name, method, class, file, line_table, line_index) =
        (text()?, text()?, text()?, text()?, text()?.bytes, text()?.bytes);
    let (first_line, is_singleton, is_coroutine) = (first_line as u32, flags & 1 != 0, flags & 2 != 0);
    let code = Code {
        name,
        method,
        class,
        is_singleton,
        is_coroutine,
        file,
        first_line,
        line_table,
        line_index,
        native_address,
    };
    Some(CodeCopy { interpreter, frame, code, is_from_agent: true })
}

impl Assembler {
    pub fn add(&mut self, kind: u32, time_ns: u64, pid: u32, body: &[u8], out: &mut Messages) -> Option<()> {
        let mut fields = Fields(body);
        let tid = fields.u64()? as u32;
        let part = match kind {
            kind::STACK => Part::Stack(Region { start: fields.u64()?, bytes: fields.0.to_vec() }),
            kind::FRAMES => {
                let _interpreter = fields.u64()?;
                Part::Frames(std::iter::from_fn(|| RawFrame::from_words(words(&mut fields)?)).collect())
            }
            kind::WALKED => {
                let [interpreter, outcome, detail, is_collecting] = words(&mut fields)?;
                Part::Walked {
                    interpreter: InterpreterId(interpreter as u32),
                    outcome,
                    detail,
                    is_collecting: is_collecting != 0,
                }
            }
            kind::CODE => {
                if let Some(copy) = code(fields) {
                    out.events.push(Event::new(time_ns, pid, tid, EventKind::Code(copy.into())));
                }
                Part::Code
            }
            kind::RESTED => {
                let weight_ns = fields.u64().filter(|&weight_ns| weight_ns < HEAVIEST_NS)?;
                let kind = EventKind::Unplaced { weight_ns, cause: Unplaced::AfterLastSample };
                out.events.push(Event::new(time_ns, pid, tid, kind));
                return Some(());
            }
            kind::ALLOCATED => {
                let ([parts, error], purpose) = (words(&mut fields)?, Purpose::Allocation(heap_change(&mut fields)?));
                let mut registers = Registers::at(fields.u64()?);
                for number in REGISTERS {
                    registers.set(number, Some(fields.u64()?));
                }
                self.waiting.push(Last { pid, tid, time_ns, parts, error: error as i32, registers, purpose });
                return Some(());
            }
            _ => {
                let ([parts, user_ns, kernel_ns, error, counter], name) = (words(&mut fields)?, name_in(&mut fields)?);
                let registers = Registers::in_order(fields.u64()?, words::<GENERAL_REGISTERS>(&mut fields)?);
                let purpose = match (user_ns, kernel_ns) {
                    (0, 0) => Purpose::Overflow(counted_types().nth(counter as usize)?),
                    _ => Purpose::Time { user_ns, kernel_ns, name },
                };
                self.waiting.push(Last { pid, tid, time_ns, parts, error: error as i32, registers, purpose });
                return Some(());
            }
        };
        self.parts.insert((tid, time_ns), part);
        Some(())
    }

    /// Appends each sample whose records have all come.
    pub fn finish_samples(&mut self, now_ns: u64, out: &mut Messages) {
        let is_recent = |time_ns: u64| now_ns.saturating_sub(time_ns) < PATIENCE_NS;
        for last in std::mem::take(&mut self.waiting) {
            let keys = (last.tid, last.time_ns.saturating_sub(last.parts))..(last.tid, last.time_ns);
            if self.parts.range(keys.clone()).count() as u64 == last.parts {
                let parts = self.parts.extract_if(keys, |_, _| true).map(|(_, part)| part);
                let snapshot = snapshot(&last, parts);
                last.append(snapshot, out);
            } else if is_recent(last.time_ns) {
                self.waiting.push(last);
            }
        }
        self.parts.retain(|&(_, time_ns), _| is_recent(time_ns));
    }
}

impl Last {
    fn append(self, snapshot: Snapshot, out: &mut Messages) {
        let Self { pid, tid, time_ns, purpose, .. } = self;
        let mut add = |kind| out.events.push(Event::new(time_ns, pid, tid, kind));
        match purpose {
            Purpose::Allocation(change) => {
                let snapshot = Snapshot { origin: Origin::Allocation, ..snapshot };
                add(EventKind::Heap(HeapEvent::Allocated(Box::new(Allocation { change, snapshot }))));
            }
            Purpose::Overflow(sample_type) => add(EventKind::overflow(sample_type, 0, Some(snapshot))),
            Purpose::Time { user_ns, kernel_ns, name } => {
                if (1..HEAVIEST_NS).contains(&kernel_ns) {
                    add(EventKind::cpu_sample(kernel_ns, Snapshot { is_in_kernel: true, ..snapshot.clone() }));
                }
                if (1..HEAVIEST_NS).contains(&user_ns) {
                    add(EventKind::cpu_sample(user_ns, snapshot));
                }
                if !name.is_empty() {
                    out.notes.push(Note { time_ns, pid, tid, kind: NoteKind::Name(name) });
                }
            }
        }
    }
}

fn snapshot(last: &Last, parts: impl Iterator<Item = Part>) -> Snapshot {
    let (mut regions, mut frames, mut scripts) = (Vec::<Region>::new(), Vec::new(), Vec::new());
    for part in parts {
        match part {
            Part::Stack(region) => match regions.last_mut() {
                Some(before) if before.start.wrapping_add(before.bytes.len() as u64) == region.start => {
                    before.bytes.extend(region.bytes)
                }
                _ => regions.push(region),
            },
            Part::Frames(more) => frames.extend(more),
            Part::Walked { interpreter, outcome, detail, is_collecting } => {
                let frames = std::mem::take(&mut frames);
                let result = match outcome {
                    outcome::WHOLE | outcome::CUT => {
                        Ok(ScriptStack { frames, state: VmState { is_collecting }, is_cut: outcome == outcome::CUT })
                    }
                    outcome::UNMAPPED => Err(ReadError { address: detail, fault: Fault::Unmapped }.into()),
                    outcome::REFUSED => Err(ReadError { address: 0, fault: Fault::Refused(detail as i32) }.into()),
                    _ => Err(WalkError::Mismatch("structure of the interpreter")),
                };
                scripts.push(ScriptWalk { interpreter, result });
            }
            Part::Code => {}
        }
    }
    let mut regions = regions.into_iter();
    let current = regions.next().unwrap_or_default();
    let failure = (last.error != 0).then_some(ReadError { address: current.start, fault: Fault::Refused(last.error) });
    let stack = StackCopy { current, further: regions.collect(), failure, ..StackCopy::default() };
    Snapshot { scripts, ..Snapshot::new(Origin::Signal, UserStack::Copied { registers: last.registers, stack }) }
}
