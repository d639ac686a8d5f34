//! Sends the stack of an allocation, with the same records as a sample.

use super::records::{self, Records};
use super::scripts;
use crate::shared::layout::{Channel, REGISTERS, THREADS, WALKERS_IN_A_PROCESS, kind};
use crate::workspace::{self, Memo};
use crate::{arch, channel, sys};
use core::mem::MaybeUninit;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// The registers are the program counter and then [`REGISTERS`]. False if the channel was full.
pub fn send_allocation(
    channel: &Channel,
    memo: &mut Memo,
    interpreters: &[AtomicU32; WALKERS_IN_A_PROCESS],
    change: [u64; 8],
    registers: [u64; 1 + REGISTERS.len()],
) -> bool {
    let mut is_sent = false;
    probe::<512>();
    // No handler of the program's may run on the workspace's stack.
    let mask = sys::set_signal_mask(u64::MAX);
    workspace::with_one(memo, |memo, writer| {
        let (tid, thread_pointer) = (sys::tid(), arch::thread_storage().0 as u64);
        let mut records = Records::new(channel, writer, tid, sys::clock_ns(sys::CLOCK_MONOTONIC));
        let entry = Some(&channel.threads[tid as usize % THREADS])
            .filter(|entry| entry.owner.load(Relaxed) as u32 == tid as u32);
        let plan = records::plan(entry, channel::own_pid() == Some(tid));
        scripts::adopt(channel, interpreters);
        let mut send = || {
            let error = records.copy_stack(&plan, registers[1], thread_pointer)?;
            scripts::walk(&mut records, thread_pointer, memo)?;
            let mut words = [0; 3 + 8 + 1 + REGISTERS.len()];
            words[..3].copy_from_slice(&[tid, records.count, error]);
            words[3..11].copy_from_slice(&change);
            words[11..].copy_from_slice(&registers);
            records.write(kind::ALLOCATED, &words, 0, |_| 0)
        };
        is_sent = send().is_some();
    });
    sys::set_signal_mask(mask);
    is_sent
}

/// A runtime turns a stack overflow into a jump. Call this before a step that must not be left half way: it overflows
/// now if counting a block would.
#[inline(always)]
pub fn probe_the_stack() {
    probe::<{ 2 << 10 }>();
}

/// Touches the stack so many bytes down.
#[inline(never)]
fn probe<const BYTES: usize>() {
    let mut room = [MaybeUninit::<u8>::uninit(); BYTES];
    room[0].write(0);
    core::hint::black_box(&mut room);
}
