//! The name and defining line of a function, gathered from the DWARF entries that describe it.

use crate::dwarf::{Slice, SourceFunction};
use gimli::{AttributeValue, DebugInfoOffset, Dwarf, Unit, UnitHeader, UnitOffset, UnitRef};
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::rc::Rc;

/// Real chains are instance, abstract origin, declaration. A longer one is a cycle.
const MAX_LINKS: usize = 8;

/// Tells apart the main, shared and split files, and the units of a package, by where they lie.
type FileKey = usize;
type UnitKey = (FileKey, usize);

/// A namespace, type or function, as the span of its entries.
struct Scope {
    start: UnitOffset,
    end: UnitOffset,
    name: Vec<u8>,
}

type Cache<K, V> = RefCell<FxHashMap<K, Rc<V>>>;

#[derive(Default)]
pub struct Declarations<'a> {
    pub has_scopes: Option<fn(&str) -> bool>,
    functions: Cache<(UnitKey, UnitOffset), SourceFunction>,
    headers: Cache<FileKey, Vec<UnitHeader<Slice<'a>>>>,
    units: Cache<UnitKey, Unit<Slice<'a>>>,
    scopes: Cache<UnitKey, Vec<Scope>>,
}

fn cached<K: std::hash::Hash + Eq, V>(cache: &Cache<K, V>, key: K, make: impl FnOnce() -> Option<V>) -> Option<Rc<V>> {
    if let Some(known) = cache.borrow().get(&key) {
        return Some(known.clone());
    }
    let made = Rc::new(make()?);
    cache.borrow_mut().insert(key, made.clone());
    Some(made)
}

fn file_key(dwarf: &Dwarf<Slice>) -> FileKey {
    gimli::Section::reader(&dwarf.debug_info).as_ptr() as usize
}

fn unit_key(unit: UnitRef<Slice>) -> UnitKey {
    (file_key(unit.dwarf), unit.header.offset().0)
}

#[derive(Default)]
struct Parts {
    mangled: Option<Vec<u8>>,
    function: SourceFunction,
}

impl<'a> Declarations<'a> {
    pub fn of(&self, unit: UnitRef<Slice<'a>>, offset: UnitOffset) -> Option<Rc<SourceFunction>> {
        cached(&self.functions, (unit_key(unit), offset), || {
            let mut parts = Parts::default();
            self.gather(unit, offset, &mut parts, MAX_LINKS);
            let name = parts.mangled.unwrap_or(parts.function.name);
            Some(SourceFunction { name, ..parts.function })
        })
    }

    fn gather(&self, unit: UnitRef<Slice<'a>>, offset: UnitOffset, parts: &mut Parts, links_left: usize) -> Option<()> {
        let entry = unit.entry(offset).ok()?;
        let text = |name| Some(unit.attr_string(entry.attr_value(name)?).ok()?.to_vec());
        let function = &mut parts.function;
        // Link-time optimisation puts code in a unit of its own; the origin knows the language.
        function.language = language_of(unit).or(function.language);
        parts.mangled = parts
            .mangled
            .take()
            .or_else(|| text(gimli::DW_AT_linkage_name))
            .or_else(|| text(gimli::DW_AT_MIPS_linkage_name));
        function.line = function.line.or_else(|| entry.attr(gimli::DW_AT_decl_line)?.udata_value()?.try_into().ok());
        if function.file.is_none()
            && let Some(AttributeValue::FileIndex(index)) = entry.attr_value(gimli::DW_AT_decl_file)
        {
            function.file = file_path(unit, index);
        }
        if let Some(name) = text(gimli::DW_AT_name) {
            let has_scopes = parts.mangled.is_none()
                && self.has_scopes.zip(function.language).is_some_and(|(has_scopes, language)| has_scopes(language));
            if name.starts_with(b"operator()") {
                function.closure_line = self.line_of_unnamed_type(unit, offset);
            }
            function.plain_name = name.clone();
            function.name = if has_scopes { self.qualify(unit, offset, name) } else { name };
        }
        let links_left = links_left.checked_sub(1)?;
        let (dwarf, offset) = match entry
            .attr_value(gimli::DW_AT_abstract_origin)
            .or_else(|| entry.attr_value(gimli::DW_AT_specification))?
        {
            AttributeValue::UnitRef(offset) => return self.gather(unit, offset, parts, links_left),
            AttributeValue::DebugInfoRef(offset) => (unit.dwarf, offset),
            AttributeValue::DebugInfoRefSup(offset) => (unit.dwarf.sup()?, offset),
            _ => return None,
        };
        let other = self.unit_around(dwarf, offset)?;
        self.gather(other.unit_ref(dwarf), offset.to_unit_offset(&other.header)?, parts, links_left)
    }

    fn unit_around(&self, dwarf: &Dwarf<Slice<'a>>, offset: DebugInfoOffset) -> Option<Rc<Unit<Slice<'a>>>> {
        let headers = cached(&self.headers, file_key(dwarf), || {
            let mut units = dwarf.units();
            Some(std::iter::from_fn(|| units.next().ok()?).collect())
        })?;
        let header = headers[..headers.partition_point(|header| header.offset().0 <= offset.0)].last()?;
        cached(&self.units, (file_key(dwarf), header.offset().0), || dwarf.unit(*header).ok())
    }

    /// Where the type that holds an entry was written, if it has no name.
    fn line_of_unnamed_type(&self, unit: UnitRef<Slice<'a>>, offset: UnitOffset) -> Option<u32> {
        let scopes = cached(&self.scopes, unit_key(unit), || scopes_of(unit))?;
        let before = &scopes[..scopes.partition_point(|scope| scope.start < offset)];
        let holder =
            before.iter().rfind(|scope| offset < scope.end).filter(|scope| scope.name.starts_with(b"{unnamed"))?;
        let line_of = |offset| unit.entry(offset).ok()?.attr(gimli::DW_AT_decl_line)?.udata_value()?.try_into().ok();
        line_of(holder.start).or_else(|| line_of(offset))
    }

    fn qualify(&self, unit: UnitRef<Slice<'a>>, offset: UnitOffset, name: Vec<u8>) -> Vec<u8> {
        let Some(scopes) = cached(&self.scopes, unit_key(unit), || scopes_of(unit)) else { return name };
        let around = scopes.iter().take_while(|scope| scope.start < offset).filter(|scope| offset < scope.end);
        around.map(|scope| &scope.name[..]).chain([&name[..]]).collect::<Vec<_>>().join(&b"::"[..])
    }
}

fn scopes_of(unit: UnitRef<Slice>) -> Option<Vec<Scope>> {
    const UNNAMED: &[u8] = b"{unnamed}";
    let mut unnamed_types = 0;
    let mut scopes: Vec<Scope> = Vec::new();
    let mut open: Vec<(isize, usize)> = Vec::new();
    let mut entries = unit.entries_raw(None).ok()?;
    while !entries.is_empty() {
        let (start, depth) = (entries.next_offset(), entries.next_depth());
        while let Some((_, index)) = open.pop_if(|(open_depth, _)| *open_depth >= depth) {
            scopes[index].end = start;
        }
        let Some(shape) = entries.read_abbreviation().ok()? else { continue };
        entries.skip_attributes(shape.attributes()).ok()?;
        let unnamed: &[u8] = match shape.tag() {
            _ if !shape.has_children() => continue,
            gimli::DW_TAG_subprogram => b"",
            gimli::DW_TAG_namespace => b"(anonymous namespace)",
            gimli::DW_TAG_class_type | gimli::DW_TAG_structure_type | gimli::DW_TAG_union_type => UNNAMED,
            _ => continue,
        };
        let name = unit.entry(start).ok()?.attr_value(gimli::DW_AT_name).and_then(|name| unit.attr_string(name).ok());
        let mut name = name.map_or(unnamed, |name| name.slice()).to_vec();
        if name == UNNAMED {
            // Lambdas are types without names, and must not share one.
            unnamed_types += 1;
            name = format!("{{unnamed#{unnamed_types}}}").into_bytes();
        } else if name.is_empty() {
            continue;
        }
        open.push((depth, scopes.len()));
        scopes.push(Scope { start, end: UnitOffset(usize::MAX), name });
    }
    Some(scopes)
}

fn language_of(unit: UnitRef<Slice>) -> Option<&'static str> {
    let AttributeValue::Language(language) =
        unit.entry(unit.header.root_offset()).ok()?.attr_value(gimli::DW_AT_language)?
    else {
        return None;
    };
    language.static_string()?.strip_prefix("DW_LANG_")
}

/// Spelled as addr2line spells the files of line rows, so that the two compare equal.
pub(crate) fn file_path(unit: UnitRef<Slice>, index: u64) -> Option<String> {
    let header = unit.line_program.as_ref()?.header();
    let file = header.file(index)?;
    let text = |value| unit.attr_string(value).ok().map(|text| text.to_string_lossy());
    let directory = file.directory(header).filter(|_| file.directory_index() != 0).and_then(text);
    let mut path = unit.comp_dir.map(|dir| dir.to_string_lossy().into_owned()).unwrap_or_default();
    for part in directory.into_iter().chain([text(file.path_name())?]) {
        let is_absolute = part.starts_with(['/', '\\']) || matches!(part.get(1..3), Some(":\\" | ":/"));
        if is_absolute {
            path.clear();
        } else if !path.is_empty() && !path.ends_with(['/', '\\']) {
            path.push(if path.get(1..3) == Some(":\\") { '\\' } else { '/' });
        }
        path.push_str(&part);
    }
    Some(path)
}
