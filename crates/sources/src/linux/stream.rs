//! Joins the sources into one stream of events: in time order, with files opened and CPU time accounted for.

use super::accounting::Accounting;
use super::files::Files;
use super::live::{LiveSource, ProcessTree};
use super::pause::Tracing;
use super::procfs;
use super::sys::{self, MILLISECOND};
use super::touched::Touched;
use super::vitals::Vitals;
use crate::feed::Feed;
use rustc_hash::{FxHashMap, FxHashSet};
use scoville_events::{Command, Event, EventKind, Progress, Sorter, Unplaced};
use std::os::fd::RawFd;

const DRAIN_EVERY: u64 = 10 * MILLISECOND;
/// A buffer that asked to be drained will ask again by then, at the default rate. A timer would only add wake-ups.
const BUSY_DRAIN_EVERY: u64 = 20 * MILLISECOND;
/// After an exec, the new program's first samples depend on our speed.
const EAGER_DRAIN_EVERY: u64 = MILLISECOND;
const EAGER_FOR: u64 = 30 * MILLISECOND;
const SETTLE_EVERY: u64 = 50 * MILLISECOND;

pub struct Stream {
    sorter: Sorter<dyn LiveSource>,
    /// Without perf events, the source that finds the threads keeps its own account.
    accounting: Option<Accounting>,
    touched: Touched,
    vitals: Vitals,
    files: Files,
    pub feed: Feed,
    /// The live threads of each process.
    processes: FxHashMap<u32, FxHashSet<u32>>,
    keeps_switches: bool,
    /// The consumer has asked for the end, or has gone.
    pub must_stop: bool,
    eager_until_ns: u64,
    next_send_ns: u64,
    next_settle_ns: u64,
}

impl Stream {
    pub fn new(
        sources: Vec<Box<dyn LiveSource>>,
        accounting: Option<Accounting>,
        keeps_switches: bool,
        start_ns: u64,
        feed: Feed,
    ) -> Self {
        Self {
            sorter: Sorter::new(sources),
            accounting,
            touched: Touched::default(),
            vitals: Vitals::default(),
            files: Files::default(),
            feed,
            processes: FxHashMap::default(),
            keeps_switches,
            must_stop: false,
            eager_until_ns: start_ns + EAGER_FOR,
            next_send_ns: 0,
            next_settle_ns: 0,
        }
    }

    pub fn fds(&self) -> Vec<RawFd> {
        self.sorter.sources.iter().flat_map(|source| source.fds()).collect()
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
        !self.processes.is_empty()
    }

    pub fn next_drain_ns(&self, now_ns: u64, has_buffer_asked: bool) -> u64 {
        if now_ns < self.eager_until_ns {
            return now_ns + EAGER_DRAIN_EVERY;
        }
        let asked = self.sorter.sources.iter().filter_map(|source| source.poll_every_ns()).min();
        now_ns + asked.unwrap_or(if has_buffer_asked { BUSY_DRAIN_EVERY } else { DRAIN_EVERY })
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
        for event in events {
            self.pass_on(event);
        }
        let until_ns = if let Progress::Until(time_ns) = progress { time_ns.min(began_ns) } else { began_ns };
        self.vitals.read_commands(until_ns, &mut |event| self.feed.push(event));
        if until_ns >= self.next_settle_ns {
            let settle_began_ns = sys::now_ns();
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
            self.measure_memory(until_ns);
            if let Some(event) = self.vitals.read_queues() {
                self.feed.push(event);
            }
            let pause_ns = (sys::now_ns() - settle_began_ns) * 50;
            self.next_settle_ns = until_ns + pause_ns.clamp(SETTLE_EVERY, 10 * SETTLE_EVERY);
        }
        if began_ns >= self.next_send_ns || self.feed.has_news() {
            self.must_stop |= !self.feed.send(until_ns);
            self.next_send_ns = began_ns + DRAIN_EVERY - MILLISECOND;
        }
    }

    fn pass_on(&mut self, mut event: Event) {
        let Event { time_ns, pid, tid, .. } = event;
        if let Some(accounting) = &mut self.accounting {
            accounting.observe(&event, &mut |event| self.feed.push(event));
        }
        self.touched.observe(&mut event, &mut |event| self.feed.push(event));
        self.vitals.observe(&event);
        match &mut event.kind {
            EventKind::Tick { .. } | EventKind::FineClock(_) | EventKind::Copied(_) | EventKind::Faults(_) => return,
            EventKind::Reading(_) | EventKind::Unplaced { weight_ns: 0, .. } => return,
            EventKind::Touch(touch) if touch.bytes == 0 => return,
            EventKind::Switch { .. } if !self.keeps_switches => return,
            EventKind::Map(mapping) => self.files.open(pid, tid, mapping, time_ns),
            EventKind::Lost { cpu: Some(_), .. } => self.reread_maps(time_ns),
            EventKind::Start { .. } => _ = self.processes.entry(pid).or_default().insert(tid),
            EventKind::Exec => {
                self.processes.insert(pid, FxHashSet::from_iter([tid]));
                self.eager_until_ns = time_ns + EAGER_FOR;
            }
            EventKind::Exit => self.end_thread(pid, tid),
            _ => {}
        }
        self.feed.push(event);
    }

    fn end_thread(&mut self, pid: u32, tid: u32) {
        let Some(threads) = self.processes.get_mut(&pid) else { return };
        if !threads.remove(&tid) || !threads.is_empty() {
            return;
        }
        self.processes.remove(&pid);
        self.touched.on_process_end(pid);
        for source in &mut self.sorter.sources {
            source.on_process_end(pid);
        }
        if let Some(accounting) = &mut self.accounting {
            accounting.on_process_end(pid);
        }
    }

    /// The lost records may have told of new code.
    fn reread_maps(&mut self, time_ns: u64) {
        for (&pid, threads) in &self.processes {
            let Some(&tid) = threads.iter().next() else { continue };
            for entry in procfs::code_maps(tid) {
                let mut mapping = entry.mapping();
                self.files.open(pid, tid, &mut mapping, time_ns);
                self.feed.push(Event::new(time_ns, pid, tid, EventKind::Map(mapping.into())));
            }
        }
    }

    /// Also notices processes whose end was not reported.
    fn measure_memory(&mut self, time_ns: u64) {
        self.processes.retain(|&pid, threads| {
            match threads.iter().find_map(|&tid| Some((tid, procfs::resident_bytes(tid)?))) {
                Some((tid, (bytes, anonymous))) => {
                    self.feed.push(Event::new(time_ns, pid, tid, EventKind::Resident { bytes, anonymous }));
                    true
                }
                None => procfs::threads(pid).into_iter().any(procfs::is_alive),
            }
        });
    }

    /// Passes on the rest. `total` is a process, and the kernel's count of CPU time for it and its descendants.
    pub fn close(&mut self, total: Option<(u32, u64)>) {
        for event in self.sorter.close() {
            self.pass_on(event);
        }
        let time_ns = sys::now_ns();
        if let Some(accounting) = &mut self.accounting {
            accounting.close_all(time_ns, &mut |event| self.feed.push(event));
        }
        self.touched.close(time_ns, &mut |event| self.feed.push(event));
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
