//! From the agent's stacks and totals to samples, counters and findings about the heap.

mod live;

use crate::stacks::Moment;
use crate::threads::Threads;
use live::{Amount, LiveBlocks, Site, Tally};
use rustc_hash::FxHashMap;
use scoville_events::{Allocation, Event, EventKind, HeapChange, HeapTotals, heap_unavailable};
use scoville_profile::{
    Builder, Counter, CounterKind, Finding, Frame, Label, NO_ATTRIBUTES, Sample, SampleType, StackId, ThreadId, text,
};
use std::collections::BTreeSet;

/// Blocks are summed over this long, which is how finely `--from` and `--to` can cut them.
const TIME_STEP_NS: u64 = 50_000_000;

/// What one process has run since its birth or its last exec.
struct Program {
    pid: u32,
    main_thread: ThreadId,
    blocks: LiveBlocks,
    totals: HeapTotals,
}

#[derive(Default)]
pub struct Heap {
    programs: FxHashMap<usize, Program>,
    /// The program that each process runs now.
    current: FxHashMap<u32, usize>,
    /// Processes that have begun a program, with its name, and have not loaded the agent so far.
    newcomers: FxHashMap<u32, Option<String>>,
    unreached: BTreeSet<String>,
    programs_with_peak: u64,
    lost: u64,
    has_estimates: bool,
}

impl Heap {
    /// Watches for programs that the agent never reaches.
    pub fn follow(&mut self, event: &Event) {
        let left = match &event.kind {
            EventKind::Exec => self.newcomers.insert(event.pid, None),
            EventKind::Exit if event.tid == event.pid => self.newcomers.remove(&event.pid),
            EventKind::Name(name) if let Some(newcomer @ None) = self.newcomers.get_mut(&event.pid) => {
                *newcomer = Some(text::from_bytes(name));
                None
            }
            _ => None,
        };
        if let Some(Some(name)) = left {
            self.unreached.insert(name);
        }
    }

    pub fn arrive(&mut self, pid: u32, main_thread: ThreadId, has_own_malloc: bool, builder: &mut Builder) {
        self.newcomers.remove(&pid);
        if has_own_malloc {
            let name = &builder.profile().threads[main_thread as usize].process_name;
            let finding = heap_unavailable(&format!("{name} has a malloc of its own, so only what it maps is counted"));
            builder.add_finding(finding.with_fix("Link its allocator as a shared library, or use the system's."));
        }
    }

    fn program(&mut self, id: usize, pid: u32, main_thread: ThreadId) -> &mut Program {
        self.programs.entry(id).or_insert_with(|| {
            self.current.insert(pid, id);
            Program { pid, main_thread, blocks: LiveBlocks::default(), totals: HeapTotals::default() }
        })
    }

    pub fn allocate(
        &mut self,
        at: Moment,
        main_thread: ThreadId,
        thread: ThreadId,
        stack: StackId,
        block: &Allocation,
    ) {
        let Allocation { change, weight, .. } = *block;
        let site =
            Site { thread, stack, time_ns: at.time_ns - at.time_ns % TIME_STEP_NS, is_estimate: weight > change.size };
        self.program(change.program, at.pid, main_thread).blocks.allocate(change, weight, site);
    }

    pub fn release(&mut self, change: HeapChange) {
        if let Some(program) = self.programs.get_mut(&change.program) {
            program.blocks.release(change);
        }
    }

    pub fn update(&mut self, at: Moment, main_thread: ThreadId, totals: HeapTotals, builder: &mut Builder) {
        let Moment { time_ns, pid, .. } = at;
        let before = std::mem::replace(&mut self.program(totals.program, pid, main_thread).totals, totals);
        if self.current.get(&pid) == Some(&totals.program) {
            let mut add =
                |value| builder.add_counter(Counter { time_ns, pid, kind: CounterKind::HeapBytes as i32, value });
            // A peak between two readings would otherwise be missing from the curve.
            if totals.peak > before.peak.max(totals.live) {
                add(totals.peak);
            }
            add(totals.live);
            if totals.has_ended {
                self.current.remove(&pid);
                add(0);
            }
        }
        if totals.has_ended
            && let Some(program) = self.programs.remove(&totals.program)
        {
            self.store(time_ns, program, builder);
        }
    }

    /// Turns a program's sites into samples, whose weights add up to its exact totals.
    fn store(&mut self, end_ns: u64, Program { main_thread, blocks, totals, .. }: Program, builder: &mut Builder) {
        self.programs_with_peak += u64::from(totals.peak > 0);
        self.lost = self.lost.saturating_add(totals.lost);
        let sites = blocks.close(totals.peak);
        let mut measure = |sample_type, total, amount_of: fn(&Tally) -> Amount| {
            let mut amounts: Vec<_> = sites.iter().map(|(site, tally)| (*site, amount_of(tally))).collect();
            let unplaced = live::fit(&mut amounts, total, totals.lost == 0);
            if unplaced > 0 {
                let stack = builder.stack([Frame::Label(Label::Unsampled)]);
                let site = Site { thread: main_thread, stack, time_ns: end_ns, is_estimate: true };
                amounts.push((site, Amount { bytes: unplaced, blocks: 0 }));
            }
            for (Site { thread, stack, time_ns, is_estimate }, Amount { bytes: weight, blocks: count }) in amounts {
                if weight > 0 {
                    self.has_estimates |= is_estimate;
                    builder.add_sample(Sample {
                        time_ns,
                        weight,
                        thread,
                        stack,
                        count,
                        sample_type,
                        attributes: NO_ATTRIBUTES,
                    });
                }
            }
        };
        measure(SampleType::Allocated, totals.allocated, |tally| tally.allocated);
        measure(SampleType::AtPeak, totals.peak, |tally| tally.at_peak);
        measure(SampleType::NeverFreed, totals.live, |tally| tally.live);
    }

    pub fn finish(mut self, end_ns: u64, threads: &Threads, has_interpreter: bool, builder: &mut Builder) {
        let is_cut_short = self.programs.values().any(|program| threads.is_running(program.pid));
        for program in std::mem::take(&mut self.programs).into_values() {
            self.store(end_ns, program, builder);
        }
        for (pid, name) in std::mem::take(&mut self.newcomers) {
            // A program that has only just begun may be about to load the agent.
            let start_ns = threads.live_id(pid).map(|id| builder.profile().threads[id as usize].start_ns);
            if let Some(name) = name
                && start_ns.is_none_or(|start_ns| end_ns.saturating_sub(start_ns) > 2 * TIME_STEP_NS)
            {
                self.unreached.insert(name);
            }
        }
        self.add_findings(has_interpreter, is_cut_short, builder);
    }

    fn add_findings(self, has_interpreter: bool, is_cut_short: bool, builder: &mut Builder) {
        let Self { lost, programs_with_peak, .. } = self;
        if !self.unreached.is_empty() {
            let reason = format!(
                "--heap counted nothing in {}: a program that is static, set-user-ID, sandboxed or built with a \
                 sanitizer does not get the counting library",
                Vec::from_iter(self.unreached).join(", ")
            );
            builder.add_finding(
                heap_unavailable(&reason).with_fix("Link it dynamically with glibc, without a sanitizer."),
            );
        }
        if has_interpreter {
            let message = "Heap stacks are native: they have the lines of compiled code, and none of scripts.";
            let fix = "`scoville timeline` shows when memory grew, and --from and --to what ran then.";
            builder.add_finding(Finding::new("heap-stacks-native", message).with_fix(fix));
        }
        if self.has_estimates {
            let message = "Heap totals are exact. Their split among the lines that allocate small blocks is \
                           estimated, from stacks sampled by bytes; [unsampled] has what no stack stands for.";
            builder.add_finding(Finding::new("heap-sampled", message));
        }
        if lost > 0 {
            let message = format!(
                "{lost} heap records were lost because scoville fell behind. \
                 Totals are exact, but a line may show blocks that were freed."
            );
            builder.add_finding(Finding::new("lost-samples", message).with_fix("Leave scoville a free core."));
        }
        if programs_with_peak > 1 {
            let message = format!(
                "The heap's peak is the sum of the peaks of {programs_with_peak} programs, \
                 which need not have come at one time."
            );
            builder.add_finding(Finding::new("heap-peaks-added", message).with_fix("Choose one with --process."));
        }
        if is_cut_short {
            let message = "The recording ended before the program, so never-freed bytes are those still in use then.";
            builder.add_finding(Finding::new("heap-still-in-use", message));
        }
    }
}
