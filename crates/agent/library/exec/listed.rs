//! `execl`, `execlp` and `execle`, whose arguments are a C list. Stable Rust cannot define such a function, so a
//! stub lays the registers just below the arguments on the stack, which makes them one array.

use super::environment::List;
use super::{Search, exec};
use core::arch::naked_asm;
use core::ffi::c_char;

macro_rules! with_array {
    ($name:ident, $body:ident) => {
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name() {
            #[cfg(target_arch = "x86_64")]
            naked_asm!(
                "pop rax", "push r9", "push r8", "push rcx", "push rdx", "push rsi", "mov rsi, rsp", "push rax",
                "call {body}",
                "pop rcx", "add rsp, 40", "push rcx", "ret",
                body = sym $body
            );
            #[cfg(target_arch = "aarch64")]
            naked_asm!(
                "stp x6, x7, [sp, -16]!", "stp x4, x5, [sp, -16]!", "stp x2, x3, [sp, -16]!", "stp x30, x1, [sp, -16]!",
                "add x1, sp, 8",
                "bl {body}",
                "ldr x30, [sp], 64", "ret",
                body = sym $body
            );
        }
    };
}

with_array!(execl, plain);
with_array!(execlp, on_path);
with_array!(execle, with_environment);

unsafe extern "C" fn plain(program: *const c_char, arguments: usize) -> i32 {
    // SAFETY: As for the caller.
    unsafe { exec(program, arguments, List::own(), Search::No) }
}

unsafe extern "C" fn on_path(program: *const c_char, arguments: usize) -> i32 {
    // SAFETY: As for the caller.
    unsafe { exec(program, arguments, List::own(), Search::OnPath) }
}

unsafe extern "C" fn with_environment(program: *const c_char, arguments: *const usize) -> i32 {
    // SAFETY: The arguments end in a null pointer, and the environment follows that.
    unsafe {
        let count = (0..).take_while(|&index| *arguments.add(index) != 0).count();
        exec(program, arguments as usize, *arguments.add(count + 1).cast(), Search::No)
    }
}
