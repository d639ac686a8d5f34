//! CPython. The `vm` crate walks its frames.

mod advice;
mod callees;
mod headers;
mod interpreter;
mod lines;
mod names;
mod packaging;
mod sent;
mod templates;

pub use interpreter::CPython;
pub(crate) use names::method_names;
pub use packaging::BUILD_FOR_LINES;

use crate::advice::Advice;
use crate::phase::{self, COMPILING, EXIT, IMPORTING, START_UP};
use crate::{
    AsCallee, Binary, Building, Check, Colour, Context, Detection, Goal, Language, Membership, Naming, Objects, Recipe,
    Recording, Resolved, Runtime, Symbolizer,
};
use scoville_binary::Image;
use scoville_profile::{Role, ScriptFunction};
use scoville_source_text::SourceText;
use std::path::{Path, PathBuf};

pub struct Python;

const NAME: &str = "python";
/// The interpreter's loop.
const EVAL: &str = "_PyEval_EvalFrameDefault";
/// How it names its JIT's code, and the trampolines of `-X perf`. They stand for script frames that are shown already.
const GENERATED: &str = "py::";
static LANGUAGE: [Language; 1] = [Language {
    is_script: true,
    built_in_files: &["<frozen"],
    made_up_files: &["<"],
    fully_named_files: &[".py"],
    split_at_returns: &["py", "pyw", "pyx", "pxd", "pxi"],
    colour: Some(Colour { fill: "#8ecbf0", firefox: "blue" }),
    ..Language::named(NAME)
}];

const PHASES: &phase::Marks =
    &[(IMPORTING, callees::IMPORTERS), (COMPILING, &["SourceLoader.source_to_code", "source_to_code"])];
const NATIVE_PHASES: &phase::Marks = &[
    (START_UP, &["pymain_init", "Py_InitializeFromConfig", "Py_InitializeEx", "pyinit_main", "pyinit_core"]),
    (EXIT, &["Py_FinalizeEx", "_Py_Finalize", "pymain_free"]),
];

impl Runtime for Python {
    fn advice(&self) -> Option<&'static Advice> {
        Some(&advice::ADVICE)
    }

    fn languages(&self) -> &'static [Language] {
        &LANGUAGE
    }
}

impl Recording for Python {
    fn detect(&self, image: &Image) -> Option<Detection> {
        interpreter::detect(image)
    }

    fn objects(&self) -> Option<Objects> {
        let message = "Python's small objects are not counted one by one, since the interpreter was loaded after the \
                       program began or exports no allocator. Each arena is charged to the line that needed a new one.";
        Some(Objects { language: NAME, counted: None, uncounted: (message, "Set PYTHONMALLOC=malloc.") })
    }
}

impl Naming for Python {
    /// In the standard library, only a folder is a package. Its single files, such as `threading`, serve everyone.
    fn membership<'a>(&self, _: &'a str, language: &str, file: Option<&'a str>) -> Option<Membership<'a>> {
        let file = file.filter(|_| language == NAME)?;
        if let Some((_, installed)) = file.rsplit_once("-packages/") {
            return installed.split(['/', '.']).next().map(Membership::Package);
        }
        let (folder, _) = file.rsplit_once("/lib/python3")?.1.split_once('/')?.1.split_once('/')?;
        (!["importlib", "collections", "encodings"].contains(&folder)).then_some(Membership::Package(folder))
    }

    fn awaited_package(&self, line: &str) -> Option<&'static str> {
        (line.contains("await ") && line.contains(".run_in_executor(")).then_some("concurrent")
    }

    fn symbolizer(&self, binary: &Binary) -> Option<Box<dyn Symbolizer>> {
        if binary.image.is_from_a_jit() && binary.has_function_with_prefix(GENERATED) {
            return Some(Box::new(names::Generated));
        }
        if self.is_interpreter(binary) { Some(Box::new(names::Names::of(binary))) } else { None }
    }

    fn name_jit_code(&self, symbol: &str, _: Option<(&Path, u32)>, _: &Context) -> Option<Resolved> {
        symbol.starts_with(GENERATED).then(|| Resolved { role: Role::Plumbing, ..Resolved::plain(symbol, "jit") })
    }

    fn lost_file(&self, function: &ScriptFunction, context: &Context) -> Option<PathBuf> {
        sent::origin(function, context)
    }

    /// A function's first line is that of its first decorator. Its entry stands there, and so does rewritten bytecode.
    fn written_line(&self, function: &ScriptFunction, line: u32, source: &SourceText) -> Option<u32> {
        let is_at_the_start = function.language == NAME && line == function.first_line;
        is_at_the_start.then(|| headers::definition(&function.name, line, source))?
    }

    fn fits_source(&self, function: &ScriptFunction, source: &SourceText) -> Option<bool> {
        let name = function.name.rsplit('.').next().filter(|name| !name.contains(['<', '>']) && name.is_ascii())?;
        if function.language != NAME || !function.file.ends_with(b".py") || name.starts_with("__annotate") {
            return None;
        }
        let is_on_its_first_line = source.line(function.first_line).is_some_and(|line| line.contains(name));
        Some(is_on_its_first_line || headers::definition(name, function.first_line, source).is_some())
    }

    fn takes_any_arguments(&self, language: &str, lines: &mut dyn Iterator<Item = &str>) -> bool {
        language == NAME && headers::takes_any_arguments(lines)
    }

    fn phase(&self, function: &str, language: &str) -> Option<&'static str> {
        match language {
            NAME => phase::marked(PHASES, function),
            _ => phase::marked(NATIVE_PHASES, function).filter(|_| phase::is_native(language)),
        }
    }

    fn as_callee(&self, function: &str, language: &str, file: Option<&str>) -> Option<AsCallee> {
        match language {
            NAME => callees::of(function, file),
            // NumPy's functions begin in the first.
            _ => ["dispatcher_vectorcall", "__import__"].contains(&function).then_some(AsCallee::Wrapper),
        }
    }

    fn installed_paths(&self) -> &'static [&'static str] {
        &["/site-packages/", "/dist-packages/", "/lib/python3", "/include/python3", "/.pyenv/"]
    }
}

impl Building for Python {
    /// Some builds have the standard library's C modules inside the interpreter, and some beside it.
    fn is_interpreter(&self, binary: &Binary) -> bool {
        binary.has_function(EVAL) || binary.image.path.parent().is_some_and(|folder| folder.ends_with("lib-dynload"))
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
