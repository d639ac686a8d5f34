//! The events about allocations and page faults.

use super::Pipeline;
use crate::heap::Entry;
use crate::stacks::Moment;
use scoville_events::{HeapEvent, Host, Snapshot, Touch};
use scoville_profile::{Frame, Gap, Label, NO_ATTRIBUTES, Sample, SampleType};

impl Pipeline {
    /// Returns the entry's ticket.
    pub(super) fn enter(&mut self, at: Moment, entry: Entry) -> Option<u64> {
        let heap = self.heap.as_mut()?;
        Some(heap.push(at, self.threads.id(Moment { tid: at.pid, ..at }, &mut self.builder), entry))
    }

    pub(super) fn heap_event(&mut self, at: Moment, event: HeapEvent, host: &dyn Host) -> Option<u64> {
        match event {
            HeapEvent::Allocated(allocation) => {
                let thread = self.threads.id(at, &mut self.builder);
                let ticket = self.enter(at, Entry::Allocated { change: allocation.change, thread, stack: None })?;
                // It goes the way of any sample, to be put under its launcher. Its weight is its ticket until then.
                self.add_snapshot(at, SampleType::Allocated, ticket, &allocation.snapshot, host);
                Some(ticket)
            }
            HeapEvent::Released(change) => self.enter(at, Entry::Released(*change)),
            HeapEvent::Touched(change) => self.enter(at, Entry::Touched(*change)),
            HeapEvent::Totals(totals) => self.enter(at, Entry::Totals(*totals)),
            HeapEvent::Arrived { .. } | HeapEvent::Objects { .. } => None,
        }
    }

    pub(super) fn touch(&mut self, at: Moment, touch: &Touch, host: &dyn Host) {
        let Some(snapshot) = &touch.snapshot else {
            let (thread, stack) =
                (self.threads.id(at, &mut self.builder), self.builder.stack([Frame::Label(Label::Unsampled)]));
            let (time_ns, weight, sample_type) = (at.time_ns, touch.bytes, SampleType::Touched);
            return self
                .add(at, Sample { time_ns, weight, thread, stack, count: 0, sample_type, attributes: NO_ATTRIBUTES });
        };
        self.add_snapshot(at, SampleType::Touched, touch.bytes, snapshot, host);
    }

    fn add_snapshot(&mut self, at: Moment, sample_type: SampleType, weight: u64, snapshot: &Snapshot, host: &dyn Host) {
        let thread = self.threads.id(at, &mut self.builder);
        let stack = self.stacks.build(at, snapshot, host, &mut self.builder);
        if !stack.is_profilers && self.threads.live(at.tid).is_some() {
            self.review(at, snapshot, &stack);
            if !stack.lacks_scripts && stack.unwound.gap != Some(Gap::FaultNotSampled) {
                self.see(at, stack.id, None);
            }
        }
        self.scheduled.see(at, sample_type, &stack, &self.stacks);
        let (time_ns, stack) = (at.time_ns, stack.id);
        self.add(at, Sample { time_ns, weight, thread, stack, count: 1, sample_type, attributes: NO_ATTRIBUTES });
    }

    /// Call it after the pools and the schedulers have released what is due.
    pub(super) fn advance_heap(&mut self, time_ns: u64, host: &dyn Host) {
        let (Some(heap), Some(coverage)) = (&mut self.heap, &mut self.coverage) else { return };
        for sample in self.pools.placed.allocations.drain(..).chain(self.scheduled.placed.allocations.drain(..)) {
            heap.place(sample.weight, sample.stack);
        }
        heap.advance(time_ns, self.start_ns, host, coverage, &mut self.builder);
    }
}
