//! Describes perf events, and opens them.

use crate::Options;
use crate::linux::sys::check;
use crate::perf_record::{self, Layout};
use perf_event_open_sys::{bindings as perf, perf_event_open};
use scoville_events::Arch;
use scoville_profile::EventId;
use std::io;
use std::os::fd::{FromRawFd, OwnedFd};

/// What an event writes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Stream {
    /// Samples, and all that is no sample.
    Clock,
    Fine {
        period_ns: u64,
    },
    Slow {
        period_ns: u64,
    },
    /// Of page faults.
    Sizes,
    Stacks,
    /// Of an event that the user named. With no period, each record has its own.
    Counter {
        id: EventId,
        period: Option<u64>,
    },
    /// What the BPF program has copied for the sample that follows.
    Copies,
    /// Its records have the thread that is woken at this place.
    Wakers {
        offset: usize,
    },
}

/// A record's length is 16 bits; this leaves room for its other fields.
const LARGEST_STACK_COPY: usize = 63 << 10;
const SMALLEST_STACK_COPY: usize = 8 << 10;

const IDENTITY: u64 = perf_record::PERF_SAMPLE_TID | perf_record::PERF_SAMPLE_TIME | perf_record::PERF_SAMPLE_ID;

pub const LAYOUT: Layout = Layout {
    arch: Arch::HOST,
    sample_type: IDENTITY
        | perf_record::PERF_SAMPLE_CALLCHAIN
        | perf_record::PERF_SAMPLE_REGS_USER
        | perf_record::PERF_SAMPLE_STACK_USER,
    read_format: 0,
    branch_sample_type: 0,
    // The general registers and the program counter.
    sample_regs_user: match Arch::HOST {
        Arch::X86_64 => 0xff_01ff,
        Arch::Arm64 => 0x1_ffff_ffff,
    },
    sample_id_all: true,
    exclude_callchain_user: false,
};

pub fn cpu_clock(period_ns: u64) -> perf::perf_event_attr {
    let mut attr = perf::perf_event_attr::default();
    attr.size = size_of_val(&attr) as u32;
    attr.type_ = perf::PERF_TYPE_SOFTWARE;
    attr.config = perf::PERF_COUNT_SW_CPU_CLOCK.into();
    attr.sample_period = period_ns;
    attr.set_exclude_hv(1);
    attr
}

/// `tid` 0 is the calling thread, and no `cpu` means every one.
pub fn open_event(mut attr: perf::perf_event_attr, tid: u32, cpu: Option<u32>) -> io::Result<OwnedFd> {
    let cpu = cpu.map_or(-1, |cpu| cpu as i32);
    // SAFETY: `attr` is initialised and states its own size. The new descriptor has no other owner.
    unsafe {
        Ok(OwnedFd::from_raw_fd(check(perf_event_open(
            &mut attr,
            tid as i32,
            cpu,
            -1,
            perf::PERF_FLAG_FD_CLOEXEC.into(),
        ))?))
    }
}

/// For an event beside the one that reports mappings, names, threads and switches.
pub fn only_samples(mut attr: perf::perf_event_attr) -> perf::perf_event_attr {
    attr.set_mmap(0);
    attr.set_mmap2(0);
    attr.set_comm(0);
    attr.set_comm_exec(0);
    attr.set_task(0);
    attr.set_context_switch(0);
    attr
}

pub fn sampling_event(options: Options, ring_size: usize, sees_kernel: bool) -> perf::perf_event_attr {
    let mut attr = cpu_clock(options.period_ns());
    attr.sample_type = LAYOUT.sample_type;
    attr.sample_regs_user = LAYOUT.sample_regs_user;
    // Every sample takes the room of a whole copy, so a small ring means smaller copies.
    let samples_per_ring = (options.rate as usize / 40).max(16);
    let copy = (ring_size / samples_per_ring).clamp(SMALLEST_STACK_COPY, LARGEST_STACK_COPY).min(ring_size / 8);
    attr.sample_stack_user = copy as u32 & !7;
    attr.clockid = libc::CLOCK_MONOTONIC;
    attr.wakeup_watermark = ring_size as u32 / 2;
    attr.set_watermark(1);
    attr.set_use_clockid(1);
    attr.set_sample_id_all(1);
    attr.set_disabled(1);
    attr.set_inherit(1);
    attr.set_mmap(1);
    attr.set_mmap2(1);
    attr.set_comm(1);
    attr.set_comm_exec(1);
    attr.set_task(1);
    attr.set_context_switch(1);
    attr.set_exclude_kernel((!sees_kernel).into());
    attr.set_exclude_callchain_kernel((!sees_kernel).into());
    attr
}

/// Takes what a BPF program writes on one CPU, and nothing else.
pub fn bpf_output() -> perf::perf_event_attr {
    perf::perf_event_attr { config: perf::PERF_COUNT_SW_BPF_OUTPUT.into(), ..raw_event() }
}

/// Each of its records is only some bytes.
pub fn raw_event() -> perf::perf_event_attr {
    let mut attr = cpu_clock(1);
    attr.sample_type = IDENTITY | perf_record::PERF_SAMPLE_RAW;
    attr.clockid = libc::CLOCK_MONOTONIC;
    attr.set_use_clockid(1);
    attr.set_sample_id_all(1);
    attr
}
