//! Installs the handler, and passes glibc's own uses of the signal on to glibc.

use super::handler::{self, Context};
use crate::shared::layout::SIGNAL;
use crate::shared::number;
use crate::shared::syscall::syscall;
use crate::sys;
use core::sync::atomic::{AtomicUsize, Ordering::SeqCst};

const SIG_DFL: usize = 0;
const SIG_IGN: usize = 1;
const SA_SIGINFO: u64 = 4;
const SA_RESTORER: u64 = 0x400_0000;
pub const SA_ONSTACK: u64 = 0x800_0000;
const SA_RESTART: u64 = 0x1000_0000;
/// Values of `si_code`. A perf clock gives the last with the signal that uses up its allowance.
const SI_TIMER: i32 = -2;
const POLL_IN: i32 = 1;
const POLL_HUP: i32 = 6;
/// The signal's bit in a mask.
pub const MASK: u64 = 1 << (SIGNAL - 1);

/// The kernel's `struct sigaction`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Action {
    pub handler: usize,
    pub flags: u64,
    restorer: usize,
    pub mask: u64,
}

/// The start of a `siginfo_t`.
#[repr(C)]
struct Info {
    signo: i32,
    errno: i32,
    code: i32,
    band: i64,
    fd: u32,
}

/// The handler that ours has replaced.
static REPLACED: AtomicUsize = AtomicUsize::new(SIG_DFL);
/// The flags, the restorer and the mask that went with it.
static REST_OF_REPLACED: [AtomicUsize; 3] = [const { AtomicUsize::new(0) }; _];

/// Returns the action that there was.
pub fn swap_action(signal: i32, new: Option<&Action>) -> Option<Action> {
    let mut old = Action::default();
    let new = new.map_or(0, |action| &raw const *action as usize);
    // SAFETY: `rt_sigaction` reads and writes the two actions.
    unsafe { syscall(number::RT_SIGACTION, [signal as usize, new, &raw mut old as usize, size_of::<u64>()]) }.ok()?;
    Some(old)
}

/// glibc installs its own handler when the first thread is made, so this is called again after each.
pub fn install() -> bool {
    let Some(old) = swap_action(SIGNAL, None) else { return false };
    let handler = on_signal as *const () as usize;
    if old.handler == handler {
        return true;
    }
    REPLACED.store(old.handler, SeqCst);
    for (place, word) in REST_OF_REPLACED.iter().zip([old.flags as usize, old.restorer, old.mask as usize]) {
        place.store(word, SeqCst);
    }
    // No handler of the program's may run on our stack, or leave ours half way.
    let flags = SA_SIGINFO | SA_RESTORER | SA_ONSTACK | SA_RESTART;
    swap_action(SIGNAL, Some(&Action { handler, flags, restorer: restore as *const () as usize, mask: u64::MAX }))
        .is_some()
}

/// No clock may send the signal any more.
#[cfg(heap)]
pub fn uninstall() {
    if swap_action(SIGNAL, None).is_some_and(|action| action.handler == on_signal as *const () as usize) {
        let [flags, restorer, mask] = REST_OF_REPLACED.each_ref().map(|word| word.load(SeqCst));
        let handler = REPLACED.load(SeqCst);
        swap_action(SIGNAL, Some(&Action { handler, flags: flags as u64, restorer, mask: mask as u64 }));
    }
}

/// `rt_sigreturn`, in the very instructions by which unwinders know a signal frame.
#[unsafe(naked)]
extern "C" fn restore() {
    #[cfg(target_arch = "x86_64")]
    core::arch::naked_asm!("mov rax, 15", "syscall");
    #[cfg(target_arch = "aarch64")]
    core::arch::naked_asm!("mov x8, 139", "svc 0");
}

extern "C" fn on_signal(signal: i32, info: &Info, context: &Context) {
    match (info.code, REPLACED.load(SeqCst)) {
        (SI_TIMER, _) => handler::on_clock(None, context),
        (POLL_IN | POLL_HUP, _) => handler::on_clock(Some(info.fd), context),
        (_, SIG_IGN) => {}
        // Someone has sent it, and without us it would have ended the process.
        (_, SIG_DFL) => {
            swap_action(SIGNAL, Some(&Action::default()));
            let _ = sys::signal_thread(sys::pid(), sys::tid(), SIGNAL);
        }
        // SAFETY: It was installed as this signal's handler, and may ignore the later arguments.
        (_, replaced) => unsafe {
            core::mem::transmute::<usize, extern "C" fn(i32, &Info, &Context)>(replaced)(signal, info, context);
        },
    }
}
