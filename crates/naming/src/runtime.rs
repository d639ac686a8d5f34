//! Which runtime a binary belongs to. Each rewrites plain native names into what its users wrote.

use crate::native::Binary;
use crate::resolved::Resolved;
use crate::{cpython, cython, julia};
use scoville_binary::{Image, SourceFrame, Symbols, UnwindTables};
use scoville_profile::{Finding, Role};
use scoville_source::own;

pub enum Runtime {
    None,
    Python(cpython::Interpreter),
    Ruby,
    Cython(cython::Module),
    Julia,
}

impl Runtime {
    pub fn of(image: &Image, symbols: &Symbols, tables: &UnwindTables) -> Self {
        let is_julia = |name: &[u8]| {
            name.starts_with(b"jfptr_")
                || name.starts_with(b"japi1_")
                || (name.starts_with(b"julia_") && name.last().is_some_and(u8::is_ascii_digit))
        };
        let has = |is_wanted: &dyn Fn(&[u8]) -> bool| symbols.iter().any(|symbol| is_wanted(&symbol.name));
        if has(&|name| name == b"_PyEval_EvalFrameDefault") {
            Self::Python(cpython::Interpreter::of(image, symbols, tables))
        } else if has(&|name| name == b"ruby_init") {
            Self::Ruby
        } else if has(&is_julia) {
            Self::Julia
        } else {
            cython::Module::of(image, symbols).map_or(Self::None, Self::Cython)
        }
    }

    /// An interpreter's time goes to script lines, so it needs no lines of its own.
    pub fn is_interpreter(&self) -> bool {
        matches!(self, Self::Python(_) | Self::Ruby)
    }

    pub fn refine(&self, binary: &Binary, address: u64, frames: &[SourceFrame], places: &mut [Resolved]) {
        match self {
            Self::None => {}
            Self::Python(python) => python.refine(binary, address, places),
            Self::Ruby => hide_interpreter(places),
            Self::Cython(module) => module.refine(binary, address, frames, places),
            Self::Julia => julia::refine(binary, address, frames, places),
        }
    }

    pub fn faults(&self) -> Vec<Finding> {
        if let Self::Cython(module) = self { module.faults() } else { Vec::new() }
    }
}

/// A program may link an interpreter into itself; the lines that its author wrote stay in view.
pub fn hide_interpreter(places: &mut [Resolved]) {
    const INTERPRETER_MARKS: [&str; 3] = ["Python/ceval.c", "Include/Python.h", "vm_core.h"];
    let is_users = |path: &std::path::PathBuf| {
        !own::is_installed(path)
            && !path.ancestors().any(|folder| INTERPRETER_MARKS.iter().any(|mark| folder.join(mark).exists()))
    };
    for place in places
        .iter_mut()
        .filter(|place| !place.line.as_ref().and_then(|line| line.file.readable.as_ref()).is_some_and(is_users))
    {
        place.role = Role::Plumbing;
    }
}
