//! The function and the line of one control frame.

use super::objects::{Heap, INTERNAL};
use crate::runtimes::MOST_CACHED;
use rustc_hash::FxHashMap;
use scoville_machine::ScriptFrame;
use scoville_profile::{ScriptFunction, text};
use std::sync::Arc;

const LOCAL_SCOPE: u64 = 0x2;
/// The kinds of internal object.
const SPECIAL_VARIABLES: u64 = 2;
const METHOD_ENTRY: u64 = 6;
const SEQUENCE: u64 = 7;

/// A compiled method, block or file.
struct Sequence {
    function: Arc<ScriptFunction>,
    start: u64,
    length: u64,
    lines: FxHashMap<u64, u32>,
    /// The fields and the label that tell it from the next sequence at its address.
    identity: ([u64; 7], Vec<u8>),
    checked_in_walk: u64,
}

#[derive(Default)]
pub struct Methods {
    /// By sequence and by the class that owns its method.
    sequences: FxHashMap<(u64, u64), Sequence>,
    /// By the owner, the ID and the C function.
    native: FxHashMap<[u64; 3], Arc<ScriptFunction>>,
    walk: u64,
}

fn internal_kind(heap: &Heap, object: u64) -> Option<u64> {
    heap.flags(object, INTERNAL).map(|flags| flags >> 12 & 15)
}

/// The method that a frame runs, or that its block was written in.
fn method_entry(heap: &Heap, mut scope: u64) -> Option<u64> {
    const DEEPEST_BLOCK: usize = 256;
    for _ in 0..DEEPEST_BLOCK {
        let mut held = heap.word(scope.wrapping_sub(16), 0)?;
        if internal_kind(heap, held) == Some(SPECIAL_VARIABLES) {
            held = heap.word(held, 8)?;
        }
        if internal_kind(heap, held) == Some(METHOD_ENTRY) {
            return Some(held);
        }
        scope = (heap.word(scope, 0)? & LOCAL_SCOPE == 0).then(|| heap.word(scope.wrapping_sub(8), 0))?? & !3;
    }
    None
}

impl Methods {
    pub fn begin_walk(&mut self) {
        self.walk += 1;
        if self.sequences.len() + self.native.len() > MOST_CACHED {
            *self = Self::default();
        }
    }

    /// A method written in C, with the address of its function.
    pub fn native(&mut self, heap: &Heap, scope: u64, bias: u64) -> Option<(ScriptFrame, u64)> {
        let entry = method_entry(heap, scope)?;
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
    pub fn written(&mut self, heap: &Heap, sequence: u64, scope: u64, pc: u64) -> Option<(ScriptFrame, u64)> {
        let owner = method_entry(heap, scope).and_then(|entry| heap.word(entry, 32)).unwrap_or(0);
        let key = (sequence, owner);
        if self.sequences.get(&key).is_none_or(|known| known.checked_in_walk != self.walk) {
            self.check(heap, sequence, owner)?;
        }
        let known = self.sequences.get_mut(&key)?;
        // The counter has moved past the instruction that is running. A JIT may leave it unset.
        let position = Some(pc.wrapping_sub(known.start) / 8).filter(|&position| position <= known.length);
        let line = position.map_or(0, |position| {
            *known
                .lines
                .entry(position)
                .or_insert_with(|| line_at(heap, known.identity.0[0], position.saturating_sub(1)).unwrap_or(0))
        });
        Some((ScriptFrame { function: known.function.clone(), line }, known.start))
    }

    fn check(&mut self, heap: &Heap, sequence: u64, owner: u64) -> Option<()> {
        let body = heap.word(sequence, 16).filter(|_| internal_kind(heap, sequence) == Some(SEQUENCE))?;
        let field = |offset| heap.word(body, offset);
        let (sizes, start, path, label, first_line) = (field(0)?, field(8)?, field(64)?, field(80)?, field(88)?);
        let identity =
            ([body, sizes, start, path, first_line, field(96)?, field(heap.layout.body_lines)?], heap.string(label)?);
        if let Some(known) = self.sequences.get_mut(&(sequence, owner)).filter(|known| known.identity == identity) {
            known.checked_in_walk = self.walk;
            return Some(());
        }
        // A path is a string, or a pair of the path as given and the real one.
        let file =
            heap.string(path).or_else(|| [1, 0].into_iter().find_map(|index| heap.string(heap.item(path, index)?)))?;
        let (label, base) = (text::from_bytes(&identity.1), text::from_bytes(&heap.string(field(72)?)?));
        let name = match (label.strip_suffix(&base), heap.method_prefix(owner)) {
            (Some(nesting), Some(class)) if !base.starts_with('<') || !base.ends_with('>') || base == "<=>" => {
                format!("{nesting}{class}{base}")
            }
            _ => label,
        };
        let first_line = (first_line >> u32::from(heap.layout.has_tagged_first_line)) as u32;
        let function = Arc::new(ScriptFunction { name, language: "ruby".to_owned(), file, first_line });
        let known = Sequence {
            function,
            start,
            length: sizes >> 32,
            lines: FxHashMap::default(),
            identity,
            checked_in_walk: self.walk,
        };
        self.sequences.insert((sequence, owner), known);
        Some(())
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
