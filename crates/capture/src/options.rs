//! How to sample.

use crate::Counter;
use scoville_binary::Image;
use scoville_events::HiddenOption;
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sampler {
    /// Perf events, and the agent in a program that we start. Any other gets BPF, or is read from outside.
    Auto,
    Perf,
    Agent,
    Bpf,
    Pause,
}

#[derive(Clone, Copy, Debug)]
pub struct Options {
    /// Samples per CPU second of each thread.
    pub rate: u32,
    pub sampler: Sampler,
    pub duration: Option<Duration>,
    /// Whether the recording ends with a program that leaves processes behind.
    pub ends_with_program: bool,
    /// Whether to record when and where threads block.
    pub waits: bool,
    /// Whether to record allocations.
    pub heap: bool,
    /// Whether page faults will not do in their place.
    pub needs_frees: bool,
    /// Whether those include a runtime's objects even where counting them is costly.
    pub objects: bool,
    /// Whether to sample page faults.
    pub touched: bool,
    /// Further events to sample. The index of each is its id in the profile.
    pub counters: &'static [Counter],
    /// For the agent to set, in a program that we start.
    pub hidden_option: Option<&'static HiddenOption>,
    /// Whether a binary holds an interpreter whose frames can be read.
    pub is_interpreter: fn(&Image) -> bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            rate: 1000,
            sampler: Sampler::Auto,
            duration: None,
            ends_with_program: false,
            waits: false,
            heap: false,
            needs_frees: false,
            objects: false,
            touched: false,
            counters: &[],
            hidden_option: None,
            is_interpreter: |_| false,
        }
    }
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
