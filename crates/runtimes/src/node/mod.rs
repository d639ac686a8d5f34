//! JavaScript on Node and V8.

mod launch;
mod names;

use crate::phase::{self, GARBAGE_COLLECTION};
use crate::{
    Building, Command, Context, Detection, Language, LaunchSettings, Line, Naming, Recording, Resolved, Runtime,
};
use scoville_binary::Image;
use scoville_profile::Finding;
use std::path::Path;

pub struct Node;

const NAME: &str = "javascript";
static LANGUAGE: [Language; 1] = [Language { is_script: true, ..Language::named(NAME) }];

/// For a line whose file is not known. Outside the function, it may be that of an inlined one from any file.
fn within(defined: &Line, number: u32) -> Option<Line> {
    let lines = defined.file.text()?.function(defined.number, defined.number);
    lines.contains(&number).then(|| Line { number, ..defined.clone() })
}

impl Runtime for Node {
    fn languages(&self) -> &'static [Language] {
        &LANGUAGE
    }
}

impl Recording for Node {
    fn launch_settings(&self, command: Option<&Command>) -> Option<Box<dyn LaunchSettings>> {
        Some(Box::new(launch::Settings::new(command)))
    }

    fn detect(&self, image: &Image) -> Option<Detection> {
        image.exported("node_module_register").map(|_| Detection::Jit)
    }
}

impl Naming for Node {
    fn name_jit_code(&self, symbol: &str, line: Option<(&Path, u32)>, context: &Context) -> Option<Resolved> {
        let function = names::from_symbol(symbol, &context.sources)?;
        let has_lines = line.is_some();
        let line = line.and_then(|(file, number)| match file.is_absolute() || file.to_str()?.starts_with("node:") {
            true => Some(Line::new(context.sources.locate(file), number)),
            false => within(function.defined.as_ref()?, number),
        });
        Some(Resolved { line: if has_lines { line } else { function.defined.clone() }, ..function })
    }

    fn limit_of_jit_symbol(&self, symbol: &str) -> Option<Finding> {
        let message = "Node's perf map says only where a function begins. A JavaScript row has that line, whichever \
                       line of the function ran.";
        let fix = "For the lines themselves, run `node --perf-prof`.";
        names::is_of_function(symbol).then(|| Finding::new("jit-lines-unknown", message).with_fix(fix))
    }

    fn phase(&self, function: &str, language: &str) -> Option<&'static str> {
        (function == "v8::internal::Heap::CollectGarbage" && phase::is_native(language)).then_some(GARBAGE_COLLECTION)
    }

    fn installed_paths(&self) -> &'static [&'static str] {
        &["/node_modules/"]
    }
}

impl Building for Node {}
