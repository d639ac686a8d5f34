//! Counts the times that the kernel stopped a clock for firing too often. It starts it again at its next tick.

use crate::linux::permission;
use crate::linux::sys::MILLISECOND;
use scoville_events::EventKind;
use scoville_profile::Finding;

/// A longer stop means that the thread was off its CPU.
const LONGEST_TICK_NS: u64 = 10 * MILLISECOND;

/// Of one CPU.
#[derive(Default)]
pub struct Throttle {
    pub count: u64,
    since_ns: Option<u64>,
}

impl Throttle {
    pub fn begin(&mut self, time_ns: u64) {
        (self.count, self.since_ns) = (self.count + 1, Some(time_ns));
    }

    /// The samples that were not taken. They count as lost, or their time would pass for the kernel's.
    pub fn end(&mut self, time_ns: u64, period_ns: u64) -> Option<EventKind> {
        let stopped_ns = time_ns.saturating_sub(self.since_ns.take()?).min(LONGEST_TICK_NS);
        Some(EventKind::Lost { cpu: None, records: stopped_ns.div_ceil(period_ns) })
    }
}

pub fn finding(count: u64) -> Finding {
    let message = format!(
        "The kernel throttled sampling {count} times, since kernel.perf_event_max_sample_rate is {}. \
         The samples that it left out count as lost.",
        permission::level("perf_event_max_sample_rate")
    );
    Finding::new("throttled", message).with_fix("Give a --rate below that.")
}

#[cfg(test)]
mod tests {
    use super::super::decode::Decoder;
    use super::*;
    use crate::perf_record::{PERF_RECORD_THROTTLE, PERF_RECORD_UNTHROTTLE};

    fn record(kind: u32, time_ns: u64) -> Vec<u8> {
        // A header, the record's time and two ids, and then the thread, the time and the id that end every record.
        [u64::from(kind) | 56 << 48, time_ns, 1, 1, 7 << 32 | 7, time_ns, 1].map(u64::to_ne_bytes).concat()
    }

    #[test]
    fn a_throttled_stretch_counts_as_lost_samples() {
        let (mut decoder, mut events) = (Decoder::new(0, MILLISECOND / 10), Vec::new());
        for bytes in [record(PERF_RECORD_THROTTLE, MILLISECOND), record(PERF_RECORD_UNTHROTTLE, 4 * MILLISECOND)] {
            decoder.decode(&bytes, &|_| false, &mut events).unwrap();
        }
        assert!(matches!(events[..], [ref event] if matches!(event.kind, EventKind::Lost { cpu: None, records: 30 })));
        assert!(finding(decoder.throttle.count).message.contains("throttled sampling 1 times"));
    }
}
