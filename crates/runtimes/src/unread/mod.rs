//! Interpreters whose frames scoville does not read. It says so where one takes a real share of the time.

use crate::{Binary, Building, Naming, Recording, Runtime, Symbolizer};
use scoville_profile::Finding;

pub struct Unread;

/// The code of its finding.
pub const UNKNOWN_RUNTIME: &str = "unknown-runtime";

#[derive(Clone, Copy)]
struct Interpreter {
    name: &'static str,
    /// A function that only it defines.
    function: &'static str,
    profiler: &'static str,
}

const INTERPRETERS: [Interpreter; 6] = [
    Interpreter { name: "PyPy", function: "pypy_execute_source", profiler: "vmprof" },
    Interpreter { name: "Perl", function: "perl_run", profiler: "Devel::NYTProf" },
    Interpreter { name: "LuaJIT", function: "luaJIT_setmode", profiler: "`luajit -jp`" },
    Interpreter { name: "Lua", function: "lua_newstate", profiler: "a profiler that is built on `debug.sethook`" },
    Interpreter { name: "PHP", function: "zend_execute", profiler: "Excimer or phpspy" },
    Interpreter { name: "R", function: "Rf_eval", profiler: "`Rprof(line.profiling = TRUE)`" },
];

impl Runtime for Unread {}

impl Recording for Unread {}

impl Naming for Unread {
    fn symbolizer(&self, binary: &Binary) -> Option<Box<dyn Symbolizer>> {
        let found = INTERPRETERS.into_iter().find(|interpreter| binary.has_function(interpreter.function))?;
        Some(Box::new(found))
    }
}

impl Building for Unread {}

impl Symbolizer for Interpreter {
    fn faults(&self) -> Vec<Finding> {
        let Self { name, profiler, .. } = self;
        let message = format!("scoville does not read {name}'s frames, so it shows the interpreter's own functions.");
        vec![Finding::new(UNKNOWN_RUNTIME, message).with_fix(format!("For your lines under {name}, use {profiler}."))]
    }
}
