//! Page faults, as two events. One reports every fault with its size and no stack. The other copies a stack now and then.

use super::attr::Stream;
use crate::perf_record::{Identity, PERF_RECORD_MISC_KERNEL, RawRecord};
use perf_event_open_sys::bindings::{self as perf, perf_event_attr};
use scoville_events::{Arch, Event, EventKind, Faults, Fields};

/// A prime, so that it does not keep hitting one place in a loop over pages.
pub const PERIOD: u64 = 127;
/// Faults come faster than the clock ticks, and each sample takes the room of a whole copy.
pub const LARGEST_STACK_COPY: u32 = 32 << 10;

/// Only a fault that has been handled knows the size of its page.
pub fn counter(mut attr: perf_event_attr, period: u64) -> perf_event_attr {
    attr.config = perf::PERF_COUNT_SW_PAGE_FAULTS_MIN.into();
    attr.sample_period = period;
    attr
}

/// From the event of the clock. The size of a page needs Linux 5.11.
pub fn events(clock: perf_event_attr, has_page_sizes: bool) -> [(Stream, perf_event_attr); 2] {
    let mut stacks = counter(super::attr::only_samples(clock), PERIOD);
    stacks.sample_stack_user = stacks.sample_stack_user.min(LARGEST_STACK_COPY);
    stacks.set_exclude_callchain_kernel(1);
    let mut sizes = counter(stacks, 1);
    let page_size = if has_page_sizes { perf::PERF_SAMPLE_DATA_PAGE_SIZE } else { 0 };
    let identity = perf::PERF_SAMPLE_TID | perf::PERF_SAMPLE_TIME | perf::PERF_SAMPLE_ID;
    sizes.sample_type = (identity | perf::PERF_SAMPLE_REGS_USER | page_size).into();
    sizes.sample_stack_user = 0;
    // The program counter.
    sizes.sample_regs_user = if Arch::HOST == Arch::X86_64 { 1 << 8 } else { 1 << 32 };
    [(Stream::Sizes, sizes), (Stream::Stacks, stacks)]
}

/// A record of [`Stream::Sizes`].
pub fn decode(record: RawRecord) -> Option<Faults> {
    const UP_TO_REGISTERS: usize = 24;
    let (mut fields, page) = (Fields(record.body.get(UP_TO_REGISTERS..)?), rustix::param::page_size() as u64);
    let pc = if fields.u64()? == 0 { 0 } else { fields.u64()? };
    let bytes = fields.u64().unwrap_or(0).max(page);
    Some(Faults { pc, bytes, are_rare: bytes > page || record.cpu_mode() == PERF_RECORD_MISC_KERNEL })
}

/// Faults that follow each other closely become one event.
pub fn append(faults: Faults, identity: Identity, out: &mut Vec<Event>) {
    const CLOSELY_NS: u64 = 100_000;
    if let Some(Event { time_ns, tid, kind: EventKind::Faults(last), .. }) = out.last_mut()
        && (*tid, last.pc, last.are_rare) == (identity.tid, faults.pc, faults.are_rare)
        && identity.time_ns.abs_diff(*time_ns) < CLOSELY_NS
    {
        last.bytes += faults.bytes;
    } else {
        out.push(identity.event(EventKind::Faults(faults)));
    }
}
