//! How to sample.

use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sampler {
    /// Perf events, pausing a thread only where the answer needs it.
    Auto,
    Perf,
    Pause,
}

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Samples per CPU second of each thread.
    pub rate: u32,
    pub sampler: Sampler,
    pub duration: Option<Duration>,
    /// Whether to record when and where threads block.
    pub waits: bool,
    /// Whether to record allocations.
    pub heap: bool,
}

impl Options {
    /// The time between samples. A round period would keep hitting the same phase of periodic work;
    /// the golden ratio's digits keep it furthest from every simple fraction of one.
    pub fn period_ns(&self) -> u64 {
        1_061_803_399 / u64::from(self.rate.max(1))
    }

    pub fn deadline_ns(&self, start_ns: u64) -> u64 {
        let duration_ns = self.duration.and_then(|duration| u64::try_from(duration.as_nanos()).ok());
        start_ns.saturating_add(duration_ns.unwrap_or(u64::MAX))
    }
}
