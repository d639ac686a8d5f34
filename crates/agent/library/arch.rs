//! What needs assembly: thread-local storage, reading registers, changing stacks and leaving no frame.

#[cfg(heap)]
use crate::shared::layout::REGISTERS;
use core::arch::{asm, global_asm};

pub const THREAD_BYTES: usize = 192;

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

/// The register itself. Unlike [`thread_storage`], this reads no memory, so it may point anywhere.
pub fn thread_pointer() -> u64 {
    let mut pointer = 0u64;
    // SAFETY: `arch_prctl` writes one word, and the instruction only reads a register.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        {
            const ARCH_PRCTL: usize = 158;
            const ARCH_GET_FS: usize = 0x1003;
            let _ = crate::shared::syscall::syscall(ARCH_PRCTL, [ARCH_GET_FS, &raw mut pointer as usize]);
        }
        #[cfg(target_arch = "aarch64")]
        asm!("mrs {}, tpidr_el0", inout(reg) pointer, options(nomem, nostack, preserves_flags));
    }
    pointer
}

/// That of the function that this is inlined into.
#[inline(always)]
pub fn stack_pointer() -> usize {
    let pointer;
    // SAFETY: It only reads a register.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("mov {}, rsp", out(reg) pointer, options(nomem, nostack, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        asm!("mov {}, sp", out(reg) pointer, options(nomem, nostack, preserves_flags));
    }
    pointer
}

/// The program counter, then [`REGISTERS`], of the function that this is inlined into.
#[cfg(heap)]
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

/// Runs `work` on another stack.
///
/// # Safety
/// `top` must be aligned to 16 bytes, and be the end of enough memory that nothing else uses.
pub unsafe fn on_stack(top: usize, mut work: &mut dyn FnMut()) {
    extern "C" fn enter(work: &mut &mut dyn FnMut()) {
        work();
    }
    // SAFETY: The stack pointer is put back from a register that the call preserves.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("mov r12, rsp", "mov rsp, {top}", "call {enter}", "mov rsp, r12",
            top = in(reg) top, enter = sym enter, in("rdi") &raw mut work, out("r12") _, clobber_abi("C"));
        #[cfg(target_arch = "aarch64")]
        asm!("mov x20, sp", "mov sp, {top}", "bl {enter}", "mov sp, x20",
            top = in(reg) top, enter = sym enter, in("x0") &raw mut work, out("x20") _, clobber_abi("C"));
    }
}

/// Defines a function that gives its first two arguments to `$choose`, and then jumps to the address that this returns.
/// The function there finds its arguments and its caller as if it had been called directly.
#[macro_export]
macro_rules! jump_to_chosen {
    ($(#[$attribute:meta])* $name:ident, $choose:ident) => {
        #[unsafe(naked)]
        $(#[$attribute])*
        pub unsafe extern "C" fn $name() {
            #[cfg(target_arch = "x86_64")]
            core::arch::naked_asm!(
                ".cfi_startproc", "sub rsp, 56", ".cfi_adjust_cfa_offset 56",
                "mov [rsp], rdi", "mov [rsp + 8], rsi", "mov [rsp + 16], rdx",
                "mov [rsp + 24], rcx", "mov [rsp + 32], r8", "mov [rsp + 40], r9",
                "call {}",
                "mov rdi, [rsp]", "mov rsi, [rsp + 8]", "mov rdx, [rsp + 16]",
                "mov rcx, [rsp + 24]", "mov r8, [rsp + 32]", "mov r9, [rsp + 40]",
                "add rsp, 56", ".cfi_adjust_cfa_offset -56", "jmp rax", ".cfi_endproc",
                sym $choose
            );
            #[cfg(target_arch = "aarch64")]
            core::arch::naked_asm!(
                ".cfi_startproc", "stp x0, x1, [sp, -80]!", ".cfi_adjust_cfa_offset 80",
                "stp x2, x3, [sp, 16]", "stp x4, x5, [sp, 32]", "stp x6, x7, [sp, 48]",
                "str x30, [sp, 64]", ".cfi_rel_offset x30, 64",
                "bl {}", "mov x16, x0",
                "ldp x2, x3, [sp, 16]", "ldp x4, x5, [sp, 32]", "ldp x6, x7, [sp, 48]",
                "ldr x30, [sp, 64]", ".cfi_restore x30",
                "ldp x0, x1, [sp], 80", ".cfi_adjust_cfa_offset -80", "br x16", ".cfi_endproc",
                sym $choose
            );
        }
    };
}
