//! PyTorch: its operators, and the files that `torch.compile` writes.

use crate::{AsCallee, Building, Naming, Recording, Runtime};
use std::path::Path;

pub struct Torch;

/// How the functions between Python and an operator or a compiled graph begin.
const BINDINGS: [&str; 6] = [
    "torch::autograd::THPVariable_",
    "torch::autograd::dispatch_",
    "torch::autograd::TypeError_to_NotImplemented_",
    "THPVariable_",
    "at::Tensor::",
    "dynamo_",
];

/// The usual names of overloads, besides those of types, which have a capital.
const OVERLOADS: [&str; 7] = ["_input", "_int", "_dim", "_out", "_self", "_dtype", "_vec"];

/// The files whose functions lie between a compiled function and its graph.
const GRAPH_RUNNERS: [&str; 4] = [
    "/torch/_dynamo/eval_frame.py",
    "/torch/_functorch/aot_autograd.py",
    "/torch/_functorch/_aot_autograd/",
    "/torch/_inductor/output_code.py",
];

/// Inductor's cache may lie anywhere. It names each file by a `c` and a hash in base 32.
fn is_generated(path: &Path) -> bool {
    const HASH_LENGTH: usize = 51;
    let hash = path.file_prefix().and_then(|name| name.to_str()?.strip_prefix('c')).unwrap_or_default();
    hash.len() == HASH_LENGTH && hash.bytes().all(|digit| matches!(digit, b'a'..=b'z' | b'2'..=b'7'))
}

/// As `torch.profiler` names it.
fn operator(function: &str) -> Option<String> {
    if let Some(name) = function.strip_prefix("at::_ops::").and_then(|rest| rest.strip_suffix("::call")) {
        let mut underscores = name.match_indices('_').map(|(position, _)| position);
        let overload = underscores.find(|&position| name[position + 1..].starts_with(char::is_uppercase));
        let name = &name[..overload.unwrap_or(name.len())];
        return Some(format!("aten::{}", OVERLOADS.iter().find_map(|end| name.strip_suffix(end)).unwrap_or(name)));
    }
    let node = function.strip_prefix("torch::autograd::")?.strip_suffix("::apply")?;
    node.strip_prefix("generated::").or((node == "AccumulateGrad").then_some(node)).map(str::to_owned)
}

impl Runtime for Torch {}

impl Recording for Torch {}

impl Naming for Torch {
    fn as_callee(&self, function: &str, _: &str, file: Option<&str>) -> Option<AsCallee> {
        let file = file.unwrap_or_default();
        let is_wrapper = BINDINGS.iter().any(|start| function.starts_with(start))
            || GRAPH_RUNNERS.iter().any(|part| file.contains(part));
        match function {
            _ if is_wrapper => Some(AsCallee::Wrapper),
            "call" | "Runner.call" if is_generated(Path::new(file)) => {
                Some(AsCallee::Operator("[compiled graph]".into()))
            }
            "CatchErrorsWrapper.__call__" => Some(AsCallee::Operator("[torch.compile]".into())),
            _ => operator(function).map(AsCallee::Operator),
        }
    }

    fn is_in_toolchain(&self, path: &Path) -> bool {
        is_generated(path)
    }
}

impl Building for Torch {}

#[cfg(test)]
mod tests {
    use super::operator;

    #[test]
    fn an_operator_is_named_without_its_overload() {
        for (function, expected) in [
            ("at::_ops::max_pool2d::call", Some("aten::max_pool2d")),
            ("at::_ops::add__Tensor::call", Some("aten::add_")),
            ("at::_ops::sum_dim_IntList::call", Some("aten::sum")),
            ("at::_ops::add_Tensor::redispatch", None),
            ("torch::autograd::generated::GeluBackward0::apply", Some("GeluBackward0")),
            ("torch::autograd::PyNode::apply", None),
        ] {
            assert_eq!(operator(function).as_deref(), expected);
        }
    }
}
