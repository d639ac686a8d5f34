//! `PyCodeObject`: where a function's name, file and line table lie.

use super::{Layout, generated};
use crate::code::{LONGEST_LINE_TABLE, LONGEST_TEXT};
use crate::fingerprint::Fingerprint;
use crate::memory::Head;
use crate::{Code, Memory, Span, Text, WalkError};

/// How much of a line table goes into the fingerprint.
const HASHED_TABLE_BYTES: u64 = 128;

/// They hold the fields that are read, in every version.
type CodeHead = Head<192>;
type StringHead = Head<64>;

/// What the fingerprints of one walk share.
#[derive(Default)]
pub struct Known {
    /// The address of `PyCode_Type`, once its name has been checked.
    code_type: u64,
    /// The last `co_filename`, and the hash of its text.
    file: Option<(u64, u64)>,
    /// Of that file.
    pub needs_globals: bool,
}

fn head(layout: &Layout, memory: &dyn Memory, code: u64) -> Result<CodeHead, WalkError> {
    let last = layout.co_qualname.max(layout.co_filename).max(layout.co_linetable).max(layout.co_firstlineno);
    Ok(Head::read(memory, code, last.saturating_add(8))?)
}

pub fn fingerprint(layout: &Layout, memory: &dyn Memory, code: u64, known: &mut Known) -> Result<u64, WalkError> {
    let code = head(layout, memory, code)?;
    let ob_type = code.field(layout.ob_type);
    if ob_type != known.code_type || ob_type == 0 {
        let mut name = [0; 5];
        memory.read(memory.field(ob_type, layout.tp_name())?, &mut name)?;
        if name != *b"code\0" {
            return Err(WalkError::Mismatch("PyCodeObject"));
        }
        known.code_type = ob_type;
    }
    let file = code.field(layout.co_filename);
    let mut hash = Fingerprint::default();
    match known.file {
        Some((address, file_hash)) if address == file => hash.0 = file_hash,
        _ => {
            let name = string(layout, memory, file)?;
            hash.add_bytes(memory, name.bytes)?;
            known.needs_globals = generated::may_need_globals(memory, name)?;
        }
    }
    known.file = Some((file, hash.0));
    let table = line_table(layout, memory, &code)?;
    hash.add((code.field(layout.co_firstlineno) as u32).into());
    hash.add(table.length);
    hash.add_bytes(memory, string(layout, memory, code.field(layout.co_qualname))?.bytes)?;
    hash.add_bytes(memory, Span { length: table.length.min(HASHED_TABLE_BYTES), ..table })?;
    Ok(hash.0)
}

pub fn describe(layout: &Layout, memory: &dyn Memory, code: u64) -> Result<Code<Span>, WalkError> {
    let is_coroutine = is_coroutine(layout, memory, code)?;
    let code = head(layout, memory, code)?;
    Ok(Code {
        is_coroutine,
        name: string(layout, memory, code.field(layout.co_qualname))?,
        file: string(layout, memory, code.field(layout.co_filename))?,
        first_line: code.field(layout.co_firstlineno) as u32,
        line_table: line_table(layout, memory, &code)?,
        ..Code::default()
    })
}

/// An async generator counts, and so does a generator under `types.coroutine`.
fn is_coroutine(layout: &Layout, memory: &dyn Memory, code: u64) -> Result<bool, WalkError> {
    const CO_COROUTINE: u32 = 0x80;
    const CO_ITERABLE_COROUTINE: u32 = 0x100;
    const CO_ASYNC_GENERATOR: u32 = 0x200;
    Ok(memory.u32_field(code, layout.co_flags())? & (CO_COROUTINE | CO_ITERABLE_COROUTINE | CO_ASYNC_GENERATOR) != 0)
}

fn line_table(layout: &Layout, memory: &dyn Memory, code: &CodeHead) -> Result<Span, WalkError> {
    let table = code.field(layout.co_linetable);
    let length = memory.field(table, layout.ob_size())?;
    if length > LONGEST_LINE_TABLE {
        return Err(WalkError::Mismatch("line table"));
    }
    Ok(Span { address: table.wrapping_add(layout.ob_sval()), length })
}

pub fn string(layout: &Layout, memory: &dyn Memory, string: u64) -> Result<Text<Span>, WalkError> {
    const KIND: u32 = 0b111;
    const COMPACT: u32 = 0b1000;
    const ASCII: u32 = 0b1_0000;
    let head = StringHead::read(memory, string, layout.unicode_state() + 4)?;
    let characters = head.field(layout.ob_size()).min(LONGEST_TEXT);
    let state = head.field(layout.unicode_state()) as u32 >> layout.state_kind_shift;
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
