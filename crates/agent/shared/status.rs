//! Digests of a process's `/proc/self/status`. The library acts only in a process that is placed as scoville is.

use super::file::File;
use super::number;
use super::syscall::syscall;
use core::ffi::CStr;

/// They decide whether the loader may open the library after an exec.
const CREDENTIALS: [&[u8]; 6] = [b"Uid", b"Gid", b"CapPrm", b"CapBnd", b"CapInh", b"CapAmb"];
/// A filter may kill a process for a system call of ours, and a tracer would show our signals.
const SANDBOX: [&[u8]; 4] = [b"TracerPid", b"NoNewPrivs", b"Seccomp", b"Seccomp_filters"];
/// It has a number for each PID namespace that the process is in.
const NAMESPACES: &[u8] = b"NSpid";
const PR_GET_SECUREBITS: usize = 27;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Status {
    pub credentials: u64,
    pub sandbox: u64,
}

fn add(digest: &mut u64, byte: u8) {
    const FNV_PRIME: u64 = 0x100_0000_01b3;
    *digest = (*digest ^ u64::from(byte)).wrapping_mul(FNV_PRIME);
}

/// The buffer is small, since this may run on a small stack.
fn for_each_byte(path: &CStr, mut visit: impl FnMut(u8)) -> Option<()> {
    let (file, mut buffer) = (File::open(path, false)?, [0; 512]);
    loop {
        let length = file.read(&mut buffer);
        for &byte in &buffer[..length] {
            visit(byte);
        }
        if length < buffer.len() {
            return Some(());
        }
    }
}

impl Status {
    pub fn own() -> Option<Self> {
        let mut status = Self::default();
        let (mut name, mut name_length, mut is_in_value) = ([0; 16], 0, false);
        for_each_byte(c"/proc/self/status", |byte| {
            let field = &name[..name_length];
            match byte {
                b'\n' => (name_length, is_in_value) = (0, false),
                b':' if !is_in_value => is_in_value = true,
                _ if !is_in_value && name_length < name.len() => {
                    name[name_length] = byte;
                    name_length += 1;
                }
                _ if CREDENTIALS.contains(&field) => add(&mut status.credentials, byte),
                _ if SANDBOX.contains(&field) || (field == NAMESPACES && byte == b'\t') => {
                    add(&mut status.sandbox, byte)
                }
                _ => {}
            }
        })?;
        // With some of these bits, root loses its capabilities at the exec.
        // SAFETY: The call takes no pointers.
        add(&mut status.credentials, unsafe { syscall(number::PRCTL, [PR_GET_SECUREBITS]) }.unwrap_or(0) as u8);
        // In another time namespace, the times of its records would be wrong. Older kernels have no such file.
        for_each_byte(c"/proc/self/timens_offsets", |byte| add(&mut status.sandbox, byte));
        Some(status)
    }
}
