//! `_Py_DebugOffsets`, the table at the start of `_PyRuntime` in which CPython 3.13 and later give their own layout.
//!
//! <https://github.com/python/cpython/blob/3.14/Include/internal/pycore_debug_offsets.h>

use super::layout::{Chain, Layout, Position};

const COOKIE: &[u8] = b"xdebugpy";
pub const FREE_THREADED: usize = 16;
const RUNTIME_STATE_INTERPRETERS_HEAD: usize = 40;
const INTERPRETER_STATE_NEXT: usize = 64;
const INTERPRETER_STATE_THREADS_HEAD: usize = 72;

/// Where the table keeps the other entries. They move between minor versions.
struct Entries {
    thread_state_next: usize,
    thread_state_current_frame: usize,
    thread_state_thread_id: usize,
    interpreter_frame_previous: usize,
    interpreter_frame_executable: usize,
    interpreter_frame_instr_ptr: usize,
    interpreter_frame_owner: usize,
    code_object_filename: usize,
    code_object_qualname: usize,
    code_object_linetable: usize,
    code_object_firstlineno: usize,
    code_object_co_code_adaptive: usize,
    pyobject_ob_type: usize,
    unicode_object_asciiobject_size: usize,
    /// `interpreter_frame.tlbc_index` and `code_object.co_tlbc`, which only a free-threaded build fills in.
    thread_local_bytecode: Option<(usize, usize)>,
}

const V3_13: Entries = Entries {
    thread_state_next: 168,
    thread_state_current_frame: 184,
    thread_state_thread_id: 192,
    interpreter_frame_previous: 232,
    interpreter_frame_executable: 240,
    interpreter_frame_instr_ptr: 248,
    interpreter_frame_owner: 264,
    code_object_filename: 280,
    code_object_qualname: 296,
    code_object_linetable: 304,
    code_object_firstlineno: 312,
    code_object_co_code_adaptive: 344,
    pyobject_ob_type: 360,
    unicode_object_asciiobject_size: 560,
    thread_local_bytecode: None,
};

const V3_14: Entries = Entries {
    thread_state_next: 192,
    thread_state_current_frame: 208,
    thread_state_thread_id: 216,
    interpreter_frame_previous: 256,
    interpreter_frame_executable: 264,
    interpreter_frame_instr_ptr: 272,
    interpreter_frame_owner: 288,
    code_object_filename: 320,
    code_object_qualname: 336,
    code_object_linetable: 344,
    code_object_firstlineno: 352,
    code_object_co_code_adaptive: 384,
    pyobject_ob_type: 408,
    unicode_object_asciiobject_size: 640,
    thread_local_bytecode: Some((304, 392)),
};

pub fn entry_of(table: &[u8], entry: usize) -> Option<u64> {
    const LARGEST_OFFSET: u64 = 1 << 20;
    let value = u64::from_le_bytes(*table.get(entry..)?.first_chunk()?);
    if value < LARGEST_OFFSET { Some(value) } else { None }
}

pub fn layout(minor: u8, table: &[u8]) -> Option<Layout> {
    /// `PyCompactUnicodeObject` adds `utf8_length` and `utf8`.
    const COMPACT_UNICODE_FIELDS: u64 = 16;
    let entries = match minor {
        13 => V3_13,
        14 => V3_14,
        _ => return None,
    };
    if !table.starts_with(COOKIE) {
        return None;
    }
    let offset = |entry| entry_of(table, entry);
    let instr_ptr = offset(entries.interpreter_frame_instr_ptr)?;
    let (position, state_kind_shift) = match entries.thread_local_bytecode {
        // The same builds give `interned` a whole byte, so that it can be read atomically.
        Some((tlbc_index, co_tlbc)) if offset(FREE_THREADED)? == 1 => {
            (Position::ThreadLocal { instr_ptr, tlbc_index: offset(tlbc_index)?, co_tlbc: offset(co_tlbc)? }, 8)
        }
        _ => (Position::Pointer { instr_ptr, co_code_adaptive: offset(entries.code_object_co_code_adaptive)? }, 2),
    };
    let ascii_object_size = offset(entries.unicode_object_asciiobject_size)?;
    Some(Layout {
        interpreters_head: offset(RUNTIME_STATE_INTERPRETERS_HEAD)?,
        interpreter_next: offset(INTERPRETER_STATE_NEXT)?,
        threads_head: offset(INTERPRETER_STATE_THREADS_HEAD)?,
        tstate_next: offset(entries.thread_state_next)?,
        tstate_thread_id: offset(entries.thread_state_thread_id)?,
        chain: Chain::EntryFrames { current_frame: offset(entries.thread_state_current_frame)? },
        frame_previous: offset(entries.interpreter_frame_previous)?,
        frame_code: offset(entries.interpreter_frame_executable)?,
        frame_owner: Some(offset(entries.interpreter_frame_owner)?),
        position,
        co_qualname: offset(entries.code_object_qualname)?,
        co_filename: offset(entries.code_object_filename)?,
        co_firstlineno: offset(entries.code_object_firstlineno)?,
        co_linetable: offset(entries.code_object_linetable)?,
        ob_type: offset(entries.pyobject_ob_type)?,
        ascii_object_size,
        compact_unicode_object_size: ascii_object_size + COMPACT_UNICODE_FIELDS,
        state_kind_shift,
    })
}
