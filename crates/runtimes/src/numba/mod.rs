//! Numba. Its LLVM describes each function through gdb's JIT interface.

mod advice;
mod launch;
mod symbols;

use crate::advice::Advice;
use crate::phase::COMPILING;
use crate::{
    AsCallee, Binary, Building, Command, Detection, LaunchSettings, Naming, Recording, Resolved, Runtime, Symbolizer,
    own,
};
use scoville_binary::{Image, SourceFrame};
use scoville_profile::{Finding, Role};
use symbols::Kind;

pub struct Numba;

const LANGUAGE: &str = "python";

fn is_its_llvm(image: &Image) -> bool {
    image.exported("LLVMPY_CreateMCJITCompiler").is_some()
}

impl Runtime for Numba {
    fn advice(&self) -> Option<&'static Advice> {
        Some(&advice::ADVICE)
    }
}

impl Recording for Numba {
    fn launch_settings(&self, command: Option<&Command>) -> Option<Box<dyn LaunchSettings>> {
        command.filter(|command| command.wants_jit_lines).map(|_| Box::new(launch::Settings::new()) as _)
    }

    fn detect(&self, image: &Image) -> Option<Detection> {
        is_its_llvm(image).then_some(Detection::DescribedJit)
    }

    fn hides_gdb_descriptor(&self, image: &Image) -> bool {
        is_its_llvm(image)
    }
}

impl Naming for Numba {
    fn phase(&self, function: &str, language: &str) -> Option<&'static str> {
        let is_compiler =
            ["_DispatcherBase._compile_for_args", "_compile_for_args", "_FunctionCompiler.compile"].contains(&function);
        (is_compiler && language == LANGUAGE).then_some(COMPILING)
    }

    fn as_callee(&self, function: &str, language: &str, _: Option<&str>) -> Option<AsCallee> {
        self.phase(function, language).map(|phase| AsCallee::Alias(format!("[{phase}]")))
    }

    fn symbolizer(&self, binary: &Binary) -> Option<Box<dyn Symbolizer>> {
        let is_its_own = |name: &[u8]| std::str::from_utf8(name).ok().and_then(symbols::decode).is_some();
        if binary.image.is_from_a_jit() && binary.symbols.iter().any(|symbol| is_its_own(&symbol.name)) {
            return Some(Box::new(Compiled { has_lines: binary.debug.is_some() }));
        }
        let is_launcher =
            ["_dispatcher.", "tbbpool.", "omppool.", "workqueue."].iter().any(|name| binary.name.starts_with(name));
        (is_launcher && binary.image.path.components().any(|folder| folder.as_os_str() == "numba"))
            .then(|| Box::new(Launcher) as _)
    }
}

impl Building for Numba {}

/// One object from its JIT.
struct Compiled {
    has_lines: bool,
}

impl Symbolizer for Compiled {
    fn refine(&self, binary: &Binary, address: u64, frames: &[SourceFrame], places: &mut Vec<Resolved>) {
        for (depth, place) in places.iter_mut().enumerate() {
            let symbol = binary.symbols.at(address).filter(|_| depth == 0).map(|symbol| &*symbol.name);
            let described = frames.get(depth).and_then(|frame| Some(&frame.function.as_ref()?.name[..]));
            let decode = |name| symbols::decode(std::str::from_utf8(name).ok()?);
            let Some(function) = symbol.and_then(decode).or_else(|| decode(described?)) else { continue };
            let is_installed = place.line.as_ref().is_some_and(|line| own::is_installed(&line.file.path));
            place.is_own = function.module == "__main__" && !is_installed;
            place.role = match function.kind {
                Kind::Wrapper => Role::Plumbing,
                Kind::LoopEntry => Role::Adapter,
                Kind::Function | Kind::Loop => Role::Code,
            };
            (place.name, place.language) = (function.name.into(), LANGUAGE);
            // The body of a parallel loop is made from a string, and only its own lines are true.
            if matches!(function.kind, Kind::Loop | Kind::LoopEntry) {
                place.defined = None;
                place.line.take_if(|line| line.file.readable.is_none());
            }
        }
    }

    fn faults(&self) -> Vec<Finding> {
        let message = "Numba describes its code without lines, so its rows show functions.";
        let finding =
            Finding::new("jit-lines-unknown", message).with_fix("Record with --jit-lines, which changes that code.");
        Vec::from_iter((!self.has_lines).then_some(finding))
    }
}

/// The extensions through which Python calls compiled code, and that spread a parallel loop over threads.
struct Launcher;

impl Symbolizer for Launcher {
    fn refine(&self, _: &Binary, _: u64, _: &[SourceFrame], places: &mut Vec<Resolved>) {
        places.iter_mut().for_each(|place| place.role = Role::Plumbing);
    }
}
