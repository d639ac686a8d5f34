//! What scoville asks a runtime about the names of frames and files.

use crate::{AsCallee, Binary, Context, Resolved, TaskRole, Twin};
use scoville_binary::SourceFrame;
use scoville_profile::{Finding, Profile, ScriptFunction, Step};
use scoville_source_text::{Located, SourceText};
use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

#[derive(Debug, PartialEq)]
pub enum Membership<'a> {
    /// With the name that its users know.
    Package(&'a str),
    /// A part of the language that any thread may pass through.
    Common,
}

pub trait Naming {
    /// What rewrites this binary's plain native names, if it holds code of this runtime.
    fn symbolizer(&self, _binary: &Binary) -> Option<Box<dyn Symbolizer>> {
        None
    }

    /// Names code of which a JIT gave a symbol, and perhaps a file and a line.
    fn name_jit_code(&self, _symbol: &str, _line: Option<(&Path, u32)>, _context: &Context) -> Option<Resolved> {
        None
    }

    /// What bends the lines of code that a JIT gave only this symbol for.
    fn limit_of_jit_symbol(&self, _symbol: &str) -> Option<Finding> {
        None
    }

    /// Corrects the lines of its script frames that only their source shows to be wrong, before they are named.
    fn mend_scripts(&self, _profile: &mut Cow<Profile>, _context: &Context) {}

    /// The file of a script function that belongs to its installation, and is not named by its path.
    fn locate_script(&self, _function: &ScriptFunction, _context: &Context) -> Option<Arc<Located>> {
        None
    }

    /// The file of a script function whose interpreter has lost its name.
    fn lost_file(&self, _function: &ScriptFunction, _context: &Context) -> Option<PathBuf> {
        None
    }

    /// The line that stands for this one, where a script function's position is not one of its own lines.
    fn written_line(&self, _function: &ScriptFunction, _line: u32, _source: &SourceText) -> Option<u32> {
        None
    }

    /// Whether a source file holds this script function where the interpreter says. `None` if that cannot be told.
    fn fits_source(&self, _function: &ScriptFunction, _source: &SourceText) -> Option<bool> {
        None
    }

    /// How many lines this script function may have past the end of its file, as one compiled from a template has.
    fn lines_past_the_end(&self, _function: &ScriptFunction) -> u32 {
        0
    }

    /// The phase that the program is in while this function is on the stack.
    fn phase(&self, _function: &str, _language: &str) -> Option<&'static str> {
        None
    }

    fn step(&self, _function: &str) -> Option<Step> {
        None
    }

    /// How to name it beside a line that calls it, where its own name says little. `file` defines it.
    fn as_callee(&self, _function: &str, _language: &str, _file: Option<&str>) -> Option<AsCallee> {
        None
    }

    /// Whether a function that begins with these lines takes any arguments at all, as one that passes them on does.
    fn takes_any_arguments(&self, _language: &str, _lines: &mut dyn Iterator<Item = &str>) -> bool {
        false
    }

    /// Whether this is one of its standard library's means of starting a thread, or of waiting.
    fn is_system(&self, _function: &str) -> bool {
        false
    }

    /// Whether every task's stack begins with this function of its runtime.
    fn starts_task(&self, _function: &str, _language: &str) -> bool {
        false
    }

    /// The name of its scheduler of tasks, if the binary of this name holds that.
    fn scheduler_in(&self, _module: &str) -> Option<&'static str> {
        None
    }

    /// What a function of this binary and this file is to that scheduler.
    fn task_role(&self, _function: &str, _module: &str, _file: Option<&str>) -> Option<TaskRole> {
        None
    }

    /// For a function that is not in a shared library, and not in one of the user's files.
    fn membership<'a>(&self, _function: &'a str, _language: &str, _file: Option<&'a str>) -> Option<Membership<'a>> {
        None
    }

    /// The package whose pool a line of source awaits, where no frame of that package shows it.
    fn awaited_package(&self, _line: &str) -> Option<&'static str> {
        None
    }

    /// What the scores of the lines that it translates count calls into.
    fn score_name(&self) -> Option<&'static str> {
        None
    }

    /// Whether a source line opens a loop without beginning with `for`, `while` or the like.
    fn opens_loop(&self, _line: &str) -> bool {
        false
    }

    /// Parts of a path that mark one of its toolchains or installed packages. One that begins with `^` must
    /// begin the path.
    fn installed_paths(&self) -> &'static [&'static str] {
        &[]
    }

    /// Files that every installation of its toolchain has, by their path from the installation's top.
    fn landmarks(&self) -> &'static [&'static str] {
        &[]
    }

    /// For a toolchain that neither of those finds.
    fn is_in_toolchain(&self, _path: &Path) -> bool {
        false
    }

    /// Whether it wrote this binary's code, which is then not the user's wherever it lies.
    fn has_generated(&self, _binary: &Binary) -> bool {
        false
    }

    /// Lines that it writes near the top of each source that it generates.
    fn generated_openings(&self) -> &'static [&'static str] {
        &[]
    }

    /// Parts of a path that mark its standard library, for sources that are not on this machine.
    fn library_sources(&self) -> &'static [&'static str] {
        &[]
    }
}

/// One runtime's view of one binary. A binary may have several, which are applied in order.
pub trait Symbolizer {
    /// Whether [`Symbolizer::demangle`] may be tried on a function that was declared in this file.
    fn demangles_in(&self, _file: Option<&str>) -> bool {
        true
    }

    /// The name as it was written, and its language.
    fn demangle(&self, _symbol: &str) -> Option<(String, &'static str)> {
        None
    }

    /// Rewrites the functions at an address into what their author wrote. `places` begins as one for each of
    /// `frames`, outermost first, or as one where there are no frames.
    fn refine(&self, _binary: &Binary, _address: u64, _frames: &[SourceFrame], _places: &mut Vec<Resolved>) {}

    /// The function that the call at this address means, if that is not the one that it reaches.
    fn twin(&self, _binary: &Binary, _call: u64) -> Option<Twin> {
        None
    }

    /// What kept it from giving lines.
    fn faults(&self) -> Vec<Finding> {
        Vec::new()
    }
}
