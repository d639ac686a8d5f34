//! Source lines and inlined calls, from DWARF.

use crate::declaration::Declarations;
use crate::{DebugFiles, DebugSearch, Image};
use addr2line::{Context, LookupContinuation, LookupResult, SplitDwarfLoad};
use gimli::{Dwarf, DwarfPackage, EndianSlice, LittleEndian, SectionId};
use scoville_profile::text::to_path;
use std::borrow::Cow;
use std::cell::OnceCell;
use std::convert::Infallible;
use std::ops::Range;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use typed_arena::Arena;

pub(crate) type Slice<'a> = EndianSlice<'a, LittleEndian>;

/// The sections that lines and names need. The others can be large and are left packed,
/// except in a package, whose index must fit them all.
const NEEDED: [SectionId; 10] = [
    SectionId::DebugInfo,
    SectionId::DebugAbbrev,
    SectionId::DebugAddr,
    SectionId::DebugAranges,
    SectionId::DebugLine,
    SectionId::DebugLineStr,
    SectionId::DebugRanges,
    SectionId::DebugRngLists,
    SectionId::DebugStr,
    SectionId::DebugStrOffsets,
];

/// Owns the unpacked sections and `.dwo` files that a [`DebugInfo`] borrows.
#[derive(Default)]
pub struct Storage {
    sections: Arena<Vec<u8>>,
    images: Arena<Image>,
    has_locations: bool,
}

impl Storage {
    /// For [`DebugInfo::locations`].
    pub fn with_locations() -> Self {
        Self { has_locations: true, ..Self::default() }
    }

    fn section<'a>(&'a self, image: &'a Image, id: SectionId, is_split: bool) -> Result<Slice<'a>, Infallible> {
        let name = if is_split { id.dwo_name() } else { Some(id.name()) };
        let is_of_locations = [SectionId::DebugLoc, SectionId::DebugLocLists].contains(&id);
        let data = match name
            .filter(|_| is_split || NEEDED.contains(&id) || (is_of_locations && self.has_locations))
            .and_then(|name| image.section(name))
            .map(|section| section.data)
        {
            Some(Cow::Borrowed(data)) => data,
            Some(Cow::Owned(data)) => self.sections.alloc(data),
            None => &[],
        };
        Ok(Slice::new(data, LittleEndian))
    }

    fn dwarf<'a>(&'a self, image: &'a Image, is_split: bool) -> Dwarf<Slice<'a>> {
        let Ok(dwarf) = Dwarf::load(|id| self.section(image, id, is_split));
        dwarf
    }
}

#[derive(Debug, Default)]
pub struct SourceFunction {
    /// The mangled name if there is one, else the plain name within its scopes.
    pub name: Vec<u8>,
    /// The name as DWARF gives it.
    pub plain_name: Vec<u8>,
    pub file: Option<String>,
    pub line: Option<u32>,
    /// For the call operator of a type with no name, the line of that type.
    pub closure_line: Option<u32>,
    /// The `DW_LANG_` name of its compilation unit's language, without that prefix.
    pub language: Option<&'static str>,
}

#[derive(Clone, Debug)]
pub struct SourceFrame<'a> {
    pub function: Option<Rc<SourceFunction>>,
    pub file: Option<&'a str>,
    pub line: Option<u32>,
    pub column: Option<u32>,
}

impl SourceFrame<'_> {
    /// The file of the function's declaration, or failing that of this line.
    pub fn declared_in(&self) -> Option<&str> {
        self.function.as_ref().and_then(|function| function.file.as_deref()).or(self.file)
    }
}

#[derive(Clone, Debug)]
pub struct LineRow<'a> {
    pub range: Range<u64>,
    pub file: &'a str,
    pub line: u32,
}

pub struct DebugInfo<'a> {
    dwarf: Arc<Dwarf<Slice<'a>>>,
    context: Context<Slice<'a>>,
    declarations: Declarations<'a>,
    package: Option<DwarfPackage<Slice<'a>>>,
    storage: &'a Storage,
    search: &'a DebugSearch,
    image: &'a Image,
    missing_file: OnceCell<PathBuf>,
}

impl<'a> DebugInfo<'a> {
    /// `Ok(None)` for a binary without DWARF, and an error for one whose DWARF cannot be read.
    pub fn load(
        storage: &'a Storage,
        image: &'a Image,
        files: &'a DebugFiles,
        search: &'a DebugSearch,
    ) -> Result<Option<Self>, String> {
        let holder = files.separate.as_ref().unwrap_or(image);
        if !holder.has_section(".debug_info") {
            return Ok(None);
        }
        let mut dwarf = storage.dwarf(holder, false);
        if gimli::Section::reader(&dwarf.debug_info).is_empty() {
            return Err("its .debug_info section cannot be unpacked".to_owned());
        }
        if let Some(shared) = &files.shared {
            dwarf.set_sup(storage.dwarf(shared, false));
        }
        let dwarf = Arc::new(dwarf);
        let context = Context::from_arc_dwarf(dwarf.clone()).map_err(|error| error.to_string())?;
        let package = files.package.as_ref().and_then(|package| {
            let section = |id| storage.section(package, id, true).map_err(|_| gimli::Error::Io);
            DwarfPackage::load(section, Slice::new(&[], LittleEndian)).ok()
        });
        let declarations = Declarations::default();
        Ok(Some(Self {
            dwarf,
            context,
            declarations,
            package,
            storage,
            search,
            image,
            missing_file: files.missing_shared.clone().map(OnceCell::from).unwrap_or_default(),
        }))
    }

    /// Says for which DWARF languages a function with no mangled name is named within its namespaces and types.
    pub fn with_scopes(mut self, has_scopes: fn(&str) -> bool) -> Self {
        self.declarations.has_scopes = Some(has_scopes);
        self
    }

    /// The function at an address and each one inlined into it, outermost first.
    pub fn frames(&self, address: u64) -> Result<Vec<SourceFrame<'_>>, String> {
        let mut found = self.finish(self.context.find_frames(address)).map_err(|error| error.to_string())?;
        let unit = self.finish(self.context.find_dwarf_and_unit(address));
        let mut frames = Vec::new();
        while let Some(frame) = found.next().map_err(|error| error.to_string())? {
            let function = unit.zip(frame.dw_die_offset).and_then(|(unit, offset)| self.declarations.of(unit, offset));
            let (file, line, column) = frame.location.map(|it| (it.file, it.line, it.column)).unwrap_or_default();
            let line = line.filter(|&line| line > 0);
            match frames.last_mut() {
                // An inlined function whose name is in a missing file counts as part of its caller.
                Some(SourceFrame { function: inner, .. })
                    if inner.as_ref().is_none_or(|inner| inner.name.is_empty()) =>
                {
                    *inner = function
                }
                _ => frames.push(SourceFrame { function, file, line, column }),
            }
        }
        frames.reverse();
        Ok(frames)
    }

    /// The line table within a range of addresses, in order.
    pub fn rows(&self, range: Range<u64>) -> Vec<LineRow<'_>> {
        let found = self.context.find_location_range(range.start, range.end).into_iter().flatten();
        let mut rows: Vec<_> = found
            .filter_map(|(start, length, location)| {
                Some(LineRow { range: start..start.saturating_add(length), file: location.file?, line: location.line? })
            })
            .collect();
        rows.sort_by_key(|row| row.range.start);
        rows
    }

    /// It reads all units. `starts` has the address of each symbol that is wanted.
    pub fn folded(&self, starts: &rustc_hash::FxHashMap<Vec<u8>, u64>) -> crate::Folded {
        crate::Folded::read(&self.dwarf, &self.declarations, starts)
    }

    /// A dwz file, or a `.dwo` file that a lookup needed, which is absent or of another build.
    pub fn missing_file(&self) -> Option<&PathBuf> {
        self.missing_file.get()
    }

    /// The folder in which the compiler ran for the code at this address.
    pub fn build_dir(&self, address: u64) -> Option<PathBuf> {
        self.finish(self.context.find_dwarf_and_unit(address))?.comp_dir.map(|dir| to_path(dir.slice()))
    }

    /// The file that the compiler was given for the code at this address.
    pub fn unit_path(&self, address: u64) -> Option<PathBuf> {
        let name = self.finish(self.context.find_dwarf_and_unit(address))?.name?;
        Some(self.build_dir(address).unwrap_or_default().join(to_path(name.slice())))
    }

    /// The compiler of the code at this address, with its options if it recorded them.
    pub fn producer(&self, address: u64) -> Option<String> {
        let unit = self.finish(self.context.find_dwarf_and_unit(address))?;
        let producer = unit.entry(unit.header.root_offset()).ok()?.attr_value(gimli::DW_AT_producer)?;
        Some(unit.attr_string(producer).ok()?.to_string_lossy().into_owned())
    }

    /// Where a member lies in a structure, as the code at this address declares it. `path` names the structure,
    /// then a member, a member of that and so on.
    pub fn member_offset(&self, address: u64, path: &[&str]) -> Option<u64> {
        crate::members::offset(self.finish(self.context.find_dwarf_and_unit(address))?, path)
    }

    /// Where the function at an address keeps a variable, for each stretch of its code.
    pub fn locations(&self, address: u64, variable: &str) -> Option<Vec<(Range<u64>, crate::Location)>> {
        let mut frames = self.finish(self.context.find_frames(address)).ok()?;
        let function = std::iter::from_fn(|| frames.next().ok()?).last()?.dw_die_offset?;
        crate::variables::locations(self.finish(self.context.find_dwarf_and_unit(address))?, function, variable)
    }

    fn finish<L: LookupContinuation<Buf = Slice<'a>>>(&self, mut lookup: LookupResult<L>) -> L::Output {
        loop {
            match lookup {
                LookupResult::Output(output) => return output,
                LookupResult::Load { load, continuation } => {
                    lookup = continuation.resume(self.split_unit(&load).map(Arc::new))
                }
            }
        }
    }

    fn split_unit(&self, load: &SplitDwarfLoad<Slice<'a>>) -> Option<Dwarf<Slice<'a>>> {
        if let Some(unit) = self.package.as_ref().and_then(|package| package.find_cu(load.dwo_id, &self.dwarf).ok()?) {
            return Some(unit);
        }
        let path = to_path(load.comp_dir.map_or(&[], |dir| dir.slice())).join(to_path(load.path?.slice()));
        let mut candidates = self.search.places_of(&path);
        candidates.extend(path.file_name().map(|name| self.image.path.with_file_name(name)));
        let found = candidates.iter().find_map(|candidate| {
            let mut dwarf = self.storage.dwarf(self.storage.images.alloc(Image::open(candidate).ok()?), true);
            dwarf.make_dwo(&load.parent);
            let unit = dwarf.unit(dwarf.units().next().ok()??).ok()?;
            (unit.dwo_id == Some(load.dwo_id)).then_some(dwarf)
        });
        if found.is_none() {
            self.missing_file.get_or_init(|| path);
        }
        found
    }
}
