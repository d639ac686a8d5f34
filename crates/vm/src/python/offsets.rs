//! Where each version keeps what an [`super::Inspector`] reads, beyond the walker's [`super::Layout`].
//!
//! An object's fields are counted from the end of its header, so the same numbers serve a free-threaded build.
//! No offset here lies behind a `pthread_mutex_t`, whose size depends on the processor and the C library.

use super::debug_offsets::Table;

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
    /// `PyHeapTypeObject.ht_cached_keys`, from 3.11.
    pub ht_cached_keys: u64,
    /// `_PyThreadStateImpl.asyncio_running_loop`. From 3.14 the running task follows it.
    pub running_loop: Option<u64>,
    /// `_PyThreadStateImpl.asyncio_tasks_head`, from 3.14.
    pub thread_tasks: Option<u64>,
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
    pub fn of(minor: u8, runtime: &[u8]) -> Option<Self> {
        match minor {
            9 | 10 => Some(Self::fixed(minor, Gil::InRuntime(352), 856)),
            11 => Some(Self { ht_cached_keys: 856, ..Self::fixed(minor, Gil::InRuntime(360), 888) }),
            12 => Some(Self::fixed(minor, Gil::PerInterpreter(384), 944)),
            _ => Self::described(minor, Table::of(minor, runtime)?),
        }
    }

    fn fixed(minor: u8, gil: Gil, modules: u64) -> Self {
        Self {
            minor,
            is_free_threaded: false,
            gil,
            modules,
            ht_cached_keys: 864,
            running_loop: None,
            thread_tasks: None,
            orphaned_tasks: None,
        }
    }

    /// What the table lacks is counted from the nearest field that it has.
    fn described(minor: u8, table: Table) -> Option<Self> {
        let interpreter = |name| table.entry("interpreter_state", name);
        let gil = Gil::PerInterpreter(interpreter("ceval_gil")?);
        let mut offsets = Self::fixed(minor, gil, interpreter("imports_modules")?);
        offsets.is_free_threaded = table.is_free_threaded();
        if let Some(offset) = table.entry("heap_type_object", "ht_cached_keys") {
            offsets.ht_cached_keys = offset.checked_sub(offsets.header())?;
        }
        let tstate_end = table.entry("thread_state", "size")?;
        let (to_loop, loop_to_tasks, generation_to_tasks) = match minor {
            13 => return Some(Self { running_loop: Some(tstate_end), ..offsets }),
            14 => (32, 16, 2888),
            _ => (table.entry("interpreter_frame", "size")? + 48, 24, 2912),
        };
        let orphaned_tasks = match offsets.is_free_threaded {
            true => (interpreter("tlbc_generation")? + 4).next_multiple_of(8),
            false => interpreter("code_object_generation")? + generation_to_tasks,
        };
        Some(Self {
            running_loop: Some(tstate_end + to_loop),
            thread_tasks: Some(tstate_end + to_loop + loop_to_tasks),
            orphaned_tasks: Some(orphaned_tasks),
            ..offsets
        })
    }

    /// `sizeof(PyObject)`
    pub fn header(&self) -> u64 {
        if self.is_free_threaded { 32 } else { 16 }
    }
}
