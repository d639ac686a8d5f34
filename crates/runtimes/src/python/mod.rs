//! CPython. The `vm` crate walks its frames.

mod interpreter;
mod lines;
mod names;
mod packaging;
mod templates;

pub use interpreter::CPython;
pub(crate) use names::method_names;
pub use packaging::BUILD_FOR_LINES;

use crate::phase::{self, COMPILING, LOADING};
use crate::{
    Binary, Check, Colour, Context, Detection, Goal, Language, Objects, Recipe, Resolved, Runtime, Symbolizer,
};
use scoville_binary::Image;
use scoville_profile::Role;
use std::path::{Path, PathBuf};

pub struct Python;

const NAME: &str = "python";
/// The interpreter's loop.
const EVAL: &str = "_PyEval_EvalFrameDefault";
static LANGUAGE: [Language; 1] = [Language {
    is_script: true,
    built_in_files: &["<frozen"],
    made_up_files: &["<"],
    colour: Some(Colour { fill: "#8ecbf0", firefox: "blue" }),
    ..Language::named(NAME)
}];

const PHASES: &phase::Marks =
    &[(LOADING, &["_find_and_load"]), (COMPILING, &["SourceLoader.source_to_code", "source_to_code"])];

impl Runtime for Python {
    fn languages(&self) -> &'static [Language] {
        &LANGUAGE
    }

    fn detect(&self, image: &Image) -> Option<Detection> {
        interpreter::detect(image)
    }

    fn objects(&self) -> Option<Objects> {
        let message = "Python's small objects are not counted one by one, since the interpreter was loaded after the \
                       program began or exports no allocator. Each arena is charged to the line that needed a new one.";
        Some(Objects { language: NAME, counted: None, uncounted: (message, "Set PYTHONMALLOC=malloc.") })
    }

    fn symbolizer(&self, binary: &Binary) -> Option<Box<dyn Symbolizer>> {
        if self.is_interpreter(binary) { Some(Box::new(names::Names::of(binary))) } else { None }
    }

    /// The trampolines of `-X perf` stand for script frames that are shown already.
    fn name_jit_code(&self, symbol: &str, _: Option<(&Path, u32)>, _: &Context) -> Option<Resolved> {
        symbol.starts_with("py::").then(|| Resolved { role: Role::Plumbing, ..Resolved::plain(symbol, "jit") })
    }

    fn phase(&self, function: &str, language: &str) -> Option<&'static str> {
        phase::marked(PHASES, function).filter(|_| language == NAME)
    }

    fn installed_paths(&self) -> &'static [&'static str] {
        &["/site-packages/", "/dist-packages/", "/lib/python3", "/include/python3", "/.pyenv/"]
    }

    fn is_interpreter(&self, binary: &Binary) -> bool {
        binary.has_function(EVAL)
    }

    fn recipe(&self, binary: &Binary) -> Option<Recipe> {
        packaging::recipe(binary)
    }

    fn checks(&self, binary: &Binary) -> Vec<Check> {
        const SYMBOL: &str = "_Py_NegativeRefcount";
        let check = || Check::by_symbol(SYMBOL, "the checks of a debug Python", Goal::ReleaseRuntime);
        Vec::from_iter(binary.links(SYMBOL).then(check))
    }

    fn libraries(&self, program: &str) -> Option<(&'static str, Vec<String>)> {
        program.starts_with("python").then(|| ("../lib", vec![format!("lib{program}.so")]))
    }

    fn find_package(&self, name: &Path) -> Option<PathBuf> {
        packaging::find(name)
    }
}
