//! What DWARF still tells of functions that a linker has folded into one.

use crate::declaration::Declarations;
use crate::dwarf::{Slice, SourceFunction};
use gimli::{AttributeValue, Dwarf, UnitRef};
use rustc_hash::{FxHashMap, FxHashSet};
use std::rc::Rc;

pub struct Definition {
    pub function: Rc<SourceFunction>,
    /// From each address on, a line of the function's own file, or 0. Empty if the linker has dropped them.
    pub lines: Vec<(u64, u32)>,
}

#[derive(Default)]
pub struct Folded {
    /// By symbol.
    pub definitions: FxHashMap<Vec<u8>, Definition>,
    /// By return address, the symbol that a call names.
    pub calls: FxHashMap<u64, Vec<u8>>,
}

impl Folded {
    /// Reads all units. `starts` has the address of each symbol that is wanted.
    pub(crate) fn read<'a>(
        dwarf: &Dwarf<Slice<'a>>,
        declarations: &Declarations<'a>,
        starts: &FxHashMap<Vec<u8>, u64>,
    ) -> Self {
        let (mut folded, mut headers) = (Self::default(), dwarf.units());
        while let Ok(Some(header)) = headers.next() {
            if let Ok(unit) = dwarf.unit(header) {
                folded.read_unit(unit.unit_ref(dwarf), declarations, starts);
            }
        }
        folded
    }

    fn read_unit<'a>(
        &mut self,
        unit: UnitRef<Slice<'a>>,
        declarations: &Declarations<'a>,
        starts: &FxHashMap<Vec<u8>, u64>,
    ) -> Option<()> {
        let (mut entries, mut defined) = (unit.entries(), Vec::new());
        while let Some(entry) = entries.next_dfs().ok()? {
            let first_of = |names: [gimli::DwAt; 2]| names.into_iter().find_map(|name| entry.attr_value(name));
            let wanted = |offset| declarations.of(unit, offset).filter(|function| starts.contains_key(&function.name));
            match entry.tag() {
                gimli::DW_TAG_subprogram if first_of([gimli::DW_AT_low_pc, gimli::DW_AT_ranges]).is_some() => {
                    defined.extend(wanted(entry.offset()));
                }
                gimli::DW_TAG_call_site | gimli::DW_TAG_GNU_call_site => {
                    if let Some(AttributeValue::UnitRef(origin)) =
                        first_of([gimli::DW_AT_call_origin, gimli::DW_AT_abstract_origin])
                        && let Some(callee) = wanted(origin)
                        && let Some(value) = first_of([gimli::DW_AT_call_return_pc, gimli::DW_AT_low_pc])
                        && let Ok(Some(address)) = unit.attr_address(value)
                    {
                        self.calls.insert(address, callee.name.clone());
                    }
                }
                _ => {}
            }
        }
        let sequences = sequences_at(unit, &defined.iter().map(|function| starts[&function.name]).collect());
        for function in &defined {
            // A function's lines begin at or below its declaration, and above the next one.
            let is_its_own = |rows: &&Vec<Row>| {
                let above =
                    |other: &&Rc<SourceFunction>| other.file == rows[0].file && other.line <= Some(rows[0].line);
                let nearest = defined.iter().filter(above).max_by_key(|other| other.line);
                rows[0].address == starts[&function.name]
                    && nearest.is_some_and(|nearest| Rc::ptr_eq(nearest, function))
            };
            let rows = sequences.iter().find(is_its_own).into_iter().flatten();
            let lines = rows.map(|row| (row.address, if row.file == function.file { row.line } else { 0 })).collect();
            self.definitions.insert(function.name.clone(), Definition { function: function.clone(), lines });
        }
        Some(())
    }
}

struct Row {
    address: u64,
    file: Option<String>,
    line: u32,
}

/// lld keeps the lines of each function that it folds, so that they overlap. None of the results is empty.
fn sequences_at(unit: UnitRef<Slice>, starts: &FxHashSet<u64>) -> Vec<Vec<Row>> {
    let mut sequences: Vec<Vec<Row>> = Vec::new();
    let Some(program) = unit.line_program.clone().filter(|_| !starts.is_empty()) else { return sequences };
    let (mut rows, mut is_first, mut is_wanted) = (program.rows(), true, false);
    while let Ok(Some((_, row))) = rows.next_row() {
        if std::mem::replace(&mut is_first, row.end_sequence()) {
            is_wanted = starts.contains(&row.address());
            sequences.extend(is_wanted.then(Vec::new));
        }
        if let Some(sequence) = sequences.last_mut().filter(|_| is_wanted) {
            let line = row.line().map_or(0, |line| line.get() as u32);
            sequence.push(Row {
                address: row.address(),
                file: crate::declaration::file_path(unit, row.file_index()),
                line,
            });
        }
    }
    sequences
}
