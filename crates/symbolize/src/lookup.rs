//! From an address of one binary to its functions and lines: by its debug info, its symbols and its unwind tables.

use rustc_hash::FxHashMap;
use scoville_binary::{SourceFrame, without_clone_suffix};
use scoville_profile::{Finding, text};
use scoville_runtimes::{Binary, RUNTIMES, Resolved, Symbolizer, Twin, language_in_dwarf, language_of_file};
use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

/// A function's name as written, and its language if the spelling of its symbol tells.
type Demangled = (Arc<str>, Option<&'static str>);

/// A symbol, and which of the symbolizers may demangle it.
type Spelling = (Vec<u8>, Vec<bool>);

/// What the runtimes have read of one binary.
#[derive(Clone)]
pub struct Symbolizers(Rc<[Box<dyn Symbolizer>]>);

impl Symbolizers {
    pub fn of(binary: &Binary) -> Self {
        Self(RUNTIMES.iter().filter_map(|runtime| runtime.symbolizer(binary)).collect())
    }
}

pub struct Lookup<'a, 'files> {
    pub binary: &'a Binary<'files>,
    symbolizers: Rc<[Box<dyn Symbolizer>]>,
    demangled: RefCell<FxHashMap<Spelling, Demangled>>,
}

impl<'a, 'files> Lookup<'a, 'files> {
    pub fn new(binary: &'a Binary<'files>) -> Self {
        Self::with(binary, Symbolizers::of(binary))
    }

    pub fn with(binary: &'a Binary<'files>, Symbolizers(symbolizers): Symbolizers) -> Self {
        Self { binary, symbolizers, demangled: RefCell::default() }
    }

    pub fn faults(&self) -> Vec<Finding> {
        self.symbolizers.iter().flat_map(|symbolizer| symbolizer.faults()).collect()
    }

    pub fn twin(&self, call: u64) -> Option<Twin> {
        self.symbolizers.iter().find_map(|symbolizer| symbolizer.twin(self.binary, call))
    }

    /// The function at an address and those inlined into it, outermost first.
    pub fn places(&self, address: u64) -> Vec<Resolved> {
        let frames = self.binary.source_frames(address);
        let symbol = self.binary.symbols.at(address).map(|symbol| &*symbol.name);
        let mut places = vec![self.place(address, symbol, frames.first())];
        places.extend(frames.iter().skip(1).map(|frame| self.place(address, None, Some(frame))));
        for symbolizer in self.symbolizers.iter() {
            symbolizer.refine(self.binary, address, &frames, &mut places);
        }
        places
    }

    fn place(&self, address: u64, symbol: Option<&[u8]>, frame: Option<&SourceFrame>) -> Resolved {
        let binary = self.binary;
        let function = frame.and_then(|frame| frame.function.as_deref());
        let described = function.map(|function| &function.name[..]).filter(|name| !name.is_empty());
        let raw = match (described, symbol) {
            (Some(described), Some(symbol)) if says_more(symbol, described) => Some(symbol),
            _ => described.or(symbol),
        };
        let may_be_trampoline = raw.is_none_or(|raw| raw.starts_with(b"__restore") || raw.ends_with(b"_sigreturn"));
        if may_be_trampoline && binary.tables.rule_at(address).is_some_and(|rule| rule.is_signal_frame) {
            return Resolved::plain("[signal frame]", "native");
        }
        let (name, by_symbol) = match raw {
            Some(raw) => self.demangle(raw, frame.and_then(SourceFrame::declared_in)),
            None => {
                let start = binary.tables.function_at(address).map_or(address, |range| range.start);
                (format!("{}+{start:#x}", binary.name).into(), None)
            }
        };
        let by_debug_info = function.and_then(|function| match function.language {
            Some(name) => language_in_dwarf(name),
            None => language_of_file(frame?.file?),
        });
        Resolved {
            defined: function.and_then(|function| binary.line(function.file.as_deref(), function.line)),
            line: frame.and_then(|frame| binary.line(frame.file, frame.line)),
            ..Resolved::plain(name, by_symbol.or(by_debug_info.map(|language| language.name)).unwrap_or("native"))
        }
    }

    /// `file` is where the function was declared, if that is known.
    pub fn demangle(&self, raw: &[u8], file: Option<&str>) -> Demangled {
        let may_try = self.symbolizers.iter().map(|symbolizer| symbolizer.demangles_in(file)).collect();
        let mut known = self.demangled.borrow_mut();
        let demangled = known.entry((raw.to_vec(), may_try)).or_insert_with(|| {
            let raw = text::from_bytes(raw);
            let (symbol, ending) = raw.strip_suffix("@plt").map_or((&*raw, ""), |symbol| (symbol, "@plt"));
            let symbol = without_clone_suffix(symbol);
            let mut symbolizers = self.symbolizers.iter().filter(|symbolizer| symbolizer.demangles_in(file));
            match symbolizers.find_map(|symbolizer| symbolizer.demangle(symbol)) {
                Some((name, language)) => ((name + ending).into(), Some(language)),
                // glibc calls its own functions through aliases with this prefix.
                None => (format!("{}{ending}", symbol.strip_prefix("__GI_").unwrap_or(symbol)).into(), None),
            }
        });
        demangled.clone()
    }
}

/// DWARF may give only the last part of a qualified name, or a C library's private name for a public function.
fn says_more(symbol: &[u8], described: &[u8]) -> bool {
    let is_mangled = |name: &[u8]| name.starts_with(b"_Z") || name.starts_with(b"_R");
    !is_mangled(described) && (is_mangled(symbol) || described.starts_with(b"_"))
}
