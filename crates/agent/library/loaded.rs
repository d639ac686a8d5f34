//! The binaries that the loader has mapped: finds their exports, and leads an export to a hook.
//!
//! Preloading puts the agent first only in the global scope. A library that is opened with `RTLD_DEEPBIND`, and
//! `dlsym` on a handle, look elsewhere first. Changing the export itself serves every lookup.

#![cfg_attr(not(heap), allow(dead_code, reason = "the smaller build only redirects a runtime's own calls"))]

use crate::exports::Exports;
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

    fn exports(self) -> Option<Exports> {
        // SAFETY: That is the dynamic section of a binary that is loaded.
        unsafe { Exports::at(self.bias, self.ranges_of(PT_DYNAMIC).next()?.start) }
    }

    pub fn function(self, name: &CStr) -> Option<usize> {
        Some(self.exports()?.function(name, None)?.address)
    }

    /// Makes every later lookup of an export give `hook`. False if that cannot be done.
    pub fn export_instead(self, name: &CStr, hook: usize) -> bool {
        self.change_export(name, hook, Self::patch_word).is_some()
    }

    /// Returns the address that it had.
    fn change_export(self, name: &CStr, hook: usize, write: Write) -> Option<usize> {
        let (real, exports) = (self.function(name)?, self.exports()?);
        for place in exports.values_of(name, real).filter(|_| real != hook) {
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
            for place in binary.exports().iter().flat_map(|exports| exports.imports(name)) {
                // SAFETY: The loader has written there.
                if unsafe { (place as *const usize).read_unaligned() } == real {
                    write(binary, place, hook);
                }
            }
            false
        });
        true
    }

    /// Leads this binary's own calls of a function to `hook`, whether they are bound yet or not. False if it makes none.
    pub fn redirect_calls(self, name: &CStr, hook: usize) -> bool {
        self.exports().is_some_and(|exports| exports.imports(name).filter(|&at| self.store_word(at, hook)).count() > 0)
    }
}
