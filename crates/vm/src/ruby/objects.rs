//! Ruby's strings, arrays, symbols and class names. Every object's type is checked before it is read.

use super::layout::{ClassFields, Layout, array, class_shape, class_table, imemo, string, symbols, value};
use crate::code::LONGEST_TEXT;
use crate::error::if_valid;
use crate::{Memory, Span, WalkError};

/// The most instance variables of a class that are searched for its name.
const MOST_VARIABLES: u64 = 256;

#[derive(Clone, Copy)]
pub struct Objects<'a> {
    pub layout: &'a Layout,
    pub memory: &'a dyn Memory,
    /// `ruby_global_symbols`, or 0 while it is not found.
    pub symbols: u64,
    /// The `rb_vm_t`.
    pub vm: u64,
}

#[derive(Clone, Copy, PartialEq)]
enum ClassField {
    Path,
    AttachedObject,
}

impl Objects<'_> {
    /// An object's flags, if it is of this type.
    fn flags_if(&self, object: u64, wanted_type: u64) -> Result<Option<u64>, WalkError> {
        // Small and unaligned values are special constants, such as `nil` and integers.
        if object <= 0xff || !object.is_multiple_of(8) {
            return Ok(None);
        }
        let flags = if_valid(self.memory.field(object, value::FLAGS))?;
        Ok(flags.filter(|flags| flags & value::T_MASK == wanted_type))
    }

    pub fn imemo_type(&self, object: u64) -> Result<Option<u64>, WalkError> {
        Ok(self.flags_if(object, value::T_IMEMO)?.map(|flags| flags >> imemo::FL_USHIFT & imemo::MASK))
    }

    pub fn string(&self, object: u64) -> Result<Span, WalkError> {
        let flags = self.flags_if(object, value::T_STRING)?.ok_or(WalkError::Mismatch("RString"))?;
        let (address, length) = if flags & string::RSTRING_NOEMBED != 0 {
            (self.memory.field(object, string::HEAP_PTR)?, self.memory.field(object, string::LEN)?)
        } else if self.layout.has_embed_len_in_flags {
            let length = flags >> string::RSTRING_EMBED_LEN_SHIFT & string::RSTRING_EMBED_LEN_MASK;
            (object.wrapping_add(string::OLD_EMBED_ARY), length)
        } else {
            (object.wrapping_add(string::EMBED_ARY), self.memory.field(object, string::LEN)?)
        };
        Ok(Span { address, length: length.min(LONGEST_TEXT) })
    }

    pub fn item(&self, object: u64, index: u64) -> Result<u64, WalkError> {
        let flags = self.flags_if(object, value::T_ARRAY)?.ok_or(WalkError::Mismatch("RArray"))?;
        let items = if flags & array::RARRAY_EMBED_FLAG != 0 {
            object.wrapping_add(array::ARY)
        } else if index < self.memory.field(object, array::HEAP_LEN)? {
            self.memory.field(object, array::HEAP_PTR)?
        } else {
            return Err(WalkError::Mismatch("array item"));
        };
        Ok(self.memory.field(items, index.wrapping_mul(8))?)
    }

    pub fn id_name(&self, id: u64) -> Result<Span, WalkError> {
        // An operator's ID is its serial number. Every other ID is far larger, with its scope in the low bits.
        let serial = if id < 256 { id } else { id >> symbols::ID_SCOPE_SHIFT };
        let page = self.item(self.memory.field(self.symbols, symbols::IDS)?, serial / symbols::ID_ENTRY_UNIT)?;
        self.string(self.item(page, serial % symbols::ID_ENTRY_UNIT * symbols::ID_ENTRY_SIZE)?)
    }

    /// `text` is short.
    pub fn id_spells(&self, id: u64, text: &[u8]) -> Result<bool, WalkError> {
        let Some(name) = if_valid(self.id_name(id))? else { return Ok(false) };
        let mut room = [0; 16];
        let Some(found) = room.get_mut(..text.len()) else { return Ok(false) };
        if name.length != text.len() as u64 || if_valid(self.memory.read(name.address, found))?.is_none() {
            return Ok(false);
        }
        Ok(found == text)
    }

    /// The name of a class or module, and whether `class` is its singleton class.
    pub fn class_name(&self, class: u64) -> Result<(Span, bool), WalkError> {
        let flags = self.flags_if(class, value::T_CLASS)?.unwrap_or(0);
        let is_singleton = flags & self.layout.fl_singleton != 0;
        let named = if is_singleton { self.class_field(class, ClassField::AttachedObject)? } else { class };
        if self.flags_if(named, value::T_CLASS)?.is_none() && self.flags_if(named, value::T_MODULE)?.is_none() {
            return Err(WalkError::Mismatch("RClass"));
        }
        Ok((self.string(self.class_field(named, ClassField::Path)?)?, is_singleton))
    }

    fn class_field(&self, class: u64, field: ClassField) -> Result<u64, WalkError> {
        let variable: &[u8] = if field == ClassField::Path { b"__classpath__" } else { b"__attached__" };
        match self.layout.class_fields {
            ClassFields::Direct { classpath, .. } if field == ClassField::Path => {
                Ok(self.memory.field(class, classpath)?)
            }
            ClassFields::Direct { attached_object, .. } => Ok(self.memory.field(class, attached_object)?),
            ClassFields::Table => self.variable_in_table(class, variable),
            ClassFields::Shapes { shape_list } => self.variable_by_shape(class, variable, shape_list),
        }
    }

    fn variable_in_table(&self, class: u64, name: &[u8]) -> Result<u64, WalkError> {
        let memory = self.memory;
        let table = memory.field(memory.field(class, class_table::PTR)?, class_table::IV_TBL)?;
        let entries = memory.field(table, class_table::ENTRIES)?;
        for index in 0..memory.field(table, class_table::ENTRIES_BOUND)?.min(MOST_VARIABLES) {
            let entry = entries.wrapping_add(index * class_table::ENTRY_SIZE);
            if self.id_spells(memory.field(entry, class_table::ENTRY_KEY)?, name)? {
                return Ok(memory.field(entry, class_table::ENTRY_RECORD)?);
            }
        }
        Err(WalkError::Mismatch("class name"))
    }

    /// Each shape adds one variable to its parent's.
    fn variable_by_shape(&self, class: u64, name: &[u8], shape_list: u64) -> Result<u64, WalkError> {
        let memory = self.memory;
        let shapes = memory.field(self.vm, shape_list)?;
        let mut id = memory.field(class, value::FLAGS)? >> class_shape::SHAPE_FLAG_SHIFT;
        for _ in 0..MOST_VARIABLES {
            let shape = shapes.wrapping_add(id * class_shape::SHAPE_SIZE);
            if self.id_spells(memory.field(shape, class_shape::EDGE_NAME)?, name)? {
                let Some(index) = memory.u32_field(shape, class_shape::NEXT_IV_INDEX)?.checked_sub(1) else { break };
                return Ok(memory.field(memory.field(class, class_shape::IV_PTR)?, u64::from(index) * 8)?);
            }
            id = memory.u32_field(shape, class_shape::PARENT_ID)?.into();
        }
        Err(WalkError::Mismatch("class name"))
    }
}
