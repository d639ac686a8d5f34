//! From the probe's stacks and totals to samples, counters and findings about the heap.

use super::ledger::{self, Amount, Ledger, Site, Tally};
use crate::tracker::Tracker;
use rustc_hash::FxHashMap;
use scoville_capture::{Event, EventKind};
use scoville_machine::Arch;
use scoville_probe::{Allocation, Change, Totals};
use scoville_profile::{Counter, CounterKind, Finding, Frame, Gap, Label, Sample, SampleType, StackId, ThreadId, text};
use std::collections::BTreeSet;

/// Blocks are summed over this long, which is how finely `--from` and `--to` can cut them.
const TIME_STEP_NS: u64 = 50_000_000;

pub fn unavailable(reason: &str) -> Finding {
    Finding::new("heap-unavailable", format!("{reason}. `scoville timeline` still shows resident memory."))
}

struct Account {
    pid: u32,
    thread: ThreadId,
    ledger: Ledger,
    totals: Totals,
}

#[derive(Default)]
pub struct Heap {
    accounts: FxHashMap<usize, Account>,
    /// Processes that have begun a program, with its name, and have not loaded the probe so far.
    newcomers: FxHashMap<u32, Option<String>>,
    /// The account of the program that each process runs now.
    current: FxHashMap<u32, usize>,
    unreached: BTreeSet<String>,
    programs: u64,
    lost: u64,
    has_estimates: bool,
}

fn stack_of(pid: u32, allocation: &Allocation, tracker: &mut Tracker) -> StackId {
    let Some(process) = tracker.processes.get(&pid) else {
        return tracker.writer.stack([Frame::Gap(Gap::UnmappedCode)]);
    };
    let walk = scoville_stack::unwind(Arch::HOST, &process.space, allocation.registers, &allocation.stack);
    let module_of = |frame| if let Frame::Native { module, .. } = frame { Some(module) } else { None };
    let probe = walk.frames.first().and_then(|first| module_of(first.frame));
    let in_probe = walk.frames.iter().take_while(|native| module_of(native.frame) == probe).count();
    let callers = walk.frames[in_probe..].iter().rev().map(|native| native.frame);
    let unknown = (in_probe == walk.frames.len()).then_some(Frame::Label(Label::UnknownCode));
    tracker.writer.stack(walk.gap.map(Frame::Gap).into_iter().chain(callers).chain(unknown))
}

impl Heap {
    /// Watches for programs that the probe never reaches.
    pub fn follow(&mut self, event: &Event) {
        match &event.kind {
            EventKind::Exec => {
                self.unreached.extend(self.newcomers.insert(event.pid, None).flatten());
            }
            EventKind::Name(name) => {
                if let Some(newcomer) = self.newcomers.get_mut(&event.pid) {
                    newcomer.get_or_insert_with(|| text::from_bytes(name));
                }
            }
            EventKind::Exit if event.tid == event.pid => {
                self.unreached.extend(self.newcomers.remove(&event.pid).flatten());
            }
            _ => {}
        }
    }

    pub fn arrive(&mut self, time_ns: u64, pid: u32, has_own_malloc: bool, tracker: &mut Tracker) {
        self.newcomers.remove(&pid);
        let thread = tracker.thread(time_ns, pid, pid);
        if has_own_malloc {
            let name = &tracker.writer.profile().threads[thread as usize].process_name;
            let finding = unavailable(&format!("{name} has a malloc of its own, so only what it maps is counted"));
            tracker
                .writer
                .add_finding(finding.with_fix("Link its allocator as a shared library, or use the system's."));
        }
    }

    fn account(&mut self, id: usize, time_ns: u64, pid: u32, tracker: &mut Tracker) -> &mut Account {
        self.accounts.entry(id).or_insert_with(|| {
            self.current.insert(pid, id);
            let thread = tracker.thread(time_ns, pid, pid);
            Account { pid, thread, ledger: Ledger::default(), totals: Totals::default() }
        })
    }

    pub fn take(
        &mut self,
        time_ns: u64,
        pid: u32,
        tid: u32,
        change: Change,
        block: &Allocation,
        tracker: &mut Tracker,
    ) {
        let site = Site {
            thread: tracker.thread(time_ns, pid, tid),
            stack: stack_of(pid, block, tracker),
            time_ns: time_ns - time_ns % TIME_STEP_NS,
            is_estimate: block.weight > change.size,
        };
        self.account(change.account, time_ns, pid, tracker).ledger.take(change, block.weight, site);
    }

    pub fn release(&mut self, change: Change) {
        if let Some(account) = self.accounts.get_mut(&change.account) {
            account.ledger.release(change);
        }
    }

    pub fn update(&mut self, time_ns: u64, pid: u32, totals: Totals, tracker: &mut Tracker) {
        let before = std::mem::replace(&mut self.account(totals.account, time_ns, pid, tracker).totals, totals);
        if self.current.get(&pid) == Some(&totals.account) {
            // A peak between two readings would otherwise be missing from the curve.
            let peak = (totals.peak > before.peak.max(totals.live)).then_some(totals.peak);
            for value in peak.into_iter().chain([totals.live]) {
                tracker.writer.add_counter(Counter { time_ns, pid, kind: CounterKind::HeapBytes as i32, value });
            }
        }
        if let Some(account) = totals.has_ended.then(|| self.accounts.remove(&totals.account)).flatten() {
            self.settle(time_ns, account, tracker);
        }
    }

    fn settle(&mut self, time_ns: u64, Account { pid, thread, ledger, totals }: Account, tracker: &mut Tracker) {
        let writer = &mut tracker.writer;
        if self.current.get(&pid) == Some(&totals.account) && totals.has_ended {
            self.current.remove(&pid);
            writer.add_counter(Counter { time_ns, pid, kind: CounterKind::HeapBytes as i32, value: 0 });
        }
        self.programs += u64::from(totals.peak > 0);
        self.lost = self.lost.saturating_add(totals.lost);
        let sites = ledger.close(totals.peak);
        let mut measure = |kind, total, of: fn(&Tally) -> Amount| {
            let mut amounts: Vec<_> = sites.iter().map(|(site, tally)| (*site, of(tally))).collect();
            let weight = ledger::fit(&mut amounts, total, totals.lost == 0);
            for (site, amount) in amounts.into_iter().filter(|(_, amount)| amount.bytes > 0) {
                let Site { thread, stack, time_ns, is_estimate } = site;
                self.has_estimates |= is_estimate;
                writer.add_sample(Sample {
                    time_ns,
                    weight: amount.bytes,
                    thread,
                    stack,
                    count: amount.blocks,
                    sample_type: kind,
                    attributes: 0,
                });
            }
            if weight > 0 {
                self.has_estimates = true;
                let stack = writer.stack([Frame::Label(Label::Unsampled)]);
                writer.add_sample(Sample {
                    time_ns,
                    weight,
                    thread,
                    stack,
                    count: 0,
                    sample_type: kind,
                    attributes: 0,
                });
            }
        };
        measure(SampleType::Allocated, totals.allocated, |tally| tally.allocated);
        measure(SampleType::AtPeak, totals.peak, |tally| tally.at_peak);
        measure(SampleType::NeverFreed, totals.live, |tally| tally.live);
    }

    pub fn finish(mut self, end_ns: u64, tracker: &mut Tracker) {
        let is_cut_short = self.accounts.values().any(|account| tracker.processes.contains_key(&account.pid));
        for account in std::mem::take(&mut self.accounts).into_values() {
            self.settle(end_ns, account, tracker);
        }
        // A program that has only just begun may be about to load the probe.
        let is_old = |pid: &u32| {
            let thread = tracker.threads.get(pid).map(|live| &tracker.writer.profile().threads[live.id as usize]);
            thread.is_none_or(|thread| end_ns.saturating_sub(thread.start_ns) > 2 * TIME_STEP_NS)
        };
        let running = self.newcomers.into_iter().filter(|(pid, _)| is_old(pid));
        self.unreached.extend(running.filter_map(|(_, name)| name));

        let names = Vec::from_iter(self.unreached).join(", ");
        let Self { lost, programs, .. } = self;
        let has_interpreter = tracker.scripts.values().any(Option::is_some);
        let findings = [
            (!names.is_empty()).then(|| {
                let reason = format!(
                    "--heap counted nothing in {names}: a program that is static, set-user-ID or started with a \
                     cleared environment cannot load the counting library"
                );
                unavailable(&reason).with_fix("Link it dynamically, and let it inherit LD_PRELOAD.")
            }),
            has_interpreter.then(|| {
                let message = "Heap stacks are native: they have C and Cython lines, and no Python or Ruby lines.";
                Finding::new("heap-stacks-native", message)
                    .with_fix("`scoville timeline` shows when memory grew, and --from and --to what ran then.")
            }),
            self.has_estimates.then(|| {
                let message = "Heap totals are exact. Their split among the lines that allocate small blocks is \
                               estimated, from stacks sampled by bytes; [unsampled] has what no stack stands for.";
                Finding::new("heap-sampled", message)
            }),
            (lost > 0).then(|| {
                let message = format!(
                    "{lost} heap records were lost because scoville fell behind. \
                     Totals are exact, but a line may show blocks that were freed."
                );
                Finding::new("lost-samples", message).with_fix("Leave scoville a free core.")
            }),
            (programs > 1).then(|| {
                let message = format!(
                    "The heap's peak is the sum of the peaks of {programs} programs, \
                     which need not have come at one time."
                );
                Finding::new("heap-peaks-added", message).with_fix("Choose one with --process.")
            }),
            is_cut_short.then(|| {
                let message =
                    "The recording ended before the program, so never-freed bytes are those still in use then.";
                Finding::new("heap-still-in-use", message)
            }),
        ];
        findings.into_iter().flatten().for_each(|finding| tracker.writer.add_finding(finding));
    }
}
