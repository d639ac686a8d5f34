//! Nim 1.6 and 2.x, through the C that it generates.

mod advice;
mod generated;
mod iterators;
mod lines;
pub mod symbols;
pub mod syntax;

use crate::advice::Advice;
use crate::{
    Binary, Building, Check, Colour, Goal, Language, Line, Naming, Recipe, Recording, Resolved, Runtime, Symbolizer,
    rust,
};
use scoville_binary::SourceFrame;
use scoville_profile::Finding;

pub struct Nim;

const NAME: &str = "nim";
static LANGUAGE: [Language; 1] = [Language {
    colour: Some(Colour { fill: "#f0e272", firefox: "lightred" }),
    split_at_returns: &["nim"],
    ..Language::named(NAME)
}];

fn has_main(binary: &Binary) -> bool {
    binary.symbols.iter().any(|symbol| symbols::is_main(&symbol.name))
}

/// A stripped binary still holds the name of a file of Nim's library.
fn built(binary: &Binary) -> bool {
    has_main(binary) || (!rust::built(binary) && binary.mentions(".rodata", "fatal.nim"))
}

impl Runtime for Nim {
    fn advice(&self) -> Option<&'static Advice> {
        Some(&advice::ADVICE)
    }

    fn languages(&self) -> &'static [Language] {
        &LANGUAGE
    }
}

impl Recording for Nim {}

impl Naming for Nim {
    fn symbolizer(&self, binary: &Binary) -> Option<Box<dyn Symbolizer>> {
        if has_main(binary) { Some(Box::new(Names::default())) } else { None }
    }

    fn installed_paths(&self) -> &'static [&'static str] {
        &["/.nimble/", "/.choosenim/"]
    }

    fn landmarks(&self) -> &'static [&'static str] {
        &["lib/nimbase.h"]
    }

    fn library_sources(&self) -> &'static [&'static str] {
        &["/lib/system", "/lib/pure/", "/lib/std/"]
    }
}

impl Building for Nim {
    fn recipe(&self, binary: &Binary) -> Option<Recipe> {
        let advice = "Compile with `nim c -d:release --debugger:native --stacktrace:off`.";
        (binary.is_own && built(binary)).then(|| Recipe::by(advice))
    }

    fn checks(&self, binary: &Binary) -> Vec<Check> {
        let mut checks = Vec::new();
        if built(binary) && binary.mentions(".rodata", "call depth limit") {
            let evidence = "it holds the text `call depth limit`".to_owned();
            checks.push(Check { what: "Nim's stack traces", evidence, goal: Goal::Speed });
        }
        for (symbol, what) in [("raiseIndexError2", "Nim's bounds checks"), ("raiseOverflow", "Nim's overflow checks")]
        {
            checks.extend(binary.has_function(symbol).then(|| Check::by_symbol(symbol, what, Goal::NoBoundsChecks)));
        }
        checks
    }
}

#[derive(Default)]
struct Names {
    lines: lines::Lines,
}

impl Symbolizer for Names {
    /// The binary's C and C++ may have symbols that only look like Nim's.
    fn demangles_in(&self, file: Option<&str>) -> bool {
        file.is_none_or(|file| file.ends_with(".nim") || symbols::is_generated(file))
    }

    fn demangle(&self, symbol: &str) -> Option<(String, &'static str)> {
        Some((symbols::procedure(symbol)?, NAME))
    }

    fn refine(&self, binary: &Binary, address: u64, frames: &[SourceFrame], places: &mut Vec<Resolved>) {
        let is_generated = |line: &mut Line| symbols::is_generated(&line.file.path.to_string_lossy());
        for (depth, place) in places.iter_mut().enumerate() {
            place.line.take_if(is_generated);
            place.defined.take_if(is_generated);
            let file = frames.get(depth).and_then(SourceFrame::declared_in);
            if !self.demangles_in(file) || place.language == NAME {
                continue;
            }
            if symbols::is_start_up(&place.name) {
                *place = Resolved::plain(place.name.clone(), NAME);
            } else if file.is_some() {
                place.language = NAME;
            }
        }
        if !frames.is_empty() {
            self.lines.correct(binary, address, frames, places);
            iterators::restore_iterators(binary, address, frames, places);
        }
    }

    fn faults(&self) -> Vec<Finding> {
        Vec::from_iter(self.lines.finding())
    }
}
