//! Takes the library out of `LD_PRELOAD`, and puts it back for an exec.
//!
//! The first environment lies between the arguments and the auxiliary vector, and programs find either by walking past
//! the other. So where the library adds `LD_PRELOAD`, it adds [`PADDING`] too. The two words that both leave free
//! become one entry of the auxiliary vector that says nothing.

use crate::shared::layout::PADDING;
use crate::shared::loadable::join;
use crate::{channel, sys};
use core::ffi::{CStr, c_char};
use core::mem::MaybeUninit;

pub const PRELOAD: &[u8] = b"LD_PRELOAD=";
const LONGEST_PRELOAD: usize = 1024;

/// C strings, up to a null pointer. It may be null itself.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct List(pub *mut *const c_char);

impl List {
    pub fn own() -> Self {
        // SAFETY: It is read as the C library's own functions read it.
        Self(unsafe { sys::environ })
    }

    /// A bad pointer must get its error from the kernel, and not fault here. Call this before any other method.
    pub fn is_readable(self) -> bool {
        const PAGE_BITS: u32 = 12;
        let mut good_pages = [usize::MAX; 2];
        let mut is_readable = |kind: usize, address: usize| {
            core::mem::replace(&mut good_pages[kind], address >> PAGE_BITS) == address >> PAGE_BITS
                || sys::is_readable(address)
        };
        let mut place = self.0;
        while !self.0.is_null() {
            if !is_readable(0, place as usize) {
                return false;
            }
            // SAFETY: The kernel has just read that page.
            match unsafe { *place } as usize {
                0 => break,
                text if is_readable(1, text) => place = place.wrapping_add(1),
                _ => return false,
            }
        }
        true
    }

    pub fn entries<'a>(self) -> impl Iterator<Item = &'a CStr> {
        // SAFETY: A list is one that the C library or the program would pass to an exec, and can be read.
        let entry = move |index| unsafe { (*self.0.add(index)).as_ref().map(|text| CStr::from_ptr(text)) };
        (0..if self.0.is_null() { 0 } else { usize::MAX }).map_while(entry)
    }

    /// `start` is a name with its `=`.
    pub fn value<'a>(self, start: &[u8]) -> Option<&'a CStr> {
        self.entries()
            .find_map(|variable| CStr::from_bytes_with_nul(variable.to_bytes_with_nul().strip_prefix(start)?).ok())
    }

    /// Calls `exec` with a copy that names the library. Without room for a copy, it gets the list.
    pub fn with_the_library(self, exec: &mut dyn FnMut(Self) -> i32) -> i32 {
        match self.entries().count() {
            // The caller's stack may be small.
            0..125 => self.copied::<128>(exec),
            125..317 => self.copied::<320>(exec),
            317..765 => self.copied::<768>(exec),
            765..2045 => self.copied::<2048>(exec),
            _ => exec(self),
        }
    }

    #[inline(never)]
    fn copied<const ROOM: usize>(self, exec: &mut dyn FnMut(Self) -> i32) -> i32 {
        let (mut copy, mut text) = ([MaybeUninit::<*const c_char>::uninit(); ROOM], [0; LONGEST_PRELOAD]);
        // The loader heeds the last of several.
        let old = self.entries().filter(|variable| variable.to_bytes().starts_with(PRELOAD)).last();
        let library = channel::library_path().to_bytes();
        let new = match old.map(CStr::to_bytes) {
            None => join(&[PRELOAD, library], &mut text),
            Some(others) => join(&[PRELOAD, library, b":", &others[PRELOAD.len()..]], &mut text),
        };
        let Some(new) = new else { return exec(self) };
        let is_old = |variable: &CStr| old.is_some_and(|old| old.as_ptr() == variable.as_ptr());
        let kept = self.entries().map(|variable| if is_old(variable) { new } else { variable });
        let added = [new, PADDING].into_iter().filter(|_| old.is_none());
        let pointers = kept.chain(added).map(CStr::as_ptr).take(ROOM - 1);
        for (place, pointer) in copy.iter_mut().zip(pointers.chain([core::ptr::null()])) {
            place.write(pointer);
        }
        exec(Self(copy.as_mut_ptr().cast()))
    }
}

/// What a variable holds besides the library. `None` if it does not name the library first.
fn after_the_library(variable: &CStr) -> Option<&[u8]> {
    let rest = variable.to_bytes().strip_prefix(PRELOAD)?.strip_prefix(channel::library_path().to_bytes())?;
    (rest.is_empty() || rest.starts_with(b":")).then_some(rest)
}

/// Returns whether the library was there. Call it while the process has one thread.
pub fn leave() -> bool {
    const AT_IGNORE: usize = 1;
    let list = List::own();
    let (count, mut kept, mut was_there) = (list.entries().count(), 0, false);
    // SAFETY: The list and its strings are writable, and no index passes its null pointer.
    unsafe {
        for index in 0..count {
            let mut variable = *list.0.add(index);
            let rest = after_the_library(CStr::from_ptr(variable));
            was_there |= rest.is_some();
            match rest {
                Some([]) => continue,
                None if CStr::from_ptr(variable) == PADDING => continue,
                Some([_colon, others @ ..]) => {
                    let start = others.as_ptr().sub(PRELOAD.len()).cast_mut();
                    start.copy_from_nonoverlapping(PRELOAD.as_ptr(), PRELOAD.len());
                    variable = start.cast();
                }
                None => {}
            }
            if was_there || kept != index {
                *list.0.add(kept) = variable;
            }
            kept += 1;
        }
        if kept != count {
            *list.0.add(kept) = core::ptr::null();
        }
        if kept + 2 == count {
            *list.0.add(kept + 1) = AT_IGNORE as _;
        }
    }
    was_there
}
