//! What the pipeline may ask of the processes on this machine.

use super::{files, memory, procfs, sys};
use scoville_events::{Host, Memory};

pub struct ThisMachine;

impl Host for ThisMachine {
    fn memory(&self, tid: u32) -> Box<dyn Memory> {
        Box::new(memory::ProcessMemory(tid))
    }

    fn perf_map(&self, pid: u32, tid: u32) -> Option<std::fs::File> {
        files::perf_map(pid, tid)
    }

    fn touched(&self, pid: u32, ranges: &[std::ops::Range<u64>]) -> Option<Vec<u64>> {
        procfs::touched_bytes(pid, ranges)
    }

    fn now_ns(&self) -> u64 {
        sys::now_ns()
    }
}
