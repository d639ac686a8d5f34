//! `_Py_DebugOffsets`, the table at the start of `_PyRuntime` in which CPython 3.13 and later give their own layout.
//!
//! <https://github.com/python/cpython/blob/3.15/Include/internal/pycore_debug_offsets.h>

use super::layout::{Chain, Layout, Position};

const COOKIE: &[u8] = b"xdebugpy";
const NEWEST: u8 = 15;

/// The table's groups in order, as far as they are read. Each entry is one word. `name@14` came with 3.14.
const GROUPS: &[(&str, &str)] = &[
    ("", "cookie version free_threaded"),
    ("runtime_state", "size finalizing interpreters_head"),
    (
        "interpreter_state",
        "size id next threads_head threads_main@14 gc imports_modules sysdict builtins ceval_gil gil_runtime_state \
         gil_runtime_state_enabled gil_runtime_state_locked gil_runtime_state_holder code_object_generation@14 \
         tlbc_generation@14",
    ),
    (
        "thread_state",
        "size prev next interp current_frame base_frame@15 last_profiled_frame@15 last_profiled_frame_seq@15 \
         thread_id native_thread_id datastack_chunk status holds_gil@15 gil_requested@15 current_exception@15 \
         exc_state@15",
    ),
    ("err_stackitem", "exc_value@15"),
    ("interpreter_frame", "size previous executable instr_ptr localsplus owner stackpointer@14 tlbc_index@14"),
    (
        "code_object",
        "size filename name qualname linetable firstlineno argcount localsplusnames localspluskinds \
         co_code_adaptive co_tlbc@14",
    ),
    ("pyobject", "size ob_type"),
    ("type_object", "size tp_name tp_repr tp_flags tp_basicsize@15 tp_dictoffset@15"),
    ("heap_type_object", "size@15 ht_cached_keys@15"),
    ("tuple_object", "size ob_item ob_size"),
    ("list_object", "size ob_item ob_size"),
    ("set_object", "size@14 used@14 table@14 mask@14"),
    ("dict_object", "size ma_keys ma_values"),
    ("float_object", "size ob_fval"),
    ("long_object", "size lv_tag ob_digit"),
    ("bytes_object", "size ob_size ob_sval"),
    ("unicode_object", "size state length asciiobject_size compactunicodeobject_size@15"),
];

#[derive(Clone, Copy)]
pub struct Table<'a> {
    minor: u8,
    bytes: &'a [u8],
}

impl<'a> Table<'a> {
    /// The order of the entries is settled only by a version's final release.
    pub fn of(minor: u8, bytes: &'a [u8]) -> Option<Self> {
        const FINAL_RELEASE: u8 = 0xf0;
        let is_final = bytes.get(COOKIE.len()) == Some(&FINAL_RELEASE);
        ((13..=NEWEST).contains(&minor) && bytes.starts_with(COOKIE) && is_final).then_some(Self { minor, bytes })
    }

    /// `None` if this version has no such entry.
    pub fn entry(&self, group: &str, name: &str) -> Option<u64> {
        const LARGEST_OFFSET: u64 = 1 << 20;
        let in_this_version = |entry: &'static str| match entry.split_once('@') {
            Some((name, since)) => since.parse().is_ok_and(|since: u8| since <= self.minor).then_some(name),
            None => Some(entry),
        };
        let mut entries = GROUPS.iter().flat_map(|&(group, names)| {
            names.split_ascii_whitespace().filter_map(in_this_version).map(move |name| (group, name))
        });
        let index = entries.position(|entry| entry == (group, name))?;
        let value = u64::from_le_bytes(*self.bytes.get(8 * index..)?.first_chunk()?);
        (value < LARGEST_OFFSET).then_some(value)
    }

    pub fn is_free_threaded(&self) -> bool {
        self.entry("", "free_threaded") == Some(1)
    }

    pub fn layout(&self) -> Option<Layout> {
        /// `PyCompactUnicodeObject` adds `utf8_length` and `utf8`.
        const COMPACT_UNICODE_FIELDS: u64 = 16;
        /// `f_funcobj` lies between them.
        const PREVIOUS_TO_GLOBALS: u64 = 16;
        let thread = |name| self.entry("thread_state", name);
        let frame = |name| self.entry("interpreter_frame", name);
        let code = |name| self.entry("code_object", name);
        let instr_ptr = frame("instr_ptr")?;
        let (position, state_kind_shift) = match frame("tlbc_index").zip(code("co_tlbc")) {
            // The same builds give `interned` a whole byte, so that it can be read atomically.
            Some((tlbc_index, co_tlbc)) if self.is_free_threaded() => {
                (Position::ThreadLocal { instr_ptr, tlbc_index, co_tlbc }, 8)
            }
            _ => (Position::Pointer { instr_ptr, co_code_adaptive: code("co_code_adaptive")? }, 2),
        };
        let ascii_object_size = self.entry("unicode_object", "asciiobject_size")?;
        let compact_size = self.entry("unicode_object", "compactunicodeobject_size");
        Some(Layout {
            interpreters_head: self.entry("runtime_state", "interpreters_head")?,
            interpreter_next: self.entry("interpreter_state", "next")?,
            threads_head: self.entry("interpreter_state", "threads_head")?,
            tstate_next: thread("next")?,
            tstate_thread_id: thread("thread_id")?,
            chain: Chain::EntryFrames { current_frame: thread("current_frame")?, base_frame: thread("base_frame") },
            frame_previous: frame("previous")?,
            frame_code: frame("executable")?,
            frame_globals: frame("previous")? + PREVIOUS_TO_GLOBALS,
            frame_owner: Some(frame("owner")?),
            position,
            co_qualname: code("qualname")?,
            co_filename: code("filename")?,
            co_firstlineno: code("firstlineno")?,
            co_linetable: code("linetable")?,
            ob_type: self.entry("pyobject", "ob_type")?,
            ascii_object_size,
            compact_unicode_object_size: compact_size.unwrap_or(ascii_object_size + COMPACT_UNICODE_FIELDS),
            state_kind_shift,
        })
    }
}
