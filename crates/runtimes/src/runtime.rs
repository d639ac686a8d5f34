//! The questions that the rest of scoville asks each runtime. A runtime answers only those that concern it.

use crate::{
    AsCallee, Binary, Command, Context, Detection, Goal, Language, LaunchSettings, Recipe, Resolved, Scheduler,
    Subjects,
};
use scoville_binary::{FrameTable, Image, SourceFrame};
use scoville_profile::{Finding, ScriptFunction, Step};
use scoville_source::{Located, SourceText};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

/// A language with its toolchain, its interpreter or its JIT.
pub trait Runtime: Sync {
    fn languages(&self) -> &'static [Language] {
        &[]
    }

    // While recording.

    /// What it needs in the environment of a command, or with none what it needs of a process that is running.
    fn launch_settings(&self, _command: Option<&Command>) -> Option<Box<dyn LaunchSettings>> {
        None
    }

    /// Whether a binary that a process has mapped holds its interpreter or its JIT. Every binary is asked about.
    fn detect(&self, _image: &Image) -> Option<Detection> {
        None
    }

    /// Whether the binary holds a JIT that describes its code to gdb, through a symbol that is not exported.
    fn hides_gdb_descriptor(&self, _image: &Image) -> bool {
        false
    }

    /// How to unwind this binary, if that is its own and does without the usual tables.
    fn frame_table(&self, _image: &Arc<Image>) -> Option<Box<dyn FrameTable>> {
        None
    }

    /// What runs its tasks, if this binary holds that. Only a binary that it has detected is asked about.
    fn scheduler(&self, _image: &Arc<Image>) -> Option<Rc<dyn Scheduler>> {
        None
    }

    /// What its compiler or its interpreter works on, if this binary holds those.
    fn subjects(&self, _image: &Arc<Image>) -> Option<Rc<dyn Subjects>> {
        None
    }

    /// What to say of the objects that it hands out from pools of its own, when the heap is counted.
    fn objects(&self) -> Option<Objects> {
        None
    }

    // While symbolizing.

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

    /// The file of a script function that belongs to its installation, and is not named by its path.
    fn locate_script(&self, _function: &ScriptFunction, _context: &Context) -> Option<Arc<Located>> {
        None
    }

    /// Whether a source file holds this script function where the interpreter says. `None` if that cannot be told.
    fn fits_source(&self, _function: &ScriptFunction, _source: &SourceText) -> Option<bool> {
        None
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

    /// Whether this is one of its standard library's means of starting a thread, or of waiting.
    fn is_system(&self, _function: &str) -> bool {
        false
    }

    /// Whether every task's stack begins with this function of its runtime.
    fn starts_task(&self, _function: &str, _language: &str) -> bool {
        false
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

    /// Parts of a path that mark its standard library, for sources that are not on this machine.
    fn library_sources(&self) -> &'static [&'static str] {
        &[]
    }

    // While judging a build.

    /// Whether the binary is its interpreter. That needs no lines of its own, since its time goes to script lines.
    fn is_interpreter(&self, _binary: &Binary) -> bool {
        false
    }

    /// How to rebuild a binary that its tools made.
    fn recipe(&self, _binary: &Binary) -> Option<Recipe> {
        None
    }

    /// How to rebuild what was built in this folder, if it holds the files of one of its build systems.
    fn recipe_in(&self, _folder: &Path) -> Option<Recipe> {
        None
    }

    /// The run-time checks that the build left in.
    fn checks(&self, _binary: &Binary) -> Vec<Check> {
        Vec::new()
    }

    /// Evidence of an unoptimised build, from a compiler that does not record its options.
    fn unoptimized(&self, _binary: &Binary) -> Option<String> {
        None
    }

    /// For a binary whose lines lead through generated code: what is wrong with that code. `None` for any other.
    fn generated_source_faults(&self, _binary: &Binary) -> Option<Vec<Finding>> {
        None
    }

    /// For a program that is only a stub: the folder of its libraries, from its own, and how their names begin.
    fn libraries(&self, _program: &str) -> Option<(&'static str, Vec<String>)> {
        None
    }

    /// Where the installed package of this name is.
    fn find_package(&self, _name: &Path) -> Option<PathBuf> {
        None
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

    /// What kept it from giving lines.
    fn faults(&self) -> Vec<Finding> {
        Vec::new()
    }
}

/// Each limit is a message and its fix.
pub struct Objects {
    /// As the agent names it.
    pub language: &'static str,
    /// The limit where the agent counts them one by one, and where it does not.
    pub counted: Option<(&'static str, &'static str)>,
    pub uncounted: (&'static str, &'static str),
}

/// A run-time check in a build.
pub struct Check {
    pub what: &'static str,
    pub evidence: String,
    /// The rebuild that removes it.
    pub goal: Goal,
}

impl Check {
    pub(crate) fn by_symbol(symbol: &str, what: &'static str, goal: Goal) -> Self {
        Self { what, evidence: format!("it names `{symbol}`"), goal }
    }
}

impl std::fmt::Display for Check {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{} ({})", self.what, self.evidence)
    }
}
