//! Where CPython keeps what we read. `tools/layouts/python.c` prints the offsets.
//!
//! Each field is named after the upstream field whose offset it holds. The structures are in:
//!
//! - <https://github.com/python/cpython/blob/3.12/Include/internal/pycore_runtime.h> (`_PyRuntimeState`)
//! - <https://github.com/python/cpython/blob/3.12/Include/internal/pycore_interp.h> (`PyInterpreterState`)
//! - <https://github.com/python/cpython/blob/3.12/Include/cpython/pystate.h> (`PyThreadState`, `_PyCFrame`)
//! - <https://github.com/python/cpython/blob/3.12/Include/internal/pycore_frame.h> (`_PyInterpreterFrame`)
//! - <https://github.com/python/cpython/blob/3.10/Include/cpython/frameobject.h> (`PyFrameObject`)
//! - <https://github.com/python/cpython/blob/3.12/Include/cpython/code.h> (`PyCodeObject`)
//! - <https://github.com/python/cpython/blob/3.12/Include/cpython/unicodeobject.h> (`PyASCIIObject`)

/// How a `PyThreadState` leads to its frames, and what marks one call of `_PyEval_EvalFrameDefault`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Chain {
    /// 3.9: `frame` is a list of `PyFrameObject`s, and each has a call of its own.
    FrameObjects { frame: u64 },
    /// 3.10: the same, and `cframe` is a list with a `CFrame` on the C stack of each call.
    FrameObjectsAndCFrames { frame: u64, cframe: u64, cframe_previous: u64 },
    /// 3.11 and 3.12: each call's `_PyCFrame` names that call's innermost `_PyInterpreterFrame`.
    CFrames { cframe: u64, cframe_current_frame: u64, cframe_previous: u64 },
    /// From 3.13: each call links an entry frame, which lies on its C stack, among the real frames.
    /// From 3.15 the list ends at `base_frame`, which belongs to no call.
    EntryFrames { current_frame: u64, base_frame: Option<u64> },
}

/// Where a frame keeps its position in the bytecode.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Position {
    /// 3.9 counts bytes, and 3.10 instructions of two bytes.
    Index { f_lasti: u64, unit: i64 },
    /// `prev_instr`, and from 3.13 `instr_ptr`, points into the code object.
    Pointer { instr_ptr: u64, co_code_adaptive: u64 },
    /// Free-threaded 3.14: it points into the thread's own copy of the bytecode.
    ThreadLocal { instr_ptr: u64, tlbc_index: u64, co_tlbc: u64 },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Layout {
    /// `_PyRuntimeState.interpreters.head`
    pub interpreters_head: u64,
    /// `PyInterpreterState.next`
    pub interpreter_next: u64,
    /// `PyInterpreterState.threads.head`, which before 3.11 is `tstate_head`.
    pub threads_head: u64,
    /// `PyThreadState.next`
    pub tstate_next: u64,
    /// `PyThreadState.thread_id`
    pub tstate_thread_id: u64,
    pub chain: Chain,
    /// `_PyInterpreterFrame.previous`, or `PyFrameObject.f_back`.
    pub frame_previous: u64,
    /// `f_code`, which from 3.13 is `f_executable`.
    pub frame_code: u64,
    /// `f_globals`
    pub frame_globals: u64,
    /// `_PyInterpreterFrame.owner`, which tells an entry frame from 3.12 on.
    pub frame_owner: Option<u64>,
    pub position: Position,
    /// Before 3.11, `co_name`.
    pub co_qualname: u64,
    pub co_filename: u64,
    pub co_firstlineno: u64,
    /// In 3.9, `co_lnotab`.
    pub co_linetable: u64,
    /// `PyObject.ob_type`, the last field of every object's header.
    pub ob_type: u64,
    /// `sizeof(PyASCIIObject)`
    pub ascii_object_size: u64,
    /// `sizeof(PyCompactUnicodeObject)`
    pub compact_unicode_object_size: u64,
    /// The first bit of `kind` in `PyASCIIObject.state`. The bits `compact` and `ascii` follow it.
    pub state_kind_shift: u32,
}

impl Layout {
    /// `PyVarObject.ob_size` and `PyASCIIObject.length` both follow the header.
    pub fn ob_size(&self) -> u64 {
        self.ob_type + 8
    }

    /// `PyTypeObject.tp_name` follows `ob_size`.
    pub fn tp_name(&self) -> u64 {
        self.ob_size() + 8
    }

    /// `PyBytesObject.ob_sval` follows `ob_size` and the hash.
    pub fn ob_sval(&self) -> u64 {
        self.ob_size() + 16
    }

    /// `PyASCIIObject.state` follows the length and the hash.
    pub fn unicode_state(&self) -> u64 {
        self.ob_size() + 16
    }

    /// `PyCodeObject.co_flags` follows five `int`s, and from 3.11 four words.
    pub fn co_flags(&self) -> u64 {
        self.ob_size() + if matches!(self.position, Position::Index { .. }) { 20 } else { 32 }
    }

    /// `runtime` holds the start of `_PyRuntime`, where 3.13 and later describe themselves.
    pub fn of(minor: u8, runtime: &[u8]) -> Option<Self> {
        match minor {
            9 => Some(V3_9),
            10 => Some(V3_10),
            11 => Some(V3_11),
            12 => Some(V3_12),
            _ => super::debug_offsets::Table::of(minor, runtime)?.layout(),
        }
    }
}

const V3_9: Layout = Layout {
    interpreters_head: 32,
    interpreter_next: 0,
    threads_head: 8,
    tstate_next: 8,
    tstate_thread_id: 176,
    chain: Chain::FrameObjects { frame: 24 },
    frame_previous: 24,
    frame_code: 32,
    frame_globals: 48,
    frame_owner: None,
    position: Position::Index { f_lasti: 104, unit: 1 },
    co_qualname: 112,
    co_filename: 104,
    co_firstlineno: 40,
    co_linetable: 120,
    ob_type: 8,
    ascii_object_size: 48,
    compact_unicode_object_size: 72,
    state_kind_shift: 2,
};

const V3_10: Layout = Layout {
    chain: Chain::FrameObjectsAndCFrames { frame: 24, cframe: 48, cframe_previous: 8 },
    position: Position::Index { f_lasti: 96, unit: 2 },
    ..V3_9
};

const V3_11: Layout = Layout {
    interpreters_head: 40,
    threads_head: 16,
    tstate_thread_id: 152,
    chain: Chain::CFrames { cframe: 56, cframe_current_frame: 8, cframe_previous: 16 },
    frame_previous: 48,
    frame_globals: 8,
    position: Position::Pointer { instr_ptr: 56, co_code_adaptive: 184 },
    co_qualname: 128,
    co_filename: 112,
    co_firstlineno: 72,
    co_linetable: 136,
    ..V3_9
};

const V3_12: Layout = Layout {
    threads_head: 72,
    tstate_thread_id: 136,
    chain: Chain::CFrames { cframe: 56, cframe_current_frame: 0, cframe_previous: 8 },
    frame_previous: 8,
    frame_code: 0,
    frame_globals: 24,
    frame_owner: Some(70),
    position: Position::Pointer { instr_ptr: 56, co_code_adaptive: 192 },
    co_firstlineno: 68,
    ascii_object_size: 40,
    compact_unicode_object_size: 56,
    ..V3_11
};
