//! Where a function keeps one of its variables, from DWARF.

use crate::dwarf::Slice;
use gimli::{AttributeValue, Expression, Operation, UnitOffset, UnitRef};
use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Location {
    Register(u16),
    /// In memory, so far from the canonical frame address.
    InFrame(i64),
}

/// Where it is while each stretch of code runs. A stretch in which it must be computed is left out.
pub(crate) fn locations(unit: UnitRef<Slice>, function: UnitOffset, name: &str) -> Option<Vec<(Range<u64>, Location)>> {
    let base = unit.entry(function).ok()?.attr_value(gimli::DW_AT_frame_base)?.exprloc_value()?;
    let is_from_cfa = only_operation(unit, base) == Some(Operation::CallFrameCFA);
    let location = |expression| match only_operation(unit, expression)? {
        Operation::Register { register } => Some(Location::Register(register.0)),
        Operation::FrameOffset { offset } if is_from_cfa => Some(Location::InFrame(offset)),
        _ => None,
    };
    let value = unit.entry(variable(unit, function, name)?).ok()?.attr_value(gimli::DW_AT_location)?;
    if let Some(expression) = value.exprloc_value() {
        return Some(vec![(0..u64::MAX, location(expression)?)]);
    }
    let (mut list, mut found) = (unit.attr_locations(value).ok()??, Vec::new());
    while let Some(entry) = list.next().ok()? {
        found.extend(location(entry.data).map(|location| (entry.range.begin..entry.range.end, location)));
    }
    Some(found)
}

fn only_operation<'a>(unit: UnitRef<Slice<'a>>, expression: Expression<Slice<'a>>) -> Option<Operation<Slice<'a>>> {
    let mut operations = expression.operations(unit.encoding());
    let first = operations.next().ok()??;
    operations.next().ok()?.is_none().then_some(first)
}

/// Among the function's parameters and outermost variables.
fn variable(unit: UnitRef<Slice>, function: UnitOffset, name: &str) -> Option<UnitOffset> {
    let mut tree = unit.entries_tree(Some(function)).ok()?;
    let mut children = tree.root().ok()?.children();
    while let Some(child) = children.next().ok()? {
        let entry = child.entry();
        let its_name = match entry.attr_value(gimli::DW_AT_abstract_origin) {
            Some(AttributeValue::UnitRef(origin)) => unit.entry(origin).ok()?.attr_value(gimli::DW_AT_name),
            _ => entry.attr_value(gimli::DW_AT_name),
        };
        if its_name.and_then(|text| unit.attr_string(text).ok()).is_some_and(|text| text.slice() == name.as_bytes()) {
            return Some(entry.offset());
        }
    }
    None
}
