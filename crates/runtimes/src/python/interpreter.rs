//! Recognises CPython in a binary, and names its code objects.

use super::{EVAL, NAME, lines, sent, templates};
use crate::{BytecodeJit, Detection, Interpreter, ScriptCode, to_utf8};
use scoville_binary::{Image, UnwindTables, inspect};
use scoville_profile::{ScriptFunction, text};
use scoville_vm::{Code, FrameKind, Inspector, Walker, python};
use std::ops::Range;

const SUPPORTED: &str = "Use a release build of CPython 3.9 to 3.15.";

pub struct CPython {
    minor: u8,
    walker: python::Walker,
    eval: Option<u64>,
}

impl CPython {
    /// From its version alone. `start` holds the first bytes of `_PyRuntime`.
    pub fn new(minor: u8, runtime: u64, start: &[u8]) -> Option<Self> {
        Some(Self { minor, walker: python::Walker::new(minor, runtime, start)?, eval: None })
    }
}

/// A program that embeds Python may export nothing.
fn symbol(image: &Image, name: &str) -> Option<u64> {
    if image.has_section(".PyRuntime") { inspect::symbol(image, name) } else { image.exported(name) }
}

/// `torch.compile` makes a function of the rest of one whose graph it has had to break.
fn before_resuming(name: &str) -> &str {
    let rest = name.rsplit_once("torch_dynamo_resume_in_").and_then(|(_, rest)| rest.rsplit_once("_at_"));
    rest.map_or(name, |(earlier, _)| earlier)
}

pub fn detect(image: &Image) -> Option<Detection> {
    let find = |name| symbol(image, name);
    let eval = find(EVAL)?;
    let version = find("Py_Version").and_then(|address| image.bytes_from(address)?.first_chunk::<4>().copied());
    let minor = match version {
        Some([_, _, minor, 3]) => minor,
        // Before 3.11 only the functions that each version added tell it.
        None if find("Py_NewRef").is_some() => 10,
        None if find("PyFrame_GetCode").is_some() => 9,
        _ => return Some(Detection::UnknownVersion { name: "CPython".to_owned(), fix: SUPPORTED }),
    };
    let known = find("_PyRuntime")
        .and_then(|runtime| CPython::new(minor, runtime, image.bytes_from(runtime).unwrap_or_default()));
    let Some(known) = known else {
        return Some(Detection::UnknownVersion { name: format!("CPython 3.{minor}"), fix: SUPPORTED });
    };
    Some(Detection::Interpreter(Box::new(CPython { eval: Some(eval), ..known })))
}

impl Interpreter for CPython {
    fn name(&self) -> String {
        format!("CPython 3.{}", self.minor)
    }

    fn supported_builds(&self) -> &'static str {
        SUPPORTED
    }

    fn walker(&self, bias: u64) -> Walker {
        Walker::Python(self.walker.moved(bias))
    }

    fn inspector(&self) -> Inspector {
        Inspector::Python(python::Inspector::default())
    }

    fn runs_callbacks(&self, function: &ScriptFunction) -> bool {
        function.name == "Handle._run" && function.file.ends_with(b"asyncio/events.py")
    }

    fn name_code(&self, _: FrameKind, code: &Code<Vec<u8>>, _: u64) -> Option<ScriptCode> {
        let name = before_resuming(&text::from_bytes(&to_utf8(&code.name))).to_owned();
        let file = sent::file_name(to_utf8(&code.file), &to_utf8(&code.class));
        // From 3.13, `__init__` runs under `_Py_InitCleanup`, whose file has that name too.
        if file == b"__init__" {
            return None;
        }
        let (mut first_line, mut lines) =
            (code.first_line, lines::decode(self.minor, &code.line_table, code.first_line));
        if !code.line_index.is_empty() {
            let template = templates::LineMap::parse(&code.line_index);
            (first_line, lines) = (template.line_of(first_line), lines.mapped(|line| template.line_of(line)));
        }
        let (language, is_coroutine) = (NAME.to_owned(), code.is_coroutine);
        let function = ScriptFunction { name, language, file, first_line, is_coroutine, is_being_compiled: false };
        Some(ScriptCode { function, lines })
    }

    fn loop_address(&self) -> Option<u64> {
        self.eval
    }

    fn jit(&self) -> Option<BytecodeJit> {
        (self.minor >= 13).then_some(BytecodeJit {
            name: "CPython's JIT",
            runs_under_loop: true,
            keeps_frame_pointer: false,
            how_to_switch_off: "Set PYTHON_JIT=0",
        })
    }

    fn builtins(&self, image: &Image) -> Vec<u64> {
        super::method_names(image).into_keys().collect()
    }

    fn lock_waiters(&self, image: &Image, tables: &UnwindTables) -> Vec<Range<u64>> {
        let mut waiters =
            inspect::functions_named(image, &["take_gil", "PyEval_RestoreThread", "PyEval_AcquireThread"]);
        // A stripped build does not name `take_gil`, but calls it from here.
        if let Some(caller) = symbol(image, "PyEval_RestoreThread") {
            // A free-threaded build also parks there while the world is stopped, as it does for every other lock.
            let parking = [symbol(image, "_PyParkingLot_Park"), symbol(image, "_PySemaphore_Wait")];
            let mut callees = inspect::local_callees(image, tables, caller);
            callees.retain(|&callee| !parking.contains(&Some(callee)));
            waiters.extend(callees.into_iter().filter_map(|address| tables.function_at(address)));
        }
        waiters
    }
}
