//! The binaries that the loader has mapped: finds their exports, and leads an export to a hook.
//!
//! Preloading puts the agent first only in the global scope. A library that is opened with `RTLD_DEEPBIND`, and
//! `dlsym` on a handle, look elsewhere first. Changing the export itself serves every lookup.

use crate::shared::file::File;
use crate::shared::number;
use crate::shared::syscall::syscall;
use crate::sys::{self, OwnMemory};
use core::ffi::{CStr, c_char, c_void};
use core::ops::Range;
use core::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use scoville_vm::{Gather, Span};

const PT_LOAD: u32 = 1;
const PT_DYNAMIC: u32 = 2;
const DT_PLTRELSZ: u64 = 2;
const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;
const DT_RELA: u64 = 7;
const DT_RELASZ: u64 = 8;
const DT_JMPREL: u64 = 23;
const DT_GNU_HASH: u64 = 0x6fff_fef5;
/// So many relocations at the start of their table name no symbol.
const DT_RELACOUNT: u64 = 0x6fff_fff9;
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

type Write = fn(Binary, usize, usize) -> bool;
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

    pub fn exporting_besides_own(name: &CStr) -> Option<Self> {
        Self::find(|binary| binary.function(name).is_some() && !binary.holds(patch as *const () as usize))
    }

    pub fn path(&self) -> &CStr {
        // SAFETY: The loader gives a C string.
        unsafe { CStr::from_ptr(self.path) }
    }

    /// Each with its flags.
    fn segments_of(self, kind: u32) -> impl Iterator<Item = (Range<usize>, u32)> {
        // SAFETY: The loader gives that many headers.
        let segments = unsafe { core::slice::from_raw_parts(self.segments, self.segment_count.into()) };
        let range = move |segment: &Segment| self.bias + segment.address..self.bias + segment.address + segment.size;
        segments.iter().filter(move |segment| segment.kind == kind).map(move |segment| (range(segment), segment.flags))
    }

    fn ranges_of(self, kind: u32) -> impl Iterator<Item = Range<usize>> {
        self.segments_of(kind).map(|(range, _)| range)
    }

    fn patch_word(self, address: usize, word: usize) -> bool {
        patch(address, &word.to_ne_bytes())
    }

    /// Writes a word in one step, so that a thread that reads it meanwhile gets the old or the new.
    fn store_word(self, address: usize, word: usize) -> bool {
        const PF_X: u32 = 1;
        const PROT_WRITE: usize = 2;
        let mut segments = self.segments_of(PT_LOAD);
        let Some((_, flags)) = segments.find(|(range, _)| range.contains(&address) && address.is_multiple_of(8)) else {
            return false;
        };
        let (page, read_only) = (address & !(sys::getpagesize() as usize - 1), if flags & PF_X != 0 { 5 } else { 1 });
        // SAFETY: The word is aligned, and is one of the binary's tables. Copying it onto itself changes nothing, and
        // tells whether it can be written. A page that cannot is as it was afterwards.
        unsafe {
            let place = core::slice::from_raw_parts_mut(address as *mut u8, 8);
            let is_writable =
                OwnMemory(sys::tid()).gather(&[Span { address: address as u64, length: 8 }], place).is_ok();
            let protect = |access| is_writable || syscall(number::MPROTECT, [page, 1, access]).is_ok();
            if !protect(read_only | PROT_WRITE) {
                return false;
            }
            (*(address as *const AtomicUsize)).store(word, SeqCst);
            protect(read_only)
        }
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

    /// The first function of this name that is wanted. There may be one for each version.
    fn symbol(self, name: &CStr, is_wanted: impl Fn(usize) -> bool) -> Option<*const Symbol> {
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
                if is_function
                    && CStr::from_ptr((strings + symbol.name as usize) as *const c_char) == name
                    && is_wanted(self.bias.wrapping_add(symbol.value))
                {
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
        self.symbol(name, |_| true).map(|symbol| self.bias.wrapping_add(unsafe { (*symbol).value }))
    }

    /// Makes every later lookup of an export give `hook`. False if that cannot be done.
    pub fn export_instead(self, name: &CStr, hook: usize) -> bool {
        self.change_export(name, hook, Self::patch_word).is_some()
    }

    /// Returns the address that it had.
    fn change_export(self, name: &CStr, hook: usize, write: Write) -> Option<usize> {
        let real = self.function(name)?;
        while let Some(symbol) = self.symbol(name, |address| address == real && real != hook) {
            let place = symbol as usize + core::mem::offset_of!(Symbol, value);
            write(self, place, hook.wrapping_sub(self.bias)).then_some(())?;
        }
        Some(real)
    }

    /// The same, and for the imports that are bound already. Call it while the process has one thread.
    pub fn redirect(self, name: &CStr, hook: usize) -> bool {
        self.redirect_by(name, hook, Self::patch_word)
    }

    pub fn redirect_while_running(self, name: &CStr, hook: usize) -> bool {
        self.redirect_by(name, hook, Self::store_word)
    }

    fn redirect_by(self, name: &CStr, hook: usize, write: Write) -> bool {
        let Some(real) = self.change_export(name, hook, write) else { return false };
        Self::find(|binary| {
            binary.rebind(name, real, hook, write);
            false
        });
        true
    }

    fn rebind(self, name: &CStr, real: usize, hook: usize, write: Write) -> Option<()> {
        let (symbols, strings) = (self.table(DT_SYMTAB)? as *const Symbol, self.table(DT_STRTAB)?);
        let relative = self.dynamic(DT_RELACOUNT).unwrap_or(0);
        for (start, size, skipped) in [(DT_JMPREL, DT_PLTRELSZ, 0), (DT_RELA, DT_RELASZ, relative)] {
            let Some((start, size)) = self.table(start).zip(self.dynamic(size)) else { continue };
            // SAFETY: The loader has read this table and these symbols, and has written to each place.
            unsafe {
                let all = core::slice::from_raw_parts(start as *const Relocation, size / size_of::<Relocation>());
                for relocation in all.iter().skip(skipped).filter(|relocation| relocation.symbol != 0) {
                    let imported = strings + (*symbols.add(relocation.symbol as usize)).name as usize;
                    let place = self.bias + relocation.offset;
                    if *(imported as *const u8) == name.to_bytes()[0]
                        && CStr::from_ptr(imported as *const c_char) == name
                        && (place as *const usize).read_unaligned() == real
                    {
                        write(self, place, hook);
                    }
                }
            }
        }
        Some(())
    }
}
