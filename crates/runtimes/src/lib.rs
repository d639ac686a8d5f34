//! All that scoville knows of each language and its runtime. Each has one folder, and one line in [`RUNTIMES`].
//!
//! The other crates name no language. They go through the [`Runtime`] trait.
//! Internal to scoville: this API may change in any release.

pub mod c;
pub mod cpp;
pub mod cython;
mod fortran;
mod generators;
mod go;
mod java;
pub mod julia;
mod llvm;
pub mod nim;
mod node;
mod numba;
mod others;
pub mod python;
pub mod ruby;
pub mod rust;
mod torch;
mod unread;
mod vips;

pub mod advice;
mod binary;
mod bounded;
mod callee;
mod counted;
mod interpreter;
mod language;
mod launch;
mod origin;
pub mod own;
mod phase;
mod plumbing;
pub mod pools;
mod recipe;
mod resolved;
mod runtime;
mod scheduler;
mod strings;
mod subjects;
mod system;

pub use binary::{Binary, Context, DebugStore};
pub use callee::AsCallee;
pub use interpreter::{BytecodeJit, Detection, Interpreter, Lines, ScriptCode};
pub use language::{Colour, Language, language, language_in_dwarf, language_of_file, languages, sources};
pub use launch::{Command, LaunchSettings, Settings};
pub use recipe::{Goal, Recipe};
pub use resolved::{CompiledLine, Line, Resolved, Translations, Twin};
pub use runtime::{Building, Check, Membership, Naming, Objects, Recording, Runtime, Symbolizer};
pub use scheduler::{Census, LiveTask, Scheduler, TaskReader, TaskRole};
pub use strings::to_utf8;
pub use subjects::{Subjects, Working};
pub use system::{SystemCalls, is_system_library, rust_mutex_locks};
pub use unread::UNKNOWN_RUNTIME;

/// Where two runtimes would answer one question, the earlier does.
pub static RUNTIMES: &[&dyn Runtime] = &[
    &julia::Julia,
    &python::Python,
    &cython::Cython,
    &numba::Numba,
    &ruby::Ruby,
    &node::Node,
    &nim::Nim,
    &rust::Rust,
    &cpp::Cpp,
    &c::C,
    &go::Go,
    &fortran::Fortran,
    &java::Java,
    &llvm::Llvm,
    &vips::Vips,
    &torch::Torch,
    &generators::Generators,
    &unread::Unread,
    &others::Others,
];
