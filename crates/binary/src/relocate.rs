//! Finishes the object files that JITs hand to debuggers. Their sections state where they were
//! loaded, but their symbols and relocations still count from each section's start.

use object::read::elf::{ElfFile64, FileHeader, SectionHeader};
use object::{Endianness, Object, ObjectSection, ObjectSymbol, RelocationFlags, RelocationKind, RelocationTarget};
use std::ops::Range;

const SYMBOL_SIZE: u64 = 24;
const SYMBOL_VALUE_OFFSET: u64 = 8;

/// A file offset, the value for it, and its width in bytes.
type Patch = (u64, u64, usize);

/// Makes an object that is as its compiler wrote it state where its code was loaded. `None` unless exactly one
/// section of code has that size.
pub fn place_code(bytes: &mut [u8], code: Range<u64>) -> Option<()> {
    const HEADER_SIZE: u64 = 64;
    const ADDRESS_OFFSET: u64 = 16;
    let file = ElfFile64::<Endianness>::parse(&*bytes).ok()?;
    let size = code.end.checked_sub(code.start)?;
    let mut fitting = file.sections().filter(|it| it.kind() == object::SectionKind::Text && it.size() == size);
    let text = fitting.next().filter(|_| fitting.next().is_none())?.index();
    // The unwind table counts from itself, perhaps in 32 bits, so it must seem to lie near the code.
    let table = file.section_by_name(".eh_frame").map(|section| (section.index(), code.end));
    let headers = file.elf_header().e_shoff(file.endian());
    let patch = |(index, address): (object::SectionIndex, u64)| {
        (headers.wrapping_add(index.0 as u64 * HEADER_SIZE + ADDRESS_OFFSET), address, 8)
    };
    apply(bytes, [(text, code.start)].into_iter().chain(table).map(patch).collect())
}

/// `None` if the object is damaged.
pub fn in_place(bytes: &mut [u8]) -> Option<()> {
    apply(bytes, patches(bytes)?)
}

fn apply(bytes: &mut [u8], patches: Vec<Patch>) -> Option<()> {
    for (offset, value, width) in patches {
        bytes
            .get_mut(usize::try_from(offset).ok()?..)?
            .get_mut(..width)?
            .copy_from_slice(value.to_le_bytes().get(..width)?);
    }
    Some(())
}

fn patches(bytes: &[u8]) -> Option<Vec<Patch>> {
    let file = ElfFile64::<Endianness>::parse(bytes).ok()?;
    if file.elf_header().e_type(file.endian()) != object::elf::ET_REL {
        return Some(Vec::new());
    }
    let loaded_at = |index| {
        let symbol = file.symbol_by_index(index).ok()?;
        Some(file.section_by_index(symbol.section_index()?).ok()?.address().wrapping_add(symbol.address()))
    };
    let table = file.elf_section_table().section(file.elf_symbol_table().section()).ok()?.sh_offset(file.endian());
    let moved = |index: object::SymbolIndex| {
        Some((table.checked_add(index.0 as u64 * SYMBOL_SIZE + SYMBOL_VALUE_OFFSET)?, loaded_at(index)?, 8))
    };
    let mut patches: Vec<Patch> = file.symbols().filter_map(|symbol| moved(symbol.index())).collect();
    for section in file
        .sections()
        .filter(|section| section.name().is_ok_and(|name| name == ".eh_frame" || name.starts_with(".debug_")))
    {
        let Some((start, _)) = section.file_range() else { continue };
        patches.extend(section.relocations().filter_map(|(offset, relocation)| {
            let RelocationTarget::Symbol(symbol) = relocation.target() else { return None };
            let (here, width) = (section.address().wrapping_add(offset), usize::from(relocation.size() / 8));
            let (from, width) = match relocation.kind() {
                RelocationKind::Absolute => (0, width),
                RelocationKind::Relative => (here, width),
                // The large code model's, which `object` does not classify.
                _ if relocation.flags() == (RelocationFlags::Elf { r_type: object::elf::R_X86_64_PC64 }) => (here, 8),
                _ => return None,
            };
            let value = loaded_at(symbol)?.wrapping_add_signed(relocation.addend()).wrapping_sub(from);
            Some((start.checked_add(offset)?, value, width))
        }));
    }
    Some(patches)
}
