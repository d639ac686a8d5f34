//! The phase that a runtime was in, told by the innermost function that marks one.

use crate::{Callee, QueryError};
use scoville_profile::{Frame, FunctionId, Label, Profile, StackId};

pub const SPINNING: &str = "spinning";
pub const DISPATCH: &str = "dispatch";
pub const OF_COMPILERS: [&str; 4] = ["compiling", "inference", "code generation", "LLVM"];

/// The phase of a stack, and the function of the step within that phase, if it has steps.
pub fn of(profile: &Profile, stack: StackId) -> (&str, Option<FunctionId>) {
    // A spinning thread calls the kernel only to yield.
    if profile.is_spinning(stack) {
        return (SPINNING, None);
    }
    let (mut innermost_step, mut is_dispatching) = (None, false);
    for frame in profile.frames_of(stack) {
        if let Frame::Label(label @ (Label::Kernel | Label::Unsampled | Label::Ready | Label::Profiler)) =
            profile.frames[frame as usize]
        {
            return (label.name(), None);
        }
        for place in profile.names.frames[frame as usize].places.iter().rev() {
            let function = &profile.names.functions[place.function as usize];
            if let (None, Some(step)) = (innermost_step, &function.step) {
                innermost_step = Some((place.function, &step.phase));
            }
            match &function.phase {
                // A compiler's own calls are part of compiling.
                Some(phase) if phase == DISPATCH => is_dispatching = true,
                Some(phase) => {
                    let step = innermost_step.filter(|&(_, its_phase)| its_phase == phase);
                    return (phase, step.map(|(function, _)| function));
                }
                None => {}
            }
        }
    }
    if is_dispatching {
        return (DISPATCH, None);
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
    let spelled = |name: &String| if name == "gc" { "garbage collection".to_owned() } else { name.replace('-', " ") };
    let wanted: Vec<String> = given.iter().map(spelled).collect();
    let mut phases = vec![None; profile.stacks.len()];
    for sample in &profile.samples {
        phases[sample.stack as usize].get_or_insert_with(|| of(profile, sample.stack).0);
    }
    if let Some(index) = wanted.iter().position(|wanted| !phases.contains(&Some(wanted))) {
        return Err(QueryError::NoMatch { what: "phase", given: given[index].clone(), listed_by: "--phases" });
    }
    Ok(phases.iter().map(|phase| wanted.iter().any(|wanted| *phase == Some(wanted))).collect())
}

/// Adds up the functions of each step, heaviest first.
pub fn steps(profile: &Profile, functions: impl Iterator<Item = (FunctionId, u64)>) -> Vec<Callee<'_>> {
    let mut sums = std::collections::BTreeMap::<&str, u64>::new();
    for (function, weight) in functions {
        if let Some(step) = &profile.names.functions[function as usize].step {
            let sum = sums.entry(&step.name).or_default();
            *sum = sum.saturating_add(weight);
        }
    }
    let mut steps: Vec<Callee> = sums.into_iter().map(|(function, weight)| Callee { function, weight }).collect();
    steps.sort_by_key(|step| std::cmp::Reverse(step.weight));
    steps
}
