//! System calls that leave `errno` alone, and that no other library can stand in front of.

use core::arch::asm;

pub const AT_FDCWD: usize = -100isize as usize;

/// An error is its number.
///
/// # Safety
/// The arguments must be what that call expects.
pub unsafe fn syscall<const N: usize>(number: usize, arguments: [usize; N]) -> Result<usize, i32> {
    const MAX_ERRNO: usize = 4095;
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
    if result < MAX_ERRNO.wrapping_neg() { Ok(result) } else { Err(result.wrapping_neg() as i32) }
}
