//! The perf-events sampler: a CPU clock that every new thread and child inherits, on the CPUs that they may use.

mod affinity;
mod attr;
mod budget;
mod buffer;
mod clock;
pub mod counted;
mod crowd;
mod decode;
mod drainers;
mod faults;
mod inbox;
mod once;
mod pace;
mod ring;
mod short_lived;
mod throttle;
mod trigger;
mod wakers;

pub use clock::Clock;
pub use once::OneSample;
pub use trigger::Trigger;

use super::bpf::Loaded;
use super::live::{self, LiveSource, ProcessTree};
use super::procfs;
use super::sys::{self, MILLISECOND};
use crate::feed::{self, Backlog};
use crate::{Counter, Options, Sampler};
use affinity::Cpus;
use attr::{open_event, sampling_event};
use budget::{Allowance, SMALLEST_FAIR_RING, SMALLEST_RING};
use buffer::{Buffer, Whom};
use drainers::Drainers;
use perf_event_open_sys::bindings as perf;
use rustc_hash::FxHashSet;
use scoville_events::{Budget, Command, Event, EventKind, Progress, Source, ThreadTable};
use scoville_profile::{EventId, Finding};
use short_lived::{ShortLived, Wish};
use std::collections::BTreeSet;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use wakers::Wakers;

/// How often the threads' affinity is read: while some CPU has no buffer, and otherwise.
const LOOK_OFTEN_NS: u64 = 10 * MILLISECOND;
const LOOK_RARELY_NS: u64 = 500 * MILLISECOND;
/// A buffer is given back once no thread has been allowed on its CPU for this long.
const UNUSED_FOR_NS: u64 = 3000 * MILLISECOND;

pub struct Perf {
    options: Options,
    sees_kernel: bool,
    drainers: Drainers,
    /// Never empty.
    buffers: Vec<Buffer>,
    backlog: Backlog,
    online: Cpus,
    /// CPUs on which no buffer could be had.
    refused: Cpus,
    /// A program that we have started, until a record tells of it.
    unreported: Option<u32>,
    missing: BTreeSet<u32>,
    looking: Budget,
    helpers: Vec<u32>,
    /// With whether the kernel tells the size of each page, if page faults are sampled.
    faults: Option<bool>,
    bpf: Option<Arc<Loaded>>,
    short_lived: Option<ShortLived>,
    fine_clocks: Vec<OwnedFd>,
    times_throttled: u64,
    has_lowered_the_rate: bool,
    wakers: Wakers,
}

impl Perf {
    /// Opens idle events on the calling thread. With no `attached` processes, a program that it starts is sampled.
    pub fn open(options: Options, attached: &[u32], backlog: &Backlog) -> io::Result<Self> {
        let threads = match attached {
            [] => vec![0],
            _ => attached.iter().copied().chain(procfs::descendants(attached, &[])).flat_map(procfs::threads).collect(),
        };
        Self::open_as(
            options,
            &affinity::of_threads(threads),
            perf::PERF_COUNT_SW_CPU_CLOCK,
            attached.is_empty(),
            backlog,
        )
    }

    /// For a child: opens the same, but with the clock as events of its own, which can be switched off.
    pub fn open_with_clock(options: Options, backlog: &Backlog) -> io::Result<(Self, Clock)> {
        let mut perf = Self::open_as(options, &affinity::of_threads([0]), perf::PERF_COUNT_SW_DUMMY, true, backlog)?;
        let clock = Clock::open(&mut perf.buffers)?;
        Ok((perf, clock))
    }

    fn open_as(options: Options, cpus: &Cpus, config: u32, for_child: bool, backlog: &Backlog) -> io::Result<Self> {
        let is_sampling = !matches!(options.sampler, Sampler::Agent | Sampler::Pause);
        let mut perf = Self {
            options,
            sees_kernel: true,
            drainers: Drainers::default(),
            buffers: Vec::new(),
            backlog: backlog.clone(),
            online: affinity::online(),
            refused: Cpus::new(),
            unreported: None,
            missing: BTreeSet::new(),
            looking: Budget::one_in(200),
            helpers: Vec::new(),
            faults: None,
            bpf: None,
            short_lived: ShortLived::new(options.period_ns()).filter(|_| is_sampling),
            fine_clocks: Vec::new(),
            times_throttled: 0,
            has_lowered_the_rate: false,
            wakers: Wakers::default(),
        };
        perf.buffers = perf.open_buffers(cpus, config, for_child)?;
        perf.short_lived.take_if(|_| perf.buffers[0].size < SMALLEST_FAIR_RING);
        Ok(perf)
    }

    fn open_buffers(&mut self, cpus: &Cpus, config: u32, for_child: bool) -> io::Result<Vec<Buffer>> {
        let taken = self.buffers.iter().map(|buffer| buffer.size).sum();
        let mut size = budget::ring_size(self.options.rate, cpus.len(), taken, Allowance::of_this_process());
        loop {
            let attr = sampling_event(self.options, size, self.sees_kernel);
            let mut own = perf::perf_event_attr { config: config.into(), ..attr };
            own.set_enable_on_exec(for_child.into());
            match cpus
                .iter()
                .map(|&cpu| Buffer::open(cpu, size, [attr, own], &self.backlog))
                .collect::<io::Result<Vec<_>>>()
            {
                Ok(buffers) if buffers.is_empty() => return Err(io::Error::other("no CPU is known")),
                Ok(buffers) => {
                    log::info!(
                        "perf buffers: {} of {} KiB; kernel samples: {}",
                        cpus.len(),
                        size >> 10,
                        self.sees_kernel
                    );
                    return Ok(buffers);
                }
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied && self.sees_kernel && taken == 0 => {
                    self.sees_kernel = false;
                }
                Err(error) if error.kind() == io::ErrorKind::OutOfMemory && size > SMALLEST_RING => size /= 2,
                Err(error) => return Err(error),
            }
        }
    }

    pub fn sees_kernel(&self) -> bool {
        self.sees_kernel
    }

    /// What to say if other recordings have left too little locked memory.
    pub fn shortage(&self) -> Option<Finding> {
        let size = self.buffers[0].size;
        let message = format!(
            "Locked memory was short, so each CPU's buffer has only {} KiB. Some samples and callers may be missing.",
            size >> 10
        );
        (size < SMALLEST_FAIR_RING).then(|| Finding::new("small-buffers", message).with_fix("Raise `ulimit -l`."))
    }

    /// Has the kernel copy script frames at each sample. Call it first. An error is the cause, as part of a sentence.
    pub fn add_bpf(&mut self) -> Result<Arc<Loaded>, String> {
        let cpus = self.buffers.iter().map(|buffer| buffer.cpu).chain(self.online.last().copied());
        let bpf = Arc::new(Loaded::new(cpus.max().unwrap_or(0) + 1)?);
        for buffer in &mut self.buffers {
            buffer.use_bpf(&bpf).map_err(|error| format!("it cannot be joined to a perf event: {error}"))?;
        }
        Ok(self.bpf.insert(bpf).clone())
    }

    /// Samples page faults too: in a program that the calling thread starts, or else in those that it attaches to.
    pub fn add_faults(&mut self, for_child: bool) -> io::Result<()> {
        let Buffer { attr, cpu, .. } = self.buffers[0];
        let has_page_sizes = *self.faults.insert(open_event(faults::events(attr, true)[0].1, 0, Some(cpu)).is_ok());
        let mut buffers = self.buffers.iter_mut().filter(|_| for_child);
        buffers.try_for_each(|buffer| buffer.start_faults(Whom::Child, has_page_sizes))
    }

    /// The same for one of the options' counters. For an attach, it is only tried here.
    pub fn add_counter(&mut self, id: EventId, counter: &Counter, for_child: bool) -> io::Result<()> {
        self.buffers.iter_mut().try_for_each(|buffer| match for_child {
            true => buffer.start_counter(Whom::Child, id, counter, self.options),
            false => buffer.open_event(counted::event(buffer.attr, buffer.cpu, counter, self.options), 0).map(drop),
        })
    }

    /// Whether this thread may be sampled.
    pub fn try_on(&self, tid: u32) -> io::Result<()> {
        match open_event(self.buffers[0].attr, tid, Some(self.buffers[0].cpu)) {
            Err(error) if error.raw_os_error() != Some(libc::ESRCH) => Err(error),
            _ => Ok(()),
        }
    }

    /// Starts sampling every thread of a running process, into the buffers from `first` on. Returns those threads.
    fn attach(&mut self, pid: u32, first: usize, out: &mut Vec<Event>) -> Vec<u32> {
        // A thread born after its parent was reached inherits the event, so a few passes find all the rest.
        const PASSES: usize = 4;
        let (mut seen, mut found, mut missed) = (FxHashSet::default(), Vec::new(), Vec::new());
        for _ in 0..PASSES {
            let mut fresh: Vec<u32> =
                procfs::threads(pid).into_iter().filter(|&tid| seen.insert(tid) && procfs::is_alive(tid)).collect();
            // If descriptors run out, let it be on the threads that do least.
            fresh.sort_by_cached_key(|&tid| std::cmp::Reverse(procfs::cpu_ns(tid)));
            for tid in fresh {
                let start = |buffer: &mut Buffer| {
                    buffer.start_clock(tid)?;
                    for (id, counter) in (0..).zip(self.options.counters) {
                        buffer.start_counter(Whom::Thread(tid), id, counter, self.options)?;
                    }
                    self.faults.map_or(Ok(()), |has_page_sizes| buffer.start_faults(Whom::Thread(tid), has_page_sizes))
                };
                match self.buffers[first..].iter_mut().try_for_each(start) {
                    Err(error) if error.raw_os_error() == Some(libc::ESRCH) => continue,
                    Err(error) => missed.push(error),
                    Ok(()) => {}
                }
                found.push(tid);
            }
        }
        if let Some(error) = missed.first() {
            let message = format!("{} threads of process {pid} were not sampled: {error}.", missed.len());
            let finding = Finding::new("threads-missed", message)
                .with_fix("Raise `ulimit -n`, or attach as the process's owner.");
            out.push(Event::finding(finding));
        }
        found
    }

    fn follow_affinity(&mut self, table: &ThreadTable, out: &mut Vec<Event>) {
        let (now_ns, spent_ns) = (sys::now_ns(), sys::own_cpu_ns());
        let mut allowed = affinity::allowed(table, &mut self.missing, out);
        self.unreported = self.unreported.filter(|_| table.threads.is_empty());
        allowed.extend(self.unreported.into_iter().flat_map(affinity::of_live_thread));
        let cost_ns = sys::own_cpu_ns() - spent_ns;
        for buffer in self.buffers.iter_mut().filter(|buffer| allowed.remove(&buffer.cpu)) {
            buffer.allowed_ns = now_ns;
        }
        allowed.retain(|cpu| !self.refused.contains(cpu));
        if !allowed.is_empty() {
            self.add_cpus(allowed, table, out);
        }
        let latest_ns = self.buffers.iter().map(|buffer| buffer.allowed_ns).max().unwrap_or(0);
        if self.buffers.extract_if(.., |buffer| buffer.allowed_ns + UNUSED_FOR_NS <= latest_ns).count() > 0 {
            self.drainers = Drainers::start(&self.buffers);
        }
        let has_all = self.buffers.len() >= self.online.len();
        self.looking = self.looking.resting(if has_all { LOOK_RARELY_NS } else { LOOK_OFTEN_NS }, u64::MAX);
        self.looking.charge(now_ns, cost_ns);
    }

    /// Nothing has been recorded on these CPUs, not even that a thread began or mapped code there.
    fn add_cpus(&mut self, cpus: Cpus, table: &ThreadTable, out: &mut Vec<Event>) {
        let (first, time_ns) = (self.buffers.len(), sys::now_ns());
        let opened = self.open_buffers(&cpus, perf::PERF_COUNT_SW_DUMMY, false).and_then(|mut buffers| {
            for (buffer, bpf) in buffers.iter_mut().zip(self.bpf.iter().cycle()) {
                buffer.use_bpf(bpf)?;
            }
            Ok(buffers)
        });
        match opened {
            Ok(buffers) => self.buffers.extend(buffers),
            Err(error) => {
                let message = format!("The program was allowed onto other CPUs, and is not sampled there: {error}.");
                out.push(Event::finding(Finding::new("cpus-changed", message).with_fix("Raise `ulimit -l`.")));
                return self.refused.extend(cpus);
            }
        }
        self.drainers = Drainers::start(&self.buffers);
        let known: Vec<u32> = table.processes.keys().copied().chain(self.unreported).collect();
        live::for_each_process(&known, &known, &self.helpers.clone(), |pid| {
            self.attach(pid, first, out);
            affinity::catch_up(table, pid, time_ns, out);
        });
        let message = "The program was allowed onto other CPUs during the run. Its first moments there are missing.";
        out.push(Event::finding(Finding::new("cpus-changed", message)));
    }

    fn review_short_threads(&mut self, out: &mut Vec<Event>) {
        let Some(short_lived) = &mut self.short_lived else { return };
        match short_lived.review(sys::now_ns(), out) {
            Some(Wish::Start(creators)) => {
                for tid in creators {
                    let start = |buffer: &mut Buffer| buffer.start_fine_clock(tid, short_lived.fine_period_ns);
                    match self.buffers.iter_mut().map(start).collect::<io::Result<Vec<_>>>() {
                        Ok(clocks) => {
                            self.fine_clocks.extend(clocks);
                            log::debug!("thread {tid} starts short threads, which get a finer clock");
                            short_lived.note_clock(tid, sys::now_ns(), out);
                        }
                        Err(error) => log::debug!("thread {tid} gets no finer clock: {error}"),
                    }
                }
            }
            Some(Wish::Stop) => {
                self.fine_clocks.clear();
                self.buffers.iter().for_each(|buffer| buffer.inbox.lock().decoder.retire_fine_clocks());
            }
            None => {}
        }
    }

    fn drain(&mut self, out: &mut Vec<Event>) {
        let is_old = |tid| self.short_lived.as_ref().is_none_or(|short_lived| short_lived.is_old(tid));
        for buffer in &self.buffers {
            let mut inbox = buffer.inbox.lock();
            inbox.empty(&is_old, out);
            self.times_throttled += std::mem::take(&mut inbox.decoder.throttle.count);
            if inbox.decoder.has_left_out && !std::mem::replace(&mut self.has_lowered_the_rate, true) {
                out.push(feed::rate_lowered());
            }
        }
    }
}

impl Source for Perf {
    /// Records from after the drain began must wait, since another CPU may yet report an earlier one.
    fn poll(&mut self, out: &mut Vec<Event>) -> Progress {
        let began_ns = sys::now_ns();
        self.drain(out);
        Progress::Until(began_ns)
    }

    fn observe(&mut self, event: &mut Event, out: &mut Vec<Event>) {
        self.wakers.observe(event);
        if let Some(short_lived) = &mut self.short_lived {
            short_lived.observe(event, out);
        }
        if let EventKind::Exit = event.kind {
            self.buffers.iter().for_each(|buffer| buffer.inbox.lock().decoder.forget_thread(event.tid));
        }
    }

    fn caught_up(&mut self, table: &ThreadTable, out: &mut Vec<Event>) {
        if self.looking.is_due(sys::now_ns()) {
            self.follow_affinity(table, out);
        }
        self.review_short_threads(out);
        if self.sees_kernel {
            self.wakers.review(&mut self.buffers, table);
        }
    }

    fn obey(&mut self, command: &Command, _: &mut Vec<Event>) {
        if let (&Command::ReadScripts { pid, .. }, Some(short_lived), None) =
            (command, &mut self.short_lived, &self.bpf)
        {
            short_lived.ignored.insert(pid);
        }
    }

    fn close(&mut self, out: &mut Vec<Event>) {
        self.drain(out);
        out.extend((self.times_throttled > 0).then(|| Event::finding(throttle::finding(self.times_throttled))));
    }
}

impl LiveSource for Perf {
    /// A child of ours inherits the events, and so does whatever a process starts after it was reached.
    fn follow(&mut self, tree: &ProcessTree, out: &mut Vec<Event>) {
        if !tree.is_first {
            return;
        }
        self.helpers.clone_from(&tree.helpers);
        self.drainers = Drainers::start(&self.buffers);
        if tree.is_child {
            // It may be moved to another CPU before it has written a record.
            return self.unreported = Some(tree.pid);
        }
        tree.for_each(|pid| {
            let time_ns = sys::now_ns();
            self.attach(pid, 0, out).into_iter().for_each(|tid| live::introduce(time_ns, pid, tid, out));
            live::introduce_code(time_ns, pid, out);
        });
    }

    fn on_process_end(&mut self, pid: u32) {
        self.short_lived.iter_mut().for_each(|short_lived| _ = short_lived.ignored.remove(&pid));
    }
}
