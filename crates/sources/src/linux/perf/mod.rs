//! The perf-events sampler: a CPU clock that every new thread and child inherits.

mod clock;
mod faults;
mod ring;
mod throttle;
mod trigger;

pub use clock::Clock;
pub use trigger::Trigger;

use super::live::{self, LiveSource, ProcessTree};
use super::procfs;
use super::sys::{self, check};
use crate::Options;
use crate::perf_record::{self, Layout, RawRecord, Record};
use faults::Stream;
use perf_event_open_sys::{bindings as perf, ioctls, perf_event_open};
use ring::Ring;
use rustc_hash::{FxHashMap, FxHashSet};
use rustix::thread::{CpuSet, sched_getaffinity};
use scoville_events::{Arch, Event, EventKind, Origin, Progress, Source, State, Touch};
use scoville_profile::Finding;
use std::collections::BTreeSet;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::sync::LazyLock;
use throttle::Throttle;

/// A record's length is 16 bits; this leaves room for its other fields.
const LARGEST_STACK_COPY: usize = 63 << 10;
const SMALLEST_STACK_COPY: usize = 8 << 10;
const SMALLEST_RING: usize = 64 << 10;

static OWN_PID: LazyLock<u32> = LazyLock::new(std::process::id);
/// Records have the kernel's own time, even in a time namespace.
static CLOCK_OFFSET_NS: LazyLock<i64> = LazyLock::new(procfs::monotonic_offset_ns);

const LAYOUT: Layout = Layout {
    arch: Arch::HOST,
    sample_type: perf_record::PERF_SAMPLE_TID
        | perf_record::PERF_SAMPLE_TIME
        | perf_record::PERF_SAMPLE_ID
        | perf_record::PERF_SAMPLE_CALLCHAIN
        | perf_record::PERF_SAMPLE_REGS_USER
        | perf_record::PERF_SAMPLE_STACK_USER,
    read_format: 0,
    branch_sample_type: 0,
    // The general registers and the program counter.
    sample_regs_user: match Arch::HOST {
        Arch::X86_64 => 0xff_01ff,
        Arch::Arm64 => 0x1_ffff_ffff,
    },
    sample_id_all: true,
    exclude_callchain_user: true,
};

fn cpu_clock(period_ns: u64) -> perf::perf_event_attr {
    let mut attr = perf::perf_event_attr::default();
    attr.size = size_of_val(&attr) as u32;
    attr.type_ = perf::PERF_TYPE_SOFTWARE;
    attr.config = perf::PERF_COUNT_SW_CPU_CLOCK.into();
    attr.sample_period = period_ns;
    attr.set_exclude_hv(1);
    attr
}

/// `tid` 0 is the calling thread, and no `cpu` means every one.
fn open_event(mut attr: perf::perf_event_attr, tid: u32, cpu: Option<u32>) -> io::Result<OwnedFd> {
    let cpu = cpu.map_or(-1, |cpu| cpu as i32);
    // SAFETY: `attr` is initialised and states its own size. The new descriptor has no other owner.
    unsafe {
        Ok(OwnedFd::from_raw_fd(check(perf_event_open(
            &mut attr,
            tid as i32,
            cpu,
            -1,
            perf::PERF_FLAG_FD_CLOEXEC.into(),
        ))?))
    }
}

/// Its records go to the buffer of another event on that CPU.
fn open_into(attr: perf::perf_event_attr, tid: u32, cpu: u32, buffer: RawFd) -> io::Result<OwnedFd> {
    let event = open_event(attr, tid, Some(cpu))?;
    // SAFETY: Both descriptors are open perf events, and the request takes no pointers.
    check(unsafe { ioctls::SET_OUTPUT(event.as_raw_fd(), buffer) })?;
    Ok(event)
}

/// For an event beside the one that reports mappings, names, threads and switches.
fn only_samples(mut attr: perf::perf_event_attr) -> perf::perf_event_attr {
    attr.set_mmap(0);
    attr.set_mmap2(0);
    attr.set_comm(0);
    attr.set_comm_exec(0);
    attr.set_task(0);
    attr.set_context_switch(0);
    attr
}

/// In a container, lxcfs numbers the online CPUs from 0 whichever they are. Our affinity has their real numbers.
fn online_cpus() -> BTreeSet<u32> {
    let list = std::fs::read_to_string("/sys/devices/system/cpu/online").unwrap_or_default();
    let span = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.parse::<u32>().ok()?..=last.parse().ok()?)
    };
    let affinity = sched_getaffinity(None).unwrap_or_else(|_| CpuSet::new());
    let allowed = (0..CpuSet::MAX_CPU).filter(|&cpu| affinity.is_set(cpu)).map(|cpu| cpu as u32);
    list.trim().split(',').filter_map(span).flatten().chain(allowed).collect()
}

fn sampling_event(options: Options, ring_size: usize, sees_kernel: bool) -> perf::perf_event_attr {
    let mut attr = cpu_clock(options.period_ns());
    attr.sample_type = LAYOUT.sample_type;
    attr.sample_regs_user = LAYOUT.sample_regs_user;
    // Every sample takes the room of a whole copy, so a small ring means smaller copies.
    let samples_per_ring = (options.rate as usize / 40).max(16);
    attr.sample_stack_user = (ring_size / samples_per_ring).clamp(SMALLEST_STACK_COPY, LARGEST_STACK_COPY) as u32 & !7;
    attr.clockid = libc::CLOCK_MONOTONIC;
    attr.wakeup_watermark = ring_size as u32 / 4;
    attr.set_watermark(1);
    attr.set_use_clockid(1);
    attr.set_sample_id_all(1);
    attr.set_disabled(1);
    attr.set_inherit(1);
    attr.set_mmap(1);
    attr.set_mmap2(1);
    attr.set_comm(1);
    attr.set_comm_exec(1);
    attr.set_task(1);
    attr.set_context_switch(1);
    attr.set_exclude_callchain_user(1);
    attr.set_exclude_kernel((!sees_kernel).into());
    attr.set_exclude_callchain_kernel((!sees_kernel).into());
    attr
}

pub struct Perf {
    attr: perf::perf_event_attr,
    rings: Vec<(u32, Ring)>,
    attached: Vec<OwnedFd>,
    /// A thread born while we attach can get both its parent's event and its own. By thread, CPU and
    /// kind, this is the one that counts.
    chosen_events: FxHashMap<(u32, u32, Option<Stream>), u64>,
    fault_attrs: Vec<(Stream, perf::perf_event_attr)>,
    /// By id.
    fault_events: FxHashMap<u64, (Stream, OwnedFd)>,
    throttle: Throttle,
}

impl Perf {
    /// Opens idle events on the calling thread. With `for_child`, a program that it starts is sampled.
    pub fn open(options: Options, for_child: bool) -> io::Result<Self> {
        Self::open_as(options, for_child, perf::PERF_COUNT_SW_CPU_CLOCK.into())
    }

    fn open_as(options: Options, for_child: bool, config: u64) -> io::Result<Self> {
        let cpus = online_cpus();
        let wanted = (options.rate as usize * 4096).clamp(1 << 20, 16 << 20).min((256 << 20) / cpus.len().max(1));
        let (mut ring_size, mut sees_kernel) = (wanted.next_power_of_two().max(SMALLEST_RING), true);
        loop {
            let attr = sampling_event(options, ring_size, sees_kernel);
            let mut own = perf::perf_event_attr { config, ..attr };
            own.set_enable_on_exec(for_child.into());
            let ring = |&cpu: &u32| Ok((cpu, Ring::map(open_event(own, 0, Some(cpu))?, ring_size)?));
            match cpus.iter().map(ring).collect::<io::Result<_>>() {
                Ok(rings) => {
                    log::info!(
                        "perf buffers: {} of {} KiB; kernel samples: {sees_kernel}",
                        cpus.len(),
                        ring_size >> 10
                    );
                    return Ok(Self {
                        attr,
                        rings,
                        attached: Vec::new(),
                        chosen_events: FxHashMap::default(),
                        fault_attrs: Vec::new(),
                        fault_events: FxHashMap::default(),
                        throttle: Throttle::default(),
                    });
                }
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied && sees_kernel => sees_kernel = false,
                Err(error) if error.kind() == io::ErrorKind::OutOfMemory && ring_size > SMALLEST_RING => ring_size /= 2,
                Err(error) => return Err(error),
            }
        }
    }

    pub fn sees_kernel(&self) -> bool {
        self.attr.exclude_kernel() == 0
    }

    /// For a child: opens the same, but with the clock as events of its own, which can be switched off.
    pub fn open_with_clock(options: Options) -> io::Result<(Self, Clock)> {
        let perf = Self::open_as(options, true, perf::PERF_COUNT_SW_DUMMY.into())?;
        let clock = Clock::open(perf.attr, perf.rings.iter().map(|(cpu, ring)| (*cpu, ring.fd())))?;
        Ok((perf, clock))
    }

    /// Samples page faults too: in a program that the calling thread starts, or else in those that it attaches to.
    pub fn add_faults(&mut self, for_child: bool) -> io::Result<()> {
        let cpu = self.rings.first().map(|(cpu, _)| *cpu);
        let has_page_sizes = open_event(faults::events(self.attr, true)[0].1, 0, cpu).is_ok();
        self.fault_attrs = faults::events(self.attr, has_page_sizes).into();
        if for_child { self.open_faults(0) } else { Ok(()) }
    }

    fn open_faults(&mut self, tid: u32) -> io::Result<()> {
        for &(stream, mut attr) in &self.fault_attrs {
            attr.set_enable_on_exec((tid == 0).into());
            for (cpu, ring) in &self.rings {
                let (event, mut id) = (open_into(attr, tid, *cpu, ring.fd())?, 0);
                if !procfs::has_spare_descriptors(&event) {
                    return Err(io::Error::from_raw_os_error(libc::EMFILE));
                }
                // SAFETY: The descriptor is an open perf event. The first request writes one word, and the second none.
                unsafe {
                    check(ioctls::ID(event.as_raw_fd(), &mut id))?;
                    if tid != 0 {
                        check(ioctls::ENABLE(event.as_raw_fd(), 0))?;
                    }
                }
                self.fault_events.insert(id, (stream, event));
            }
        }
        Ok(())
    }

    /// Whether this thread may be sampled.
    pub fn try_on(&self, tid: u32) -> io::Result<()> {
        match open_event(self.attr, tid, self.rings.first().map(|(cpu, _)| *cpu)) {
            Err(error) if error.raw_os_error() != Some(libc::ESRCH) => Err(error),
            _ => Ok(()),
        }
    }

    /// Starts sampling every thread of a running process, and describes it as it is now.
    fn attach(&mut self, pid: u32, out: &mut Vec<Event>) {
        // A thread born after its parent was reached inherits the event, so a few passes find all the rest.
        const PASSES: usize = 4;
        let time_ns = sys::now_ns();
        let mut seen = FxHashSet::default();
        let mut missed = Vec::new();
        for _ in 0..PASSES {
            let mut fresh: Vec<u32> =
                procfs::threads(pid).into_iter().filter(|&tid| seen.insert(tid) && procfs::is_alive(tid)).collect();
            // If descriptors run out, let it be on the threads that do least.
            fresh.sort_by_cached_key(|&tid| std::cmp::Reverse(procfs::cpu_ns(tid)));
            for tid in fresh {
                match self.attach_thread(tid) {
                    Err(error) if error.raw_os_error() == Some(libc::ESRCH) => continue,
                    Err(error) => missed.push(error),
                    Ok(()) => {}
                }
                live::introduce(time_ns, pid, tid, out);
            }
        }
        if let Some(tid) = procfs::live_thread(pid) {
            for entry in procfs::code_maps(tid) {
                out.push(Event::new(time_ns, pid, tid, EventKind::Map(entry.mapping().into())));
            }
        }
        if let Some(error) = missed.first() {
            let message = format!("{} threads of process {pid} were not sampled: {error}.", missed.len());
            let finding = Finding::new("threads-missed", message)
                .with_fix("Raise `ulimit -n`, or attach as the process's owner.");
            out.push(Event::finding(finding));
        }
    }

    fn attach_thread(&mut self, tid: u32) -> io::Result<()> {
        let mut events = Vec::new();
        for (cpu, ring) in &self.rings {
            let event = open_into(self.attr, tid, *cpu, ring.fd())?;
            if !procfs::has_spare_descriptors(&event) {
                return Err(io::Error::from_raw_os_error(libc::EMFILE));
            }
            // SAFETY: The descriptor is an open perf event, and the request takes no pointers.
            check(unsafe { ioctls::ENABLE(event.as_raw_fd(), 0) })?;
            events.push(event);
        }
        self.attached.extend(events);
        self.open_faults(tid)
    }

    fn drain(&mut self, out: &mut Vec<Event>) {
        let (period_ns, is_attached) = (self.attr.sample_period, !self.attached.is_empty());
        for (cpu, ring) in &mut self.rings {
            let mut malformed = 0;
            let drained = ring.drain(|bytes| {
                let classify = |tid, id| {
                    let stream = self.fault_events.get(&id).map(|(stream, _)| *stream);
                    (stream, !is_attached || *self.chosen_events.entry((tid, *cpu, stream)).or_insert(id) == id)
                };
                if decode(bytes, *cpu, period_ns, classify, &mut self.throttle, out).is_none() {
                    malformed += 1;
                }
            });
            malformed += u64::from(drained.has_bad_header);
            if malformed > 0 {
                log::info!("{malformed} perf records of CPU {cpu} were malformed");
            }
            // The kernel reports a loss only with this CPU's next record. Until then, its last thread would seem to run on.
            let was_full = drained.free_before < self.attr.sample_stack_user as usize + 1024;
            if let Some(&Event { time_ns, pid, tid, .. }) = out.last().filter(|_| was_full || malformed > 0) {
                out.push(Event::new(time_ns, pid, tid, EventKind::Lost { cpu: Some(*cpu), records: malformed }));
            }
        }
    }
}

/// Appends what a record means. `None` if it is malformed. From its thread and its event, `classify` says whether
/// it is about page faults, and whether it counts.
fn decode(
    bytes: &[u8],
    cpu: u32,
    period_ns: u64,
    classify: impl FnOnce(u32, u64) -> (Option<Stream>, bool),
    throttle: &mut Throttle,
    out: &mut Vec<Event>,
) -> Option<()> {
    let raw = RawRecord::new(bytes)?;
    let mut identity = LAYOUT.identity(raw)?;
    let (stream, is_chosen) = classify(identity.tid, identity.id);
    if raw.kind != perf_record::PERF_RECORD_LOST && !is_chosen {
        return Some(());
    }
    if raw.kind == perf_record::PERF_RECORD_SAMPLE && stream == Some(Stream::Sizes) {
        identity.time_ns = identity.time_ns.saturating_add_signed(*CLOCK_OFFSET_NS);
        faults::append(faults::decode(raw)?, identity, out);
        return Some(());
    }
    let record = LAYOUT.parse(raw, &mut identity)?;
    identity.time_ns = identity.time_ns.saturating_add_signed(*CLOCK_OFFSET_NS);
    let switch = |state| identity.event(EventKind::Switch { cpu: Some(cpu), state });
    match &record {
        // Switching the clock on again starts it on scoville's own threads too.
        Record::Sample(_) if identity.pid == *OWN_PID => {}
        Record::Sample(sample) if stream.is_some() => {
            let snapshot = Some(sample.snapshot(Arch::HOST, Origin::Fault));
            out.push(identity.event(EventKind::Touch(Touch { bytes: 0, snapshot }.into())));
        }
        Record::Sample(sample) => {
            let snapshot = sample.snapshot(Arch::HOST, Origin::Clock { cpu });
            out.push(identity.event(EventKind::cpu_sample(period_ns, snapshot)));
        }
        Record::Throttle => throttle.begin(cpu, identity.time_ns),
        Record::Unthrottle => {
            out.extend(throttle.end(cpu, identity.time_ns, period_ns).map(|lost| identity.event(lost)))
        }
        Record::Switch(state) => out.push(switch(*state)),
        // Counting may begin here, with the thread already on its CPU.
        Record::Comm { is_exec: true, .. } => out.extend([State::Ready, State::Running].map(switch)),
        _ => {}
    }
    record.append_events(identity, Some(cpu), out);
    Some(())
}

impl Source for Perf {
    /// Records from after the drain began must wait, since another CPU may yet report an earlier one.
    fn poll(&mut self, out: &mut Vec<Event>) -> Progress {
        let began_ns = sys::now_ns();
        self.drain(out);
        Progress::Until(began_ns)
    }

    fn observe(&mut self, event: &mut Event, _: &mut Vec<Event>) {
        if let EventKind::Exit = event.kind {
            for (cpu, _) in &self.rings {
                for stream in [None, Some(Stream::Sizes), Some(Stream::Stacks)] {
                    self.chosen_events.remove(&(event.tid, *cpu, stream));
                }
            }
        }
    }

    fn close(&mut self, out: &mut Vec<Event>) {
        self.drain(out);
        out.extend(self.throttle.finding().map(Event::finding));
    }
}

impl LiveSource for Perf {
    fn fds(&self) -> Vec<RawFd> {
        self.rings.iter().map(|(_, ring)| ring.fd()).collect()
    }

    /// A child of ours inherits the events, and so does whatever a process starts after it was reached.
    fn follow(&mut self, tree: &ProcessTree, out: &mut Vec<Event>) {
        if tree.is_first && !tree.is_child {
            tree.for_each(|pid| self.attach(pid, out));
        }
    }
}
