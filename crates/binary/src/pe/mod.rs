//! Windows executables. DWARF inside them is read like any other; this is the rest.

mod epilogue;
mod pdb;
mod unwind;

pub use epilogue::rule_between_calls;
pub use pdb::{Pdb, PdbFile};
pub(crate) use unwind::FunctionTable;

use crate::{Image, Symbol, UnwindTables};
use object::{ExportTarget, NameOrOrdinal, Object};
use std::borrow::Cow;

/// The DWARF number of each register, in the order that x86 encodes them.
const DWARF_NUMBERS: [u16; 16] = [0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15];
const RSP: u16 = 7;

/// The address that the file would like to be loaded at, if it is a PE file.
pub(crate) fn base(image: &Image) -> Option<u64> {
    image.bytes().starts_with(b"MZ").then(|| image.object()).flatten().map(|file| file.relative_address_base())
}

/// What a PE file and its PDB have in common: a GUID, then an age.
pub(crate) fn build_id(file: &object::File) -> Option<Vec<u8>> {
    let link = file.pdb_info().ok()??;
    Some([&link.guid()[..], &link.age().to_le_bytes()].concat())
}

/// The exported functions whose bounds the unwind table gives.
pub(crate) fn exports(image: &Image, tables: &UnwindTables) -> Option<Vec<Symbol<'static>>> {
    let file = base(image).and(image.object())?;
    let named = file.exports().ok()?.map_while(Result::ok).filter_map(|export| {
        let (NameOrOrdinal::Name(name), ExportTarget::Address { address }) = (export.name(), export.target()) else {
            return None;
        };
        let range = tables.function_at(address).filter(|range| range.start == address)?;
        Some(Symbol { range, name: Cow::Owned(name.to_vec()) })
    });
    Some(named.collect())
}
