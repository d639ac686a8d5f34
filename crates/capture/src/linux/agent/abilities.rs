//! Finds what the agent may do on this machine.

use crate::linux::perf::Trigger;
use crate::linux::{kernel, sys};
use rustix::time::{ClockId, clock_getres};
use scoville_agent::SIGNAL;

/// The harmless ways in which a thread can be made to sample itself.
#[derive(Clone, Copy)]
pub struct Abilities {
    pub has_timers: bool,
    pub has_triggers: bool,
}

/// Whether the kernel has `CONFIG_POSIX_CPU_TIMERS_TASK_WORK`. Without it, a CPU timer cuts system calls short.
fn has_harmless_timers() -> bool {
    const FIRST_VERSION: kernel::Version = if cfg!(target_arch = "aarch64") { (5, 16, 0) } else { (5, 10, 0) };
    kernel::version() >= FIRST_VERSION
}

impl Abilities {
    pub fn find(has_perf: bool) -> Self {
        let trigger = || {
            Trigger::until_exec(0, sys::MILLISECOND, SIGNAL)
                .inspect_err(|error| log::info!("no perf clock can signal a thread: {error}"))
        };
        Self { has_timers: has_harmless_timers(), has_triggers: has_perf && trigger().is_ok() }
    }

    /// A CPU timer fires no more often than this.
    pub fn tick_ns() -> u64 {
        clock_getres(ClockId::MonotonicCoarse).tv_nsec as u64
    }
}
