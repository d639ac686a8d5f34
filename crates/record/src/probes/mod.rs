//! What the library inside the program tells, merged into the event stream by time.

mod heap;
mod ledger;
mod spans;

use crate::tracker::Tracker;
use heap::Heap;
use scoville_capture::{Backing, Content, Event, EventKind, Mapping, Target};
use scoville_probe::{LIBRARY_PATH, Message, MessageKind, Probe};
use scoville_profile::Finding;
use spans::Spans;
use std::collections::VecDeque;

#[derive(Default)]
pub struct Probes {
    probe: Option<Probe>,
    /// By time. Those past `horizon_ns` may yet get others before them.
    waiting: VecDeque<Message>,
    horizon_ns: u64,
    start_ns: u64,
    heap: Option<Heap>,
    spans: Spans,
    refusal: Option<Finding>,
}

impl Probes {
    /// Returns the target as it should be started. Call it before this process has other threads.
    pub fn prepare(target: &Target, wants_heap: bool) -> (Self, Target) {
        let (mut probes, mut target) = (Self::default(), target.clone());
        let refusal = match &mut target {
            Target::Launch(launch) => match Probe::new(wants_heap) {
                Ok(probe) => {
                    launch.environment.extend(probe.environment());
                    (probes.probe, probes.heap) = (Some(probe), wants_heap.then(Heap::default));
                    None
                }
                Err(error) => Some(heap::unavailable(&format!("--heap could not start: {error}"))),
            },
            Target::Attach(_) => Some(
                heap::unavailable("--heap cannot count in a process that is already running")
                    .with_fix("Start the program with `scoville run --heap`."),
            ),
        };
        probes.refusal = refusal.filter(|_| wants_heap);
        (probes, target)
    }

    pub fn begin(&mut self, start_ns: u64, tracker: &mut Tracker) {
        self.start_ns = start_ns;
        self.refusal.take().into_iter().for_each(|finding| tracker.writer.add_finding(finding));
    }

    /// Acts on what came before an event, while the address space is still as it was then.
    pub fn before(&mut self, event: &mut Event, tracker: &mut Tracker) {
        self.catch_up(event.time_ns, tracker);
        if let EventKind::Map(mapping) = &mut event.kind {
            self.supply_library(mapping);
        }
        if let EventKind::Exec | EventKind::Exit = event.kind {
            self.spans.close_thread(event.tid, event.time_ns.saturating_sub(self.start_ns), &mut tracker.writer);
        }
        self.heap.iter_mut().for_each(|heap| heap.follow(event));
    }

    pub fn catch_up(&mut self, until_ns: u64, tracker: &mut Tracker) {
        let Some(probe) = &mut self.probe else { return };
        if self.horizon_ns < until_ns {
            let mut messages = Vec::from(std::mem::take(&mut self.waiting));
            self.horizon_ns = probe.read(&mut messages);
            messages.sort_by_key(|message| message.time_ns);
            self.waiting = messages.into();
        }
        while let Some(message) = self.waiting.pop_front_if(|message| message.time_ns <= until_ns) {
            self.handle(message, tracker);
        }
    }

    fn handle(&mut self, Message { time_ns, pid, tid, kind }: Message, tracker: &mut Tracker) {
        let elapsed_ns = time_ns.saturating_sub(self.start_ns);
        match (kind, &mut self.heap) {
            (MessageKind::Marks(marks), _) => {
                let thread = tracker.thread(elapsed_ns, pid, tid);
                self.spans.add(tid, thread, &marks, self.start_ns, &mut tracker.writer);
            }
            (MessageKind::Arrived { has_own_malloc }, Some(heap)) => {
                heap.arrive(elapsed_ns, pid, has_own_malloc, tracker)
            }
            (MessageKind::LaidOut(maps), _) => {
                tracker.thread(elapsed_ns, pid, tid);
                self.fill_address_space(pid, &maps, time_ns, tracker);
            }
            (MessageKind::Taken(change, allocation), Some(heap)) => {
                heap.take(elapsed_ns, pid, tid, change, &allocation, tracker)
            }
            (MessageKind::Released(change), Some(heap)) => heap.release(change),
            (MessageKind::Totals(totals), Some(heap)) => heap.update(elapsed_ns, pid, totals, tracker),
            (_, None) => {}
        }
    }

    /// Without perf events a program's libraries are found at its first sample, long after its first allocation.
    fn fill_address_space(&self, pid: u32, maps: &[u8], time_ns: u64, tracker: &mut Tracker) {
        let Some(process) = tracker.processes.get_mut(&pid) else { return };
        let missing = scoville_capture::mappings_in(maps, pid, time_ns, |start| process.space.at(start).is_none());
        for mut mapping in missing {
            self.supply_library(&mut mapping);
            let range = mapping.range.clone();
            let (code, bias) = tracker.modules.of_mapping(mapping, &mut tracker.writer);
            process.space.map(range, bias, code);
        }
    }

    /// The library has no path by which it could be opened.
    fn supply_library(&self, mapping: &mut Mapping) {
        if let (Backing::File { path, content, .. }, Some(probe)) = (&mut mapping.backing, &self.probe)
            && path.as_os_str() == LIBRARY_PATH
        {
            *content = Content::Open(probe.library());
        }
    }

    pub fn finish(mut self, tracker: &mut Tracker) {
        self.catch_up(u64::MAX, tracker);
        let end_ns = tracker.writer.profile().summary.duration_ns;
        self.spans.finish(end_ns, self.probe.as_ref().map_or(0, Probe::lost_marks), &mut tracker.writer);
        self.heap.into_iter().for_each(|heap| heap.finish(end_ns, tracker));
    }
}
