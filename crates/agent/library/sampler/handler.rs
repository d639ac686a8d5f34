//! Takes one sample: the registers, the stack and any script frames. scoville does the rest.
//!
//! Nothing here uses thread-local storage, or calls a function of the C library that does.

use super::clocks::{Clocks, Weight};
use super::records::{self, Records};
use super::scripts;
use super::slots::{self, IS_ACTIVE, Slot, State};
use super::timers::EVERY_TICK_NS;
use crate::shared::layout::{Channel, GENERAL_REGISTERS, REGISTERS, Refusal, SIGNAL, ThreadEntry, kind, mode};
use crate::shared::stack::interrupted_sp;
use crate::sys::{self, SignalStack};
use crate::workspace::{self, Memo};
use crate::{arch, channel, sandbox};
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

/// scoville takes a much longer silence for the loss of the signal.
const LONGEST_STRAINED_NS: u64 = 40_000_000;

/// The kernel's `ucontext_t`, up to the program counter.
#[repr(C)]
pub struct Context {
    flags: u64,
    link: usize,
    signal_stack: SignalStack,
    /// R8 to R15, RDI, RSI, RBP, RBX, RDX, RAX, RCX and RSP.
    #[cfg(target_arch = "x86_64")]
    registers: [u64; GENERAL_REGISTERS],
    /// The signal mask, padding and the fault address.
    #[cfg(target_arch = "aarch64")]
    unused: [u64; 18],
    #[cfg(target_arch = "aarch64")]
    registers: [u64; GENERAL_REGISTERS],
    pc: u64,
}

impl Context {
    fn in_dwarf_order(&self) -> [u64; GENERAL_REGISTERS] {
        #[cfg(target_arch = "x86_64")]
        return [13, 12, 14, 11, 9, 8, 10, 15, 0, 1, 2, 3, 4, 5, 6, 7].map(|index| self.registers[index]);
        #[cfg(target_arch = "aarch64")]
        self.registers
    }
}

/// A perf event gives its descriptor, and a timer none. Returns the thread's slot if it has just started its timer.
///
/// Until this has a workspace, it may be on a small stack.
pub fn on_clock(perf_fd: Option<u32>, context: &Context) -> Option<&'static Slot> {
    slots::is_active().then_some(())?;
    if sandbox::look_for_a_filter() {
        stand_down();
        return None;
    }
    let slot = slots::own()?;
    let Some(channel) = channel::get() else {
        slot.delete_timers();
        return None;
    };
    // SAFETY: The slot is this thread's, and the signal is blocked while its handler runs.
    let state = unsafe { slot.state() };
    let was_timed = state.timed_ns != 0;
    let mut memo = core::mem::take(&mut state.memo);
    let answered = workspace::with_one(&mut memo, |memo, writer| {
        let mut records = Records::new(channel, writer, slot.tid(), sys::clock_ns(sys::CLOCK_MONOTONIC));
        respond(&mut records, perf_fd, context, (slot, state), memo);
    });
    state.memo = memo;
    if answered.is_none() {
        channel.lost_samples.fetch_add(1, Relaxed);
    }
    (!was_timed && state.timed_ns != 0).then_some(slot)
}

/// The program has installed a filter past every hook. This makes as few calls as it can, and waits for nothing.
#[cold]
fn stand_down() {
    if let Some(channel) = channel::get().filter(|_| IS_ACTIVE.swap(false, SeqCst)) {
        workspace::with_one(&mut Memo::default(), |_, writer| {
            slots::silence_all();
            let (words, now_ns) = ([sys::pid(), Refusal::Sandboxed as u64], || sys::clock_ns(sys::CLOCK_MONOTONIC));
            writer.write(channel, (kind::REFUSED, now_ns), &words, 0, |_| 0);
        });
    }
}

#[inline(never)]
fn respond(
    records: &mut Records,
    perf_fd: Option<u32>,
    context: &Context,
    (slot, state): (&Slot, &mut State),
    memo: &mut Memo,
) {
    let (channel, now_ns) = (records.channel, records.time_ns);
    let (entry, period_ns) = (slot.entry(channel), channel.settings.period_ns.load(Relaxed));
    if state.thread_pointer == 0 {
        state.thread_pointer = arch::thread_pointer();
    }
    if entry.owner.load(Relaxed) != slot.owner().load(Relaxed) {
        slot.publish(state, channel);
    }
    scripts::adopt(channel, &entry.interpreters);
    let mut counters = entry.counter_fds.iter().zip(&entry.counter_answers).zip(0..);
    let counter = counters.find(|((fd, _), _)| perf_fd == Some(fd.load(Relaxed))).map(|((_, answers), index)| {
        answers.fetch_add(1, Relaxed);
        index
    });
    let is_overflow = counter.is_some();
    let least_ns = (period_ns << channel.strain()).min(LONGEST_STRAINED_NS).max(period_ns);
    let weight = match perf_fd {
        Some(_) if is_overflow => Weight::default(),
        Some(_) => {
            entry.answers.fetch_add(1, Relaxed);
            state.clocks.on_perf_signal(now_ns, period_ns, least_ns)
        }
        None if state.timed_ns == 0 => Weight::default(),
        None => {
            if entry.has_clock.load(Relaxed) == 0 {
                state.clocks.lose_perf_clock();
            }
            state.clocks.on_timer_signal(now_ns, period_ns, least_ns, state.served_ns != 0)
        }
    };
    // The time until now is not the library's to tell of.
    if !is_overflow && begin(slot, state, channel, perf_fd.is_some(), now_ns) {
        return;
    }
    let weight_ns = weight.user_ns + weight.kernel_ns;
    if state.clocks.is_resting(now_ns) {
        if weight_ns > 0 {
            records.write(kind::RESTED, &[records.tid, weight_ns], 0, |_| 0);
        }
    } else if is_overflow || weight_ns > 0 {
        if sample(records, (weight, counter), context, (slot, state), entry, memo).is_none() && !is_overflow {
            channel.lost_samples.fetch_add(1, Relaxed);
        }
        state.clocks.on_sample(now_ns, sys::clock_ns(sys::CLOCK_MONOTONIC));
    }
}

/// Returns whether the thread's own samples stand for more of its time from now on.
fn begin(slot: &Slot, state: &mut State, channel: &Channel, is_perf_clock: bool, now_ns: u64) -> bool {
    let entry = slot.entry(channel);
    let begins_serving = state.served_ns == 0
        && (is_perf_clock || channel.has_mode(mode::SERVES_ALL) || entry.should_serve.load(Relaxed) != 0);
    if begins_serving {
        state.served_ns = now_ns;
        entry.served_ns.store(now_ns, Relaxed);
    }
    let begins_timing = state.timed_ns == 0
        && (begins_serving || !is_perf_clock)
        && channel.has_mode(mode::MAY_USE_TIMERS)
        && slot.timer.create(slot.tid(), SIGNAL);
    if begins_timing {
        (state.clocks, state.timed_ns) = (Clocks::starting_now(), now_ns);
        if is_perf_clock {
            state.clocks.on_perf_signal(now_ns, channel.settings.period_ns.load(Relaxed), 0);
        }
        entry.timed_ns.store(now_ns, Relaxed);
        slots::start(&slot.timer, EVERY_TICK_NS, EVERY_TICK_NS);
    }
    begins_serving || begins_timing
}

/// `None` if the channel was full.
fn sample(
    records: &mut Records,
    (weight, counter): (Weight, Option<u64>),
    context: &Context,
    (slot, state): (&Slot, &State),
    entry: &ThreadEntry,
    memo: &mut Memo,
) -> Option<()> {
    let (registers, thread_pointer) = (context.in_dwarf_order(), state.thread_pointer);
    let sp = registers[usize::from(REGISTERS[0])];
    let plan = records::plan(Some(entry), slot.is_main());
    let signal_stack =
        context.signal_stack.start as u64..(context.signal_stack.start + context.signal_stack.size) as u64;
    let (mut own_sp, mut error) = (Some(sp), 0);
    if signal_stack.contains(&sp) {
        error = records.copy(sp..signal_stack.end)?;
        let start = sp.next_multiple_of(8);
        // SAFETY: The thread has been running on this part of that stack, and nothing changes it now.
        let words = unsafe {
            core::slice::from_raw_parts(start as *const [u8; 8], signal_stack.end.saturating_sub(start) as usize / 8)
        };
        own_sp = interrupted_sp(start, words);
    }
    if let Some(sp) = own_sp {
        error |= records.copy_stack(&plan, sp, thread_pointer)?;
    }
    scripts::walk(records, thread_pointer, memo)?;

    // With perf events, the kernel tells each thread's name.
    let [first, second] = if records.channel.has_mode(mode::TELLS_ALL) { sys::thread_name() } else { [0; 2] };
    let (Weight { user_ns, kernel_ns }, counter) = (weight, counter.unwrap_or(0));
    let head = [records.tid, records.count, user_ns, kernel_ns, error, counter, first, second, context.pc];
    let mut words = [0; 9 + GENERAL_REGISTERS];
    words[..head.len()].copy_from_slice(&head);
    words[head.len()..].copy_from_slice(&registers);
    records.write(kind::SAMPLE, &words, 0, |_| 0)
}
