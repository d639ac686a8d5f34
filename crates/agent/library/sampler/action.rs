//! The kernel's actions for signals. glibc's `sigaction` refuses the two that the library uses.

use crate::shared::layout::SIGNAL;
use crate::shared::number;
use crate::shared::syscall::syscall;

pub const SIG_DFL: usize = 0;
pub const SIG_IGN: usize = 1;
pub const SA_ONSTACK: u64 = 0x800_0000;
/// glibc's `SIGCANCEL`. See [`super::signal`].
pub const WATCH_SIGNAL: i32 = 32;
/// The bits of both signals in a mask.
pub const MASK: u64 = 1 << (SIGNAL - 1) | 1 << (WATCH_SIGNAL - 1);

/// The kernel's `struct sigaction`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Action {
    pub handler: usize,
    pub flags: u64,
    pub restorer: usize,
    pub mask: u64,
}

impl Action {
    /// No handler of the program's may run on our stack, or leave ours half way.
    pub fn calling(handler: usize) -> Self {
        const SA_SIGINFO: u64 = 4;
        const SA_RESTORER: u64 = 0x400_0000;
        const SA_RESTART: u64 = 0x1000_0000;
        let flags = SA_SIGINFO | SA_RESTORER | SA_ONSTACK | SA_RESTART;
        Self { handler, flags, restorer: restore as *const () as usize, mask: u64::MAX }
    }
}

/// Returns the action that there was.
pub fn swap(signal: i32, new: Option<&Action>) -> Option<Action> {
    let mut old = Action::default();
    let new = new.map_or(0, |action| &raw const *action as usize);
    // SAFETY: `rt_sigaction` reads and writes the two actions.
    unsafe { syscall(number::RT_SIGACTION, [signal as usize, new, &raw mut old as usize, size_of::<u64>()]) }.ok()?;
    Some(old)
}

/// `rt_sigreturn`, in the very instructions by which unwinders know a signal frame.
#[unsafe(naked)]
extern "C" fn restore() {
    #[cfg(target_arch = "x86_64")]
    core::arch::naked_asm!("mov rax, 15", "syscall");
    #[cfg(target_arch = "aarch64")]
    core::arch::naked_asm!("mov x8, 139", "svc 0");
}
