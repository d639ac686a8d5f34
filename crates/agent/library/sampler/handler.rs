//! Takes one sample: the registers, the stack and any script frames. scoville does the rest.

use super::clocks::{self, Clocks, Weight};
use super::signal_stack::Stack;
use super::threads::{self, State};
use super::{has_mode, scripts, workspace};
use crate::channel::{self, Writer};
use crate::shared::layout::{CHUNK_BYTES, Channel, GENERAL_REGISTERS, REGISTERS, ThreadEntry, kind, mode};
use crate::shared::stack::{FIRST_GUESS, Plan, interrupted_sp};
use crate::sys::{self, OwnMemory};
use core::ops::Range;
use core::sync::atomic::Ordering::Relaxed;
use scoville_vm::{Fault, Gather, Span};

/// The kernel's `ucontext_t`, up to the program counter.
#[repr(C)]
pub struct Context {
    flags: u64,
    link: usize,
    signal_stack: Stack,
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

/// Writes the records of one sample.
pub struct Records<'a> {
    channel: &'a Channel,
    writer: &'a mut Writer,
    pub tid: u64,
    pub time_ns: u64,
    pub count: u64,
}

impl<'a> Records<'a> {
    pub fn new(channel: &'a Channel, writer: &'a mut Writer, tid: u64, time_ns: u64) -> Self {
        Self { channel, writer, tid, time_ns, count: 0 }
    }

    pub fn write(
        &mut self,
        kind: u32,
        words: &[u64],
        room: usize,
        fill: impl FnOnce(&mut [u8]) -> usize,
    ) -> Option<()> {
        let time_ns = self.time_ns + self.count;
        self.count += 1;
        self.writer.write(self.channel, (kind, || time_ns), words, room, fill).then_some(())
    }

    /// As much of `wanted` bytes as the next record should take. The rest of a chunk is used up, unless it is tiny.
    pub fn room_for(&self, words: usize, wanted: usize) -> usize {
        const SMALLEST_PART: usize = 1024;
        wanted.min(match self.writer.room(words) {
            ..SMALLEST_PART => CHUNK_BYTES / 2,
            left => left,
        })
    }

    /// Copies a range up to its first fault. Returns the error number if the system refused.
    fn copy(&mut self, mut range: Range<u64>) -> Option<u64> {
        let memory = OwnMemory(self.tid);
        while !range.is_empty() {
            let (length, mut copied) = (self.room_for(2, (range.end - range.start) as usize), Ok(0));
            self.write(kind::STACK, &[self.tid, range.start], length, |room| {
                copied = memory.gather(&[Span { address: range.start, length: length as u64 }], room);
                copied.unwrap_or(0)
            })?;
            match copied {
                Ok(count) if count == length => range.start += length as u64,
                Err(Fault::Refused(number)) => return Some(number as u64),
                _ => break,
            }
        }
        Some(0)
    }

    pub fn copy_stack(&mut self, plan: &Plan, sp: u64, thread_pointer: u64) -> Option<u64> {
        let [first, second] = plan.parts(sp, Some(thread_pointer));
        Some(self.copy(first)? | self.copy(second)?)
    }
}

/// How much of its stack scoville has told a thread to copy.
pub fn plan(entry: Option<&ThreadEntry>, is_main: bool) -> Plan {
    let [start, end] = entry.map_or([0; 2], |entry| entry.left_out.each_ref().map(|word| word.load(Relaxed)));
    Plan {
        main_top: Some(sys::__libc_stack_end as u64).filter(|_| is_main),
        guess: FIRST_GUESS.max(entry.map_or(0, |entry| entry.guess.load(Relaxed).into())),
        left_out: start..end,
    }
}

/// A perf event gives its descriptor, and a timer none. Until this has a workspace, it may be on a small stack.
pub fn on_clock(perf_fd: Option<u32>, context: &Context) {
    if !threads::meet() {
        return;
    }
    // SAFETY: The state is this thread's, and the signal is blocked while its handler runs.
    let state = unsafe { &mut *threads::state() };
    if super::is_active() {
        super::limits::look_for_a_filter();
    }
    let Some(slot) = state.slot.filter(|_| super::is_active()) else { return };
    let Some(channel) = channel::get() else { return clocks::delete_timer(slot) };
    let mut last = state.workspace;
    if workspace::with_one(&mut last, |index, writer| respond(perf_fd, context, state, channel, index, writer))
        .is_none()
    {
        channel.lost_samples.fetch_add(1, Relaxed);
    }
    state.workspace = last;
}

#[inline(never)]
fn respond(
    perf_fd: Option<u32>,
    context: &Context,
    state: &mut State,
    channel: &Channel,
    workspace: usize,
    writer: &mut Writer,
) {
    let (now_ns, period_ns) = (sys::clock_ns(sys::CLOCK_MONOTONIC), channel.settings.period_ns.load(Relaxed));
    let entry = state.entry(channel);
    scripts::adopt(channel, &entry.interpreters);
    let (tid, is_perf_clock) = (state.owner() & 0xffff_ffff, perf_fd.is_some());
    let mut records = Records::new(channel, writer, tid, now_ns);
    if perf_fd == Some(entry.fault_fd.load(Relaxed)) {
        entry.fault_answers.fetch_add(1, Relaxed);
        if !state.clocks.is_resting(now_ns) {
            sample(&mut records, Weight::default(), context, state, entry, workspace);
            state.clocks.on_sample(now_ns, sys::clock_ns(sys::CLOCK_MONOTONIC));
        }
        return;
    }
    let weight = if is_perf_clock {
        entry.answers.fetch_add(1, Relaxed);
        state.clocks.on_perf_signal(now_ns, period_ns)
    } else if state.timed_ns == 0 {
        let has_dozed_enough = now_ns > entry.ready_ns.load(Relaxed) + clocks::LONGEST_DOZE_NS;
        if let Some(slot) = state.slot.filter(|_| has_dozed_enough) {
            clocks::delete_timer(slot);
        }
        Weight::default()
    } else {
        state.clocks.on_timer_signal(period_ns, state.served_ns != 0)
    };
    if state.served_ns == 0 && (is_perf_clock || entry.should_serve.load(Relaxed) != 0) {
        // The perf sampler has the time until now.
        return begin_to_serve(state, channel, entry, now_ns);
    }
    if weight.user_ns + weight.kernel_ns == 0 {
        return;
    }
    if state.clocks.is_resting(now_ns) {
        records.write(kind::RESTED, &[tid, weight.user_ns + weight.kernel_ns], 0, |_| 0);
        return;
    }
    if sample(&mut records, weight, context, state, entry, workspace).is_none() {
        channel.lost_samples.fetch_add(1, Relaxed);
    }
    state.clocks.on_sample(now_ns, sys::clock_ns(sys::CLOCK_MONOTONIC));
}

fn begin_to_serve(state: &mut State, channel: &Channel, entry: &ThreadEntry, now_ns: u64) {
    state.served_ns = now_ns;
    entry.served_ns.store(now_ns, Relaxed);
    if let Some(slot) = state.slot
        && state.timed_ns == 0
        && has_mode(channel, mode::MAY_USE_TIMERS)
        && clocks::create_timer(slot)
    {
        state.clocks = Clocks::starting_now();
        state.clocks.on_perf_signal(now_ns, channel.settings.period_ns.load(Relaxed));
        state.timed_ns = now_ns;
        entry.timed_ns.store(now_ns, Relaxed);
        clocks::start_timer(slot, clocks::EVERY_TICK_NS);
    }
}

/// `None` if the channel was full.
fn sample(
    records: &mut Records,
    weight: Weight,
    context: &Context,
    state: &mut State,
    entry: &ThreadEntry,
    workspace: usize,
) -> Option<()> {
    let (registers, thread_pointer) = (context.in_dwarf_order(), crate::arch::thread_storage().0 as u64);
    let sp = registers[usize::from(REGISTERS[0])];
    let plan = plan(Some(entry), records.tid == state.owner() >> 32);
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
    scripts::walk(records, thread_pointer, &mut state.hints, workspace)?;

    // With perf events, the kernel tells each thread's name.
    let [first, second] = if has_mode(records.channel, mode::TELLS_ALL) { sys::thread_name() } else { [0; 2] };
    let head = [records.tid, records.count, weight.user_ns, weight.kernel_ns, error, first, second, context.pc];
    let mut words = [0; 8 + GENERAL_REGISTERS];
    words[..head.len()].copy_from_slice(&head);
    words[head.len()..].copy_from_slice(&registers);
    records.write(kind::SAMPLE, &words, 0, |_| 0)
}
