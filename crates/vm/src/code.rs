//! The parts of a code object that name its frames.

/// The longest name or path that is read from a process, in characters.
pub(crate) const LONGEST_TEXT: u64 = 4096;
pub(crate) const LONGEST_LINE_TABLE: u64 = 16 << 20;

/// A stretch of the process's memory. It is laid out as a `struct iovec`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Span {
    pub address: u64,
    pub length: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Text<T> {
    pub bytes: T,
    /// The size of a code point: 1, 2 or 4. It is 0 for text that is already encoded.
    pub width: u8,
}

impl Text<Span> {
    pub(crate) fn encoded(bytes: Span) -> Self {
        Self { bytes, width: 0 }
    }
}

/// `T` is a [`Span`] of the process at first, and then a copy of its bytes. A part that is absent is empty.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Code<T> {
    pub name: Text<T>,
    /// For a block, the name of the method that it was written in.
    pub method: Text<T>,
    /// The name of the class that owns the method. For a function that was sent to a worker, the file of its module.
    pub class: Text<T>,
    /// Whether the method belongs to that class itself rather than to its instances.
    pub is_singleton: bool,
    pub is_coroutine: bool,
    pub file: Text<T>,
    pub first_line: u32,
    pub line_table: T,
    /// An index into the line table, from an interpreter that keeps one. For a template, the map to its own lines.
    pub line_index: T,
    /// An address in the native code that runs it: a builtin's function, or the interpreter's loop. 0 if unknown.
    pub native_address: u64,
}

impl<T> Code<T> {
    pub fn try_map<U, E>(self, mut convert: impl FnMut(T) -> Result<U, E>) -> Result<Code<U>, E> {
        Ok(Code {
            name: Text { bytes: convert(self.name.bytes)?, width: self.name.width },
            method: Text { bytes: convert(self.method.bytes)?, width: self.method.width },
            class: Text { bytes: convert(self.class.bytes)?, width: self.class.width },
            is_singleton: self.is_singleton,
            is_coroutine: self.is_coroutine,
            file: Text { bytes: convert(self.file.bytes)?, width: self.file.width },
            first_line: self.first_line,
            line_table: convert(self.line_table)?,
            line_index: convert(self.line_index)?,
            native_address: self.native_address,
        })
    }
}
