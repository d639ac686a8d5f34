//! Sends the stack of an allocation, with the same records as a sample.

use super::handler::Records;
use super::{scripts, threads, workspace};
use crate::shared::layout::{Channel, REGISTERS, THREADS, WALKERS_IN_A_PROCESS, kind};
use crate::shared::number;
use crate::shared::syscall::syscall;
use crate::{arch, sys};
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// The registers are the program counter and then [`REGISTERS`]. False if the channel was full.
pub fn send_allocation(
    channel: &Channel,
    interpreters: &[AtomicU32; WALKERS_IN_A_PROCESS],
    change: [u64; 8],
    registers: [u64; 1 + REGISTERS.len()],
) -> bool {
    let mut is_sent = false;
    probe_the_stack();
    // No handler of the program's may run on the workspace's stack.
    let mask = set_signal_mask(u64::MAX);
    // SAFETY: The state is this thread's, and its handler cannot run now.
    let threads::State { workspace: last, hints, .. } = unsafe { &mut *threads::state() };
    workspace::with_one(last, |workspace, writer| {
        let (tid, thread_pointer) = (sys::tid(), arch::thread_storage().0 as u64);
        let mut records = Records::new(channel, writer, tid, sys::clock_ns(sys::CLOCK_MONOTONIC));
        let entry = Some(&channel.threads[tid as usize % THREADS])
            .filter(|entry| entry.owner.load(Relaxed) as u32 == tid as u32);
        let plan = super::handler::plan(entry, crate::channel::own_pid() == Some(tid));
        scripts::adopt(channel, interpreters);
        let mut send = || {
            let error = records.copy_stack(&plan, registers[1], thread_pointer)?;
            scripts::walk(&mut records, thread_pointer, hints, workspace)?;
            let mut words = [0; 3 + 8 + 1 + REGISTERS.len()];
            words[..3].copy_from_slice(&[tid, records.count, error]);
            words[3..11].copy_from_slice(&change);
            words[11..].copy_from_slice(&registers);
            records.write(kind::ALLOCATED, &words, 0, |_| 0)
        };
        is_sent = send().is_some();
    });
    set_signal_mask(mask);
    is_sent
}

/// A runtime turns a stack overflow into an exception, which it cannot do while its signal is blocked.
#[inline(never)]
fn probe_the_stack() {
    core::hint::black_box(&mut [0u8; 512]);
}

/// Returns the mask that there was.
#[inline(always)]
fn set_signal_mask(mask: u64) -> u64 {
    const SIG_SETMASK: usize = 2;
    let mut old = 0u64;
    // SAFETY: `rt_sigprocmask` reads one word and writes another.
    let _ =
        unsafe { syscall(number::RT_SIGPROCMASK, [SIG_SETMASK, &raw const mask as usize, &raw mut old as usize, 8]) };
    old
}
