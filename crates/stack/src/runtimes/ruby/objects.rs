//! Ruby's strings, arrays, symbols and class names. Every object's type is checked before it is read.

use super::layout::{ClassFields, Layout};
use crate::runtimes::{LONGEST_TEXT, word};
use scoville_machine::Memory;
use scoville_profile::text;
use std::ops::Range;

const CLASS: u64 = 0x02;
const MODULE: u64 = 0x03;
const STRING: u64 = 0x05;
const ARRAY: u64 = 0x07;
pub const INTERNAL: u64 = 0x1a;
/// A string with this flag keeps its text elsewhere; an array with it keeps its items inside.
const STORAGE_FLAG: u64 = 1 << 13;
const MOST_VARIABLES: u64 = 256;

#[derive(Clone, Copy)]
pub struct Heap<'a> {
    pub layout: &'a Layout,
    pub memory: &'a dyn Memory,
    /// The global table from which IDs get their names, once it is found.
    pub symbols: Option<u64>,
    pub thread: u64,
}

impl Heap<'_> {
    pub fn word(&self, base: u64, offset: u64) -> Option<u64> {
        word(self.memory, base, offset)
    }

    /// The flags of an object of this type.
    pub fn flags(&self, object: u64, kind: u64) -> Option<u64> {
        (object > 0xff && object.is_multiple_of(8)).then(|| self.word(object, 0))?.filter(|flags| flags & 0x1f == kind)
    }

    pub fn string(&self, string: u64) -> Option<Vec<u8>> {
        let mut text = Vec::new();
        self.read_string(string, &mut text).map(|()| text)
    }

    pub fn read_string(&self, string: u64, text: &mut Vec<u8>) -> Option<()> {
        let flags = self.flags(string, STRING)?;
        let (start, length) = match (flags & STORAGE_FLAG != 0, self.layout.has_length_in_flags) {
            (true, _) => (self.word(string, 24)?, self.word(string, 16)?),
            (false, true) => (string + 16, flags >> 14 & 31),
            (false, false) => (string + 24, self.word(string, 16)?),
        };
        text.resize(length.min(LONGEST_TEXT) as usize, 0);
        self.memory.read(start, text)
    }

    pub fn item(&self, array: u64, index: u64) -> Option<u64> {
        let items = match self.flags(array, ARRAY)? & STORAGE_FLAG {
            0 => self.word(array, 32).filter(|_| self.word(array, 16).is_some_and(|length| index < length))?,
            _ => array + 16,
        };
        self.word(items, index.wrapping_mul(8))
    }

    pub fn id_name(&self, id: u64) -> Option<String> {
        // Operators are their own serial numbers; all other IDs are far larger, with their kind in the low bits.
        let serial = if id < 256 { id } else { id >> 4 };
        let page = self.item(self.word(self.symbols?, 16)?, serial / 512)?;
        self.string(self.item(page, serial % 512 * 2)?).map(|name| text::from_bytes(&name))
    }

    /// Finds the symbol table, which no build exports, by what it holds: the ID of `+` is its character.
    pub fn find_symbols(&self, data: Range<u64>) -> Option<u64> {
        let bytes = self.memory.bytes_at(data.start, (data.end - data.start) as usize)?;
        let words: Vec<u64> = bytes.as_chunks::<8>().0.iter().map(|&bytes| u64::from_le_bytes(bytes)).collect();
        let is_table = |&(fields, address): &(&[u64], u64)| {
            (170..1 << 28).contains(&fields[0])
                && fields[1] != 0
                && Heap { symbols: Some(address), ..*self }.id_name(b'+'.into()).as_deref() == Some("+")
        };
        words.windows(3).zip((data.start..).step_by(8)).find(is_table).map(|(_, address)| address)
    }

    /// What goes before the name of a method that this class owns: `Array#` or `Zlib.`.
    pub fn method_prefix(&self, class: u64) -> Option<String> {
        let is_singleton = self.flags(class, CLASS).is_some_and(|flags| flags & self.layout.singleton_flag != 0);
        let named = if is_singleton { self.class_field(class, true)? } else { class };
        self.flags(named, CLASS).or_else(|| self.flags(named, MODULE))?;
        Some(text::from_bytes(&self.string(self.class_field(named, false)?)?) + if is_singleton { "." } else { "#" })
    }

    fn class_field(&self, class: u64, wants_attached: bool) -> Option<u64> {
        let is_wanted = |id: u64| {
            self.id_name(id).as_deref() == Some(if wants_attached { "__attached__" } else { "__classpath__" })
        };
        match self.layout.class_fields {
            ClassFields::Direct { path, attached } => self.word(class, if wants_attached { attached } else { path }),
            ClassFields::Table => {
                let table = self.word(self.word(class, 24)?, 8)?;
                let (count, entries) = (self.word(table, 40)?.min(MOST_VARIABLES), self.word(table, 48)?);
                let entry = (0..count).find(|entry| self.word(entries, entry * 24 + 8).is_some_and(is_wanted))?;
                self.word(entries, entry * 24 + 16)
            }
            ClassFields::Shapes(list) => {
                let shapes = self.word(self.word(self.thread, 32)?, list)?;
                let shape = |id: u64| shapes.wrapping_add(id * 32);
                let lineage = std::iter::successors(Some(shape(self.word(class, 0)? >> 32)), |&child| {
                    Some(shape(self.word(child, 24)? >> 32))
                });
                let found =
                    lineage.take(MOST_VARIABLES as usize).find(|&shape| self.word(shape, 8).is_some_and(is_wanted))?;
                self.word(
                    self.word(class, 32)?,
                    u64::from(self.memory.u32_at(found.wrapping_add(16))?.checked_sub(1)?) * 8,
                )
            }
        }
    }
}
