//! Finds the function that the program would have reached if the library did not stand in front of it.

use crate::exports;
#[cfg(heap)]
use crate::loaded::Binary;
use core::ffi::CStr;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicUsize};

/// The next definition of a function in `wrapped.rs`.
pub struct Next {
    pub name: &'static CStr,
    version: Option<&'static str>,
    found: Found,
    is_glibcs: AtomicBool,
}

/// The address of a function, or 0.
pub struct Found(AtomicUsize);

impl Found {
    pub const fn new() -> Self {
        Self(AtomicUsize::new(0))
    }

    pub fn set(&self, address: Option<usize>) {
        self.0.store(address.unwrap_or(0), Release);
    }

    #[inline(always)]
    pub fn address(&self) -> usize {
        self.0.load(Acquire)
    }
}

/// Calls a [`Next`] or a [`Found`], or gives `$otherwise` if there is none.
#[macro_export]
macro_rules! call_next {
    ($next:expr, ($($argument:ident: $kind:ty),*) -> $result:ty, $otherwise:expr) => {
        match $next.address() {
            0 => $otherwise,
            // SAFETY: The function has this type, and gets the arguments that the program meant for it.
            address => unsafe {
                core::mem::transmute::<usize, unsafe extern "C" fn($($kind),*) -> $result>(address)($($argument),*)
            },
        }
    };
}

macro_rules! wrapped {
    ($($next:ident $name:literal $(on_x86_64 $version:literal)?;)* #[heap] $($heap_next:ident $heap_name:literal;)*) => {
        $(pub static $next: Next = Next::new(concat!($name, "\0"), &[$($version)?]);)*
        $(#[cfg(heap)] pub static $heap_next: Next = Next::new(concat!($heap_name, "\0"), &[]);)*
        static ALL: &[&Next] = &[$(&$next,)* $(#[cfg(heap)] &$heap_next,)*];
    };
}

include!("wrapped.rs");

/// It runs at the start, and again at a call of a function that was missing then. Before glibc 2.34, a plugin may bring
/// libpthread in later.
#[cold]
pub fn find_all() {
    // SAFETY: The process has one thread, unless it has called a function that a later library defines. The search
    // then races only with a `dlclose`, and only until that function is found.
    for binary in unsafe { exports::after_own() } {
        for next in ALL.iter().filter(|next| next.found.address() == 0) {
            if let Some(definition) = binary.function(next.name, next.version) {
                next.is_glibcs.store(definition.is_glibcs, Relaxed);
                next.found.set(Some(definition.address));
            }
        }
    }
}

impl Next {
    const fn new(name: &'static str, version: &[&'static str]) -> Self {
        let Ok(name) = CStr::from_bytes_with_nul(name.as_bytes()) else { panic!() };
        let version = if cfg!(target_arch = "x86_64") { version.first().copied() } else { None };
        Self { name, version, found: Found::new(), is_glibcs: AtomicBool::new(false) }
    }

    #[inline(always)]
    pub fn address(&self) -> usize {
        if self.found.address() == 0 {
            find_all();
        }
        self.found.address()
    }

    /// False where another library stands between this one and glibc.
    pub fn is_glibcs(&self) -> bool {
        self.address() != 0 && self.is_glibcs.load(Relaxed)
    }

    /// It makes no search.
    pub fn found(&self) -> &Found {
        &self.found
    }
}

#[cfg(heap)]
impl Next {
    /// None if only one of the two is glibc's. glibc must not be given another allocator's block.
    #[inline(always)]
    pub fn beside(&self, other: &Self) -> &Found {
        static NONE: Found = Found::new();
        if other.is_glibcs() == self.is_glibcs.load(Relaxed) { &self.found } else { &NONE }
    }

    /// For a program that has loaded the library itself: leads its calls of this function to the library's namesake.
    pub fn hook(&self) -> Option<()> {
        let (hook, binary) = (Binary::own()?.function(self.name)?, Binary::exporting_besides_own(self.name)?);
        self.found.set(Some(binary.function(self.name).filter(|&real| real != hook)?));
        binary.redirect_while_running(self.name, hook).then_some(())
    }

    pub fn unhook(&self) -> Option<()> {
        let (hook, binary) = (Binary::own()?.function(self.name)?, Binary::exporting_besides_own(self.name)?);
        (binary.function(self.name)? == hook && binary.redirect_while_running(self.name, self.address())).then_some(())
    }
}
