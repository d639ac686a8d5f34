//! LLVM, as the compiler inside a JIT: its time is a phase, and each of its passes a step.

use crate::{Binary, Building, Check, Goal, Naming, Recording, Runtime};
use scoville_profile::Step;

pub struct Llvm;

const PHASE: &str = "LLVM";
const ENTRIES: [&str; 5] =
    ["llvm::legacy::PassManager", "llvm::PassManager<", "llvm::orc::", "llvm::RuntimeDyld", "llvm::jitlink::"];

impl Runtime for Llvm {}

impl Recording for Llvm {}

impl Naming for Llvm {
    fn phase(&self, function: &str, _: &str) -> Option<&'static str> {
        ENTRIES.iter().any(|start| function.starts_with(start)).then_some(PHASE)
    }

    fn step(&self, function: &str) -> Option<Step> {
        Some(Step { phase: PHASE.to_owned(), name: pass_of(function)?.to_owned() })
    }
}

impl Building for Llvm {
    fn checks(&self, binary: &Binary) -> Vec<Check> {
        const SYMBOL: &str = "EnableABIBreakingChecks";
        Vec::from_iter(
            binary.links(SYMBOL).then(|| Check::by_symbol(SYMBOL, "LLVM's assertions", Goal::ReleaseRuntime)),
        )
    }
}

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
