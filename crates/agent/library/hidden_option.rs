//! Gives a runtime an option through its environment, and hides the option and the files that it causes.

use crate::loaded::Binary;
use crate::shared::layout::{Channel, OPTION_BYTES};
use crate::shared::loadable::join;
use crate::shared::number;
use crate::shared::syscall::{AT_FDCWD, syscall};
use crate::sys;
use core::ffi::{CStr, c_char};
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8};

const PERF_MAP: &[u8] = b"/tmp/perf-";
const LONGEST_VALUE: usize = 4096;

/// The channel's text of the option, once this process has been given it.
static GIVEN: AtomicPtr<[AtomicU8; OPTION_BYTES]> = AtomicPtr::new(core::ptr::null_mut());
static IS_VISIBLE: AtomicBool = AtomicBool::new(false);
/// What the variable held before, or null.
static OLD_VALUE: AtomicPtr<c_char> = AtomicPtr::new(core::ptr::null_mut());

struct HiddenOption<'a> {
    program: &'a CStr,
    symbol: &'a CStr,
    variable: &'a CStr,
    text: &'a CStr,
    unless: &'a CStr,
    discarded: &'a CStr,
    map_suffix: &'a CStr,
}

fn with_option<T>(shared: &[AtomicU8; OPTION_BYTES], work: impl FnOnce(HiddenOption) -> T) -> T {
    let bytes = shared.each_ref().map(|byte| byte.load(Relaxed));
    let mut fields = bytes.split_inclusive(|&byte| byte == 0).filter_map(|field| CStr::from_bytes_with_nul(field).ok());
    let [program, symbol, variable, text, unless, discarded, map_suffix] =
        core::array::from_fn(|_| fields.next().unwrap_or_default());
    work(HiddenOption { program, symbol, variable, text, unless, discarded, map_suffix })
}

impl HiddenOption<'_> {
    fn rules_out(&self, word: &[u8]) -> bool {
        self.unless.to_bytes().split(|&byte| byte == b' ').any(|start| word.starts_with(start))
    }

    fn is_for<'a>(&self, mut arguments: impl Iterator<Item = &'a [u8]>) -> bool {
        let name = arguments.next().and_then(|path| path.rsplit(|&byte| byte == b'/').next()).unwrap_or_default();
        if self.program.is_empty() || !name.starts_with(self.program.to_bytes()) {
            return false;
        }
        // The runtime's own options end at a word that is neither one nor could be the value of one.
        let mut follows_an_option = false;
        for word in arguments {
            if self.rules_out(word) {
                return false;
            }
            if !core::mem::replace(&mut follows_an_option, word.starts_with(b"-")) && !follows_an_option {
                break;
            }
        }
        true
    }
}

/// Call it while the process has one thread.
pub fn give<'a>(channel: &'static Channel, arguments: impl Iterator<Item = &'a [u8]>) {
    let shared = &channel.settings.hidden_option;
    with_option(shared, |option| {
        let Some(runtime) = option.is_for(arguments).then(|| Binary::exporting(option.symbol)).flatten() else {
            return;
        };
        // SAFETY: The name is a C string, and so is any value. The first environment's strings are never freed.
        let old = unsafe { sys::getenv(option.variable.as_ptr()).as_ref().map(|value| CStr::from_ptr(value)) };
        let (own, mut room) = (old.unwrap_or_default().to_bytes(), [0; LONGEST_VALUE]);
        if own.split(|&byte| byte == b' ').any(|word| option.rules_out(word)) {
            return;
        }
        let Some(value) = join(&[own, b" ", option.text.to_bytes()], &mut room) else { return };
        let are_hooked =
            [c"fopen", c"fopen64"].map(|name| runtime.redirect_calls(name, on_fopen as *const () as usize));
        // SAFETY: Both are C strings, which `setenv` copies.
        if are_hooked.contains(&true) && unsafe { sys::setenv(option.variable.as_ptr(), value.as_ptr(), 1) } == 0 {
            OLD_VALUE.store(old.map_or(core::ptr::null_mut(), |old| old.as_ptr().cast_mut()), SeqCst);
            IS_VISIBLE.store(true, SeqCst);
            GIVEN.store((&raw const *shared).cast_mut(), SeqCst);
        }
    });
}

/// The runtime has read its options, and has run none of the program yet.
fn take_back(variable: &CStr) {
    if IS_VISIBLE.swap(false, SeqCst) {
        let old = OLD_VALUE.load(SeqCst);
        // SAFETY: The name is a C string, and so is the old value if there was one.
        unsafe {
            if old.is_null() { sys::unsetenv(variable.as_ptr()) } else { sys::setenv(variable.as_ptr(), old, 1) }
        };
    }
}

/// A runtime may write to its standard output, or abort, if it cannot open its file. So this hardly ever fails.
fn open_in_place_of(path: &[u8], option: &HiddenOption) -> Option<usize> {
    const RDWR_CREAT_EXCL_CLOEXEC: usize = 0o2000302;
    const OWNER_ONLY: usize = 0o600;
    const MFD_CLOEXEC: usize = 1;
    let mut room = [0; 64];
    let map = join(&[path, option.map_suffix.to_bytes()], &mut room).filter(|_| path.starts_with(PERF_MAP));
    // SAFETY: `openat` and `memfd_create` read their names.
    unsafe {
        map.and_then(|map| {
            syscall(number::OPENAT, [AT_FDCWD, map.as_ptr() as usize, RDWR_CREAT_EXCL_CLOEXEC, OWNER_ONLY]).ok()
        })
        .or_else(|| syscall(number::MEMFD_CREATE, [c"scoville-discarded".as_ptr() as usize, MFD_CLOEXEC]).ok())
    }
}

/// `None` for a file that the option did not cause.
#[inline(never)]
fn open_caused(shared: &[AtomicU8; OPTION_BYTES], path: &[u8], mode: *const c_char) -> Option<usize> {
    with_option(shared, |option| {
        let is_map = path.starts_with(PERF_MAP) && path.ends_with(b".map");
        if !is_map && !path.ends_with(option.discarded.to_bytes()) {
            return None;
        }
        take_back(option.variable);
        let fd = open_in_place_of(path, &option)?;
        // SAFETY: The descriptor is new, and the program passed the mode as a C string.
        Some(unsafe { sys::fdopen(fd as i32, mode) })
    })
}

/// Only the runtime's own binary calls it.
unsafe extern "C" fn on_fopen(path: *const c_char, mode: *const c_char) -> usize {
    // SAFETY: The pointer is null, or into the channel, which is never unmapped. The runtime passed C strings.
    unsafe {
        let given = GIVEN.load(Relaxed).as_ref().filter(|_| !path.is_null());
        let stream = given.and_then(|shared| open_caused(shared, CStr::from_ptr(path).to_bytes(), mode));
        stream.unwrap_or_else(|| sys::fopen(path, mode))
    }
}
