//! Names the addresses of one binary from its DWARF, its symbols and its unwind tables.

use crate::resolved::{Line, Named, NamedModule, Resolved};
use crate::runtime::Runtime;
use crate::{Job, Namer, findings, julia, listing, nim};
use rustc_hash::FxHashMap;
use scoville_binary::pe::{Pdb, PdbFile};
use scoville_binary::{DebugInfo, DebugSearch, Image, SourceFrame, Storage, Symbols, UnwindTables, demangle};
use scoville_profile::{ModuleKind, Role, text};
use scoville_source::{Sources, own};
use std::cell::{OnceCell, RefCell};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

/// A function's name as written, and its language if the spelling of its symbol tells.
type Spelled = (Arc<str>, Option<&'static str>);

pub struct Binary<'a> {
    pub name: String,
    pub image: &'a Image,
    pub tables: UnwindTables,
    pub symbols: Symbols<'a>,
    pub debug: Option<DebugInfo<'a>>,
    pdb: Option<Pdb<'a>>,
    pub sources: &'a Sources,
    pub julia: &'a julia::Installation,
    pub has_nim: bool,
    pub runtime: Runtime,
    /// The first fault met in its DWARF.
    pub damage: OnceCell<String>,
    spellings: RefCell<FxHashMap<(Vec<u8>, bool), Spelled>>,
}

pub fn name(job: &Job, image: &Image, search: &DebugSearch, namer: &Namer) -> NamedModule {
    let Namer { sources, julia, heat, .. } = namer;
    let (mut files, storage) = (search.find(image), Storage::default());
    let pdb_file = PdbFile::find(image, search, &mut files.refused);
    let mut tables = UnwindTables::of(image);
    files.separate.iter().for_each(|file| tables.add_debug_frame(file));
    let mut symbols = Symbols::of(image, files.with_symbols(), &tables);
    if job.module.kind() == ModuleKind::Vdso {
        symbols.follow_jumps(image, &tables);
    }
    let damage = OnceCell::new();
    let debug = DebugInfo::load(&storage, image, &files, search).map_err(|error| damage.set(error)).unwrap_or_default();
    let pdb = pdb_file.as_ref().and_then(|file| Pdb::new(file).map_err(|error| damage.set(error)).ok());
    let has_nim = symbols.iter().any(|symbol| scoville_source::nim::is_main(&symbol.name));
    let runtime = Runtime::of(image, &symbols, &tables);
    let binary = Binary {
        name: job.module.name(),
        image,
        tables,
        symbols,
        debug,
        pdb,
        sources,
        julia,
        has_nim,
        runtime,
        damage,
        spellings: RefCell::default(),
    };

    let frame = |&(address, id): &(u64, _)| {
        let instruction = (heat.executing(id) > 0.0).then(|| listing::instruction_at(&binary, address)).flatten();
        (id, Named { places: binary.places(address), instruction })
    };
    let frames: Vec<_> = job.frames.iter().map(frame).collect();
    let is_own = job.module.kind() == ModuleKind::File && !own::is_installed(&image.path);
    let mut module = NamedModule {
        id: job.id,
        is_own,
        frames,
        listings: listing::of_hot_functions(&binary, job, heat),
        findings: Vec::new(),
    };
    if job.module.kind() == ModuleKind::File && heat.matters(job.id, is_own) {
        module.findings = findings::of_binary(&binary, &files, &module, &job.frames, heat);
    }
    module
}

impl Binary<'_> {
    /// The function at an address and those inlined into it, outermost first.
    pub fn places(&self, address: u64) -> Vec<Resolved> {
        let frames = self.source_frames(address);
        let symbol = self.symbols.at(address).map(|symbol| &*symbol.name);
        let mut places = vec![self.place(address, symbol, frames.first())];
        places.extend(frames.iter().skip(1).map(|frame| self.place(address, None, Some(frame))));
        // gcc gives a lambda no line of its own, but its first instruction has one.
        if places[0].defined.is_none() && places[0].language == "c++" {
            let first =
                self.function_range(address).and_then(|range| self.source_frames(range.start).into_iter().next());
            places[0].defined = first.and_then(|first| self.line(first.file, first.line));
        }
        self.runtime.refine(self, address, &frames, &mut places);
        if self.has_nim && !frames.is_empty() {
            nim::restore_iterators(self, address, &frames, &mut places);
        }
        places
    }

    pub fn source_frames(&self, address: u64) -> Vec<SourceFrame<'_>> {
        let frames = self.debug.as_ref().map_or(Ok(Vec::new()), |debug| debug.frames(address));
        let frames = match (frames, &self.pdb) {
            (Ok(none), Some(pdb)) if none.is_empty() => pdb.frames(address, &self.tables),
            (frames, _) => frames,
        };
        frames.map_err(|error| self.damage.set(error)).unwrap_or_default()
    }

    pub fn function_range(&self, address: u64) -> Option<Range<u64>> {
        let by_tables = || self.tables.function_at(address).or_else(|| self.pdb.as_ref()?.function_at(address));
        self.symbols.at(address).map(|symbol| symbol.range.clone()).or_else(by_tables)
    }

    pub fn line(&self, file: Option<&str>, number: Option<u32>) -> Option<Line> {
        let file = file.filter(|file| !(self.has_nim && scoville_source::nim::is_generated(file)))?;
        Some(Line::new(self.sources.locate(Path::new(file)), number.filter(|&number| number > 0)?))
    }

    fn place(&self, address: u64, symbol: Option<&[u8]>, frame: Option<&SourceFrame>) -> Resolved {
        let function = frame.and_then(|frame| frame.function.as_deref());
        let described = function.map(|function| &function.name[..]).filter(|name| !name.is_empty());
        let file = function.and_then(|function| function.file.as_deref()).or(frame.and_then(|frame| frame.file));
        let may_be_nim =
            self.has_nim && file.is_none_or(|file| file.ends_with(".nim") || scoville_source::nim::is_generated(file));
        let raw = match (described, symbol) {
            (Some(described), Some(symbol)) if says_more(symbol, described) => Some(symbol),
            _ => described.or(symbol),
        };
        let (name, spelled_as) = match raw {
            _ if raw.is_none_or(|raw| raw.starts_with(b"__restore") || raw.ends_with(b"_sigreturn"))
                && self.is_signal_frame(address) =>
            {
                return Resolved::plain("[signal frame]", "native");
            }
            Some(raw) => self.spell(raw, may_be_nim),
            None => (
                format!("{}+{:#x}", self.name, self.tables.function_at(address).map_or(address, |range| range.start))
                    .into(),
                None,
            ),
        };
        if may_be_nim && spelled_as.is_none() && scoville_source::nim::is_start_up(&name) {
            return Resolved::plain(name, "nim");
        }
        let by_file = (may_be_nim && file.is_some()).then_some("nim");
        Resolved {
            name,
            language: by_file.or(spelled_as).or(function.and_then(|function| function.language)).unwrap_or("native"),
            defined: function.and_then(|function| self.line(function.file.as_deref(), function.line)),
            line: frame.and_then(|frame| self.line(frame.file, frame.line)),
            role: Role::Code,
        }
    }

    fn is_signal_frame(&self, address: u64) -> bool {
        self.tables.rule_at(address).is_some_and(|rule| rule.is_signal_frame)
    }

    pub fn spell(&self, raw: &[u8], may_be_nim: bool) -> Spelled {
        let spell = || {
            let raw = text::from_bytes(raw);
            let (symbol, ending) = raw.strip_suffix("@plt").map_or((&*raw, ""), |symbol| (symbol, "@plt"));
            let symbol = demangle::without_clone_suffix(symbol);
            let as_nim =
                || may_be_nim.then(|| scoville_source::nim::procedure(symbol)).flatten().map(|name| (name, "nim"));
            let decoded = demangle::rust(symbol)
                .map(|name| (name, "rust"))
                .or_else(as_nim)
                .or_else(|| demangle::cpp(symbol).map(|name| (name, "c++")));
            // glibc calls its own functions through aliases with this prefix.
            let plain = symbol.strip_prefix("__GI_").unwrap_or(symbol);
            let (name, language) = decoded.map_or((plain.to_owned(), None), |(name, language)| (name, Some(language)));
            ((name + ending).into(), language)
        };
        self.spellings.borrow_mut().entry((raw.to_vec(), may_be_nim)).or_insert_with(spell).clone()
    }
}

/// DWARF may give only the last part of a qualified name, or a C library's private name for a public function.
fn says_more(symbol: &[u8], described: &[u8]) -> bool {
    let is_mangled = |name: &[u8]| name.starts_with(b"_Z") || name.starts_with(b"_R");
    !is_mangled(described) && (is_mangled(symbol) || described.starts_with(b"_"))
}
