//! Where the members of C structures lie, from DWARF.

use crate::dwarf::Slice;
use gimli::{AttributeValue, UnitOffset, UnitRef};

/// Damaged types can refer to each other in a circle.
const MOST_ALIASES: usize = 16;

type Unit<'u, 'a> = UnitRef<'u, Slice<'a>>;

/// `path` is the name of a structure or of a `typedef`, then that of a member, of its member and so on.
pub(crate) fn offset(unit: Unit, path: &[&str]) -> Option<u64> {
    let (name, members) = path.split_first()?;
    let mut kind = child_named(unit, None, name)?;
    let mut offset = 0u64;
    for name in members {
        let member = child_named(unit, Some(structure(unit, kind)?), name)?;
        let location = unit.entry(member).ok()?.attr_value(gimli::DW_AT_data_member_location)?;
        offset = offset.checked_add(location.udata_value()?)?;
        kind = type_of(unit, member)?;
    }
    Some(offset)
}

fn child_named(unit: Unit, parent: Option<UnitOffset>, name: &str) -> Option<UnitOffset> {
    let mut tree = unit.entries_tree(parent).ok()?;
    let mut children = tree.root().ok()?.children();
    while let Some(child) = children.next().ok()? {
        let entry = child.entry();
        let its_name = entry.attr_value(gimli::DW_AT_name).and_then(|name| unit.attr_string(name).ok());
        if its_name.is_some_and(|its_name| its_name.slice() == name.as_bytes())
            && entry.attr_value(gimli::DW_AT_declaration).is_none()
        {
            return Some(entry.offset());
        }
    }
    None
}

fn type_of(unit: Unit, entry: UnitOffset) -> Option<UnitOffset> {
    match unit.entry(entry).ok()?.attr_value(gimli::DW_AT_type)? {
        AttributeValue::UnitRef(kind) => Some(kind),
        _ => None,
    }
}

/// Looks through other names and qualifiers, but not through a pointer.
fn structure(unit: Unit, mut kind: UnitOffset) -> Option<UnitOffset> {
    for _ in 0..MOST_ALIASES {
        match unit.entry(kind).ok()?.tag() {
            gimli::DW_TAG_structure_type => return Some(kind),
            gimli::DW_TAG_typedef | gimli::DW_TAG_const_type | gimli::DW_TAG_volatile_type => {
                kind = type_of(unit, kind)?;
            }
            _ => return None,
        }
    }
    None
}
