//! JavaScript on Node and V8.

mod names;

use crate::phase::{self, GARBAGE_COLLECTION};
use crate::{Context, Language, Line, Resolved, Runtime};
use std::path::Path;

pub struct Node;

const NAME: &str = "javascript";
static LANGUAGE: [Language; 1] = [Language { is_script: true, ..Language::named(NAME) }];

impl Runtime for Node {
    fn languages(&self) -> &'static [Language] {
        &LANGUAGE
    }

    fn name_jit_code(&self, symbol: &str, line: Option<(&Path, u32)>, context: &Context) -> Option<Resolved> {
        let function = names::from_symbol(symbol, &context.sources)?;
        Some(Resolved { line: line.map(|(file, number)| Line::new(context.sources.locate(file), number)), ..function })
    }

    fn phase(&self, function: &str, language: &str) -> Option<&'static str> {
        (function == "v8::internal::Heap::CollectGarbage" && phase::is_native(language)).then_some(GARBAGE_COLLECTION)
    }

    fn installed_paths(&self) -> &'static [&'static str] {
        &["/node_modules/"]
    }
}
