//! What a control frame runs: an instruction sequence (`rb_iseq_t`), or a method that is written in C.

use super::layout::{imemo, insns_info, iseq, method, succ_index};
use super::objects::Objects;
use crate::code::LONGEST_LINE_TABLE;
use crate::error::if_valid;
use crate::fingerprint::Fingerprint;
use crate::memory::field_in;
use crate::{Code, Span, Text, WalkError};

/// As much of an `rb_iseq_constant_body` as holds every field that we read.
const BODY_BYTES: usize = 152;

/// What a walk needs of an instruction sequence.
#[derive(Clone, Copy, Default)]
pub struct Iseq {
    pub fingerprint: u64,
    pub iseq_encoded: u64,
    /// In words.
    pub iseq_size: u64,
}

fn read_body(objects: &Objects, address: u64) -> Result<[u8; BODY_BYTES], WalkError> {
    if objects.imemo_type(address)? != Some(imemo::ISEQ) {
        return Err(WalkError::Mismatch("rb_iseq_t"));
    }
    let mut body = [0; BODY_BYTES];
    objects.memory.read(objects.memory.field(address, iseq::BODY)?, &mut body)?;
    Ok(body)
}

fn iseq_size(body: &[u8]) -> u64 {
    field_in(body, iseq::TYPE_AND_SIZE) >> 32
}

pub fn read_iseq(objects: &Objects, address: u64) -> Result<Iseq, WalkError> {
    let body = read_body(objects, address)?;
    let mut hash = Fingerprint::default();
    for offset in [
        iseq::TYPE_AND_SIZE,
        iseq::ISEQ_ENCODED,
        iseq::LOCATION_PATHOBJ,
        iseq::LOCATION_FIRST_LINENO,
        iseq::LOCATION_CODE_LOCATION,
        objects.layout.body_insns_info + insns_info::BODY,
    ] {
        hash.add(field_in(&body, offset));
    }
    hash.add_bytes(objects.memory, objects.string(field_in(&body, iseq::LOCATION_LABEL))?)?;
    Ok(Iseq { fingerprint: hash.0, iseq_encoded: field_in(&body, iseq::ISEQ_ENCODED), iseq_size: iseq_size(&body) })
}

/// The parts that any method has. One of an anonymous class, or of a single object, has no class name.
fn owned_by(objects: &Objects, owner: u64) -> Result<Code<Span>, WalkError> {
    let (class, is_singleton) = if_valid(objects.class_name(owner))?.unwrap_or_default();
    Ok(Code { class: Text::encoded(class), is_singleton, ..Code::default() })
}

pub fn describe_iseq(objects: &Objects, address: u64, owner: u64) -> Result<Code<Span>, WalkError> {
    let (body, layout) = (read_body(objects, address)?, objects.layout);
    let string = |offset| objects.string(field_in(&body, offset)).map(Text::encoded);
    let info = |offset| field_in(&body, layout.body_insns_info + offset);
    let entries = u64::from(info(insns_info::SIZE) as u32);
    let line_table = Span { address: info(insns_info::BODY), length: entries * layout.insn_info_entry_size };
    // A table of one entry has no index.
    let index_size = if entries > 1 { succ_index_table_size(iseq_size(&body)) } else { 0 };
    if line_table.length.max(index_size) > LONGEST_LINE_TABLE {
        return Err(WalkError::Mismatch("line table"));
    }
    let first_lineno = field_in(&body, iseq::LOCATION_FIRST_LINENO);
    Ok(Code {
        name: string(iseq::LOCATION_LABEL)?,
        method: string(iseq::LOCATION_BASE_LABEL)?,
        file: Text::encoded(path(objects, field_in(&body, iseq::LOCATION_PATHOBJ))?),
        first_line: if layout.has_fixnum_first_lineno { first_lineno >> 1 } else { first_lineno } as u32,
        line_table,
        line_index: Span { address: info(insns_info::SUCC_INDEX_TABLE), length: index_size },
        // The bytecode is direct-threaded: each instruction is the address of its code in `vm_exec_core`.
        native_address: if_valid(objects.memory.u64_at(field_in(&body, iseq::ISEQ_ENCODED)))?.unwrap_or(0),
        ..owned_by(objects, owner)?
    })
}

/// A `pathobj` is a string, or a pair of the path as given and the real path, which may be `nil`.
fn path(objects: &Objects, pathobj: u64) -> Result<Span, WalkError> {
    const PATHOBJ_PATH: u64 = 0;
    const PATHOBJ_REALPATH: u64 = 1;
    if let Some(path) = if_valid(objects.string(pathobj))? {
        return Ok(path);
    }
    match if_valid(objects.string(objects.item(pathobj, PATHOBJ_REALPATH)?))? {
        Some(real_path) => Ok(real_path),
        None => objects.string(objects.item(pathobj, PATHOBJ_PATH)?),
    }
}

fn succ_index_table_size(positions: u64) -> u64 {
    let immediate_words = positions.min(succ_index::IMMEDIATE_TABLE_SIZE).div_ceil(9);
    let blocks = positions.saturating_sub(succ_index::IMMEDIATE_TABLE_SIZE).div_ceil(succ_index::BLOCK_POSITIONS);
    immediate_words * 8 + blocks * succ_index::BLOCK_SIZE
}

/// `definition` is an `rb_method_definition_t`. The name is empty if the symbol table was not found.
pub fn describe_cfunc(objects: &Objects, definition: u64, owner: u64) -> Result<Code<Span>, WalkError> {
    let id = objects.memory.field(definition, method::DEF_ORIGINAL_ID)?;
    Ok(Code {
        name: Text::encoded(if_valid(objects.id_name(id))?.unwrap_or_default()),
        native_address: objects.memory.field(definition, method::DEF_BODY_CFUNC_FUNC)?,
        ..owned_by(objects, owner)?
    })
}
