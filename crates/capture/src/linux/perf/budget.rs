//! How much memory the kernel's buffers may lock.

use crate::linux::permission;
use rustix::process::{Resource, getrlimit};

/// For all the buffers of one recording.
pub const BUDGET: usize = 128 << 20;
pub const SMALLEST_RING: usize = 16 << 10;
/// Below this, a buffer holds too few samples, with too little of their stacks.
pub const SMALLEST_FAIR_RING: usize = 64 << 10;

/// What a process without CAP_IPC_LOCK may lock.
#[derive(Clone, Copy)]
pub struct Allowance {
    /// `ulimit -l`
    own: usize,
    /// All of a user's processes share this much for each CPU of the machine.
    shared_per_cpu: usize,
}

impl Allowance {
    pub fn of_this_process() -> Option<Self> {
        const CAP_IPC_LOCK: u32 = 14;
        let own = getrlimit(Resource::Memlock).current.filter(|_| !permission::has_capability(CAP_IPC_LOCK))?;
        Some(Self {
            own: own as usize,
            shared_per_cpu: (permission::level("perf_event_mlock_kb").max(0) as usize) << 10,
        })
    }
}

/// The size for each of so many more buffers, when earlier ones have `taken` bytes. It is a power of two.
pub fn ring_size(rate: u32, cpus: usize, taken: usize, allowance: Option<Allowance>) -> usize {
    let wanted = (rate as usize * 4096).clamp(1 << 20, 16 << 20).next_power_of_two();
    let cpus = cpus.max(1);
    // Half of the CPUs' share is left for other recordings on them.
    let allowed = allowance.map_or(usize::MAX, |it| it.own.saturating_sub(taken) / cpus + it.shared_per_cpu / 2);
    let most = wanted.min(BUDGET.saturating_sub(taken) / cpus).min(allowed);
    1 << most.max(SMALLEST_RING).max(rustix::param::page_size()).ilog2()
}

#[cfg(test)]
mod tests {
    use super::*;

    const KIB: usize = 1 << 10;
    const MIB: usize = 1 << 20;

    fn with_limit(own: usize) -> Option<Allowance> {
        Some(Allowance { own, shared_per_cpu: 516 * KIB })
    }

    #[test]
    fn any_machine_keeps_to_the_budget() {
        assert_eq!(
            [1, 2, 32, 128, 256].map(|cpus| ring_size(1000, cpus, 0, None) / KIB),
            [4096, 4096, 4096, 1024, 512]
        );
        for (cpus, rate) in (1..=1024).flat_map(|cpus| [1, 100, 1000, 50_000].map(|rate| (cpus, rate))) {
            assert!(cpus * ring_size(rate, cpus, 0, None) <= BUDGET);
        }
        assert!(4 * MIB + 255 * ring_size(1000, 255, 4 * MIB, None) <= BUDGET);
    }

    #[test]
    fn a_rank_on_each_of_256_cpus_gets_a_buffer_under_any_limit() {
        assert_eq!(ring_size(1000, 1, 0, with_limit(8 * MIB)), 4 * MIB);
        let size = ring_size(1000, 1, 0, with_limit(64 * KIB));
        assert_eq!(size, 256 * KIB);
        assert!(256 * (size + 4 * KIB) <= 256 * 516 * KIB);
    }

    #[test]
    fn a_recording_on_256_cpus_leaves_room_for_another() {
        assert!(2 * ring_size(1000, 256, 0, with_limit(8 * MIB)) <= 516 * KIB);
    }
}
