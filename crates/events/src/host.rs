//! What a consumer of events may ask of the machine that they came from.

use scoville_vm::{Fault, Memory, ReadError};
use std::fs::File;
use std::ops::Range;

/// JITs describe their code in their own memory and in files, and a mapping is touched with no event.
/// The default answers are those for a recording whose processes are gone.
pub trait Host {
    /// The memory of a thread's process, as it is now.
    fn memory(&self, _tid: u32) -> Box<dyn Memory> {
        Box::new(NoHost)
    }

    /// The file in which a process's JIT lists its code.
    fn perf_map(&self, _pid: u32, _tid: u32) -> Option<File> {
        None
    }

    /// How much of each range is in memory now.
    fn touched(&self, _pid: u32, _ranges: &[Range<u64>]) -> Option<Vec<u64>> {
        None
    }

    /// The time on the events' clock.
    fn now_ns(&self) -> u64 {
        u64::MAX
    }
}

pub struct NoHost;

impl Host for NoHost {}

impl Memory for NoHost {
    fn read(&self, address: u64, _: &mut [u8]) -> Result<(), ReadError> {
        Err(ReadError { address, fault: Fault::Exited })
    }
}
