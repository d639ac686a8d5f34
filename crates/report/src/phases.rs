//! The phase that a runtime was in, told by the innermost function that marks one.

use crate::QueryError;
use scoville_profile::phase::{COMPILING, DISPATCH, EXIT, GARBAGE_COLLECTION, IMPORTING, LOADING};
use scoville_profile::{Frame, FunctionId, Label, Profile, StackId};

pub const SPINNING: &str = "spinning";
pub const OF_COMPILERS: [&str; 4] = [COMPILING, "inference", "code generation", "LLVM"];

/// The phase of a stack, and the step within that phase, if it has steps.
pub fn of(profile: &Profile, stack: StackId) -> (&str, Option<&str>) {
    // A spinning thread calls the kernel only to yield.
    if profile.is_spinning(stack) {
        return (SPINNING, None);
    }
    let (mut innermost_step, mut weak, mut has_script) = (None, None, false);
    let mut is_executing = true;
    for frame in profile.frames_of(stack) {
        if let Frame::Label(label @ (Label::Kernel | Label::Unsampled | Label::Ready | Label::Profiler)) =
            profile.frames[frame as usize]
        {
            return (label.name(), None);
        }
        for place in profile.names.frames[frame as usize].places.iter().rev() {
            let function = &profile.names.functions[place.function as usize];
            if let (None, Some(step)) = (innermost_step, &function.step) {
                innermost_step = Some(step);
            }
            // A dynamic call stays on the stack under its callee, so only its own instructions count.
            if std::mem::take(&mut is_executing) && function.step.as_ref().is_some_and(|step| step.phase == DISPATCH) {
                weak = Some(DISPATCH);
            }
            has_script |= function.is_script;
            match function.phase.as_deref() {
                // A compiler's own calls are part of compiling, and an import's libraries are part of it.
                Some(phase @ (DISPATCH | LOADING)) => _ = weak.get_or_insert(phase),
                // A program may do all its work in a handler at the exit.
                Some(EXIT) if has_script => {}
                Some(phase) if weak == Some(LOADING) && phase != IMPORTING => return (LOADING, None),
                Some(phase) => {
                    return (phase, innermost_step.filter(|step| step.phase == phase).map(|step| &*step.name));
                }
                None => {}
            }
        }
    }
    if let Some(phase) = weak {
        return (phase, None);
    }
    (if profile.gap_of(stack).is_some() { "[unknown]" } else { "running" }, None)
}

/// The innermost function that a JIT was compiling in a stack.
pub fn compiled_in(profile: &Profile, stack: StackId) -> Option<FunctionId> {
    let places = profile.frames_of(stack).flat_map(|frame| &profile.names.frames[frame as usize].places);
    places.map(|place| place.function).find(|&function| profile.names.functions[function as usize].is_being_compiled)
}

/// By stack: whether it is in one of these phases. A name may have `-` for a space, and `gc` will do for that phase.
pub fn stacks_in(profile: &Profile, given: &[String]) -> Result<Vec<bool>, QueryError> {
    let spelled = |name: &String| if name == "gc" { GARBAGE_COLLECTION.to_owned() } else { name.replace('-', " ") };
    let wanted: Vec<String> = given.iter().map(spelled).collect();
    let mut phases = vec![None; profile.stacks.len()];
    for sample in &profile.samples {
        phases[sample.stack as usize].get_or_insert_with(|| of(profile, sample.stack).0);
    }
    let is = |phase: &Option<&str>, wanted: &String| phase.is_some_and(|phase| phase.replace('-', " ") == *wanted);
    if let Some(index) = wanted.iter().position(|wanted| !phases.iter().any(|phase| is(phase, wanted))) {
        return Err(QueryError::NoMatch { what: "phase", given: given[index].clone(), listed_by: "--phases" });
    }
    Ok(phases.iter().map(|phase| wanted.iter().any(|wanted| is(phase, wanted))).collect())
}
