//! `execl`, `execlp` and `execle`, whose arguments are a C list. Stable Rust cannot define such a function, so a
//! stub lays the registers just below the arguments on the stack, which makes them one array.
//!
//! Nor can a list be passed on. So where another library has a hook, the call goes there as it was made.

use super::exec::{exec, taking_an_environment};
use super::verdict::{Search, Start};
use crate::environment::List;
use crate::{jump_to_chosen, next};
use core::arch::naked_asm;
use core::ffi::c_char;

macro_rules! with_array {
    ($name:ident, $next:ident, $search:ident, $environment:expr) => {
        mod $name {
            use super::*;

            extern "C" fn body(program: *const c_char, arguments: List) -> i32 {
                exec(Start { program, search: Search::$search, arguments, environment: $environment(arguments) })
            }

            #[unsafe(naked)]
            unsafe extern "C" fn stub() {
                #[cfg(target_arch = "x86_64")]
                naked_asm!(
                    "pop rax", "push r9", "push r8", "push rcx", "push rdx", "push rsi", "mov rsi, rsp", "push rax",
                    "call {body}",
                    "pop rcx", "add rsp, 40", "push rcx", "ret",
                    body = sym body
                );
                #[cfg(target_arch = "aarch64")]
                naked_asm!(
                    "stp x6, x7, [sp, -16]!", "stp x4, x5, [sp, -16]!", "stp x2, x3, [sp, -16]!",
                    "stp x30, x1, [sp, -16]!", "add x1, sp, 8",
                    "bl {body}",
                    "ldr x30, [sp], 64", "ret",
                    body = sym body
                );
            }

            extern "C" fn choose() -> usize {
                let is_plain = next::$next.is_glibcs() && taking_an_environment(Search::$search).is_glibcs();
                if is_plain { stub as *const () as usize } else { next::$next.address() }
            }

            jump_to_chosen!(#[unsafe(no_mangle)] $name, choose);
        }
    };
}

with_array!(execl, EXECL, No, own_environment);
with_array!(execlp, EXECLP, OnPath, own_environment);
with_array!(execle, EXECLE, No, environment_after);

fn own_environment(_: List) -> List {
    List::own()
}

fn environment_after(List(arguments): List) -> List {
    // SAFETY: The arguments end in a null pointer, and the environment follows that.
    unsafe {
        let count = (0..).take_while(|&index| !(*arguments.add(index)).is_null()).count();
        *arguments.add(count + 1).cast()
    }
}
