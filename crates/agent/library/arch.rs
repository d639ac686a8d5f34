//! What needs assembly: system calls, thread-local storage and reading registers.

use crate::layout::REGISTERS;
use core::arch::{asm, global_asm};

pub const THREAD_BYTES: usize = 64;

// Without `std`, stable Rust has no thread-local storage. This kind needs no allocation to reach.
global_asm!(
    ".pushsection .tbss,\"awT\",%nobits",
    ".balign 16",
    ".globl scoville_thread",
    ".hidden scoville_thread",
    "scoville_thread: .zero {}",
    ".popsection",
    const THREAD_BYTES
);

/// The thread pointer, and the address of this thread's [`THREAD_BYTES`] bytes, which begin as zeroes.
#[inline(always)]
pub fn thread_storage() -> (usize, usize) {
    let (pointer, offset): (usize, usize);
    // SAFETY: This is the ABI's initial-exec sequence, which only reads.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("mov {}, fs:0", "mov {}, [rip + scoville_thread@GOTTPOFF]",
            out(reg) pointer, out(reg) offset, options(nostack, readonly, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        asm!("mrs {0}, tpidr_el0", "adrp {1}, :gottprel:scoville_thread", "ldr {1}, [{1}, :gottprel_lo12:scoville_thread]",
            out(reg) pointer, out(reg) offset, options(nostack, readonly, preserves_flags));
    }
    (pointer, pointer.wrapping_add(offset))
}

/// The program counter, then [`REGISTERS`], of the function that this is inlined into.
#[inline(always)]
pub fn registers() -> [u64; 1 + REGISTERS.len()] {
    let mut values = [0; 1 + REGISTERS.len()];
    // SAFETY: The stores fill `values` exactly.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("lea rax, [rip]", "mov [rdi], rax", "mov [rdi + 8], rsp", "mov [rdi + 16], rbx", "mov [rdi + 24], rbp",
            "mov [rdi + 32], r12", "mov [rdi + 40], r13", "mov [rdi + 48], r14", "mov [rdi + 56], r15",
            in("rdi") values.as_mut_ptr(), out("rax") _);
        #[cfg(target_arch = "aarch64")]
        asm!("adr x1, .", "mov x2, sp", "stp x1, x2, [x0]", "stp x19, x20, [x0, 16]", "stp x21, x22, [x0, 32]",
            "stp x23, x24, [x0, 48]", "stp x25, x26, [x0, 64]", "stp x27, x28, [x0, 80]", "stp x29, x30, [x0, 96]",
            in("x0") values.as_mut_ptr(), out("x1") _, out("x2") _);
    }
    values
}

/// # Safety
/// The arguments must be what that call expects.
pub unsafe fn system_call<const N: usize>(number: usize, arguments: [usize; N]) -> Option<usize> {
    let [a, b, c, d, e, f] = core::array::from_fn(|index| arguments.get(index).copied().unwrap_or(0));
    let result: usize;
    // SAFETY: The caller vouches for the call, and the registers that the kernel changes are declared.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("syscall", inlateout("rax") number => result, in("rdi") a, in("rsi") b, in("rdx") c, in("r10") d,
            in("r8") e, in("r9") f, lateout("rcx") _, lateout("r11") _, options(nostack));
        #[cfg(target_arch = "aarch64")]
        asm!("svc 0", in("x8") number, inlateout("x0") a => result, in("x1") b, in("x2") c, in("x3") d,
            in("x4") e, in("x5") f, options(nostack));
    }
    (result < 4095usize.wrapping_neg()).then_some(result)
}
