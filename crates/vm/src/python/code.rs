//! `PyCodeObject`: where a function's name, file and line table lie.

use super::Layout;
use crate::code::{LONGEST_LINE_TABLE, LONGEST_TEXT};
use crate::fingerprint::Fingerprint;
use crate::{Code, Memory, Span, Text, WalkError};

/// How much of a line table goes into the fingerprint.
const HASHED_TABLE_BYTES: u64 = 128;

/// `code_type` remembers the address of `PyCode_Type` once its name has been checked.
pub fn fingerprint(layout: &Layout, memory: &dyn Memory, code: u64, code_type: &mut u64) -> Result<u64, WalkError> {
    let ob_type = memory.field(code, layout.ob_type)?;
    if ob_type != *code_type || ob_type == 0 {
        let mut name = [0; 5];
        memory.read(memory.field(ob_type, layout.tp_name())?, &mut name)?;
        if name != *b"code\0" {
            return Err(WalkError::Mismatch("PyCodeObject"));
        }
        *code_type = ob_type;
    }
    let parts = describe(layout, memory, code)?;
    let mut hash = Fingerprint::default();
    hash.add(parts.first_line.into());
    hash.add(parts.line_table.length);
    hash.add_bytes(memory, parts.name.bytes)?;
    hash.add_bytes(memory, parts.file.bytes)?;
    hash.add_bytes(memory, Span { length: parts.line_table.length.min(HASHED_TABLE_BYTES), ..parts.line_table })?;
    Ok(hash.0)
}

pub fn describe(layout: &Layout, memory: &dyn Memory, code: u64) -> Result<Code<Span>, WalkError> {
    let table = memory.field(code, layout.co_linetable)?;
    let length = memory.field(table, layout.ob_size())?;
    if length > LONGEST_LINE_TABLE {
        return Err(WalkError::Mismatch("line table"));
    }
    Ok(Code {
        name: string(layout, memory, memory.field(code, layout.co_qualname)?)?,
        file: string(layout, memory, memory.field(code, layout.co_filename)?)?,
        first_line: memory.u32_field(code, layout.co_firstlineno)?,
        line_table: Span { address: table.wrapping_add(layout.ob_sval()), length },
        ..Code::default()
    })
}

fn string(layout: &Layout, memory: &dyn Memory, string: u64) -> Result<Text<Span>, WalkError> {
    const KIND: u32 = 0b111;
    const COMPACT: u32 = 0b1000;
    const ASCII: u32 = 0b1_0000;
    let characters = memory.field(string, layout.ob_size())?.min(LONGEST_TEXT);
    let state = memory.u32_field(string, layout.unicode_state())? >> layout.state_kind_shift;
    let width = (state & KIND) as u8;
    if !width.is_power_of_two() {
        return Err(WalkError::Mismatch("PyUnicodeObject"));
    }
    let address = match (state & COMPACT != 0, state & ASCII != 0) {
        (true, true) => string.wrapping_add(layout.ascii_object_size),
        (true, false) => string.wrapping_add(layout.compact_unicode_object_size),
        // `PyUnicodeObject.data`
        (false, _) => memory.field(string, layout.compact_unicode_object_size)?,
    };
    Ok(Text { bytes: Span { address, length: characters * u64::from(width) }, width })
}
