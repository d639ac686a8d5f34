//! Cython: from the generated C and its symbols back to the .pyx.

mod advice;
mod generated;
mod names;
mod origin;
mod score;
mod symbols;
pub mod unrecorded;

pub use generated::{FIRST_WORDS, Function, Generated, Position};
pub use origin::{is_same_line, is_source, locate, search_folders};
pub use symbols::{Decoded, Kind, decode};

use crate::advice::Advice;
use crate::{Binary, Building, Colour, Goal, Language, Naming, Recipe, Recording, Runtime, Symbolizer};
use scoville_profile::{Finding, text};
use std::path::Path;

pub struct Cython;

static LANGUAGE: [Language; 1] = [Language {
    is_script: true,
    colour: Some(Colour { fill: "#7fd4b5", firefox: "green" }),
    ..Language::named("cython")
}];

impl Runtime for Cython {
    fn advice(&self) -> Option<&'static Advice> {
        Some(&advice::ADVICE)
    }

    fn languages(&self) -> &'static [Language] {
        &LANGUAGE
    }
}

impl Recording for Cython {}

impl Naming for Cython {
    fn score_name(&self) -> Option<&'static str> {
        Some("Python")
    }

    fn symbolizer(&self, binary: &Binary) -> Option<Box<dyn Symbolizer>> {
        // Its helpers' prefixes are the interpreter's too.
        if binary.is_interpreter() {
            return None;
        }
        Some(Box::new(names::Module::of(binary.image, &binary.symbols)?))
    }
}

impl Building for Cython {
    fn generated_source_faults(&self, binary: &Binary) -> Option<Vec<Finding>> {
        binary.has_function_with_prefix("__pyx_").then(|| Vec::from_iter(fault(binary)))
    }
}

/// A Cython module's lines lead through its generated C.
fn fault(binary: &Binary) -> Option<Finding> {
    let (debug, sources) = (binary.debug.as_ref()?, &binary.context.sources);
    let start = binary.symbols.iter().find(|symbol| symbol.name.starts_with(b"PyInit_"))?.range.start;
    let function = debug.frames(start).ok()?.first()?.function.clone()?;
    let c_file = sources.locate(Path::new(function.file.as_deref().filter(|file| !is_source(file))?));
    let shown = text::from_path(&c_file.path);
    let Some(generated) = Generated::read(&c_file) else {
        let message = format!("{shown} is gone or has no position comments, so rows will show functions.");
        return Some(
            Finding::new("generated-source-missing", message).with_fix(Recipe::of(binary).advice(Goal::Lines)),
        );
    };
    let folders = search_folders(debug.build_dir(start).as_deref(), &c_file.path, Some(&binary.image.path));
    let files = generated.locate_files(sources, &folders);
    let is_same_c = generated.declares("PyInit_", function.line?);
    let changed = if is_same_c { generated.changed_among(&files)? } else { &c_file };
    let message = format!("{} has changed since {} was built.", text::from_path(&changed.path), binary.name);
    Some(Finding::new("stale-source", message).with_fix("Rebuild and reinstall the module."))
}
