//! What the memory measures have missed, and how exact the rest is.

use super::program::Program;
use rustc_hash::FxHashMap;
use scoville_events::{Event, EventKind, HeapEvent, heap_unavailable};
use scoville_profile::text::{self, bytes};
use scoville_profile::{Builder, Finding, HEAP_INCOMPLETE, HEAP_STILL_IN_USE, SampleType, TRY_TOUCHED};
use scoville_runtimes::RUNTIMES;
use std::collections::{BTreeMap, BTreeSet};

const NOTABLE_SHARED_BYTES: u64 = 8 << 20;
/// A program loads the agent within this time.
const LOADING_NS: u64 = 100_000_000;
/// Stacks, the data of libraries and an allocator's own overhead explain this much, and half of what was counted.
const EXPLAINED_BYTES: u64 = 48 << 20;
/// A program that ends before its memory is first read has had no time to touch this much.
const UNTOUCHABLE_BYTES: u64 = 1 << 30;

/// One process, since its birth or its last exec.
#[derive(Clone, Default)]
struct Process {
    /// When it began its program. It is missing after a fork, and for a process that was running already.
    exec_ns: Option<u64>,
    name: String,
    has_agent: bool,
    /// Indices into [`RUNTIMES`].
    runtimes: BTreeSet<usize>,
    /// The languages whose objects are counted.
    counted: BTreeSet<String>,
    first_anonymous: Option<u64>,
    anonymous: u64,
    most_grown: u64,
    touched: u64,
}

#[derive(Default)]
pub struct Coverage {
    counts_heap: bool,
    counts_touched: bool,
    processes: FxHashMap<u32, Process>,
    unreached: BTreeSet<String>,
    /// By kind, the finding that is about the most bytes.
    misses: BTreeMap<&'static str, (u64, Finding)>,
    /// The largest peak that is far above the growth of its process, with that growth and the name.
    untouched: (u64, u64, String),
    lost: u64,
    pub is_cut_short: bool,
}

fn is_well_beyond(grown: u64, counted: u64) -> bool {
    grown.saturating_sub(counted) > counted / 2 + EXPLAINED_BYTES
}

impl Coverage {
    pub fn new(counts_heap: bool, counts_touched: bool) -> Self {
        Self { counts_heap, counts_touched, ..Self::default() }
    }

    /// Returns how far the process's anonymous memory has grown, if the event has changed that.
    pub fn follow(&mut self, event: &Event, time_ns: u64, builder: &mut Builder) -> Option<u64> {
        match &event.kind {
            EventKind::Exec => {
                // If the last program did not get the agent, this one does not either, and is reported in its place.
                self.processes.entry(event.pid).and_modify(|process| process.exec_ns = None);
                self.end_process(event.pid);
                let process = Process { exec_ns: Some(time_ns), first_anonymous: Some(0), ..Process::default() };
                self.processes.insert(event.pid, process);
            }
            EventKind::Name(name) if event.tid == event.pid => {
                let process = self.processes.entry(event.pid).or_default();
                if process.name.is_empty() {
                    process.name = text::from_bytes(name);
                }
            }
            &EventKind::Resident { anonymous, shared, .. } => {
                if shared >= NOTABLE_SHARED_BYTES {
                    let message =
                        format!("{} of shared memory is not counted, as several processes may have it.", bytes(shared));
                    self.miss(
                        "shared",
                        shared,
                        message,
                        "Record with `--measure touched`, which shows the lines that filled it.",
                    );
                }
                let process = self.processes.entry(event.pid).or_default();
                let grown = anonymous.saturating_sub(*process.first_anonymous.get_or_insert(anonymous));
                process.most_grown = process.most_grown.max(grown);
                return (std::mem::replace(&mut process.anonymous, anonymous) != anonymous)
                    .then_some(process.most_grown);
            }
            EventKind::Overflow(touch)
                if touch.sample_type == SampleType::Touched
                    && let Some(process) = self.processes.get_mut(&event.pid) =>
            {
                process.touched = process.touched.saturating_add(touch.weight);
            }
            EventKind::Heap(event_of_heap) => self.hear(event.pid, event_of_heap, builder),
            _ => {}
        }
        None
    }

    fn hear(&mut self, pid: u32, event: &HeapEvent, builder: &mut Builder) {
        let Some(process) = self.processes.get_mut(&pid) else { return };
        match event {
            &HeapEvent::Arrived { has_own_malloc } => {
                process.has_agent = true;
                if has_own_malloc {
                    let reason = format!("{} has a malloc of its own, so only what it maps is counted", process.name);
                    let fix = "Link its allocator as a shared library, or record with `--measure touched`.";
                    builder.add_finding(heap_unavailable(&reason).with_fix(fix));
                }
            }
            HeapEvent::Objects { language, are_counted: true } => _ = process.counted.insert(language.clone()),
            HeapEvent::Objects { language, .. } => _ = process.counted.remove(language),
            _ => {}
        }
    }

    pub fn load(&mut self, pid: u32, runtime: usize) {
        self.processes.entry(pid).or_default().runtimes.insert(runtime);
    }

    fn miss(&mut self, kind: &'static str, size: u64, message: String, fix: &str) {
        if self.misses.get(kind).is_none_or(|(worst, _)| size > *worst) {
            self.misses.insert(kind, (size, Finding::new(HEAP_INCOMPLETE, message).with_fix(fix)));
        }
    }

    pub fn end_process(&mut self, pid: u32) {
        let Some(process) = self.processes.remove(&pid) else { return };
        let name = if process.name.is_empty() { format!("process {pid}") } else { process.name };
        if self.counts_touched && is_well_beyond(process.most_grown, process.touched) {
            let message = format!(
                "The memory of {name} grew by {}, and page faults account for {}. The kernel filled the rest, as it \
                 does for `read`, MAP_POPULATE and some huge pages.",
                bytes(process.most_grown),
                bytes(process.touched)
            );
            let fix = "With sudo or CAP_PERFMON, the faults inside system calls are counted too.";
            self.miss("kernel", process.most_grown - process.touched, message, fix);
        }
        if self.counts_heap && !process.has_agent && process.exec_ns.is_some() {
            self.unreached.insert(name);
        }
        let objects = process.runtimes.iter().filter_map(|&runtime| RUNTIMES[runtime].objects());
        for objects in objects.filter(|_| process.has_agent) {
            let limit =
                if process.counted.contains(objects.language) { objects.counted } else { Some(objects.uncounted) };
            if let Some((message, fix)) = limit {
                self.miss(message, 0, message.to_owned(), fix);
            }
        }
    }

    /// Looks at a program that has ended, or whose window has.
    pub(super) fn review(&mut self, program: &Program) {
        let Program { name, totals, most_grown, .. } = program;
        let peak = program.peak_bytes;
        self.lost = self.lost.saturating_add(totals.lost);
        if totals.was_interrupted {
            let message = format!(
                "A signal handler of {name} suspended a thread while a block or a mapping was being counted, or jumped \
                 away from there. Some others may not have been counted meanwhile."
            );
            self.miss("interrupted", 0, message, TRY_TOUCHED);
        }
        if let Some(cause) = totals.stopped_by {
            let message = format!(
                "Counting stopped when {name} {cause}, which might have harmed it. Later blocks are missing, and those \
                 in use then count as never freed. Its memory grew by {} in all.",
                bytes(*most_grown)
            );
            self.miss("stopped", *most_grown, message, TRY_TOUCHED);
        } else if totals.untracked > 0 {
            let message = format!(
                "{} that {name} allocated is not counted: the table of sizes would have taken too much of its limit on \
                 memory.",
                bytes(totals.untracked)
            );
            self.miss("untracked", totals.untracked, message, "Raise `ulimit -v` and `ulimit -d`.");
        } else if is_well_beyond(*most_grown, peak) {
            let message = format!(
                "The memory of {name} grew by {}, and its counted heap peaked at {}. The other {} is with an allocator \
                 that --heap cannot see, or is an allocator's overhead, stacks and static data, or inherited pages that \
                 a fork has written to.",
                bytes(*most_grown),
                bytes(peak),
                bytes(most_grown - peak)
            );
            self.miss("beyond", most_grown - peak, message, TRY_TOUCHED);
        }
        if (*most_grown > 0 || peak > UNTOUCHABLE_BYTES)
            && peak / 2 > most_grown + 4 * EXPLAINED_BYTES
            && self.untouched.0 < peak
        {
            self.untouched = (peak, *most_grown, name.clone());
        }
    }

    pub fn end_window(&mut self, end_ns: u64, builder: &mut Builder) {
        let next = Self::new(self.counts_heap, self.counts_touched);
        let next = Self { processes: self.processes.clone(), ..next };
        std::mem::replace(self, next).finish(end_ns, builder);
    }

    pub fn finish(mut self, end_ns: u64, builder: &mut Builder) {
        // A program that has only just begun may be about to load the agent.
        let is_old = |process: &Process| process.exec_ns.is_none_or(|exec_ns| exec_ns + LOADING_NS < end_ns);
        self.processes.retain(|_, process| process.has_agent || is_old(process));
        for pid in self.processes.keys().copied().collect::<Vec<_>>() {
            self.end_process(pid);
        }
        let lost = self.lost;
        if !self.unreached.is_empty() {
            let reason = format!(
                "--heap counted nothing in {}: a program that is static, set-user-ID, sandboxed or built with a \
                 sanitizer does not get the counting library",
                Vec::from_iter(self.unreached).join(", ")
            );
            builder.add_finding(heap_unavailable(&reason).with_fix(TRY_TOUCHED));
        }
        for (_, finding) in self.misses.into_values() {
            builder.add_finding(finding);
        }
        if let (peak @ 1.., grown, name) = self.untouched {
            let message = format!(
                "A block counts by the size asked for, touched or not. The heap of {name} peaked at {}, and its memory \
                 was seen to grow by only {}.",
                bytes(peak),
                bytes(grown)
            );
            builder.add_finding(Finding::new("heap-untouched", message).with_fix("Record with `--measure touched`."));
        }
        if lost > 0 {
            let message = format!(
                "{lost} heap records were lost because scoville fell behind, so a line may show blocks that were \
                 freed, and mappings may be missing."
            );
            builder.add_finding(Finding::new("lost-samples", message).with_fix("Leave scoville a free core."));
        }
        if self.is_cut_short {
            let message = "The recording ended before the program, so never-freed bytes are those still in use then.";
            builder.add_finding(Finding::new(HEAP_STILL_IN_USE, message));
        }
    }
}
