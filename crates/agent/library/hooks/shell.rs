//! `system` and `popen`. glibc starts their shell by a call that passes no hook, so that shell is told to become
//! another, which has the library and runs the command.

use super::verdict::{Search, Start, Verdict};
use crate::environment::{List, PRELOAD};
use crate::next::{self, Next};
use crate::shared::layout::PADDING;
use crate::{call_next, channel, sandbox, sys};
use core::ffi::{CStr, c_char};

/// The kernel takes no longer argument.
const MAX_ARG_STRLEN: usize = 128 << 10;

/// Writes `export LD_PRELOAD=...; exec /bin/sh -c 'COMMAND' sh`. `None` if that does not fit.
fn wrap(command: &[u8], others: Option<&CStr>, room: &mut [u8]) -> Option<()> {
    let mut places = room.iter_mut();
    let mut push = |text: &[u8], is_quoted: bool| {
        for byte in text {
            for &byte in if is_quoted && *byte == b'\'' { b"'\\''" } else { core::slice::from_ref(byte) } {
                *places.next()? = byte;
            }
        }
        Some(())
    };
    push(b"export ", false)?;
    push(PRELOAD, false)?;
    push(channel::library_path().to_bytes(), false)?;
    if let Some(others) = others {
        push(b":'", false)?;
        push(others.to_bytes(), true)?;
        push(b"'", false)?;
    } else {
        push(b" ", false)?;
        push(PADDING.to_bytes(), false)?;
    }
    push(b"; exec /bin/sh -c '", false)?;
    push(command, true)?;
    push(b"' sh\0", false)
}

/// Another library's hook gets the command as it was given.
unsafe fn with_wrapped<T>(real: &Next, command: *const c_char, run: impl FnOnce(*const c_char) -> T) -> T {
    if !real.is_glibcs() || sandbox::is_entered() || !sys::is_readable(command as usize) {
        return run(command);
    }
    // SAFETY: The program passed it as a C string.
    let text = Some(unsafe { CStr::from_ptr(command) }.to_bytes());
    // The second shell would take these for options.
    let text = text.filter(|text| !text.starts_with(b"-") && !text.starts_with(b"+"));
    let (program, arguments) = (c"/bin/sh".as_ptr(), List(core::ptr::null_mut()));
    let shell = Start { program, search: Search::No, arguments, environment: List::own() };
    let is_wanted = text.is_some() && Verdict::on(shell).0.is_ok();
    let others = List::own().value(PRELOAD);
    let (Some(text), Some(start)) = (text, is_wanted.then(|| sys::map_anonymous(MAX_ARG_STRLEN)).flatten()) else {
        return run(command);
    };
    // SAFETY: The mapping is new, and is used only until it is unmapped here.
    unsafe {
        let is_wrapped =
            wrap(text, others, core::slice::from_raw_parts_mut(start as *mut u8, MAX_ARG_STRLEN)).is_some();
        let result = run(if is_wrapped { start as _ } else { command });
        sys::unmap(start, MAX_ARG_STRLEN);
        result
    }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn system(command: *const c_char) -> i32 {
    let run = |command| call_next!(next::SYSTEM, (command: *const c_char) -> i32, -1);
    // SAFETY: As for the caller.
    unsafe { with_wrapped(&next::SYSTEM, command, run) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn popen(command: *const c_char, mode: usize) -> usize {
    let run = |command| call_next!(next::POPEN, (command: *const c_char, mode: usize) -> usize, 0);
    // SAFETY: As for the caller.
    unsafe { with_wrapped(&next::POPEN, command, run) }
}
