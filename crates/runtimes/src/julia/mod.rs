//! Julia: its JIT, its system and package images, and the phases of its compiler.

mod advice;
mod closures;
mod handler;
mod launch;
mod layout;
mod names;
mod objects;
mod outline;
mod registry;
mod scheduler;
mod statements;
mod subjects;
pub mod symbols;
mod tasks;
mod tokens;

use crate::advice::Advice;
use crate::phase::{self, DISPATCH, GARBAGE_COLLECTION, IMPORTING, LOADING};
use crate::{
    AsCallee, Binary, Building, Colour, Command, Context, Detection, Language, LaunchSettings, Naming, Objects, Recipe,
    Recording, Resolved, Runtime, Scheduler, Subjects, Symbolizer, TaskRole,
};
use names::Installation;
use scoville_binary::Image;
use scoville_events::JitRegistry;
use scoville_profile::{Profile, ScriptFunction, Step, text};
use scoville_source_text::Located;
use std::borrow::Cow;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

pub struct Julia;

const NAME: &str = "julia";
const TOP_LEVEL: &str = "top-level scope";
static LANGUAGE: [Language; 1] = [Language {
    dwarf_names: &["Julia"],
    is_script: true,
    colour: Some(Colour { fill: "#bdb2f0", firefox: "purple" }),
    ..Language::named(NAME)
}];

const RUNTIME_PHASES: &phase::Marks = &[
    (
        GARBAGE_COLLECTION,
        &[
            "jl_gc_collect",
            "_jl_gc_collect",
            "jl_parallel_gc_threadfun",
            "jl_gc_mark_threadfun",
            "jl_concurrent_gc_threadfun",
        ],
    ),
    // The search for a method, and the boxing of its arguments.
    (
        DISPATCH,
        &[
            "jl_lookup_generic_",
            "jl_gf_invoke_lookup",
            "jl_gf_invoke_lookup_worlds",
            "jl_box_int64",
            "jl_box_uint64",
            "jl_box_float64",
            "jl_box_int32",
        ],
    ),
    ("inference", &["jl_type_infer"]),
    (
        "code generation",
        &[
            "jl_compile_method_internal",
            "jl_compile_codeinst_impl",
            "jl_generate_fptr_impl",
            "jl_emit_code",
            "jl_emit_codeinst",
            "jl_add_codeinst_to_jit",
            "jl_emit_codeinst_to_jit_impl",
        ],
    ),
    (
        "parsing",
        &[
            "jl_parse",
            "jl_fl_parse",
            "jl_lower",
            "jl_fl_lower",
            "jl_expand_with_loc_warn",
            "jl_expand_in_world",
            "jl_expand_with_loc",
        ],
    ),
    (LOADING, &["julia_init", "jl_init_", "jl_restore_system_image", "jl_restore_package_image_from_file"]),
];

const IMPORTERS: &[&str] = &["require", "_require", "__require"];
/// The runtime's means of calling a function.
const CALLERS: &[&str] = &[
    "jl_apply_generic",
    "jl_invoke",
    "_jl_invoke",
    "jl_apply",
    "jl_fptr_wait_for_compiled",
    "jl_f__call_latest",
    "jl_f_invokelatest",
    "jl_f__apply_iterate",
    "do_apply",
    "do_call",
    "eval_value",
    "eval_stmt_value",
    "eval_body",
    "jl_interpret_toplevel_thunk",
    "jl_toplevel_eval_flex",
    "jl_toplevel_eval",
    "jl_toplevel_eval_in",
];

/// The runtime exports `jl_x` as `ijl_x`.
fn as_in_source(function: &str) -> &str {
    if function.starts_with("ijl_") { &function[1..] } else { function }
}

const BUILD_FROM_SOURCE: &str = "Build Julia from source with these lines in Make.user (untested):
USE_BINARYBUILDER_LLVM = 0
LLVM_DEBUG = Symbols
LLVM_ASSERTIONS = 0
FORCE_ASSERTIONS = 0";

impl Runtime for Julia {
    fn advice(&self) -> Option<&'static Advice> {
        Some(&advice::ADVICE)
    }

    fn languages(&self) -> &'static [Language] {
        &LANGUAGE
    }
}

impl Recording for Julia {
    fn launch_settings(&self, command: Option<&Command>) -> Option<Box<dyn LaunchSettings>> {
        Some(Box::new(command.and_then(|_| launch::Settings::unless_set())?))
    }

    fn detect(&self, image: &Image) -> Option<Detection> {
        if registry::is_code_generator(image) {
            return Some(Detection::SilentJit { name: "Julia", fix: launch::IF_SILENT });
        }
        image.exported("ijl_gc_collect").map(|_| Detection::Jit)
    }

    fn jit_registry(&self, image: &Image) -> Option<JitRegistry> {
        registry::of(image)
    }

    fn scheduler(&self, image: &Arc<Image>) -> Option<Rc<dyn Scheduler>> {
        Some(Rc::new(scheduler::Tasks::of(image)?))
    }

    fn subjects(&self, image: &Arc<Image>) -> Option<Rc<dyn Subjects>> {
        Some(Rc::new(subjects::Frames::of(image)?))
    }

    fn objects(&self) -> Option<Objects> {
        let counted = (
            "Julia does not tell when an object of up to 2 KB dies. These objects are in `alloc` by their own lines, \
             and in `peak` and `leak` only as the pools that hold them.",
            "Use `--measure alloc` for them.",
        );
        let uncounted = (
            "Julia's objects of up to 2 KB are not counted, or were not for the whole run. That needs x86-64, a \
             libjulia-internal with its symbols that is loaded at the start, and no call of `Profile.Allocs.stop`.",
            "Use Julia's own `Profile.Allocs` for them.",
        );
        Some(Objects { language: NAME, counted: Some(counted), uncounted })
    }
}

impl Naming for Julia {
    fn mend_scripts(&self, profile: &mut Cow<Profile>, context: &Context) {
        statements::mend_interpreted(profile, context);
    }

    fn scheduler_in(&self, module: &str) -> Option<&'static str> {
        scheduler::is_runtime(module).then_some(scheduler::NAME)
    }

    fn task_role(&self, function: &str, module: &str, file: Option<&str>) -> Option<TaskRole> {
        scheduler::role(as_in_source(function), module, file)
    }

    fn symbolizer(&self, binary: &Binary) -> Option<Box<dyn Symbolizer>> {
        let is_compiled = |name: &[u8]| {
            name.starts_with(b"jfptr_")
                || name.starts_with(b"japi1_")
                || (name.starts_with(b"julia_") && name.last().is_some_and(u8::is_ascii_digit))
        };
        if !binary.symbols.iter().any(|symbol| is_compiled(&symbol.name)) {
            return None;
        }
        Some(Box::new(Installation::of(binary.context)))
    }

    fn name_jit_code(&self, symbol: &str, line: Option<(&Path, u32)>, context: &Context) -> Option<Resolved> {
        let function = names::from_symbol(symbol)?;
        let line = line.and_then(|(file, number)| Installation::of(context).line(&context.sources, file, number));
        // The line may be that of an inlined function, so only the symbol can say where a closure was written.
        let name = symbols::enclosing(&function.name).map_or(function.name.clone(), Into::into);
        Some(Resolved { name, line, ..function })
    }

    fn locate_script(&self, function: &ScriptFunction, context: &Context) -> Option<Arc<Located>> {
        let file = (function.language == NAME).then(|| text::to_path(&function.file))?;
        Some(Installation::of(context).line(&context.sources, &file, 1)?.file).filter(|file| file.readable.is_some())
    }

    fn phase(&self, function: &str, language: &str) -> Option<&'static str> {
        if language == NAME {
            return phase::marked(&[(IMPORTING, IMPORTERS)], function);
        }
        phase::marked(RUNTIME_PHASES, as_in_source(function)).filter(|_| phase::is_native(language))
    }

    fn as_callee(&self, function: &str, language: &str, _: Option<&str>) -> Option<AsCallee> {
        match self.phase(function, language) {
            Some(IMPORTING) => Some(AsCallee::Alias("using".into())),
            Some("code generation" | "inference") => Some(AsCallee::Alias("[compiling]".into())),
            Some(phase) => Some(AsCallee::Alias(format!("[{phase}]"))),
            None if language == NAME => {
                let is_wrapper = ["eval", closures::EXPANSION, TOP_LEVEL].contains(&function);
                (is_wrapper || function.contains("invokelatest")).then_some(AsCallee::Wrapper)
            }
            None => CALLERS.contains(&as_in_source(function)).then_some(AsCallee::Wrapper),
        }
    }

    fn step(&self, function: &str) -> Option<Step> {
        let is_dynamic_call = ["jl_apply_generic", "_jl_invoke"].contains(&as_in_source(function));
        is_dynamic_call.then(|| Step { phase: DISPATCH.into(), name: "calls".into() })
    }

    fn starts_task(&self, function: &str, language: &str) -> bool {
        function == "start_task" && phase::is_native(language)
    }

    /// A loop may stand after macros, as in `Threads.@threads for`.
    fn opens_loop(&self, line: &str) -> bool {
        let is_macro = |word: &&str| word.starts_with('@') || word.contains(".@");
        matches!(line.split_whitespace().find(|word| !is_macro(word)), Some("for" | "while"))
    }

    fn installed_paths(&self) -> &'static [&'static str] {
        // The last two are our own package, which may have been added by path.
        &["/share/julia/", "/.julia/", "/src/Scoville.jl", "/julia/src/Scoville/"]
    }

    fn landmarks(&self) -> &'static [&'static str] {
        &["share/julia/base"]
    }
}

impl Building for Julia {
    fn recipe(&self, binary: &Binary) -> Option<Recipe> {
        let name = &binary.name;
        if !(name.starts_with("libjulia") || (name.starts_with("libLLVM") && name.contains("jl"))) {
            return None;
        }
        let advice = BUILD_FROM_SOURCE;
        Some(Recipe { no_instruments: advice.into(), release_runtime: advice.into(), ..Recipe::by(advice) })
    }

    fn libraries(&self, program: &str) -> Option<(&'static str, Vec<String>)> {
        (program == "julia").then(|| ("../lib/julia", ["libjulia-", "libLLVM", "sys.so"].map(String::from).into()))
    }
}
