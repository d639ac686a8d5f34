//! Stores what the runtimes say of each function and line, so that no view has to know a language.

use crate::loops;
use scoville_profile::phase::{GARBAGE_COLLECTION, STAND_INS};
use scoville_profile::{Function, Label, Module, NamedFrame, Names, Role};
use scoville_runtimes::{AsCallee, RUNTIMES, is_system_library, language};

const LONGEST_HEADER: u32 = 60;

/// It needs only names and text.
pub fn classify(names: &mut Names, modules: &[Module]) {
    let system_modules: Vec<bool> = modules.iter().map(|module| is_system_library(&module.name())).collect();
    for function in &mut names.functions {
        let name = &function.name;
        let phase = match name == Label::GarbageCollection.name() {
            true => Some(GARBAGE_COLLECTION),
            false => RUNTIMES.iter().find_map(|runtime| runtime.phase(name, &function.language)),
        };
        function.is_system = function.module.is_some_and(|module| system_modules[module as usize])
            || RUNTIMES.iter().any(|runtime| runtime.is_system(name));
        function.starts_task = RUNTIMES.iter().any(|runtime| runtime.starts_task(name, &function.language));
        function.phase = phase.map(str::to_owned);
        function.step = RUNTIMES.iter().find_map(|runtime| runtime.step(name));
        function.is_script = language(&function.language).is_some_and(|language| language.is_script);
        let file = function.file.map(|file| &*names.files[file as usize].path);
        match RUNTIMES.iter().find_map(|runtime| runtime.as_callee(name, &function.language, file)) {
            Some(AsCallee::Wrapper) => function.is_wrapper = true,
            Some(AsCallee::Alias(words)) => function.alias = Some(words),
            Some(AsCallee::Operator(name)) => function.operator = Some(name),
            Some(AsCallee::Operation(name)) => function.operation = Some(name),
            Some(AsCallee::NextOperation) => function.operation = Some(String::new()),
            None => {}
        }
        let has_no_better_name = function.alias.is_none() && function.operator.is_none();
        if let Some((file, first)) =
            function.file.zip(function.line).filter(|_| function.is_script && has_no_better_name)
        {
            let lines = || {
                (first..first.saturating_add(LONGEST_HEADER))
                    .map_while(|number| names.files[file as usize].text_of(number))
            };
            function.takes_any_arguments =
                RUNTIMES.iter().any(|runtime| runtime.takes_any_arguments(&function.language, &mut lines()));
        }
    }
    if names.frames.iter().flat_map(NamedFrame::all_places).any(|place| place.role() == Role::Plumbing) {
        names.functions.extend(STAND_INS.map(|name| Function { name: name.into(), ..Function::default() }));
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
