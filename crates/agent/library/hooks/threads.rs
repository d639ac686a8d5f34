//! Has each new thread get ready for the signal before it runs its own routine.

use crate::sampler::{self, Slot};
use crate::{call_next, next, start};

/// A thread's own start.
#[repr(C)]
struct Start {
    argument: usize,
    routine: usize,
}

extern "C" fn prepare(slot: &'static Slot) -> Start {
    let (routine, argument) = slot.start();
    sampler::start_thread(slot);
    Start { argument, routine }
}

/// It jumps to the thread's own routine, so that it leaves no frame on the stack.
#[unsafe(naked)]
extern "C" fn trampoline() {
    #[cfg(target_arch = "x86_64")]
    core::arch::naked_asm!(
        ".cfi_startproc", "push rax", ".cfi_adjust_cfa_offset 8", "call {}", "pop rcx", ".cfi_adjust_cfa_offset -8",
        "mov rdi, rax", "jmp rdx", ".cfi_endproc",
        sym prepare
    );
    #[cfg(target_arch = "aarch64")]
    core::arch::naked_asm!(
        ".cfi_startproc", "str x30, [sp, -16]!", ".cfi_adjust_cfa_offset 16", ".cfi_rel_offset x30, 0", "bl {}",
        "ldr x30, [sp], 16", ".cfi_adjust_cfa_offset -16", ".cfi_restore x30", "mov x16, x1", "br x16", ".cfi_endproc",
        sym prepare
    );
}

/// `create` gets a routine and its argument, and returns 0 if it has made the thread.
fn with_trampoline(routine: usize, argument: usize, create: impl FnOnce(usize, usize) -> i32) -> i32 {
    start::once();
    let Some(slot) = sampler::promise_a_slot() else { return create(routine, argument) };
    slot.set_start(routine, argument);
    let error = create(trampoline as *const () as usize, &raw const *slot as usize);
    if error != 0 {
        sampler::give_up(slot);
    }
    error
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn pthread_create(thread: usize, attributes: usize, routine: usize, argument: usize) -> i32 {
    const EAGAIN: i32 = 11;
    with_trampoline(
        routine,
        argument,
        |routine, argument| call_next!(next::PTHREAD_CREATE, (thread: usize, attributes: usize, routine: usize, argument: usize) -> i32, EAGAIN),
    )
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn thrd_create(thread: usize, routine: usize, argument: usize) -> i32 {
    const THRD_ERROR: i32 = 2;
    // Before glibc 2.28 a library may have its own, whose 0 need not mean success.
    let create = |routine, argument| call_next!(next::THRD_CREATE, (thread: usize, routine: usize, argument: usize) -> i32, THRD_ERROR);
    if next::THRD_CREATE.is_glibcs() || sampler::is_guest() {
        with_trampoline(routine, argument, create)
    } else {
        create(routine, argument)
    }
}
