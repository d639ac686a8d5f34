//! Stores what the runtimes say of each function and line, so that no view has to know a language.

use crate::loops;
use scoville_profile::{Label, Names};
use scoville_runtimes::{GARBAGE_COLLECTION, RUNTIMES, language};

/// It needs only names and text, so it also serves a profile that was symbolized without it.
pub fn classify(names: &mut Names) {
    for function in &mut names.functions {
        let name = &function.name;
        let phase = match name == Label::GarbageCollection.name() {
            true => Some(GARBAGE_COLLECTION),
            false => RUNTIMES.iter().find_map(|runtime| runtime.phase(name, &function.language)),
        };
        function.phase = phase.map(str::to_owned);
        function.step = RUNTIMES.iter().find_map(|runtime| runtime.step(name));
        function.is_script = language(&function.language).is_some_and(|language| language.is_script);
    }
    for file in &mut names.files {
        if file.lines.iter().any(|line| line.translation.is_some()) {
            file.score_name = RUNTIMES.iter().find_map(|runtime| runtime.score_name()).unwrap_or("score").to_owned();
        }
        let ends = loops::ends(&file.lines);
        for (line, end) in file.lines.iter_mut().zip(ends) {
            line.loop_end = end;
        }
    }
    names.is_classified = true;
}
