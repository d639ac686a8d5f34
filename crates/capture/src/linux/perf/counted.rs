//! The perf events of the counters that the user named.

use super::{affinity, attr, faults};
use crate::perf_record::PERF_SAMPLE_PERIOD;
use crate::perf_record::event_kinds::{PERF_TYPE_HARDWARE, PERF_TYPE_HW_CACHE, PERF_TYPE_TRACEPOINT};
use crate::{Counter, Options};
use perf_event_open_sys::bindings::perf_event_attr;

const COMMON_FAULTS: [&str; 2] = ["page-faults", "minor-faults"];

/// Only these overflow at once in user code. A CPU's counter interrupts late, and its signal could break a system call.
pub fn may_signal(counter: &Counter) -> bool {
    let is_exact = counter.is_clock() || counter.is_software(&COMMON_FAULTS) || counter.is_software(&["major-faults"]);
    is_exact && (counter.in_user || !counter.in_kernel)
}

/// A tracepoint takes another type of program.
pub fn may_run_bpf(counter: &Counter) -> bool {
    counter.kind != PERF_TYPE_TRACEPOINT
}

pub fn is_only_in_kernel(counter: &Counter) -> bool {
    counter.kind == PERF_TYPE_TRACEPOINT || counter.is_software(&["context-switches", "cpu-migrations"])
}

/// With none, the kernel keeps changing the period to hold the sampling rate.
pub fn period(counter: &Counter, options: Options) -> Option<u64> {
    /// The kernel's timer never fires sooner.
    const SHORTEST_NS: u64 = 10_000;
    match counter.period {
        Some(period) if counter.is_clock() => Some(period.max(SHORTEST_NS)),
        None if counter.is_clock() => Some(options.period_ns()),
        None if counter.is_software(&COMMON_FAULTS) => Some(faults::PERIOD),
        None if may_signal(counter) => Some(1),
        given => given,
    }
}

/// On a hybrid CPU, a generic event must name the unit of its kind of core.
fn unit_of(cpu: u32) -> Option<u64> {
    let read = |unit: &str, file| std::fs::read_to_string(format!("/sys/bus/event_source/devices/{unit}/{file}")).ok();
    let has_it = |unit: &&str| read(unit, "cpus").is_some_and(|list| affinity::listed(&list).any(|its| its == cpu));
    read(["cpu_core", "cpu_atom", "cpu_lowpower"].into_iter().find(has_it)?, "type")?.trim().parse().ok()
}

/// Turns `attr` into that of the counter.
pub fn counter(mut attr: perf_event_attr, counter: &Counter, options: Options) -> perf_event_attr {
    (attr.type_, attr.config) = (counter.kind, counter.config[0]);
    (attr.config1, attr.config2) = (counter.config[1], counter.config[2]);
    attr.set_precise_ip(counter.precision);
    if counter.in_user != counter.in_kernel {
        attr.set_exclude_user(counter.in_kernel.into());
        attr.set_exclude_kernel(counter.in_user.into());
    }
    match period(counter, options) {
        Some(period) => attr.sample_period = period,
        None => {
            attr.set_freq(1);
            attr.sample_freq = options.rate.into();
            // With a fixed period, this field would make a software event take a sample each time.
            attr.sample_type |= PERF_SAMPLE_PERIOD;
        }
    }
    attr
}

/// From the event of this CPU's clock.
pub fn event(clock: perf_event_attr, cpu: u32, named: &Counter, options: Options) -> perf_event_attr {
    let mut attr = counter(attr::only_samples(clock), named, options);
    attr.sample_stack_user = attr.sample_stack_user.min(faults::LARGEST_STACK_COPY);
    if [PERF_TYPE_HARDWARE, PERF_TYPE_HW_CACHE].contains(&named.kind) {
        attr.config |= unit_of(cpu).unwrap_or(0) << 32;
        // Not every CPU can tell a hypervisor's events apart, and the kernel then refuses to try.
        attr.set_exclude_hv(attr.exclude_kernel());
    }
    attr
}
