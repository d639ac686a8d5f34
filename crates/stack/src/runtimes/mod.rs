//! Interpreters. Each has a layout per binary, a reader per process and a walk per sample.

mod python;
mod ruby;

use scoville_binary::{Image, UnwindTables};
use scoville_machine::Interpreter;
use scoville_profile::Finding;
use std::ops::Range;

/// What one binary says about the interpreter in it. Addresses are the binary's own.
pub trait Runtime {
    /// Such as `CPython 3.12`.
    fn name(&self) -> String;

    /// A reader for a process that has loaded the binary with this bias.
    fn interpreter(&self, bias: u64) -> Box<dyn Interpreter>;

    /// An address in the function that runs scripts, if the binary names it.
    fn loop_address(&self) -> Option<u64>;

    /// Whether code from its JIT keeps the innermost frame's position up to date.
    fn jit_keeps_lines(&self) -> bool;

    /// The functions under which a thread runs without the interpreter's lock.
    fn unlocked(&self) -> &[Range<u64>] {
        &[]
    }

    /// What a script function waits for, where its system call would mislead.
    fn wait_kind(&self, _function: &str) -> Option<scoville_profile::WaitReason> {
        None
    }

    /// The functions under which a blocked thread is waiting for that lock.
    fn lock_waiters(&self) -> &[Range<u64>] {
        &[]
    }
}

/// `Err` names a runtime that was recognised and whose version is unknown.
type Detection = Option<Result<Box<dyn Runtime>, String>>;

/// The unwind tables are made only on request, since most binaries hold no runtime.
type Detector = fn(&Image, &dyn Fn() -> UnwindTables) -> Detection;

const DETECTORS: [Detector; 2] = [python::detect, ruby::detect];

pub fn detect(image: &Image) -> Option<Result<Box<dyn Runtime>, String>> {
    DETECTORS.iter().find_map(|detect| detect(image, &|| UnwindTables::of(image)))
}

pub fn unknown_runtime(name: &str, module: String) -> Finding {
    let message = format!("scoville does not know the layout of this {name}, so only its native frames are shown.");
    Finding::new("unknown-runtime", message)
        .in_module(module)
        .with_fix("Use a release build of CPython 3.9 to 3.14, or of Ruby 2.7 or 3.1 to 4.0.")
}

/// The longest name or path that is read from a process.
const LONGEST_TEXT: u64 = 4096;
/// More frames or threads than this means that a list has a cycle.
const MOST_LINKS: usize = 50_000;
/// A cache of functions is emptied at this size, so that generated code cannot grow it for ever.
const MOST_CACHED: usize = 50_000;

/// A field of a structure in the process. Addresses from there may be anything, so the sum may wrap.
fn word(memory: &dyn scoville_machine::Memory, base: u64, offset: u64) -> Option<u64> {
    memory.u64_at(base.wrapping_add(offset))
}
