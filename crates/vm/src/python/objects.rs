//! Python's objects: their types, and the strings, integers, sequences and sets among them.

use super::memo::Memo;
use super::offsets::Offsets;
use super::{Layout, code};
use crate::error::if_valid;
use crate::memory::{Head, field_in};
use crate::{Memory, Span, Text, WalkError};

/// The smallest page that a system may have.
const PAGE: u64 = 4096;

/// The types that are told apart. An instance of a subclass is of its base's kind.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Builtin,
    Cell,
    Dict,
    Function,
    Future,
    /// A generator, a coroutine or an async generator. They share a layout.
    Generator,
    Integer,
    List,
    Lock,
    Method,
    Module,
    Partial,
    RecursiveLock,
    Set,
    String,
    Task,
    Tuple,
    WeakReference,
    /// An awaitable that only drives the one in its first field.
    Wrapper,
    Other,
}

#[derive(Clone, Copy)]
pub struct Type {
    pub kind: Kind,
    pub address: u64,
    pub flags: u64,
    pub basic_size: u64,
    pub dict_offset: i64,
}

/// A copy of the start of an object.
pub struct Object<const ROOM: usize = 192> {
    pub address: u64,
    pub class: Type,
    header: u64,
    head: Head<ROOM>,
}

impl<const ROOM: usize> Object<ROOM> {
    /// The word that lies `offset` bytes past the header.
    pub fn field(&self, offset: u64) -> u64 {
        self.head.field(self.header + offset)
    }

    /// Whether it has references. A freed object keeps its type, and has 0 or the allocator's link for a count.
    pub fn is_alive(&self) -> bool {
        match self.header {
            16 => (1..=u64::from(u32::MAX)).contains(&self.head.field(0)),
            // `ob_ref_local`, and `ob_ref_shared` with its two flags.
            _ => self.head.field(8) >> 32 != 0 || self.head.field(16) >> 2 != 0,
        }
    }
}

/// The objects of a process, during one inspection.
pub struct Objects<'a> {
    pub memory: &'a dyn Memory,
    pub layout: &'a Layout,
    pub offsets: Offsets,
    types: Memo<Type, 64>,
    /// By class: the first attribute that was looked for, and its index among the keys that the instances share.
    pub shared_keys: Memo<(&'static str, Option<u64>), 16>,
}

impl<'a> Objects<'a> {
    pub fn new(memory: &'a dyn Memory, layout: &'a Layout, offsets: Offsets) -> Self {
        Self { memory, layout, offsets, types: Memo::new(), shared_keys: Memo::new() }
    }

    /// The word that lies `offset` bytes past an object's header.
    pub fn field(&self, object: u64, offset: u64) -> Result<u64, WalkError> {
        Ok(self.memory.field(object, self.offsets.header().wrapping_add(offset))?)
    }

    /// Reads something whose size is not known yet, and that may be the last thing in its mapping.
    fn head<const ROOM: usize>(&self, address: u64) -> Result<Head<ROOM>, WalkError> {
        match if_valid(Head::read(self.memory, address, ROOM as u64))? {
            Some(head) => Ok(head),
            None => Ok(Head::read(self.memory, address, PAGE - address % PAGE)?),
        }
    }

    pub fn any<const ROOM: usize>(&self, address: u64) -> Result<Object<ROOM>, WalkError> {
        let head = self.head(address)?;
        let class = head.field(self.layout.ob_type);
        let class = self.types.get_or_read(class, || self.read_type(class))?;
        Ok(Object { address, class, header: self.offsets.header(), head })
    }

    pub fn of_kind(&self, address: u64, kind: Kind) -> Result<Object, WalkError> {
        let object = self.any(address)?;
        if object.class.kind == kind { Ok(object) } else { Err(WalkError::Mismatch("object of the expected type")) }
    }

    fn read_type(&self, address: u64) -> Result<Type, WalkError> {
        const TP_NAME: u64 = 8;
        const TP_BASICSIZE: u64 = 16;
        const TP_ITEMSIZE: u64 = 24;
        const TP_FLAGS: u64 = 152;
        const TP_BASE: u64 = 240;
        const TP_DICTOFFSET: u64 = 272;
        const HEAP_TYPE: u64 = 1 << 9;
        const MOST_BASES: usize = 16;
        let header = self.offsets.header();
        let read = |class| Head::<320>::read(self.memory, class, header + TP_DICTOFFSET + 8);
        let mut head = read(address)?;
        let mut class = Type {
            kind: Kind::Other,
            address,
            flags: head.field(header + TP_FLAGS),
            basic_size: head.field(header + TP_BASICSIZE),
            dict_offset: head.field(header + TP_DICTOFFSET) as i64,
        };
        for _ in 0..MOST_BASES {
            let text = self.head::<32>(head.field(header + TP_NAME))?;
            let words = [0, 8, 16, 24].map(|offset| text.field(offset).to_le_bytes());
            let name = words.as_flattened().split(|&byte| byte == 0).next().unwrap_or_default();
            class.kind = match name {
                b"_asyncio.Task" => Kind::Task,
                b"_asyncio.Future" => Kind::Future,
                b"functools.partial" => Kind::Partial,
                b"_thread.lock" => Kind::Lock,
                b"_thread.RLock" => Kind::RecursiveLock,
                // A class statement may take any of the other names.
                _ if head.field(header + TP_FLAGS) & HEAP_TYPE != 0 => Kind::Other,
                _ => return Ok(Type { kind: built_in_kind(name, head.field(header + TP_ITEMSIZE)), ..class }),
            };
            if class.kind != Kind::Other {
                break;
            }
            head = read(head.field(header + TP_BASE))?;
        }
        Ok(class)
    }

    pub fn string(&self, address: u64) -> Result<Text<Span>, WalkError> {
        self.of_kind(address, Kind::String)?;
        code::string(self.layout, self.memory, address)
    }

    /// Whether an object is the ASCII string `text`, of at most 64 characters. It takes one read.
    pub fn is_string(&self, address: u64, text: &str) -> Result<bool, WalkError> {
        const ONE_BYTE_COMPACT_ASCII: u64 = 0b1_1001;
        let start = self.layout.ascii_object_size as usize;
        let mut bytes = [0; 128];
        let Some(bytes) = bytes.get_mut(..start + text.len()) else { return Ok(false) };
        // Only a shorter string can end before the read does.
        if if_valid(self.memory.read(address, bytes))?.is_none() {
            return Ok(false);
        }
        let state = field_in(bytes, self.layout.unicode_state()) >> self.layout.state_kind_shift;
        Ok(field_in(bytes, self.layout.ob_size()) == text.len() as u64
            && state & 0b1_1111 == ONE_BYTE_COMPACT_ASCII
            && bytes.ends_with(text.as_bytes()))
    }

    /// The value of a positive `int` below 2⁶⁰. `None` for any other object.
    pub fn integer(&self, address: u64) -> Result<Option<u64>, WalkError> {
        const DIGIT_BITS: u32 = 30;
        let object: Object = self.any(address)?;
        // From 3.12 the size is `lv_tag`, whose lowest two bits are 0 for a positive number.
        let count = match (self.offsets.minor, object.field(0)) {
            (..12, size) => size,
            (_, tag) if tag & 3 == 0 => tag >> 3,
            _ => 0,
        };
        let (low, high) = (object.field(8) & u64::from(u32::MAX), object.field(8) >> 32);
        Ok(match (object.class.kind, count) {
            (Kind::Integer, 1) => Some(low),
            (Kind::Integer, 2) => Some(high << DIGIT_BITS | low),
            _ => None,
        })
    }

    /// The address and the count of the items of a tuple or a list.
    pub fn items(&self, address: u64) -> Result<(u64, u64), WalkError> {
        self.items_of(&self.any(address)?)
    }

    fn items_of(&self, object: &Object) -> Result<(u64, u64), WalkError> {
        // From 3.14 a tuple keeps its hash before its items.
        let ob_item = self.offsets.header() + if self.offsets.minor < 14 { 8 } else { 16 };
        match object.class.kind {
            Kind::Tuple => Ok((object.address.wrapping_add(ob_item), object.field(0))),
            Kind::List => Ok((object.field(8), object.field(0))),
            _ => Err(WalkError::Mismatch("sequence")),
        }
    }

    pub fn item(&self, sequence: u64, index: u64) -> Result<u64, WalkError> {
        let sequence = self.any(sequence)?;
        match self.items_of(&sequence)? {
            (items, count) if index < count => self.word_near(&sequence, items.wrapping_add(index.wrapping_mul(8))),
            _ => Err(WalkError::Mismatch("item")),
        }
    }

    /// The word at `address`, from the copy of `object` if that reaches so far.
    pub fn word_near<const ROOM: usize>(&self, object: &Object<ROOM>, address: u64) -> Result<u64, WalkError> {
        match object.head.field(address.wrapping_sub(object.address)) {
            0 => Ok(self.memory.u64_at(address)?),
            word => Ok(word),
        }
    }

    /// Shows `visit` each member of a set and its hash, until it finds something.
    pub fn find_in_set<T>(
        &self,
        set: u64,
        mut visit: impl FnMut(u64, u64) -> Result<Option<T>, WalkError>,
    ) -> Result<Option<T>, WalkError> {
        const LARGEST_TABLE: u64 = 1 << 22;
        /// The hash of an entry whose member was removed.
        const DUMMY: u64 = u64::MAX;
        let set = self.of_kind(set, Kind::Set)?;
        let (used, size, table) = (set.field(8), set.field(16).wrapping_add(1), set.field(24));
        if !size.is_power_of_two() || size > LARGEST_TABLE {
            return Err(WalkError::Mismatch("PySetObject"));
        }
        // A table does not shrink as its set empties.
        let count = if used == 0 { 0 } else { size };
        self.find_in_array(table, 0..count, 16, |_, entry| match (field_in(entry, 0), field_in(entry, 8)) {
            (0, _) | (_, DUMMY) => Ok(None),
            (key, hash) => visit(key, hash),
        })
    }

    /// Shows `visit` the index and the bytes of each entry, until it finds something. It reads a page at a time.
    pub fn find_in_array<T>(
        &self,
        array: u64,
        indices: core::ops::Range<u64>,
        entry_size: u64,
        mut visit: impl FnMut(u64, &[u8]) -> Result<Option<T>, WalkError>,
    ) -> Result<Option<T>, WalkError> {
        let (mut bytes, per_read) = ([0; PAGE as usize], PAGE / entry_size);
        for first in indices.clone().step_by(per_read as usize) {
            let bytes = &mut bytes[..(per_read.min(indices.end - first) * entry_size) as usize];
            self.memory.read(array.wrapping_add(first * entry_size), bytes)?;
            for (index, entry) in (first..).zip(bytes.chunks(entry_size as usize)) {
                if let Some(found) = visit(index, entry)? {
                    return Ok(Some(found));
                }
            }
        }
        Ok(None)
    }
}

fn built_in_kind(name: &[u8], item_size: u64) -> Kind {
    match name {
        // Cython's have had the same names, but hold no frame.
        b"coroutine" | b"generator" | b"async_generator" if item_size != 0 => Kind::Generator,
        b"async_generator_asend" | b"async_generator_athrow" | b"coroutine_wrapper" | b"anext_awaitable" => {
            Kind::Wrapper
        }
        b"builtin_function_or_method" => Kind::Builtin,
        b"cell" => Kind::Cell,
        b"dict" => Kind::Dict,
        b"function" => Kind::Function,
        b"int" => Kind::Integer,
        b"list" => Kind::List,
        b"method" => Kind::Method,
        b"module" => Kind::Module,
        b"set" => Kind::Set,
        b"str" => Kind::String,
        b"tuple" => Kind::Tuple,
        b"weakref" | b"weakref.ReferenceType" => Kind::WeakReference,
        _ => Kind::Other,
    }
}
