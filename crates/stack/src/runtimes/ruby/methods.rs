//! The function and the line of one control frame.

use super::objects::{Heap, INTERNAL};
use crate::runtimes::MOST_CACHED;
use rustc_hash::FxHashMap;
use scoville_machine::{Fields, ScriptFrame};
use scoville_profile::{ScriptFunction, text};
use std::collections::hash_map::Entry;
use std::sync::Arc;

const LOCAL_SCOPE: u64 = 0x2;
/// The kinds of internal object.
const SPECIAL_VARIABLES: u64 = 2;
const METHOD_ENTRY: u64 = 6;
const SEQUENCE: u64 = 7;
/// As much of a sequence's body as holds every field that identifies it.
const BODY_BYTES: usize = 128;

/// A compiled method, block or file.
struct Sequence {
    function: Arc<ScriptFunction>,
    start: u64,
    length: u64,
    lines: FxHashMap<u64, u32>,
    /// Its body and some fields of that. With the label, they tell it from the next sequence at its address.
    identity: [u64; 7],
    label: Vec<u8>,
    checked_in_walk: u64,
}

#[derive(Default)]
pub struct Methods {
    /// By sequence and by the class that owns its method.
    sequences: FxHashMap<(u64, u64), Sequence>,
    /// By the owner, the ID and the C function.
    native: FxHashMap<[u64; 3], Arc<ScriptFunction>>,
    walk: u64,
    /// Room for the label that is being checked.
    label: Vec<u8>,
}

fn internal_kind(heap: &Heap, object: u64) -> Option<u64> {
    heap.flags(object, INTERNAL).map(|flags| flags >> 12 & 15)
}

/// The three words that end a frame's local variables.
#[derive(Clone, Copy)]
pub struct Scope {
    /// Its method entry, or something that leads to it, or neither.
    held: u64,
    outer: u64,
    pub flags: u64,
}

impl Scope {
    pub fn at(heap: &Heap, address: u64) -> Option<Self> {
        let mut bytes = [0; 24];
        heap.memory.read(address.wrapping_sub(16), &mut bytes)?;
        let mut fields = Fields(&bytes);
        Some(Self { held: fields.u64()?, outer: fields.u64()? & !3, flags: fields.u64()? })
    }

    /// The method that a frame runs, or that its block was written in.
    fn method_entry(mut self, heap: &Heap) -> Option<u64> {
        const DEEPEST_BLOCK: usize = 256;
        for _ in 0..DEEPEST_BLOCK {
            let entry = match internal_kind(heap, self.held) {
                Some(SPECIAL_VARIABLES) => {
                    Some(heap.word(self.held, 8)?).filter(|&held| internal_kind(heap, held) == Some(METHOD_ENTRY))
                }
                kind => (kind == Some(METHOD_ENTRY)).then_some(self.held),
            };
            if entry.is_some() || self.flags & LOCAL_SCOPE != 0 {
                return entry;
            }
            self = Self::at(heap, self.outer)?;
        }
        None
    }
}

impl Methods {
    pub fn begin_walk(&mut self) {
        self.walk += 1;
        if self.sequences.len() + self.native.len() > MOST_CACHED {
            *self = Self::default();
        }
    }

    /// A method written in C, with the address of its function.
    pub fn native(&mut self, heap: &Heap, scope: Scope, bias: u64) -> Option<(ScriptFrame, u64)> {
        let entry = scope.method_entry(heap)?;
        let (definition, owner) = (heap.word(entry, 16)?, heap.word(entry, 32)?);
        let (address, id) = (heap.word(definition, 8)?, heap.word(definition, 32)?);
        let function = self.native.entry([owner, id, address]).or_insert_with(|| {
            let name = heap.id_name(id).unwrap_or_else(|| format!("[C method at {:#x}]", address.wrapping_sub(bias)));
            Arc::new(ScriptFunction {
                name: heap.method_prefix(owner).unwrap_or_default() + &name,
                language: "ruby".to_owned(),
                ..ScriptFunction::default()
            })
        });
        Some((ScriptFrame { function: function.clone(), line: 0 }, address))
    }

    /// Code written in Ruby, with the address of its first instruction.
    pub fn written(&mut self, heap: &Heap, sequence: u64, scope: Scope, pc: u64) -> Option<(ScriptFrame, u64)> {
        let owner = scope.method_entry(heap).and_then(|entry| heap.word(entry, 32)).unwrap_or(0);
        let known = match self.sequences.get_mut(&(sequence, owner)) {
            Some(known) if known.checked_in_walk == self.walk => known,
            _ => self.check(heap, sequence, owner)?,
        };
        // The counter has moved past the instruction that is running. A JIT may leave it unset.
        let position = Some(pc.wrapping_sub(known.start) / 8).filter(|&position| position <= known.length);
        let line = position.map_or(0, |position| {
            *known
                .lines
                .entry(position)
                .or_insert_with(|| line_at(heap, known.identity[0], position.saturating_sub(1)).unwrap_or(0))
        });
        Some((ScriptFrame { function: known.function.clone(), line }, known.start))
    }

    /// Memory is reused, so each sequence is checked again in every walk that meets it.
    fn check(&mut self, heap: &Heap, sequence: u64, owner: u64) -> Option<&mut Sequence> {
        let body = heap.word(sequence, 16).filter(|_| internal_kind(heap, sequence) == Some(SEQUENCE))?;
        let mut bytes = [0; BODY_BYTES];
        heap.memory.read(body, &mut bytes)?;
        let field = |offset: u64| Fields(bytes.get(offset as usize..)?).u64();
        let identity = [body, field(0)?, field(8)?, field(64)?, field(88)?, field(96)?, field(heap.layout.body_lines)?];
        heap.read_string(field(80)?, &mut self.label)?;
        let known = match self.sequences.entry((sequence, owner)) {
            Entry::Occupied(known) if known.get().identity == identity && known.get().label == self.label => {
                known.into_mut()
            }
            other => other.insert_entry(Sequence::new(heap, identity, &self.label, field(72)?, owner)?).into_mut(),
        };
        known.checked_in_walk = self.walk;
        Some(known)
    }
}

impl Sequence {
    /// `base` is the name of the method that it is, or that it was written in.
    fn new(heap: &Heap, identity: [u64; 7], label: &[u8], base: u64, owner: u64) -> Option<Self> {
        let [_, sizes, start, path, first_line, ..] = identity;
        // A path is a string, or a pair of the path as given and the real one.
        let file =
            heap.string(path).or_else(|| [1, 0].into_iter().find_map(|index| heap.string(heap.item(path, index)?)))?;
        let (own, base) = (text::from_bytes(label), text::from_bytes(&heap.string(base)?));
        let name = match (own.strip_suffix(&base), heap.method_prefix(owner)) {
            (Some(nesting), Some(class)) if !base.starts_with('<') || !base.ends_with('>') || base == "<=>" => {
                format!("{nesting}{class}{base}")
            }
            _ => own,
        };
        let first_line = (first_line >> u32::from(heap.layout.has_tagged_first_line)) as u32;
        let function = Arc::new(ScriptFunction { name, language: "ruby".to_owned(), file, first_line });
        let (lines, label) = (FxHashMap::default(), label.to_vec());
        Some(Self { function, start, length: sizes >> 32, lines, identity, label, checked_in_walk: 0 })
    }
}

fn line_at(heap: &Heap, body: u64, position: u64) -> Option<u32> {
    let lines = body.wrapping_add(heap.layout.body_lines);
    let count = heap.word(lines, 16)? & u64::from(u32::MAX);
    let rank = if count > 1 { rank(heap, heap.word(lines, 24)?, position)? } else { count };
    let entry = rank.checked_sub(1).filter(|&entry| entry < count)?;
    heap.memory
        .u32_at(heap.word(lines, 0)?.wrapping_add(entry * heap.layout.line_entry_size))
        .filter(|&line| line as i32 > 0)
}

/// How many line entries begin at or before a position, from Ruby's succinct bit vector.
fn rank(heap: &Heap, index: u64, position: u64) -> Option<u64> {
    // The first positions have their ranks spelled out, nine to a word.
    const SPELLED_OUT: u64 = 54;
    const BLOCK_BYTES: u64 = 80;
    let Some(position) = position.checked_sub(SPELLED_OUT) else {
        return Some(heap.word(index, position / 9 * 8)? >> (position % 9 * 7) & 0x7f);
    };
    let (block, word) = (index.wrapping_add(SPELLED_OUT / 9 * 8 + position / 512 * BLOCK_BYTES), position % 512 / 64);
    let before_word = if word == 0 { 0 } else { heap.word(block, 8)? >> ((word - 1) * 9) & 0x1ff };
    let in_word = (heap.word(block, 16 + word * 8)? << (63 - position % 64)).count_ones();
    Some(u64::from(heap.memory.u32_at(block)?) + before_word + u64::from(in_word))
}
