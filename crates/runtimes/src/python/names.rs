//! CPython's own code: plumbing, except for built-in functions and the garbage collector.

use crate::plumbing::hide_interpreter;
use crate::{Binary, Resolved, Symbolizer};
use rustc_hash::FxHashMap;
use scoville_binary::{Image, SourceFrame, inspect, without_clone_suffix};
use scoville_profile::{Label, Role};
use std::ops::Range;

/// The functions that a binary offers to Python, by start address, from its `PyMethodDef` records.
/// These survive stripping. A function with several names gets none.
pub fn method_names(image: &Image) -> FxHashMap<u64, Option<String>> {
    const KNOWN_FLAGS: Range<u64> = 1..0x400;
    /// A type's slots are pairs of a number and a function. Such a number would point into the file's header.
    const LARGEST_SLOT: u64 = 0xff;
    let mut names: FxHashMap<u64, Option<String>> = FxHashMap::default();
    for words in inspect::data_words(image) {
        for record in words.windows(4).filter(|record| KNOWN_FLAGS.contains(&record[2]) && image.is_code(record[1])) {
            let is_name = |name: &&str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
            let Some(name) = inspect::short_string(image, record[0])
                .filter(|name| record[0] > LARGEST_SLOT && is_name(name))
                .filter(|_| record[3] == 0 || image.bytes_from(record[3]).is_some())
            else {
                continue;
            };
            names.entry(record[1]).or_insert_with(|| Some(name.to_owned())).take_if(|known| known != name);
        }
    }
    names
}

pub struct Names {
    methods: FxHashMap<u64, Option<String>>,
    /// The same names by symbol, which also finds the parts that a function was split into.
    methods_by_symbol: FxHashMap<String, String>,
    collector: Vec<Range<u64>>,
}

impl Names {
    pub fn of(binary: &Binary) -> Self {
        let Binary { image, symbols, tables, .. } = binary;
        let is_collector = |name: &[u8]| {
            std::str::from_utf8(name)
                .is_ok_and(|name| ["gc_collect_main", "_PyGC_Collect", "collect"].contains(&without_clone_suffix(name)))
        };
        let mut collector: Vec<_> =
            symbols.iter().filter(|symbol| is_collector(&symbol.name)).map(|symbol| symbol.range.clone()).collect();
        if !symbols.has_local_names() {
            // Only the collector prints this, when asked to.
            let users = inspect::string_users(image, "gc: collecting generation");
            collector.extend(users.into_iter().flat_map(|address| inspect::function_parts(image, tables, address)));
        }
        let methods = method_names(image);
        let by_symbol = |(&address, name): (&u64, &Option<String>)| {
            Some((stem(&symbols.at(address)?.name)?.to_owned(), name.clone()?))
        };
        Self { methods_by_symbol: methods.iter().filter_map(by_symbol).collect(), methods, collector }
    }

    fn method_at(&self, binary: &Binary, address: u64) -> Option<&String> {
        let by_start = self.methods.get(&binary.function_range(address)?.start).and_then(Option::as_ref);
        by_start.or_else(|| self.methods_by_symbol.get(stem(&binary.symbols.at(address)?.name)?))
    }
}

impl Symbolizer for Names {
    fn refine(&self, binary: &Binary, address: u64, _: &[SourceFrame], places: &mut Vec<Resolved>) {
        hide_interpreter(places, &["Python/ceval.c", "Include/Python.h"]);
        let Some(outer) = places.first_mut().filter(|outer| outer.role == Role::Plumbing) else { return };
        if self.collector.iter().any(|range| range.contains(&address)) {
            *outer = Resolved { role: Role::Adapter, ..Resolved::plain(Label::GarbageCollection.name(), "") };
        } else if let Some(name) = self.method_at(binary, address) {
            *outer = Resolved { role: Role::Adapter, ..Resolved::plain(&**name, "c") };
        }
    }
}

/// An object in which the interpreter describes code of its own making.
pub struct Generated;

impl Symbolizer for Generated {
    fn refine(&self, _: &Binary, _: u64, _: &[SourceFrame], places: &mut Vec<Resolved>) {
        places.iter_mut().for_each(|place| place.role = Role::Plumbing);
    }
}

/// CPython's generated argument parser `x` passes its call on to `x_impl`.
fn stem(symbol: &[u8]) -> Option<&str> {
    let name = without_clone_suffix(std::str::from_utf8(symbol).ok()?);
    Some(name.strip_suffix("_impl").unwrap_or(name))
}
