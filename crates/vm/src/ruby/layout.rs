//! Where CRuby keeps what we read. ARCHITECTURE.md says how to derive a new row.
//!
//! Each offset is named after its upstream field. The structures are in:
//!
//! - <https://github.com/ruby/ruby/blob/ruby_3_4/vm_core.h> (the VM, threads, frames and instruction sequences)
//! - <https://github.com/ruby/ruby/blob/ruby_3_4/method.h> (method entries and definitions)
//! - <https://github.com/ruby/ruby/blob/ruby_3_4/internal/imemo.h> (`imemo_type`, `vm_svar`)
//! - <https://github.com/ruby/ruby/blob/ruby_3_4/internal/class.h> (`rb_classext_t`)
//! - <https://github.com/ruby/ruby/blob/ruby_3_4/symbol.h> (`rb_symbols_t`)
//! - <https://github.com/ruby/ruby/blob/ruby_3_2/shape.h> (`rb_shape_t`)
//! - <https://github.com/ruby/ruby/tree/ruby_3_4/include/ruby/internal/core> (`RString`, `RArray`)

/// Where a class keeps its name, and a singleton class its object.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ClassFields {
    /// As hidden instance variables, in the hash table `iv_tbl`.
    Table,
    /// As hidden instance variables, whose places the class's shape tells. The offset is `rb_vm_t.shape_list`.
    Shapes { shape_list: u64 },
    /// In the `rb_classext_t` that follows the class. The offsets count from the class.
    Direct { classpath: u64, attached_object: u64 },
}

/// What differs between versions. The modules below hold what does not.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Layout {
    /// Whether `ruby_current_ec` is thread-local. 2.7 keeps its `rb_thread_t` under a pthread key instead.
    pub has_thread_local_ec: bool,
    /// `sizeof(rb_control_frame_t)`
    pub control_frame_size: u64,
    /// `rb_execution_context_t.thread_ptr`
    pub ec_thread_ptr: u64,
    /// `rb_thread_t.ec`
    pub thread_ec: u64,
    /// `rb_iseq_constant_body.insns_info`
    pub body_insns_info: u64,
    /// `sizeof(struct iseq_insn_info_entry)`, which begins with `line_no`.
    pub insn_info_entry_size: u64,
    /// Whether `location.first_lineno` is a Fixnum rather than an `int`.
    pub has_fixnum_first_lineno: bool,
    /// Whether an embedded string keeps its length among its flags, under `RSTRING_EMBED_LEN_MASK`.
    pub has_embed_len_in_flags: bool,
    /// `FL_SINGLETON`
    pub fl_singleton: u64,
    pub class_fields: ClassFields,
}

const V2_7: Layout = Layout {
    has_thread_local_ec: false,
    control_frame_size: 56,
    ec_thread_ptr: 56,
    thread_ec: 32,
    body_insns_info: 120,
    insn_info_entry_size: 8,
    has_fixnum_first_lineno: true,
    has_embed_len_in_flags: true,
    fl_singleton: 1 << 12,
    class_fields: ClassFields::Table,
};

const V3_1: Layout = Layout {
    has_thread_local_ec: true,
    control_frame_size: 64,
    ec_thread_ptr: 48,
    thread_ec: 40,
    insn_info_entry_size: 12,
    ..V2_7
};

const V3_2: Layout = Layout {
    thread_ec: 48,
    body_insns_info: 112,
    has_fixnum_first_lineno: false,
    has_embed_len_in_flags: false,
    class_fields: ClassFields::Shapes { shape_list: 376 },
    ..V3_1
};

const V3_3: Layout = Layout {
    control_frame_size: 56,
    class_fields: ClassFields::Direct { classpath: 152, attached_object: 128 },
    ..V3_2
};
const V3_4: Layout = Layout { fl_singleton: 1 << 13, ..V3_3 };
const V4_0: Layout = Layout { class_fields: ClassFields::Direct { classpath: 152, attached_object: 136 }, ..V3_4 };

impl Layout {
    /// `version` is the text of `ruby_version`.
    pub fn of(version: &str) -> Option<Self> {
        let known = [("2.7.", V2_7), ("3.1.", V3_1), ("3.2.", V3_2), ("3.3.", V3_3), ("3.4.", V3_4), ("4.0.", V4_0)];
        known.into_iter().find(|(prefix, _)| version.starts_with(prefix)).map(|(_, layout)| layout)
    }
}

/// `rb_execution_context_t`
pub mod ec {
    pub const VM_STACK: u64 = 0;
    /// In words.
    pub const VM_STACK_SIZE: u64 = 8;
    pub const CFP: u64 = 16;
}

/// `rb_thread_t`, from 3.1 on.
pub mod thread {
    pub const VM: u64 = 32;
}

/// `rb_control_frame_t`
pub mod cfp {
    pub const PC: u64 = 0;
    pub const ISEQ: u64 = 16;
    pub const EP: u64 = 32;
}

/// The three words that end at a frame's `ep`, counted from the first, and the flags in the last.
pub mod env {
    pub const ME_CREF: u64 = 0;
    pub const SPECVAL: u64 = 8;
    pub const FLAGS: u64 = 16;

    pub const VM_FRAME_MAGIC_MASK: u64 = 0x7fff_0001;
    pub const VM_FRAME_MAGIC_CFUNC: u64 = 0x5555_0001;
    pub const VM_FRAME_MAGIC_DUMMY: u64 = 0x7999_0001;
    /// The frame is the first of one call of `vm_exec`.
    pub const VM_FRAME_FLAG_FINISH: u64 = 0x20;
    pub const VM_FRAME_FLAG_CFRAME: u64 = 0x80;
    pub const VM_ENV_FLAG_LOCAL: u64 = 0x2;
}

/// `rb_iseq_t` and its `rb_iseq_constant_body`
pub mod iseq {
    pub const BODY: u64 = 16;
    /// `type` and `iseq_size` share this word.
    pub const TYPE_AND_SIZE: u64 = 0;
    pub const ISEQ_ENCODED: u64 = 8;
    pub const LOCATION_PATHOBJ: u64 = 64;
    pub const LOCATION_BASE_LABEL: u64 = 72;
    pub const LOCATION_LABEL: u64 = 80;
    pub const LOCATION_FIRST_LINENO: u64 = 88;
    /// This word holds where the code begins in its file.
    pub const LOCATION_CODE_LOCATION: u64 = 96;
}

/// `struct iseq_insn_info`
pub mod insns_info {
    pub const BODY: u64 = 0;
    pub const SIZE: u64 = 16;
    pub const SUCC_INDEX_TABLE: u64 = 24;
}

/// `rb_callable_method_entry_t` and its `rb_method_definition_t`
pub mod method {
    pub const DEF: u64 = 16;
    pub const OWNER: u64 = 32;
    pub const DEF_BODY_CFUNC_FUNC: u64 = 8;
    pub const DEF_ORIGINAL_ID: u64 = 32;
}

/// `enum imemo_type`, which an internal object keeps in its flags.
pub mod imemo {
    pub const FL_USHIFT: u64 = 12;
    pub const MASK: u64 = 0xf;
    pub const SVAR: u64 = 2;
    pub const MENT: u64 = 6;
    pub const ISEQ: u64 = 7;
    /// `vm_svar.cref_or_me`
    pub const SVAR_CREF_OR_ME: u64 = 8;
}

/// `enum ruby_value_type`, which every object keeps in `RBasic.flags`.
pub mod value {
    pub const FLAGS: u64 = 0;
    pub const T_MASK: u64 = 0x1f;
    pub const T_CLASS: u64 = 0x02;
    pub const T_MODULE: u64 = 0x03;
    pub const T_STRING: u64 = 0x05;
    pub const T_ARRAY: u64 = 0x07;
    pub const T_IMEMO: u64 = 0x1a;
}

/// `struct RString`
pub mod string {
    pub const RSTRING_NOEMBED: u64 = 1 << 13;
    pub const LEN: u64 = 16;
    pub const HEAP_PTR: u64 = 24;
    pub const EMBED_ARY: u64 = 24;
    /// These three are for a string that keeps its length among its flags.
    pub const OLD_EMBED_ARY: u64 = 16;
    pub const RSTRING_EMBED_LEN_SHIFT: u64 = 14;
    pub const RSTRING_EMBED_LEN_MASK: u64 = 0x1f;
}

/// `struct RArray`
pub mod array {
    pub const RARRAY_EMBED_FLAG: u64 = 1 << 13;
    pub const ARY: u64 = 16;
    pub const HEAP_LEN: u64 = 16;
    pub const HEAP_PTR: u64 = 32;
}

/// `rb_symbols_t`
pub mod symbols {
    pub const LAST_ID: u64 = 0;
    pub const STR_SYM: u64 = 8;
    pub const IDS: u64 = 16;
    pub const ID_ENTRY_UNIT: u64 = 512;
    /// Each entry is a string and a symbol.
    pub const ID_ENTRY_SIZE: u64 = 2;
    pub const ID_SCOPE_SHIFT: u64 = 4;
}

/// `struct RClass` and its `rb_classext_t` until 3.1, with `st_table` and its entries.
pub mod class_table {
    pub const PTR: u64 = 24;
    pub const IV_TBL: u64 = 8;
    pub const ENTRIES_BOUND: u64 = 40;
    pub const ENTRIES: u64 = 48;
    pub const ENTRY_SIZE: u64 = 24;
    pub const ENTRY_KEY: u64 = 8;
    pub const ENTRY_RECORD: u64 = 16;
}

/// `struct RClass` and `rb_shape_t` in 3.2.
pub mod class_shape {
    pub const IV_PTR: u64 = 32;
    pub const SHAPE_FLAG_SHIFT: u64 = 32;
    pub const SHAPE_SIZE: u64 = 32;
    pub const EDGE_NAME: u64 = 8;
    pub const NEXT_IV_INDEX: u64 = 16;
    pub const PARENT_ID: u64 = 28;
}

/// `struct succ_index_table`, in <https://github.com/ruby/ruby/blob/ruby_3_4/iseq.c>
pub mod succ_index {
    /// The first positions have their ranks spelled out, nine to a word.
    pub const IMMEDIATE_TABLE_SIZE: u64 = 54;
    /// Each `succ_dict_block` after them covers this many positions.
    pub const BLOCK_POSITIONS: u64 = 512;
    pub const BLOCK_SIZE: u64 = 80;
    pub const BLOCK_BITS: u64 = 16;
}
