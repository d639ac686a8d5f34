//! Reads a loaded binary's dynamic section, as the loader does.
//!
//! `dlsym` will not do for the library's own lookups. It clears the program's `dlerror`, may call `malloc`, gives the
//! oldest version of a function before glibc 2.36, and does not see a library that a plugin has brought in.

use crate::sys;
use core::ffi::{CStr, c_char};

const DT_PLTRELSZ: usize = 2;
const DT_HASH: usize = 4;
const DT_STRTAB: usize = 5;
const DT_SYMTAB: usize = 6;
const DT_RELA: usize = 7;
const DT_RELASZ: usize = 8;
const DT_JMPREL: usize = 23;
const DT_GNU_HASH: usize = 0x6fff_fef5;
const DT_VERSYM: usize = 0x6fff_fff0;
/// So many relocations at the start of their table name no symbol.
const DT_RELACOUNT: usize = 0x6fff_fff9;
const DT_VERDEF: usize = 0x6fff_fffc;
const STT_FUNC: u8 = 2;
const STT_GNU_IFUNC: u8 = 10;
/// Set in the version of a symbol that is not the default one.
const VERSYM_HIDDEN: u16 = 0x8000;

/// `Elf64_Sym`
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Symbol {
    pub name: u32,
    info: u8,
    other: u8,
    section: u16,
    pub value: usize,
    size: usize,
}

/// `Elf64_Rela`
#[repr(C)]
struct Relocation {
    offset: usize,
    kind: u32,
    symbol: u32,
    addend: usize,
}

/// `Elf64_Verdef`
#[repr(C)]
struct Version {
    revision: u16,
    flags: u16,
    index: u16,
    name_count: u16,
    hash: u32,
    to_names: u32,
    to_next: u32,
}

/// The start of `struct link_map`.
#[repr(C)]
struct LinkMap {
    bias: usize,
    path: *const c_char,
    dynamic: usize,
    next: *const LinkMap,
}

unsafe extern "C" {
    /// Its version, and the first `LinkMap`.
    static _r_debug: [usize; 2];
    static _DYNAMIC: u8;
}

pub struct Definition {
    pub address: usize,
    /// Otherwise some other library defines it, and may stand in front of glibc too.
    pub is_glibcs: bool,
}

/// The tables of one binary. An address is 0 where it has no such table.
pub struct Exports {
    bias: usize,
    dynamic: *const [usize; 2],
    strings: usize,
    symbols: *const Symbol,
    gnu_hash: usize,
    hash: usize,
}

/// The binaries that the loader searches after this library, in its order.
///
/// # Safety
/// No thread may unload a library meanwhile.
pub unsafe fn after_own() -> impl Iterator<Item = Exports> {
    // SAFETY: The loader keeps this list, and each entry has a dynamic section or none.
    unsafe {
        let all = core::iter::successors((_r_debug[1] as *const LinkMap).as_ref(), |map| map.next.as_ref());
        let later = all.skip_while(|map| map.dynamic != &raw const _DYNAMIC as usize).skip(1);
        later.filter_map(|map| Exports::at(map.bias, map.dynamic))
    }
}

impl Exports {
    /// # Safety
    /// `dynamic` is 0, or the dynamic section of a binary that stays loaded while the result is used.
    pub unsafe fn at(bias: usize, dynamic: usize) -> Option<Self> {
        let bare = Self { bias, dynamic: dynamic as _, strings: 0, symbols: core::ptr::null(), gnu_hash: 0, hash: 0 };
        let bare = Some(bare).filter(|_| dynamic != 0)?;
        let [gnu_hash, hash] = [DT_GNU_HASH, DT_HASH].map(|tag| bare.table(tag).unwrap_or(0));
        Some(Self { strings: bare.table(DT_STRTAB)?, symbols: bare.table(DT_SYMTAB)? as _, gnu_hash, hash, ..bare })
    }

    fn value(&self, tag: usize) -> Option<usize> {
        // SAFETY: The section is a list of tags and values, which a tag of 0 ends.
        let entries = (0..).map(|index| unsafe { *self.dynamic.add(index) });
        entries.take_while(|entry| entry[0] != 0).find(|entry| entry[0] == tag).map(|entry| entry[1])
    }

    /// glibc adds the bias to some of these entries, unless they are read-only.
    fn table(&self, tag: usize) -> Option<usize> {
        self.value(tag).map(|value| if value < self.bias { self.bias.wrapping_add(value) } else { value })
    }

    fn symbol(&self, index: usize) -> &Symbol {
        // SAFETY: Every index comes from one of the binary's own tables.
        unsafe { &*self.symbols.add(index) }
    }

    fn string(&self, offset: u32) -> &CStr {
        // SAFETY: Every offset comes from one of the binary's own tables.
        unsafe { CStr::from_ptr((self.strings + offset as usize) as *const c_char) }
    }

    /// The index of each symbol whose name may be this one.
    fn chain(&self, name: &CStr) -> impl Iterator<Item = usize> {
        let (is_gnu, bytes) = (self.gnu_hash != 0, name.to_bytes().iter().map(|&byte| u32::from(byte)));
        let table = (if is_gnu { self.gnu_hash } else { self.hash }) as *const u32;
        // SAFETY: These are the reads that the loader makes for every lookup.
        let word = move |index: usize| if table.is_null() { 0 } else { unsafe { *table.add(index) as usize } };
        let (hash, buckets) = if is_gnu {
            (bytes.fold(5381u32, |hash, byte| hash.wrapping_mul(33).wrapping_add(byte)), 4 + 2 * word(2))
        } else {
            let fold = |hash: u32| (hash ^ hash >> 24 & 0xf0) & 0x0fff_ffff;
            (bytes.fold(0u32, |hash, byte| fold((hash << 4).wrapping_add(byte))), 2)
        };
        let (first, chains) = ((hash as usize).checked_rem(word(0)).map(|at| word(buckets + at)), buckets + word(0));
        let next = move |&index: &usize| match is_gnu {
            true => (word(chains + index - word(1)) & 1 == 0).then_some(index + 1),
            false => Some(word(chains + index)).filter(|&next| next != 0),
        };
        core::iter::successors(first.filter(|&index| index != 0), next)
    }

    /// There is one for each version.
    fn functions(&self, name: &CStr) -> impl Iterator<Item = usize> {
        self.chain(name).filter(move |&index| {
            let symbol = self.symbol(index);
            symbol.section != 0
                && [STT_FUNC, STT_GNU_IFUNC].contains(&(symbol.info & 0xf))
                && self.string(symbol.name) == name
        })
    }

    /// The name of a symbol's version, and whether that is its default one.
    fn version(&self, symbol: usize) -> Option<(&CStr, bool)> {
        // SAFETY: The first table has an entry for each symbol. The second is a list, whose links are distances.
        unsafe {
            let entry = *(self.table(DT_VERSYM)? as *const u16).add(symbol);
            let index = Some(entry & !VERSYM_HIDDEN).filter(|&index| index > 1)?;
            let mut version = self.table(DT_VERDEF)? as *const Version;
            while (*version).index != index {
                version = version.byte_add(Some((*version).to_next).filter(|&distance| distance != 0)? as usize);
            }
            let name = *version.byte_add((*version).to_names as usize).cast::<u32>();
            Some((self.string(name), entry & VERSYM_HIDDEN == 0))
        }
    }

    /// The definition that the loader would bind a reference to. With no `version`, that is the default one.
    pub fn function(&self, name: &CStr, version: Option<&str>) -> Option<Definition> {
        const AT_HWCAP: usize = 16;
        let index = self.functions(name).find(|&index| match (self.version(index), version) {
            (None, _) => true,
            (Some((own, _)), Some(wanted)) => own.to_bytes() == wanted.as_bytes(),
            (Some((_, is_default)), None) => is_default,
        })?;
        let mut address = self.bias.wrapping_add(self.symbol(index).value);
        if self.symbol(index).info & 0xf == STT_GNU_IFUNC {
            // SAFETY: Such a symbol is a function that chooses the real one.
            let choose = unsafe { core::mem::transmute::<usize, extern "C" fn(usize) -> usize>(address) };
            address = choose(sys::getauxval(AT_HWCAP));
        }
        let is_glibcs = self.version(index).is_some_and(|(own, _)| own.to_bytes().starts_with(b"GLIBC_"));
        Some(Definition { address, is_glibcs })
    }

    /// Where the table holds the value of each version of a function that lies at `address`.
    pub fn values_of(&self, name: &CStr, address: usize) -> impl Iterator<Item = usize> {
        let values = self.functions(name).map(|index| &self.symbol(index).value);
        values.filter(move |&&value| self.bias.wrapping_add(value) == address).map(|value| &raw const *value as usize)
    }

    /// Each place in which the binary keeps the address of a symbol that it uses.
    pub fn imports(&self, name: &CStr) -> impl Iterator<Item = usize> {
        let relocations = |(start, size, skipped): (usize, usize, usize)| {
            let count = self.value(size)? / size_of::<Relocation>();
            // SAFETY: The loader has read this table.
            unsafe { core::slice::from_raw_parts(self.table(start)? as *const Relocation, count) }.get(skipped..)
        };
        let tables = [(DT_JMPREL, DT_PLTRELSZ, 0), (DT_RELA, DT_RELASZ, self.value(DT_RELACOUNT).unwrap_or(0))];
        let is_named = move |relocation: &&Relocation| {
            let offset = self.symbol(relocation.symbol as usize).name;
            // SAFETY: As in `string`. Most names differ in their first letter, and are not measured.
            let first = unsafe { *((self.strings + offset as usize) as *const u8) };
            first == name.to_bytes()[0] && self.string(offset) == name
        };
        tables.into_iter().filter_map(relocations).flatten().filter(is_named).map(|found| self.bias + found.offset)
    }
}
