//! One binary with its symbols and its debug info, as the runtimes are shown it.

use crate::{Line, RUNTIMES, language_in_dwarf, own};
use scoville_binary::pe::{Pdb, PdbFile};
use scoville_binary::{DebugFiles, DebugInfo, DebugSearch, Image, SourceFrame, Storage, Symbols, UnwindTables};
use scoville_source_text::Sources;
use std::cell::OnceCell;
use std::ops::Range;
use std::path::{Path, PathBuf};

/// What all the binaries of one profile share.
#[derive(Default)]
pub struct Context {
    pub sources: Sources,
    /// Their paths.
    pub binaries: Vec<PathBuf>,
    /// The name and the text of each source that was typed, and is in no file.
    pub typed: Vec<(PathBuf, String)>,
}

/// Owns the debug files that a [`Binary`] borrows from.
pub struct DebugStore {
    pub files: DebugFiles,
    pdb: Option<PdbFile>,
    storage: Storage,
    search: DebugSearch,
}

impl DebugStore {
    pub fn find(image: &Image, search: DebugSearch) -> Self {
        let mut files = search.find(image);
        let pdb = PdbFile::find(image, &search, &mut files.refused);
        Self { files, pdb, storage: Storage::default(), search }
    }

    pub(crate) fn with_locations(self) -> Self {
        Self { storage: Storage::with_locations(), ..self }
    }
}

pub struct Binary<'a> {
    pub name: String,
    pub image: &'a Image,
    pub tables: UnwindTables,
    pub symbols: Symbols<'a>,
    pub debug: Option<DebugInfo<'a>>,
    pdb: Option<Pdb<'a>>,
    pub context: &'a Context,
    /// Whether the user built it, rather than installed it.
    pub is_own: bool,
    /// The first fault met in its debug info.
    pub damage: OnceCell<String>,
}

impl<'a> Binary<'a> {
    pub fn load(name: String, image: &'a Image, store: &'a DebugStore, context: &'a Context) -> Self {
        let mut tables = UnwindTables::of(image);
        if let Some(file) = &store.files.separate {
            tables.add_debug_frame(file);
        }
        let symbols = Symbols::of(image, store.files.with_symbols(), &tables);
        let damage = OnceCell::new();
        let has_scopes = |name: &str| language_in_dwarf(name).is_some_and(|language| language.has_scopes);
        let debug = DebugInfo::load(&store.storage, image, &store.files, &store.search);
        let debug = debug.map_err(|error| damage.set(error)).unwrap_or_default();
        let debug = debug.map(|debug| debug.with_scopes(has_scopes));
        let pdb = store.pdb.as_ref().and_then(|file| Pdb::new(file).map_err(|error| damage.set(error)).ok());
        let binary = Self { name, image, tables, symbols, debug, pdb, context, is_own: false, damage };
        let is_generated = || RUNTIMES.iter().any(|runtime| runtime.has_generated(&binary));
        Self { is_own: !own::is_installed(&image.path) && !is_generated(), ..binary }
    }

    /// The function at an address and those inlined into it, outermost first.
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
        let number = number.filter(|&number| number > 0)?;
        Some(Line::new(self.context.sources.locate(Path::new(file?)), number))
    }

    pub fn mentions(&self, section: &str, text: &str) -> bool {
        self.image
            .section(section)
            .is_some_and(|section| memchr::memmem::find(&section.data, text.as_bytes()).is_some())
    }

    /// Whether it imports or exports a symbol with this text in its name.
    pub fn links(&self, symbol: &str) -> bool {
        self.mentions(".dynstr", symbol)
    }

    pub fn has_function(&self, name: &str) -> bool {
        self.symbols.iter().any(|symbol| *symbol.name == *name.as_bytes())
    }

    pub fn has_function_with_prefix(&self, prefix: &str) -> bool {
        self.symbols.iter().any(|symbol| symbol.name.starts_with(prefix.as_bytes()) && !symbol.name.ends_with(b"@plt"))
    }

    pub fn is_interpreter(&self) -> bool {
        RUNTIMES.iter().any(|runtime| runtime.is_interpreter(self))
    }
}
