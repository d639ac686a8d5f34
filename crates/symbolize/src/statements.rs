//! A top-level statement is a script frame while it is being compiled, and a JIT's function afterwards.

use rustc_hash::FxHashMap;
use scoville_profile::{FunctionId, Names};

/// Makes the two one function, so that the statement's line has one row.
pub fn unite(names: &mut Names) {
    let Names { functions, frames, .. } = names;
    let key = |id: FunctionId, line: Option<u32>| {
        let function = &functions[id as usize];
        Some((&function.name, &function.language, function.file?, line?))
    };
    let in_modules = functions.iter().zip(0..).filter(|(function, _)| function.module.is_some());
    let compiled: FxHashMap<_, _> =
        in_modules.filter_map(|(function, id)| Some((key(id, function.line)?, id))).collect();
    for place in frames.iter_mut().flat_map(|frame| &mut frame.places) {
        let function = &functions[place.function as usize];
        if function.module.is_none() && function.line.is_none() {
            let twin = key(place.function, place.line).and_then(|key| compiled.get(&key));
            place.function = twin.copied().unwrap_or(place.function);
        }
    }
}
