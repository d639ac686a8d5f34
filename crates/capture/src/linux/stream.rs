//! Joins the sources into one stream of events: in time order, with files opened and CPU time accounted for.

use super::accounting::Accounting;
use super::files::Files;
use super::live::{LiveSource, ProcessTree};
use super::overflows::Overflows;
use super::pause::Tracing;
use super::procfs;
use super::resident::Resident;
use super::switches::Switches;
use super::sys::{self, MILLISECOND};
use super::touched::Touched;
use super::vitals::Vitals;
use crate::Options;
use crate::feed::Feed;
use scoville_events::{Budget, Command, Event, EventKind, Progress, Sorter, Unplaced};
use std::collections::VecDeque;

const DRAIN_EVERY: u64 = 10 * MILLISECOND;
/// After an exec, the new program's first samples depend on our speed.
const EAGER_DRAIN_EVERY: u64 = MILLISECOND;
const EAGER_FOR: u64 = 30 * MILLISECOND;
/// With more execs than this in that time, most programs are over before any drain, and haste only takes their CPU.
const MOST_EAGER_EXECS: usize = 24;
const SETTLE_EVERY: u64 = 50 * MILLISECOND;

pub struct Stream {
    sorter: Sorter<dyn LiveSource>,
    /// Without perf events, the source that finds the threads keeps its own account.
    accounting: Option<Accounting>,
    touched: Touched,
    overflows: Overflows,
    vitals: Vitals,
    files: Files,
    pub feed: Feed,
    resident: Resident,
    switches: Switches,
    /// The consumer has asked for the end, or has gone.
    pub must_stop: bool,
    /// The times of the last few.
    execs: VecDeque<u64>,
    next_send_ns: u64,
    settling: Budget,
}

impl Stream {
    pub fn new(
        sources: Vec<Box<dyn LiveSource>>,
        accounting: Option<Accounting>,
        options: Options,
        start_ns: u64,
        feed: Feed,
    ) -> Self {
        Self {
            sorter: Sorter::new(sources),
            accounting,
            touched: Touched::default(),
            overflows: Overflows::new(options.counters),
            vitals: Vitals::default(),
            files: Files::default(),
            feed,
            resident: Resident::new(options.heap),
            switches: Switches::new(options.waits),
            must_stop: false,
            execs: [start_ns].into(),
            next_send_ns: 0,
            settling: Budget::one_in(50).resting(SETTLE_EVERY, 10 * SETTLE_EVERY),
        }
    }

    pub fn follow(&mut self, tree: &ProcessTree) {
        for source in &mut self.sorter.sources {
            source.follow(tree, &mut self.sorter.waiting);
        }
    }

    /// The source that traces threads, and where it puts its events.
    pub fn tracing(&mut self) -> Option<(&mut dyn Tracing, &mut Vec<Event>)> {
        let tracing = self.sorter.sources.iter_mut().find_map(|source| source.tracing())?;
        Some((tracing, &mut self.sorter.waiting))
    }

    pub fn has_tracees(&mut self) -> bool {
        self.tracing().is_some_and(|(tracing, _)| !tracing.tracer().tracees.is_empty())
    }

    pub fn has_processes(&self) -> bool {
        !self.sorter.table.processes.is_empty()
    }

    pub fn next_drain_ns(&self, now_ns: u64) -> u64 {
        let recent_execs = self.execs.iter().filter(|&&time_ns| now_ns < time_ns + EAGER_FOR).count();
        if (1..=MOST_EAGER_EXECS).contains(&recent_execs) {
            return now_ns + EAGER_DRAIN_EVERY;
        }
        let asked = self.sorter.sources.iter().filter_map(|source| source.poll_every_ns()).min();
        now_ns + asked.unwrap_or(DRAIN_EVERY)
    }

    pub fn obey_commands(&mut self) {
        while let Ok(command) = self.feed.commands.try_recv() {
            self.must_stop |= matches!(command, Command::Stop);
            self.sorter.obey(&command);
        }
    }

    /// Passes on everything that no source can yet give an earlier event than.
    pub fn drain(&mut self) {
        self.obey_commands();
        let began_ns = sys::now_ns();
        let (events, progress) = self.sorter.drain();
        let until_ns = if let Progress::Until(time_ns) = progress { time_ns.min(began_ns) } else { began_ns };
        self.pass_on_all(events, until_ns);
        self.switches.settle(until_ns, &self.sorter.table, &mut |event| self.sorter.waiting.push(event));
        self.vitals.read_commands(until_ns, &self.sorter.table, &mut |event| self.feed.push(event));
        if self.settling.is_due(until_ns) {
            let spent_ns = sys::own_cpu_ns();
            if let Some(accounting) = &mut self.accounting {
                let is_timed = |tid| self.sorter.sources.iter().any(|source| source.times_kernel(tid));
                let mut unplaced = Vec::new();
                accounting.settle(until_ns, sys::process_cpu_ns, is_timed, &mut |event| unplaced.push(event));
                for event in unplaced {
                    if let EventKind::Unplaced { cause: Unplaced::Kernel, .. } = event.kind {
                        self.sorter.sources.iter_mut().for_each(|source| source.on_kernel_time(&event));
                    }
                    self.feed.push(event);
                }
            }
            for pid in self.resident.measure(until_ns, &self.sorter.table, &mut |event| self.feed.push(event)) {
                self.sorter.table.forget(pid);
            }
            if let Some(event) = self.vitals.read_queues() {
                self.feed.push(event);
            }
            self.settling.charge(until_ns, sys::own_cpu_ns() - spent_ns);
        }
        if began_ns >= self.next_send_ns || self.feed.has_news() {
            self.must_stop |= !self.feed.send(until_ns);
            self.next_send_ns = began_ns + DRAIN_EVERY - MILLISECOND;
        }
    }

    fn pass_on(&mut self, mut event: Event, next_switch_ns: u64) {
        let Event { time_ns, pid, tid, .. } = event;
        if let Some(accounting) = &mut self.accounting {
            accounting.observe(&event, &mut |event| self.feed.push(event));
        }
        self.touched.observe(&mut event, &mut |event| self.feed.push(event));
        self.overflows.observe(&mut event, &mut |event| self.feed.push(event));
        self.vitals.observe(&event);
        if !self.switches.keeps(&event, next_switch_ns, &mut |event| self.feed.push(event)) {
            return;
        }
        match &mut event.kind {
            EventKind::Tick { .. } | EventKind::FineClock(_) | EventKind::Copied(_) | EventKind::Faults(_) => return,
            EventKind::Reading(_) | EventKind::Unplaced { weight_ns: 0, .. } => return,
            EventKind::Overflow(overflow) if overflow.weight == 0 => return,
            EventKind::Map(mapping) => self.files.open(pid, tid, mapping, time_ns),
            EventKind::Lost { cpu: Some(_), .. } => self.reread_maps(time_ns),
            EventKind::Exec => {
                self.execs.truncate(MOST_EAGER_EXECS);
                self.execs.push_front(time_ns);
            }
            _ => {}
        }
        self.feed.push(event);
    }

    fn pass_on_all(&mut self, events: Vec<Event>, until_ns: u64) {
        let next_switches = self.switches.look_ahead(&events, until_ns);
        events.into_iter().zip(next_switches).for_each(|(event, next_ns)| self.pass_on(event, next_ns));
        for pid in self.sorter.table.ended.drain(..) {
            self.touched.on_process_end(pid);
            self.sorter.sources.iter_mut().for_each(|source| source.on_process_end(pid));
            self.accounting.iter_mut().for_each(|accounting| accounting.on_process_end(pid));
        }
    }

    /// The lost records may have told of new code.
    fn reread_maps(&mut self, time_ns: u64) {
        for (&pid, process) in &self.sorter.table.processes {
            let Some(&tid) = process.threads.first() else { continue };
            for entry in procfs::code_maps(tid) {
                let mut mapping = entry.mapping();
                self.files.open(pid, tid, &mut mapping, time_ns);
                self.feed.push(Event::new(time_ns, pid, tid, EventKind::Map(mapping.into())));
            }
        }
    }

    /// Passes on the rest. `total` is a process, and the kernel's count of CPU time for it and its descendants.
    pub fn close(&mut self, total: Option<(u32, u64)>) {
        let (events, time_ns) = (self.sorter.close(), sys::now_ns());
        self.pass_on_all(events, time_ns);
        if let Some(accounting) = &mut self.accounting {
            accounting.close_all(time_ns, &mut |event| self.feed.push(event));
        }
        self.touched.close(time_ns, &mut |event| self.feed.push(event));
        self.overflows.close(time_ns, &mut |event| self.feed.push(event));
        // What no sampler can see, such as the teardown of a process, is still in the kernel's count.
        if let Some((pid, cpu_ns)) = total.filter(|&(_, cpu_ns)| cpu_ns > self.feed.charged_ns) {
            let kind = EventKind::Unplaced { weight_ns: cpu_ns - self.feed.charged_ns, cause: Unplaced::Unsampled };
            self.feed.push(Event::new(time_ns, pid, pid, kind));
        }
        self.feed.send(time_ns);
    }

    /// After a panic, no source can be trusted. Dropping them stops their clocks.
    pub fn abandon_sources(&mut self) {
        self.sorter = Sorter::new(Vec::new());
    }
}
