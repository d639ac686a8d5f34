//! Named spans for the timeline of the scoville profiler.
//!
//! ```
//! let _request = scoville_span::begin("request");
//! {
//!     let _decode = scoville_span::work("decode");
//!     scoville_span::bytes("frames", 4096);
//! }
//! let _idle = scoville_span::wait("queue");
//! ```
//!
//! Under `scoville run` the spans are recorded. Otherwise a call tests one variable, and anywhere but on
//! 64-bit Linux with glibc it compiles to nothing. Names are copied, up to 255 bytes.

#![deny(missing_docs)]
#![allow(unsafe_code)]

use std::marker::PhantomData;

/// A span, which ends when this is dropped.
///
/// Spans nest: dropping one ends the innermost span of its thread. Do not hold one across an `.await`.
#[must_use = "the span ends when this is dropped; keep it with `let _span = ...`"]
#[derive(Debug)]
pub struct Span(PhantomData<*const ()>);

impl Drop for Span {
    #[inline]
    fn drop(&mut self) {
        mark(4, "", 0);
    }
}

/// Begins a span that is neither work nor waiting, such as a phase that holds both.
#[inline]
pub fn begin(name: &str) -> Span {
    open(0, name)
}

/// Begins a span in which the thread works.
#[inline]
pub fn work(name: &str) -> Span {
    open(1, name)
}

/// Begins a span in which the thread waits.
#[inline]
pub fn wait(name: &str) -> Span {
    open(2, name)
}

/// Counts bytes taken, or if negative given back.
#[inline]
pub fn bytes(name: &str, bytes: i64) {
    mark(3, name, bytes);
}

#[inline]
fn open(operation: u32, name: &str) -> Span {
    mark(operation, name, 0);
    Span(PhantomData)
}

#[cfg(not(all(target_os = "linux", target_env = "gnu", target_pointer_width = "64")))]
#[inline]
fn mark(_operation: u32, _name: &str, _bytes: i64) {}

#[cfg(all(target_os = "linux", target_env = "gnu", target_pointer_width = "64"))]
use linux::mark;

#[cfg(all(target_os = "linux", target_env = "gnu", target_pointer_width = "64"))]
mod linux {
    use std::ffi::{c_char, c_int, c_ulong, c_void, CString};
    use std::os::unix::{ffi::OsStringExt, fs::MetadataExt};
    use std::sync::atomic::{AtomicPtr, Ordering};

    type Sink = unsafe extern "C" fn(operation: u32, name: *const u8, length: usize, bytes: i64);

    extern "C" {
        fn getauxval(kind: c_ulong) -> c_ulong;
        fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
        fn dlsym(library: *mut c_void, name: *const c_char) -> Option<Sink>;
    }

    /// A [`Sink`], or null when nothing records.
    static SINK: AtomicPtr<()> = AtomicPtr::new(first_mark as Sink as *mut ());

    #[inline]
    pub fn mark(operation: u32, name: &str, bytes: i64) {
        let sink = SINK.load(Ordering::Acquire);
        if !sink.is_null() {
            // SAFETY: Only a `Sink` is ever stored, and it reads no more than the name.
            unsafe { std::mem::transmute::<*mut (), Sink>(sink)(operation, name.as_ptr(), name.len(), bytes) }
        }
    }

    unsafe extern "C" fn first_mark(operation: u32, name: *const u8, length: usize, bytes: i64) {
        let sink = find();
        SINK.store(sink.map_or(std::ptr::null_mut(), |sink| sink as *mut ()), Ordering::Release);
        if let Some(sink) = sink {
            // SAFETY: The arguments are those that `mark` gave.
            unsafe { sink(operation, name, length, bytes) }
        }
    }

    /// scoville serves its library from a nameless file of the same user. A stale path is not loaded,
    /// and a privileged or static program loads nothing.
    fn find() -> Option<Sink> {
        const AT_BASE: c_ulong = 7;
        const AT_EUID: c_ulong = 12;
        const AT_SECURE: c_ulong = 23;
        const BIND_NOW: c_int = 2;
        // SAFETY: The calls take no pointers.
        let (user, may_load) = unsafe { (getauxval(AT_EUID), getauxval(AT_SECURE) == 0 && getauxval(AT_BASE) != 0) };
        let path = std::env::var_os("SCOVILLE_SPANS_V1").filter(|_| may_load)?;
        let file = std::fs::metadata(&path).ok()?;
        if !file.is_file() || file.nlink() != 0 || user != c_ulong::from(file.uid()) {
            return None;
        }
        let path = CString::new(path.into_vec()).ok()?;
        // SAFETY: Both names are C strings, and a function of that name has that type in every version.
        unsafe {
            let library = dlopen(path.as_ptr(), BIND_NOW);
            (!library.is_null()).then(|| dlsym(library, c"scoville_span_v1".as_ptr())).flatten()
        }
    }
}
