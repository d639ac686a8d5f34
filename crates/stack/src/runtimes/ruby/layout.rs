//! Where CRuby's versions differ in what we read. docs/ruby.md says how to derive a new row.

/// Where a class keeps its name, and a singleton class its object.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ClassFields {
    /// As hidden instance variables, in a hash table.
    Table,
    /// As hidden instance variables, found through the VM's list of shapes at this offset.
    Shapes(u64),
    Direct {
        path: u64,
        attached: u64,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Layout {
    /// 2.7 has no thread-local context; it keeps its thread under a pthread key.
    pub has_local_context: bool,
    pub frame_size: u64,
    pub context_thread: u64,
    pub thread_context: u64,
    /// In an instruction sequence's body: its line entries. Their count and their index follow.
    pub body_lines: u64,
    pub line_entry_size: u64,
    /// Whether a function's first line is a tagged integer.
    pub has_tagged_first_line: bool,
    /// Whether a short string keeps its length among its flags.
    pub has_length_in_flags: bool,
    pub singleton_flag: u64,
    pub class_fields: ClassFields,
}

const V2_7: Layout = Layout {
    has_local_context: false,
    frame_size: 56,
    context_thread: 56,
    thread_context: 32,
    body_lines: 120,
    line_entry_size: 8,
    has_tagged_first_line: true,
    has_length_in_flags: true,
    singleton_flag: 1 << 12,
    class_fields: ClassFields::Table,
};

const V3_1: Layout = Layout {
    has_local_context: true,
    frame_size: 64,
    context_thread: 48,
    thread_context: 40,
    line_entry_size: 12,
    ..V2_7
};

const V3_2: Layout = Layout {
    thread_context: 48,
    body_lines: 112,
    has_tagged_first_line: false,
    has_length_in_flags: false,
    class_fields: ClassFields::Shapes(376),
    ..V3_1
};

const V3_3: Layout = Layout { frame_size: 56, class_fields: ClassFields::Direct { path: 152, attached: 128 }, ..V3_2 };
const V3_4: Layout = Layout { singleton_flag: 1 << 13, ..V3_3 };
const V4_0: Layout = Layout { class_fields: ClassFields::Direct { path: 152, attached: 136 }, ..V3_4 };

pub fn of(version: &str) -> Option<Layout> {
    let known = [("2.7.", V2_7), ("3.1.", V3_1), ("3.2.", V3_2), ("3.3.", V3_3), ("3.4.", V3_4), ("4.0.", V4_0)];
    known.into_iter().find_map(|(prefix, layout)| version.starts_with(prefix).then_some(layout))
}
