//! What one process has run since its birth or its last exec, and the readings of its mappings from outside.

use super::ledger::Ledger;
use scoville_events::{HeapTotals, Host};
use scoville_profile::{Builder, ThreadId};
use std::ops::Range;

/// Readings take at most one part in this many of the time.
const TIME_SHARE: u64 = 30;
/// Only the agent looks at a larger mapping, when it goes.
const LARGEST_READ: u64 = 64 << 30;

struct Reading {
    /// The ledger had come this far when its mappings were listed.
    listed_ns: u64,
    time_ns: u64,
    touched: Vec<(Range<u64>, u64)>,
}

pub struct Program {
    pub pid: u32,
    pub main_thread: ThreadId,
    pub name: String,
    pub ledger: Ledger,
    pub totals: HeapTotals,
    /// When its process went on to another program.
    pub replaced_ns: Option<u64>,
    /// The most by which its anonymous memory has grown.
    pub most_grown: u64,
    pub has_resident_changed: bool,
    reading: Option<Reading>,
    next_reading_ns: u64,
}

impl Program {
    pub fn new(pid: u32, main_thread: ThreadId) -> Self {
        Self {
            pid,
            main_thread,
            name: String::new(),
            ledger: Ledger::new(pid, main_thread),
            totals: HeapTotals::default(),
            replaced_ns: None,
            most_grown: 0,
            has_resident_changed: false,
            reading: None,
            next_reading_ns: 0,
        }
    }

    /// Events lag behind the process. So a reading waits until they show which mappings were still there for it.
    pub fn advance(&mut self, time_ns: u64, builder: &mut Builder) {
        if let Some(reading) = self.reading.take_if(|reading| reading.time_ns <= time_ns) {
            for part in reading.touched {
                if self.replaced_ns.is_none() && self.ledger.live.has_mapping(&part.0, reading.listed_ns) {
                    self.ledger.touch(reading.time_ns, part, None, builder);
                }
            }
        }
        self.ledger.settle(time_ns, builder);
    }

    /// `start_ns` is the recording's, on the host's clock.
    pub fn read_mappings(&mut self, listed_ns: u64, start_ns: u64, host: &dyn Host) {
        let is_counting = self.replaced_ns.is_none() && self.totals.stopped_by.is_none();
        if !self.has_resident_changed || !is_counting || self.reading.is_some() || listed_ns < self.next_reading_ns {
            return;
        }
        self.has_resident_changed = false;
        let ranges: Vec<_> =
            self.ledger.live.mappings().filter(|range| range.end - range.start <= LARGEST_READ).collect();
        let began_ns = host.now_ns();
        let Some(touched) =
            Some(&ranges).filter(|ranges| !ranges.is_empty()).and_then(|all| host.touched(self.pid, all))
        else {
            return;
        };
        let (time_ns, cost_ns) = (host.now_ns().saturating_sub(start_ns), host.now_ns().saturating_sub(began_ns));
        self.next_reading_ns = time_ns.saturating_add(cost_ns * TIME_SHARE);
        self.reading = Some(Reading { listed_ns, time_ns, touched: ranges.into_iter().zip(touched).collect() });
    }
}
