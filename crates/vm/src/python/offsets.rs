//! Where each version keeps what an [`super::Inspector`] reads, beyond the walker's [`super::Layout`].
//!
//! An object's fields are counted from the end of its header, so the same numbers serve a free-threaded build.
//! No offset here lies behind a `pthread_mutex_t`, whose size depends on the processor and the C library.

use super::debug_offsets::{FREE_THREADED, entry_of};

/// `PyThreadState.interp`
pub const TSTATE_INTERP: u64 = 16;
/// `PyFunctionObject.func_code`, from 3.10.
pub const FUNC_CODE: u64 = 32;

#[derive(Clone, Copy, Debug)]
pub struct Offsets {
    pub minor: u8,
    pub is_free_threaded: bool,
    pub gil: Gil,
    /// `PyInterpreterState.imports.modules`, which is `sys.modules`.
    pub modules: u64,
    /// `_PyThreadStateImpl.asyncio_running_loop`. In 3.14 the running task and the list of tasks follow it.
    pub running_loop: Option<u64>,
    /// `PyInterpreterState.asyncio_tasks_head`, from 3.14. No table gives it, so what lies there must be checked.
    pub orphaned_tasks: Option<u64>,
}

#[derive(Clone, Copy, Debug)]
pub enum Gil {
    /// `_PyRuntimeState.ceval.gil` is the one lock of the process.
    InRuntime(u64),
    /// From 3.12, `PyInterpreterState.ceval.gil` points to it.
    PerInterpreter(u64),
}

impl Offsets {
    pub fn of(minor: u8, table: &[u8]) -> Option<Self> {
        let fixed = |gil, modules| Self {
            minor,
            is_free_threaded: false,
            gil,
            modules,
            running_loop: None,
            orphaned_tasks: None,
        };
        // The arguments are positions in `_Py_DebugOffsets`.
        let described = |ceval_gil, imports_modules| {
            let offsets = fixed(Gil::PerInterpreter(entry_of(table, ceval_gil)?), entry_of(table, imports_modules)?);
            Some(Self { is_free_threaded: entry_of(table, FREE_THREADED)? == 1, ..offsets })
        };
        match minor {
            9 | 10 => Some(fixed(Gil::InRuntime(352), 856)),
            11 => Some(fixed(Gil::InRuntime(360), 888)),
            12 => Some(fixed(Gil::PerInterpreter(384), 944)),
            13 => {
                const THREAD_STATE_SIZE: usize = 152;
                Some(Self { running_loop: Some(entry_of(table, THREAD_STATE_SIZE)?), ..described(112, 88)? })
            }
            14 => {
                const CODE_OBJECT_GENERATION: usize = 160;
                const TLBC_GENERATION: usize = 168;
                const THREAD_STATE_SIZE: usize = 176;
                let offsets = described(120, 96)?;
                // It is counted from the nearest field that the table has.
                let orphaned_tasks = match offsets.is_free_threaded {
                    true => (entry_of(table, TLBC_GENERATION)? + 4).next_multiple_of(8),
                    false => entry_of(table, CODE_OBJECT_GENERATION)? + 2888,
                };
                // A reference count and three bounds of the C stack come first.
                let running_loop = entry_of(table, THREAD_STATE_SIZE)? + 32;
                Some(Self { running_loop: Some(running_loop), orphaned_tasks: Some(orphaned_tasks), ..offsets })
            }
            _ => None,
        }
    }

    /// `sizeof(PyObject)`
    pub fn header(&self) -> u64 {
        if self.is_free_threaded { 32 } else { 16 }
    }
}
