//! The phase that a runtime was in, told by the innermost function that marks one.

use crate::Callee;
use scoville_profile::{Frame, Function, FunctionId, Label, Profile, StackId};

const LLVM: &str = "LLVM";

/// By language, where `native` stands for any compiled one. Julia exports `jl_x` as `ijl_x`.
const MARKS: [(&str, &str, &[&str]); 11] = [
    ("garbage collection", "", &["[garbage collection]"]),
    (
        "garbage collection",
        "native",
        &[
            "jl_gc_collect",
            "_jl_gc_collect",
            "jl_parallel_gc_threadfun",
            "jl_gc_mark_threadfun",
            "jl_concurrent_gc_threadfun",
            "v8::internal::Heap::CollectGarbage",
        ],
    ),
    ("inference", "native", &["jl_type_infer"]),
    (
        "code generation",
        "native",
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
        "native",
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
    (
        "loading",
        "native",
        &[
            "julia_init",
            "jl_init_",
            "jl_restore_system_image",
            "jl_restore_package_image_from_file",
            "_dl_start",
            "_dl_init",
            "dl_open_worker",
        ],
    ),
    ("loading", "julia", &["require", "_require", "__require"]),
    ("loading", "python", &["_find_and_load"]),
    ("compiling", "python", &["SourceLoader.source_to_code", "source_to_code"]),
    (
        "loading",
        "ruby",
        &["Kernel#require", "Kernel.require", "Kernel#require_relative", "Kernel#load", "Kernel#gem_original_require"],
    ),
    ("compiling", "native", &["rb_yjit_compile_iseq", "rb_yjit_iseq_gen_entry_point"]),
];

/// The pass that an LLVM function runs.
fn pass_of(name: &str) -> Option<&str> {
    let (class, method) = name.rsplit_once("::")?;
    let class = match class.strip_prefix("llvm::detail::PassModel<") {
        Some(arguments) => arguments.split(", ").nth(1).filter(|_| method == "run")?,
        None if method.starts_with("runOn")
            || (method == "run" && class.ends_with("Pass") && class.starts_with("llvm::")) =>
        {
            class
        }
        None => return None,
    };
    let pass = class.split('<').next()?.rsplit("::").next()?.trim_end_matches('>');
    let is_container = ["Manager", "Adaptor", "MachineFunctionPass"].iter().any(|word| pass.contains(word));
    (!is_container
        && (method == "run" || ["Function", "MachineFunction", "Module", "Loop", "SCC"].contains(&&method[5..])))
    .then_some(pass)
}

fn marked_by(function: &Function) -> Option<&'static str> {
    let name = function.name.strip_prefix('i').filter(|name| name.starts_with("jl_")).unwrap_or(&function.name);
    let language = if ["c", "c++", "rust"].contains(&&*function.language) { "native" } else { &function.language };
    let is_llvm =
        ["llvm::legacy::PassManager", "llvm::PassManager<", "llvm::orc::", "llvm::RuntimeDyld", "llvm::jitlink::"]
            .iter()
            .any(|start| name.starts_with(start));
    let marked = MARKS.iter().find(|(_, marked_language, names)| {
        (marked_language.is_empty() || *marked_language == language) && names.contains(&name)
    });
    marked.map(|&(phase, ..)| phase).or(is_llvm.then_some(LLVM))
}

/// The phase of a stack, and within LLVM the function of its pass.
pub fn of(profile: &Profile, stack: StackId) -> (&'static str, Option<FunctionId>) {
    let mut pass = None;
    for frame in profile.frames_of(stack) {
        if let Frame::Label(label @ (Label::Kernel | Label::Unsampled | Label::Ready)) = profile.frames[frame as usize]
        {
            return (label.name(), None);
        }
        for place in profile.names.frames[frame as usize].places.iter().rev() {
            let function = &profile.names.functions[place.function as usize];
            pass = pass.or(pass_of(&function.name).map(|_| place.function));
            if let Some(phase) = marked_by(function) {
                return (phase, pass.filter(|_| phase == LLVM));
            }
        }
    }
    (if profile.gap_of(stack).is_some() { "[unknown]" } else { "running" }, None)
}

/// Adds up the functions of each pass.
pub fn passes(functions: Vec<Callee>) -> Vec<Callee> {
    let mut passes: Vec<Callee> = Vec::new();
    for (pass, weight) in functions.into_iter().filter_map(|part| Some((pass_of(part.function)?, part.weight))) {
        match passes.iter_mut().find(|known| known.function == pass) {
            Some(known) => known.weight = known.weight.saturating_add(weight),
            None => passes.push(Callee { function: pass, weight }),
        }
    }
    passes.sort_by_key(|pass| std::cmp::Reverse(pass.weight));
    passes
}

#[cfg(test)]
mod tests {
    use super::pass_of;

    #[test]
    fn passes_of_both_pass_managers_are_named() {
        assert_eq!(
            pass_of(
                "llvm::detail::PassModel<llvm::Function, llvm::GVNPass, llvm::AnalysisManager<llvm::Function> >::run"
            ),
            Some("GVNPass")
        );
        assert_eq!(pass_of("(anonymous namespace)::RAGreedy::runOnMachineFunction"), Some("RAGreedy"));
        assert_eq!(pass_of("llvm::FPPassManager::runOnFunction"), None);
    }
}
