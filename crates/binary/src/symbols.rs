//! Function symbols by address. An address that no symbol covers has no name.

use crate::{Image, UnwindTables, disassemble, inspect};
use object::{Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationTarget, SectionKind, SymbolKind};
use std::borrow::Cow;
use std::ops::Range;

#[derive(Clone, Debug, PartialEq)]
pub struct Symbol<'a> {
    pub range: Range<u64>,
    pub name: Cow<'a, [u8]>,
}

pub struct Symbols<'a> {
    /// By address, one per address.
    entries: Vec<Symbol<'a>>,
    /// The other names of those, by address.
    aliases: Vec<Symbol<'a>>,
    has_local_names: bool,
    /// For a JIT's object: each place in its code that was given a symbol's address. In order.
    references: Vec<(u64, &'a [u8])>,
}

/// Among aliases, the one that a programmer would have written comes first.
fn obscurity(name: &[u8]) -> (usize, usize) {
    (name.iter().take_while(|&&byte| byte == b'_').count(), name.len())
}

impl<'a> Symbols<'a> {
    /// The functions that `image` and its debug files name. `tables` bound those that state no size.
    pub fn of(image: &'a Image, debug_files: impl IntoIterator<Item = &'a Image>, tables: &UnwindTables) -> Self {
        let mut entries = Vec::new();
        let mut has_local_names = false;
        for file in [image].into_iter().chain(debug_files).filter_map(Image::object) {
            let before = entries.len();
            entries.extend(file.symbols().filter_map(|symbol| function(&symbol, image, tables)));
            has_local_names |= entries.len() > before;
            entries.extend(file.dynamic_symbols().filter_map(|symbol| function(&symbol, image, tables)));
        }
        entries.extend(linkage_stubs(image).unwrap_or_default());
        entries.extend(crate::pe::exports(image, tables).unwrap_or_default());
        entries.sort_unstable_by(|a, b| {
            let by_name = || (obscurity(&a.name), &a.name).cmp(&(obscurity(&b.name), &b.name));
            a.range.start.cmp(&b.range.start).then_with(by_name)
        });
        entries.dedup_by(|a, b| (a.range.start, &a.name) == (b.range.start, &b.name));
        let mut last_start = None;
        let (entries, aliases) =
            entries.into_iter().partition(|symbol| last_start.replace(symbol.range.start) != Some(symbol.range.start));
        let references = if image.is_from_a_jit() { references(image).unwrap_or_default() } else { Vec::new() };
        Self { entries, aliases, has_local_names, references }
    }

    /// The last symbol whose address a JIT has put into this stretch of its code.
    pub fn referred_to(&self, code: Range<u64>) -> Option<&'a [u8]> {
        let before = &self.references[..self.references.partition_point(|&(address, _)| address < code.end)];
        before.last().filter(|(address, _)| code.contains(address)).map(|&(_, name)| name)
    }

    pub fn aliases_of(&self, symbol: &Symbol) -> &[Symbol<'a>] {
        let after = &self.aliases[self.aliases.partition_point(|alias| alias.range.start < symbol.range.start)..];
        &after[..after.partition_point(|alias| alias.range.start == symbol.range.start)]
    }

    /// False for a stripped binary, which names only what it exports.
    pub fn has_local_names(&self) -> bool {
        self.has_local_names
    }

    pub fn at(&self, address: u64) -> Option<&Symbol<'a>> {
        let after = self.entries.partition_point(|symbol| symbol.range.start <= address);
        // Hand-written assembly nests a few entry points inside one function.
        self.entries[..after].iter().rev().take(4).find(|symbol| symbol.range.contains(&address))
    }

    pub fn iter(&self) -> impl Iterator<Item = &Symbol<'a>> {
        self.entries.iter()
    }

    /// Gives a nameless function the name of an exported one that does nothing but jump to it.
    pub fn follow_jumps(&mut self, image: &Image, tables: &UnwindTables) {
        let named_by_jump = |symbol: &Symbol<'a>| {
            let target = disassemble::sole_jump(image.arch, image.bytes_in(symbol.range.clone())?, symbol.range.start)?;
            let range =
                tables.function_at(target).filter(|range| range.start == target && self.at(target).is_none())?;
            Some(Symbol { range, name: symbol.name.clone() })
        };
        let found: Vec<_> = self.entries.iter().filter_map(named_by_jump).collect();
        self.entries.extend(found);
        self.entries.sort_by_key(|symbol| symbol.range.start);
    }
}

fn function<'a>(symbol: &object::Symbol<'a, '_>, image: &Image, tables: &UnwindTables) -> Option<Symbol<'a>> {
    if symbol.kind() != SymbolKind::Text || symbol.is_undefined() {
        return None;
    }
    let start = symbol.address();
    let range = match symbol.size() {
        0 => match tables.function_at(start) {
            Some(range) => Some(range).filter(|range| range.start == start)?,
            None => inspect::function_from(image, start)?,
        },
        size => start..start.checked_add(size)?,
    };
    let name = symbol.name_bytes().ok()?;
    let unversioned = &name[..memchr::memchr(b'@', name).unwrap_or(name.len())];
    (!unversioned.is_empty()).then_some(Symbol { range, name: Cow::Borrowed(unversioned) })
}

fn references(image: &Image) -> Option<Vec<(u64, &[u8])>> {
    let (file, mut references) = (image.object()?, Vec::new());
    for section in file.sections().filter(|section| section.kind() == SectionKind::Text) {
        references.extend(section.relocations().filter_map(|(offset, relocation)| {
            let RelocationTarget::Symbol(index) = relocation.target() else { return None };
            let name = file.symbol_by_index(index).ok()?.name_bytes().ok().filter(|name| !name.is_empty())?;
            Some((section.address().wrapping_add(offset), name))
        }));
    }
    references.sort_unstable();
    Some(references)
}

/// The stubs through which a binary calls other libraries, as `name@plt`.
fn linkage_stubs(image: &Image) -> Option<Vec<Symbol<'static>>> {
    let file = image.object()?;
    let table = file.dynamic_symbol_table()?;
    let imports: rustc_hash::FxHashMap<u64, object::SymbolIndex> = file
        .dynamic_relocations()?
        .filter_map(|(slot, relocation)| match relocation.target() {
            RelocationTarget::Symbol(index) => Some((slot, index)),
            _ => None,
        })
        .collect();
    let sections = [".plt", ".plt.sec", ".plt.got"].into_iter().filter_map(|name| image.section(name));
    let stubs = sections.flat_map(|section| disassemble::indirect_jumps(image.arch, &section.data, section.address));
    let named = stubs.filter_map(|(range, slot)| {
        let name = table.symbol_by_index(*imports.get(&slot)?).ok()?.name_bytes().ok()?;
        Some(Symbol { range, name: Cow::Owned([name, b"@plt"].concat()) })
    });
    Some(named.collect())
}
