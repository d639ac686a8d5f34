//! Takes the library out of `LD_PRELOAD`, and puts it back for an exec.

use crate::shared::loadable::join;
use crate::{channel, sys};
use core::ffi::{CStr, c_char};
use core::mem::MaybeUninit;

pub const PRELOAD: &[u8] = b"LD_PRELOAD=";
const LONGEST_PRELOAD: usize = 1024;

/// An environment: C strings, up to a null pointer. It may be null itself.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct List(*mut *const c_char);

/// What a variable holds besides the library. `None` if it does not name the library first.
fn after_the_library(variable: &[u8]) -> Option<&[u8]> {
    let rest = variable.strip_prefix(PRELOAD)?.strip_prefix(channel::library_path().to_bytes())?;
    (rest.is_empty() || rest.starts_with(b":")).then_some(rest)
}

impl List {
    pub fn own() -> Self {
        // SAFETY: It is read as the C library's own functions read it.
        Self(unsafe { sys::environ })
    }

    fn variables<'a>(self) -> impl Iterator<Item = &'a CStr> {
        // SAFETY: A list is one that the C library or the program would pass to an exec.
        let entry = move |index| unsafe { (*self.0.add(index)).as_ref().map(|text| CStr::from_ptr(text)) };
        (0..if self.0.is_null() { 0 } else { usize::MAX }).map_while(entry)
    }

    /// `start` is a name with its `=`.
    pub fn value<'a>(self, start: &[u8]) -> Option<&'a CStr> {
        self.variables()
            .find_map(|variable| CStr::from_bytes_with_nul(variable.to_bytes_with_nul().strip_prefix(start)?).ok())
    }

    /// Calls `exec` with a copy that names the library, or that does not. Without room for a copy, it gets the list.
    pub fn changed(self, is_wanted: bool, exec: &mut dyn FnMut(Self) -> i32) -> i32 {
        // Another library may start a program before we have taken ourselves out.
        let is_named = self.variables().any(|variable| after_the_library(variable.to_bytes()).is_some());
        match self.variables().count() {
            _ if is_named == is_wanted => exec(self),
            // The caller's stack may be small.
            0..126 => self.copied::<128>(is_wanted, exec),
            126..318 => self.copied::<320>(is_wanted, exec),
            318..766 => self.copied::<768>(is_wanted, exec),
            766..2046 => self.copied::<2048>(is_wanted, exec),
            _ => exec(self),
        }
    }

    #[inline(never)]
    fn copied<const ROOM: usize>(self, is_wanted: bool, exec: &mut dyn FnMut(Self) -> i32) -> i32 {
        let (mut copy, mut text) = ([MaybeUninit::<*const c_char>::uninit(); ROOM], [0; LONGEST_PRELOAD]);
        // The loader heeds the last of several.
        let old = self.variables().filter(|variable| variable.to_bytes().starts_with(PRELOAD)).last();
        let library = channel::library_path().to_bytes();
        let new = match old.map(CStr::to_bytes) {
            None => join(&[PRELOAD, library], &mut text),
            Some(others) if is_wanted => join(&[PRELOAD, library, b":", &others[PRELOAD.len()..]], &mut text).or(old),
            Some(all) => match after_the_library(all) {
                Some([]) => None,
                Some([_colon, others @ ..]) => join(&[PRELOAD, others], &mut text).or(old),
                None => old,
            },
        };
        let is_old = |variable: &CStr| old.is_some_and(|old| old.as_ptr() == variable.as_ptr());
        let kept = self.variables().filter_map(|variable| if is_old(variable) { new } else { Some(variable) });
        let pointers = kept.chain(new.filter(|_| old.is_none())).map(CStr::as_ptr).take(ROOM - 1);
        for (place, pointer) in copy.iter_mut().zip(pointers.chain([core::ptr::null()])) {
            place.write(pointer);
        }
        exec(Self(copy.as_mut_ptr().cast()))
    }
}

/// Returns whether the library was there.
pub fn leave_the_environment() -> bool {
    let list = List::own();
    let ours = list
        .variables()
        .enumerate()
        .find_map(|(index, variable)| Some((index, after_the_library(variable.to_bytes())?)));
    let Some((index, rest)) = ours else { return false };
    // SAFETY: The list and its strings are writable, `index` lies within it, and nothing else runs yet.
    unsafe {
        if rest.is_empty() {
            // The entries before it move up. The auxiliary vector follows the list, and some runtimes find it that way.
            list.0.copy_to(list.0.add(1), index);
            sys::environ = list.0.add(1);
        } else {
            let start = rest.as_ptr().add(1).sub(PRELOAD.len()).cast_mut();
            start.copy_from_nonoverlapping(PRELOAD.as_ptr(), PRELOAD.len());
            *list.0.add(index) = start.cast();
        }
    }
    true
}
