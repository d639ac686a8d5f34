//! CRuby. The `vm` crate walks its frames.

mod advice;
mod during_gc;
mod interpreter;
mod lines;

pub use interpreter::CRuby;

use crate::advice::Advice;
use crate::phase::{self, COMPILING, EXIT, IMPORTING, START_UP};
use crate::plumbing::hide_interpreter;
use crate::{
    AsCallee, Binary, Building, Colour, Context, Detection, Language, Membership, Naming, Objects, Recipe, Recording,
    Resolved, Runtime, Symbolizer,
};
use scoville_binary::{Image, SourceFrame};
use scoville_profile::{Role, ScriptFunction, text};
use scoville_source_text::SourceText;
use std::path::Path;

pub struct Ruby;

const NAME: &str = "ruby";
static LANGUAGE: [Language; 1] = [Language {
    is_script: true,
    built_in_files: &["<internal"],
    made_up_files: &["(eval", "<"],
    colour: Some(Colour { fill: "#e8a9cb", firefox: "red" }),
    ..Language::named(NAME)
}];

const LOADERS: &[&str] =
    &["Kernel#require", "Kernel.require", "Kernel#require_relative", "Kernel#load", "Kernel#gem_original_require"];
const WRAPPERS: [&str; 6] =
    ["Class#new", "Kernel#send", "Kernel#public_send", "BasicObject#__send__", "Method#call", "Proc#call"];
const NATIVE_PHASES: &phase::Marks = &[
    (COMPILING, &["rb_yjit_compile_iseq", "rb_yjit_iseq_gen_entry_point"]),
    (START_UP, &["ruby_init", "ruby_setup", "ruby_options"]),
    (EXIT, &["ruby_cleanup", "rb_ec_cleanup", "ruby_finalize", "rb_objspace_call_finalizer", "ruby_vm_destruct"]),
];

/// The name by which a file is required.
fn feature(file: &str) -> &str {
    let in_lib = file.rsplit_once("/lib/").map_or(text::file_name(file), |(_, rest)| rest);
    let in_version = in_lib.strip_prefix("ruby/").and_then(|rest| rest.split_once('/'));
    in_version.map_or(in_lib, |(_, rest)| rest).trim_end_matches(".rb")
}

impl Runtime for Ruby {
    fn advice(&self) -> Option<&'static Advice> {
        Some(&advice::ADVICE)
    }

    fn languages(&self) -> &'static [Language] {
        &LANGUAGE
    }
}

impl Recording for Ruby {
    fn detect(&self, image: &Image) -> Option<Detection> {
        interpreter::detect(image)
    }

    fn objects(&self) -> Option<Objects> {
        let message = "Ruby's objects are not counted one by one. Each page of them is charged to the line that \
                       needed a new one, and a slot that is used again counts for nothing.";
        let fix = "Record with --objects, which slows allocation down. It needs a `ruby` that links libruby.so, and \
                   is not for 3.0 to 3.2, which it could crash.";
        Some(Objects { language: NAME, counted: None, uncounted: (message, fix) })
    }
}

impl Naming for Ruby {
    fn membership<'a>(&self, _: &'a str, language: &str, file: Option<&'a str>) -> Option<Membership<'a>> {
        let gem = file.filter(|_| language == NAME)?.rsplit_once("/gems/")?.1.split_once('/')?.0;
        Some(Membership::Package(crate::pools::without_version(gem)))
    }

    fn symbolizer(&self, binary: &Binary) -> Option<Box<dyn Symbolizer>> {
        if self.is_interpreter(binary) { Some(Box::new(Self)) } else { None }
    }

    /// YJIT's blocks of code stand for script frames that are shown already.
    fn name_jit_code(&self, symbol: &str, _: Option<(&Path, u32)>, _: &Context) -> Option<Resolved> {
        symbol.starts_with("[JIT]").then(|| Resolved { role: Role::Plumbing, ..Resolved::plain(symbol, "jit") })
    }

    /// A method that is made from a string may have the line of whatever made it.
    fn fits_source(&self, function: &ScriptFunction, source: &SourceText) -> Option<bool> {
        if function.language != NAME || !function.file.ends_with(b".rb") || function.name.contains([' ', '<']) {
            return None;
        }
        let name = function.name.rsplit(['#', '.']).next()?.trim_end_matches(['=', '?', '!']);
        let Some(line) = source.line(function.first_line) else { return Some(false) };
        let may_make_it = line.contains("#{") || line.contains("eval") || line.contains("<<");
        (!may_make_it).then(|| line.contains(name))
    }

    /// An engine ends a template's method by adding the last text to the buffer, and by returning that.
    fn lines_past_the_end(&self, function: &ScriptFunction) -> u32 {
        const LONGEST_ENDING: u32 = 4;
        let path = text::to_path(&function.file);
        let is_template = function.language == NAME && path.extension().is_some_and(|ending| ending != "rb");
        if is_template { LONGEST_ENDING } else { 0 }
    }

    fn phase(&self, function: &str, language: &str) -> Option<&'static str> {
        match language {
            NAME => phase::marked(&[(IMPORTING, LOADERS)], function),
            _ if phase::is_native(language) => phase::marked(NATIVE_PHASES, function),
            _ => None,
        }
    }

    fn as_callee(&self, function: &str, language: &str, file: Option<&str>) -> Option<AsCallee> {
        match function {
            _ if language != NAME => None,
            "<top (required)>" => Some(AsCallee::Alias(format!("require {}", feature(file?)))),
            _ if LOADERS.contains(&function) => Some(AsCallee::Alias("require".into())),
            _ => WRAPPERS.contains(&function).then_some(AsCallee::Wrapper),
        }
    }

    /// As a delegator and `method_missing` do.
    fn takes_any_arguments(&self, language: &str, lines: &mut dyn Iterator<Item = &str>) -> bool {
        let header = lines.next().filter(|_| language == NAME).and_then(|line| Some(line.split_once("def ")?.1));
        let parameters = header.and_then(|header| Some(header.split_once('(')?.1.split_once(')')?.0));
        parameters.is_some_and(|list| {
            let has = |sign| list.split(',').any(|parameter| parameter.trim_start().starts_with(sign));
            has("...") || (has("*") && has("&"))
        })
    }

    fn opens_loop(&self, line: &str) -> bool {
        [".each", ".times", ".upto", ".downto", ".step", ".map"].iter().any(|call| line.contains(call))
            && (line.contains(" do |") || line.trim_end().ends_with(" do"))
    }

    fn installed_paths(&self) -> &'static [&'static str] {
        // Our own gem may be added by its path.
        &["/lib/ruby/", "/gems/", "/.rbenv/", "/ruby/lib/scoville/", "/ruby/lib/scoville.rb"]
    }
}

impl Building for Ruby {
    fn is_interpreter(&self, binary: &Binary) -> bool {
        binary.has_function("ruby_init")
    }

    fn recipe_in(&self, folder: &Path) -> Option<Recipe> {
        let command = "ruby extconf.rb --with-cflags='-O2 -g -DNDEBUG -fPIC' && make clean && make";
        folder.join("extconf.rb").exists().then(|| Recipe::run_in(folder, command))
    }

    fn libraries(&self, program: &str) -> Option<(&'static str, Vec<String>)> {
        program.starts_with("ruby").then(|| ("../lib", vec![format!("lib{program}.so")]))
    }
}

impl Symbolizer for Ruby {
    fn refine(&self, _: &Binary, _: u64, _: &[SourceFrame], places: &mut Vec<Resolved>) {
        hide_interpreter(places, &["vm_core.h"]);
    }
}
