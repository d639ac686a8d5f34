//! Finds the function that the program would have reached if the library did not stand in front of it.

use crate::sys;
use core::ffi::{CStr, c_char, c_void};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const RTLD_NEXT: isize = -1;

pub struct Next {
    pub name: &'static CStr,
    address: AtomicUsize,
}

/// A function that was found in some other way.
#[cfg(heap)]
pub struct Found(AtomicUsize);

#[cfg(heap)]
impl Found {
    pub const fn new() -> Self {
        Self(AtomicUsize::new(0))
    }

    pub fn set(&self, address: Option<usize>) {
        self.0.store(address.unwrap_or(0), core::sync::atomic::Ordering::Release);
    }

    #[inline(always)]
    pub fn address(&self) -> usize {
        self.0.load(core::sync::atomic::Ordering::Acquire)
    }
}

/// Calls a [`Next`] or the like, or gives `$otherwise` if there is none.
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

pub static EXECVE: Next = Next::new(c"execve");
pub static EXECVPE: Next = Next::new(c"execvpe");
pub static FEXECVE: Next = Next::new(c"fexecve");
pub static FOPEN: Next = Next::new(c"fopen");
pub static FOPEN64: Next = Next::new(c"fopen64");
pub static MLOCKALL: Next = Next::new(c"mlockall");
pub static POPEN: Next = Next::new(c"popen");
pub static POSIX_SPAWN: Next = Next::new(c"posix_spawn");
pub static POSIX_SPAWNP: Next = Next::new(c"posix_spawnp");
pub static PRCTL: Next = Next::new(c"prctl");
pub static PTHREAD_CREATE: Next = Next::new(c"pthread_create");
pub static SIGACTION: Next = Next::new(c"sigaction");
pub static SIGALTSTACK: Next = Next::new(c"sigaltstack");
pub static SYSCALL: Next = Next::new(c"syscall");
pub static SYSTEM: Next = Next::new(c"system");
pub static THRD_CREATE: Next = Next::new(c"thrd_create");

/// These may be called where `dlsym` may not: in a signal handler, between a fork and an exec, or before `dlerror`.
pub fn find_all() {
    let execs = [&EXECVE, &EXECVPE, &FEXECVE, &POSIX_SPAWN, &POSIX_SPAWNP];
    for next in execs.into_iter().chain([&FOPEN, &FOPEN64, &PRCTL, &SIGACTION, &SIGALTSTACK, &SYSCALL]) {
        next.address();
    }
}

/// The next `dlsym`. Only glibc's own has a version, and it is asked for any other that stands between.
pub fn dlsym() -> usize {
    const FIRST_VERSION: &CStr = if cfg!(target_arch = "aarch64") { c"GLIBC_2.17" } else { c"GLIBC_2.2.5" };
    static ADDRESS: AtomicUsize = AtomicUsize::new(0);
    if ADDRESS.load(Relaxed) == 0 {
        // SAFETY: Every glibc has that version of `dlsym`, which has this type. The names are C strings.
        unsafe {
            let glibcs = sys::dlvsym(RTLD_NEXT, c"dlsym".as_ptr(), FIRST_VERSION.as_ptr());
            let look_up = core::mem::transmute::<*mut c_void, extern "C" fn(isize, *const c_char) -> usize>(glibcs);
            ADDRESS.store(look_up(RTLD_NEXT, c"dlsym".as_ptr()), Relaxed);
        }
    }
    ADDRESS.load(Relaxed)
}

impl Next {
    pub const fn new(name: &'static CStr) -> Self {
        Self { name, address: AtomicUsize::new(0) }
    }

    #[cfg(heap)]
    pub fn set(&self, address: usize) {
        self.address.store(address, core::sync::atomic::Ordering::SeqCst);
    }

    pub fn is_at(&self, address: usize) -> bool {
        self.address.load(Relaxed) == address
    }

    #[inline(always)]
    pub fn address(&self) -> usize {
        match self.address.load(Relaxed) {
            0 => self.look_up(),
            known => known,
        }
    }

    /// Before 2.34, glibc's `dlsym` itself calls `calloc`, and copes when that fails.
    #[cold]
    fn look_up(&self) -> usize {
        static SEEKER: AtomicUsize = AtomicUsize::new(0);
        let thread = crate::arch::thread_storage().0;
        if SEEKER.swap(thread, Relaxed) == thread {
            return 0;
        }
        // On x86-64 there is an older `posix_spawn`, which `dlsym` finds first before glibc 2.36.
        let has_versions = cfg!(target_arch = "x86_64") && self.name.to_bytes().starts_with(b"posix_spawn");
        // SAFETY: The name and the version are C strings.
        let found = unsafe {
            if has_versions {
                sys::dlvsym(RTLD_NEXT, self.name.as_ptr(), c"GLIBC_2.15".as_ptr())
            } else {
                sys::dlsym(RTLD_NEXT, self.name.as_ptr())
            }
        } as usize;
        self.address.store(found, Relaxed);
        SEEKER.store(0, Relaxed);
        found
    }
}
