//! Dictionaries, and the globals of modules and attributes of instances that they hold.
//!
//! A string's hash depends on a secret of the process, so a name is found by going through the entries.

use super::objects::{Kind, Object, Objects};
use crate::WalkError;
use crate::memory::{Head, field_in};

const MOST_ENTRIES: u64 = 1 << 20;

/// A `PyDictKeysObject`, and the values that go with it.
struct Table {
    /// The address of the first entry.
    entries: u64,
    count: u64,
    has_hashes: bool,
    /// The array of a split table. It is 0 where the entries hold the values.
    values: u64,
}

#[derive(Clone, Copy)]
pub struct Entry {
    index: u64,
    /// It is 0 in a table whose keys are all strings.
    pub hash: u64,
    pub key: u64,
    value: u64,
}

impl Table {
    fn read(objects: &Objects, keys: u64, values: u64) -> Result<Self, WalkError> {
        const DICT_KEYS_GENERAL: u8 = 0;
        let head = Head::<40>::read(objects.memory, keys, 40)?;
        let (indices, index_bytes, count, has_hashes) = if objects.offsets.minor < 11 {
            let size = head.field(8);
            let width = match size {
                ..=0xff => 1,
                0x100..=0xffff => 2,
                _ => 4,
            };
            (40, size.wrapping_mul(width), head.field(32), true)
        } else {
            let [_, log2_index_bytes, kind, ..] = head.field(8).to_le_bytes();
            (32, 1u64.checked_shl(log2_index_bytes.into()).unwrap_or(0), head.field(24), kind == DICT_KEYS_GENERAL)
        };
        if !index_bytes.is_power_of_two() || count > index_bytes.min(MOST_ENTRIES) {
            return Err(WalkError::Mismatch("PyDictKeysObject"));
        }
        Ok(Self { entries: keys.wrapping_add(indices).wrapping_add(index_bytes), count, has_hashes, values })
    }

    /// It does not check the object's type, which would double the cost of a [`Lookup`].
    fn of_dict(objects: &Objects, dict: u64) -> Result<Self, WalkError> {
        const MA_KEYS: u64 = 16;
        let head = Head::<16>::read(objects.memory, dict.wrapping_add(objects.offsets.header() + MA_KEYS), 16)?;
        let values = match head.field(8) {
            // From 3.13 a `PyDictValues` begins with its sizes.
            values if values != 0 && objects.offsets.minor >= 13 => values.wrapping_add(8),
            values => values,
        };
        Self::read(objects, head.field(0), values)
    }

    /// The first entry in a range of indices that is wanted.
    fn find(
        &self,
        objects: &Objects,
        indices: core::ops::Range<u64>,
        mut is_wanted: impl FnMut(Entry) -> Result<bool, WalkError>,
    ) -> Result<Option<Entry>, WalkError> {
        let key = if self.has_hashes { 8 } else { 0 };
        objects.find_in_array(self.entries, indices.start..indices.end.min(self.count), key + 16, |index, bytes| {
            let hash = if self.has_hashes { field_in(bytes, 0) } else { 0 };
            let entry = Entry { index, hash, key: field_in(bytes, key), value: field_in(bytes, key + 8) };
            Ok((entry.key != 0 && is_wanted(entry)?).then_some(entry))
        })
    }

    fn value(&self, objects: &Objects, entry: Option<Entry>) -> Result<Option<u64>, WalkError> {
        let Some(entry) = entry else { return Ok(None) };
        let value = if self.values == 0 { entry.value } else { objects.memory.field(self.values, 8 * entry.index)? };
        Ok((value != 0).then_some(value))
    }
}

/// The value of the first entry that is wanted.
pub fn find(objects: &Objects, dict: u64, is_wanted: impl Fn(Entry) -> bool) -> Result<Option<u64>, WalkError> {
    objects.of_kind(dict, Kind::Dict)?;
    let table = Table::of_dict(objects, dict)?;
    table.value(objects, table.find(objects, 0..table.count, |entry| Ok(is_wanted(entry)))?)
}

/// Looks one name up in one dictionary again and again, in two or three reads, whether it is there or not.
#[derive(Clone, Copy, Debug, Default)]
pub struct Lookup {
    /// Tells the table from the one that replaces it when the dictionary grows.
    entries: u64,
    /// The entries before this one have other keys. A table only ever adds entries at its end.
    index: u64,
    /// The key of that entry, once it is known to be the name.
    key: u64,
}

impl Lookup {
    fn value(&mut self, objects: &Objects, dict: u64, name: &str) -> Result<Option<u64>, WalkError> {
        let table = Table::of_dict(objects, dict)?;
        if self.key != 0 {
            let entry = table.find(objects, self.index..self.index + 1, |entry| Ok(entry.key == self.key))?;
            if entry.is_some() {
                return table.value(objects, entry);
            }
        }
        let is_same_table = self.key == 0 && self.entries == table.entries && self.index <= table.count;
        let first = if is_same_table { self.index } else { 0 };
        let entry = table.find(objects, first..table.count, |entry| objects.is_string(entry.key, name))?;
        let (index, key) = entry.map_or((table.count, 0), |entry| (entry.index, entry.key));
        *self = Self { entries: table.entries, index, key };
        table.value(objects, entry)
    }

    /// The dictionary of the module `name`, if the interpreter has imported it.
    pub fn module(&mut self, objects: &Objects, interpreter: u64, name: &str) -> Result<Option<Globals>, WalkError> {
        let modules = objects.memory.field(interpreter, objects.offsets.modules)?;
        if modules == 0 {
            return Ok(None);
        }
        let Some(module) = self.value(objects, modules, name)? else { return Ok(None) };
        let module: Object = objects.any(module)?;
        Ok((module.class.kind == Kind::Module).then(|| Globals(module.field(0))))
    }

    pub fn global(&mut self, objects: &Objects, globals: Globals, name: &str) -> Result<Option<u64>, WalkError> {
        self.value(objects, globals.0, name)
    }
}

#[derive(Clone, Copy)]
pub struct Globals(pub u64);

/// Where an instance keeps its attributes.
enum Storage {
    /// It is 0 until the first is set.
    Dict(u64),
    /// From 3.11 an instance may have only values, whose keys are with its class.
    Values { array: u64, capacity: u64 },
}

/// An attribute that an instance holds itself, other than in `__slots__`.
pub fn attribute(objects: &Objects, instance: u64, name: &'static str) -> Result<Option<u64>, WalkError> {
    let instance = objects.any(instance)?;
    let find = |table: &Table| table.find(objects, 0..table.count, |entry| objects.is_string(entry.key, name));
    match storage(objects, &instance)? {
        Storage::Dict(0) => Ok(None),
        Storage::Dict(dict) => {
            let table = Table::of_dict(objects, dict)?;
            table.value(objects, find(&table)?)
        }
        Storage::Values { array, capacity } => {
            let class = instance.class.address;
            let read_index = || {
                let table = Table::read(objects, objects.field(class, objects.offsets.ht_cached_keys)?, 0)?;
                Ok::<_, WalkError>((name, find(&table)?.map(|entry| entry.index)))
            };
            let index = match objects.shared_keys.get_or_read(class, read_index)? {
                (known, index) if known == name => index,
                _ => read_index()?.1,
            };
            let Some(index) = index.filter(|&index| index < capacity) else { return Ok(None) };
            let value = objects.word_near(&instance, array.wrapping_add(8 * index))?;
            Ok((value != 0).then_some(value))
        }
    }
}

fn storage(objects: &Objects, instance: &Object) -> Result<Storage, WalkError> {
    const INLINE_VALUES: u64 = 1 << 2;
    const MANAGED_DICT: u64 = 1 << 4;
    let Object { address, class, .. } = *instance;
    let before = |words: u64| objects.memory.u64_at(address.wrapping_sub(8 * words));
    if objects.offsets.minor < 11 || class.flags & MANAGED_DICT == 0 {
        return Ok(Storage::Dict(match class.dict_offset {
            ..=0 => 0,
            offset => objects.word_near(instance, address.wrapping_add_signed(offset))?,
        }));
    }
    // Until 3.12 the array has room for every key that its class can come to have.
    Ok(match objects.offsets.minor {
        11 => match before(4)? {
            0 => Storage::Dict(before(3)?),
            array => Storage::Values { array, capacity: u64::MAX },
        },
        12 => match before(3)? {
            tagged if tagged & 1 == 1 => Storage::Values { array: tagged.wrapping_add(1), capacity: u64::MAX },
            dict => Storage::Dict(dict),
        },
        _ => {
            if class.flags & INLINE_VALUES != 0 {
                let values = address.wrapping_add(class.basic_size);
                let [capacity, _, _, valid, ..] = objects.word_near(instance, values)?.to_le_bytes();
                if valid != 0 {
                    return Ok(Storage::Values { array: values.wrapping_add(8), capacity: capacity.into() });
                }
            }
            // A free-threaded build has no header for the collector in between.
            Storage::Dict(before(if objects.offsets.is_free_threaded { 1 } else { 3 })?)
        }
    })
}
