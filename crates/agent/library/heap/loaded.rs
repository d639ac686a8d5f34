//! The binaries that the loader has mapped: finds their exports, and leads an export to a hook.
//!
//! Preloading puts the agent first only in the global scope. A library that is opened with `RTLD_DEEPBIND`, and
//! `dlsym` on a handle, look elsewhere first. Changing the export itself serves every lookup.

use crate::shared::file::File;
use core::ffi::{CStr, c_char, c_void};
use core::ops::Range;

const PT_LOAD: u32 = 1;
const PT_DYNAMIC: u32 = 2;
const DT_PLTRELSZ: u64 = 2;
const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;
const DT_RELA: u64 = 7;
const DT_RELASZ: u64 = 8;
const DT_JMPREL: u64 = 23;
const DT_GNU_HASH: u64 = 0x6fff_fef5;
const STT_FUNC: u8 = 2;

/// `Elf64_Phdr`
#[repr(C)]
struct Segment {
    kind: u32,
    flags: u32,
    offset: usize,
    address: usize,
    physical_address: usize,
    file_size: usize,
    size: usize,
    alignment: usize,
}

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

/// The start of `dl_phdr_info`. It is valid while the binary is loaded.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Binary {
    pub bias: usize,
    path: *const c_char,
    segments: *const Segment,
    segment_count: u16,
}

type Visit<'a> = &'a mut dyn FnMut(Binary) -> bool;

unsafe extern "C" {
    fn dl_iterate_phdr(visit: extern "C" fn(&Binary, usize, *mut c_void) -> i32, context: *mut c_void) -> i32;
}

/// Writes past any protection, and changes no mapping. False if the system refuses.
pub fn patch(address: usize, bytes: &[u8]) -> bool {
    File::open(c"/proc/self/mem", true).is_some_and(|memory| memory.write_at(address, bytes))
}

impl Binary {
    /// The first one that is wanted, in the order of loading.
    pub fn find(mut is_wanted: impl FnMut(Self) -> bool) -> Option<Self> {
        extern "C" fn call(binary: &Binary, _: usize, visit: *mut c_void) -> i32 {
            // SAFETY: It is the context that is given below, which outlives the walk.
            let visit = unsafe { &mut *visit.cast::<Visit>() };
            visit(*binary).into()
        }
        let mut found = None;
        let mut visit: Visit = &mut |binary| {
            found = Some(binary).filter(|&binary| is_wanted(binary));
            found.is_some()
        };
        // SAFETY: The callback gets a `dl_phdr_info`, and the context that is given here.
        unsafe { dl_iterate_phdr(call, (&raw mut visit).cast()) };
        found
    }

    pub fn at(address: usize) -> Option<Self> {
        Self::find(|binary| binary.holds(address))
    }

    pub fn own() -> Option<Self> {
        Self::at(patch as *const () as usize)
    }

    pub fn exporting(name: &CStr) -> Option<Self> {
        Self::find(|binary| binary.function(name).is_some())
    }

    pub fn path(&self) -> &CStr {
        // SAFETY: The loader gives a C string.
        unsafe { CStr::from_ptr(self.path) }
    }

    fn ranges_of(self, kind: u32) -> impl Iterator<Item = Range<usize>> {
        // SAFETY: The loader gives that many headers.
        let segments = unsafe { core::slice::from_raw_parts(self.segments, self.segment_count.into()) };
        let range = move |segment: &Segment| self.bias + segment.address..self.bias + segment.address + segment.size;
        segments.iter().filter(move |segment| segment.kind == kind).map(range)
    }

    pub fn holds(self, address: usize) -> bool {
        self.ranges_of(PT_LOAD).any(|range| range.contains(&address))
    }

    fn dynamic(self, tag: u64) -> Option<usize> {
        let range = self.ranges_of(PT_DYNAMIC).next()?;
        // SAFETY: The segment is mapped, and is a list of `Elf64_Dyn`.
        let entries = unsafe { core::slice::from_raw_parts(range.start as *const [u64; 2], range.len() / 16) };
        entries.iter().take_while(|entry| entry[0] != 0).find(|entry| entry[0] == tag).map(|entry| entry[1] as usize)
    }

    /// glibc adds the bias to these entries, unless they are read-only.
    fn table(self, tag: u64) -> Option<usize> {
        let value = self.dynamic(tag)?;
        Some(if self.holds(value) { value } else { self.bias + value })
    }

    fn symbol(self, name: &CStr) -> Option<*const Symbol> {
        let (header, strings) = (self.table(DT_GNU_HASH)? as *const u32, self.table(DT_STRTAB)?);
        let symbols = self.table(DT_SYMTAB)? as *const Symbol;
        let hash = name.to_bytes().iter().fold(5381u32, |hash, &byte| hash.wrapping_mul(33).wrapping_add(byte.into()));
        // SAFETY: These are the reads that the loader makes for every lookup.
        unsafe {
            let [bucket_count, first_hashed, bloom_words] = [0, 1, 2].map(|index| *header.add(index) as usize);
            let buckets = header.add(4 + 2 * bloom_words);
            let mut index = *buckets.add((hash as usize).checked_rem(bucket_count)?) as usize;
            while index >= first_hashed.max(1) {
                let symbol = *symbols.add(index);
                let is_function = symbol.section != 0 && symbol.info & 0xf == STT_FUNC;
                if is_function && CStr::from_ptr((strings + symbol.name as usize) as *const c_char) == name {
                    return Some(symbols.add(index));
                }
                let is_last = *buckets.add(bucket_count + index - first_hashed) & 1 != 0;
                index = if is_last { 0 } else { index + 1 };
            }
        }
        None
    }

    pub fn function(self, name: &CStr) -> Option<usize> {
        // SAFETY: The symbol lies in the binary's table.
        self.symbol(name).map(|symbol| self.bias.wrapping_add(unsafe { (*symbol).value }))
    }

    /// Makes every later lookup of an export give `hook`. False if that cannot be done.
    pub fn export_instead(self, name: &CStr, hook: usize) -> bool {
        let value = hook.wrapping_sub(self.bias).to_ne_bytes();
        self.symbol(name).is_some_and(|symbol| patch(symbol as usize + core::mem::offset_of!(Symbol, value), &value))
    }

    /// The same, and for the imports that are bound already. Call it while the process has one thread.
    pub fn redirect(self, name: &CStr, hook: usize) -> bool {
        let Some(real) = self.function(name).filter(|_| self.export_instead(name, hook)) else { return false };
        Self::find(|binary| {
            binary.rebind(name, real, hook);
            false
        });
        true
    }

    fn rebind(self, name: &CStr, real: usize, hook: usize) -> Option<()> {
        let (symbols, strings) = (self.table(DT_SYMTAB)? as *const Symbol, self.table(DT_STRTAB)?);
        for (start, size) in [(DT_JMPREL, DT_PLTRELSZ), (DT_RELA, DT_RELASZ)] {
            let Some((start, size)) = self.table(start).zip(self.dynamic(size)) else { continue };
            // SAFETY: The loader has read this table and these symbols, and has written to each place.
            unsafe {
                let all = core::slice::from_raw_parts(start as *const Relocation, size / size_of::<Relocation>());
                for relocation in all.iter().filter(|relocation| relocation.symbol != 0) {
                    let imported = strings + (*symbols.add(relocation.symbol as usize)).name as usize;
                    let place = self.bias + relocation.offset;
                    if *(imported as *const u8) == name.to_bytes()[0]
                        && CStr::from_ptr(imported as *const c_char) == name
                        && (place as *const usize).read_unaligned() == real
                    {
                        patch(place, &hook.to_ne_bytes());
                    }
                }
            }
        }
        Some(())
    }
}
