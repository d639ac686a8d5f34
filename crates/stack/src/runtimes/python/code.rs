//! Code objects: a function's name, file and lines.

use super::layout::Layout;
use super::lines::Lines;
use crate::runtimes::{LONGEST_TEXT, MOST_CACHED, word};
use rustc_hash::FxHashMap;
use scoville_machine::Memory;
use scoville_profile::{ScriptFunction, text};
use std::sync::Arc;

const LONGEST_LINE_TABLE: u64 = 16 << 20;
/// How much of a line table is compared to tell one code object from the next at its address.
const COMPARED_BYTES: u64 = 128;

pub struct Code {
    pub function: Arc<ScriptFunction>,
    pub lines: Lines,
    /// The name, the file and the start of the line table, as raw bytes.
    identity: Vec<u8>,
    checked_in_walk: u64,
}

#[derive(Default)]
pub struct Codes {
    known: FxHashMap<u64, Code>,
    code_type: Option<u64>,
    walk: u64,
    scratch: Vec<u8>,
}

impl Codes {
    /// Memory is reused, so each code object is checked again in every walk that meets it.
    pub fn begin_walk(&mut self) {
        self.walk += 1;
        if self.known.len() > MOST_CACHED {
            self.known.clear();
        }
    }

    pub fn get(&mut self, layout: &Layout, memory: &dyn Memory, address: u64) -> Option<&Code> {
        if self.known.get(&address).is_none_or(|code| code.checked_in_walk != self.walk) {
            self.check(layout, memory, address)?;
        }
        self.known.get(&address)
    }

    fn check(&mut self, layout: &Layout, memory: &dyn Memory, address: u64) -> Option<()> {
        let object_type = word(memory, address, layout.header - 8)?;
        if self.code_type != Some(object_type) {
            let type_name = memory.bytes_at(word(memory, object_type, layout.header + 8)?, 5)?;
            self.code_type = Some((type_name == b"code\0").then_some(object_type)?);
        }
        let first_line = memory.u32_at(address.wrapping_add(layout.code_first_line))?;
        let table = word(memory, address, layout.code_lines)?;
        let (table_start, table_length) = (
            table.wrapping_add(layout.header + 16),
            word(memory, table, layout.header).filter(|&length| length <= LONGEST_LINE_TABLE)?,
        );

        let identity = &mut self.scratch;
        identity.clear();
        let name = append_string(layout, memory, word(memory, address, layout.code_name)?, identity)?;
        let file = append_string(layout, memory, word(memory, address, layout.code_file)?, identity)?;
        append(memory, table_start, table_length.min(COMPARED_BYTES), identity)?;
        identity.extend([first_line.into(), table_length, name.end as u64].map(u64::to_le_bytes).as_flattened());

        match self.known.get_mut(&address).filter(|code| code.identity == *identity) {
            Some(code) => code.checked_in_walk = self.walk,
            None => {
                let (name, file) = (text::from_bytes(&name.decode(identity)), file.decode(identity));
                let function = Arc::new(ScriptFunction { name, language: "python".to_owned(), file, first_line });
                let lines =
                    Lines::decode(layout.minor, &memory.bytes_at(table_start, table_length as usize)?, first_line);
                self.known
                    .insert(address, Code { function, lines, identity: identity.clone(), checked_in_walk: self.walk });
            }
        }
        Some(())
    }
}

fn append(memory: &dyn Memory, address: u64, length: u64, out: &mut Vec<u8>) -> Option<()> {
    let start = out.len();
    out.resize(start + length as usize, 0);
    memory.read(address, &mut out[start..])
}

/// Where a string's characters were copied to, and how wide each is.
struct Characters {
    start: usize,
    end: usize,
    width: usize,
}

impl Characters {
    /// As UTF-8. Python holds a path's undecodable bytes as lone surrogates, which become bytes again.
    fn decode(&self, buffer: &[u8]) -> Vec<u8> {
        let mut bytes = Vec::new();
        for unit in buffer[self.start..self.end].chunks(self.width) {
            match unit.iter().rev().fold(0, |point, &byte| point << 8 | u32::from(byte)) {
                point @ 0xdc80..=0xdcff => bytes.push(point as u8),
                point => bytes.extend(
                    char::from_u32(point).unwrap_or(char::REPLACEMENT_CHARACTER).encode_utf8(&mut [0; 4]).bytes(),
                ),
            }
        }
        bytes
    }
}

fn append_string(layout: &Layout, memory: &dyn Memory, string: u64, out: &mut Vec<u8>) -> Option<Characters> {
    let length = word(memory, string, layout.header)?.min(LONGEST_TEXT);
    let flags = memory.u32_at(string.wrapping_add(layout.header + 16))? >> layout.width_shift;
    let (width, is_compact, is_ascii) = (u64::from(flags & 7), flags & 8 != 0, flags & 16 != 0);
    let after_header =
        string.wrapping_add(layout.ascii_text + if is_compact && is_ascii { 0 } else { layout.wide_extra });
    let text = if is_compact { after_header } else { memory.u64_at(after_header)? };
    let start = out.len();
    append(memory, text, length * Some(width).filter(|width| width.is_power_of_two())?, out)?;
    Some(Characters { start, end: out.len(), width: width as usize })
}
