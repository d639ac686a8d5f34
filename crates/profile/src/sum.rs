//! Adds named profiles up, in time that is linear in their number. The windows of one recording join into one run.

use crate::aggregate::Aggregator;
use crate::findings_of_sum::FindingsOfSum;
use crate::shared_tables::SharedTables;
use crate::*;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::ops::Range;

/// One run in a sum: a profile, or the windows of one recording. Its times count from its own start.
#[derive(Clone, Debug)]
pub struct Run {
    pub rank: Option<u32>,
    pub host: String,
    pub duration_ns: u64,
    pub has_waits: bool,
    pub counters: Range<usize>,
}

/// The [`Profile::cpu`] of one profile, and where its threads and stacks went.
pub struct Placement {
    run: usize,
    shift_ns: u64,
    threads: Vec<ThreadId>,
    stacks: Vec<StackId>,
    cpu: Packed,
}

impl Placement {
    pub fn cpu(&self) -> impl Iterator<Item = Sample> {
        self.cpu.iter().map(|sample| Sample {
            time_ns: shifted(sample.time_ns, self.shift_ns),
            thread: self.threads[sample.thread as usize],
            stack: self.stacks[sample.stack as usize],
            attributes: NO_ATTRIBUTES,
            ..sample
        })
    }
}

pub struct Summed {
    pub profile: Profile,
    pub runs: Vec<Run>,
    pub run_by_thread: Vec<usize>,
    /// One for each profile, with [`Detail::TimesButCpu`].
    pub placements: Vec<Placement>,
}

/// A run whose times still count from the start of its recording.
struct Open {
    meta: Meta,
    span: Range<u64>,
    covered_ns: u64,
    ready_ns: Option<u64>,
    counters: Vec<Counter>,
    /// By pid, tid and start, with the start of the latest window that had it.
    threads: FxHashMap<(u32, u32, u64), (ThreadId, u64)>,
}

pub struct Sum {
    profile: Profile,
    tables: SharedTables,
    aggregator: Aggregator,
    attributes: Numbered<Attributes>,
    span_names: Numbered<String>,
    findings: FindingsOfSum,
    findings_of_names: FindingsOfSum,
    events: Numbered<EventType>,
    /// The events that every profile so far has had.
    common_events: Option<Vec<EventType>>,
    /// By run, and by main thread for a process's own: what was held at the highest peak of any window.
    peaks: BTreeMap<(usize, Option<ThreadId>), Vec<Sample>>,
    runs: Vec<Open>,
    run_by_recording: FxHashMap<u64, usize>,
    run_by_thread: Vec<usize>,
    placements: Vec<Placement>,
}

fn shifted(time_ns: u64, shift_ns: u64) -> u64 {
    time_ns.saturating_add(shift_ns).min(MAX_AMOUNT - 1)
}

fn total(samples: &[Sample]) -> u128 {
    samples.iter().map(|sample| u128::from(sample.weight)).sum()
}

impl Sum {
    /// `detail` is that with which the profiles are read.
    pub fn new(first: &Profile, detail: Detail) -> Self {
        let mut profile = Profile { whole: true, ..Profile::new(first.meta.clone()) };
        profile.names.is_classified = first.names.is_classified;
        let mut sum = Self {
            profile,
            tables: SharedTables::default(),
            aggregator: Aggregator::new(detail),
            attributes: Numbered::default(),
            span_names: Numbered::default(),
            findings: FindingsOfSum::default(),
            findings_of_names: FindingsOfSum::default(),
            events: Numbered::default(),
            common_events: None,
            peaks: BTreeMap::new(),
            runs: Vec::new(),
            run_by_recording: FxHashMap::default(),
            run_by_thread: Vec::new(),
            placements: Vec::new(),
        };
        sum.attributes.id(Attributes::default());
        sum.add(first);
        sum
    }

    pub fn add(&mut self, other: &Profile) {
        self.add_facts(other);
        let (run, shift_ns) = (self.run_of(other), other.meta.offset_ns);
        let threads: Vec<ThreadId> = other.threads.iter().map(|thread| self.thread(run, thread, shift_ns)).collect();
        let attributes: Vec<_> = other.attributes.iter().map(|attributes| self.attributes.id_of(attributes)).collect();
        let events: Vec<_> = other.events.iter().map(|event| self.events.id_of(event) as EventId).collect();
        let (mut import, processes) = (self.tables.import(other), held::processes(other));
        let mut peaks = BTreeMap::<_, Vec<Sample>>::new();
        for sample in &other.samples {
            let moved = Sample {
                time_ns: shifted(sample.time_ns, shift_ns),
                thread: threads[sample.thread as usize],
                stack: import.stack(sample.stack),
                attributes: attributes[sample.attributes as usize],
                sample_type: match sample.sample_type {
                    SampleType::Event(id) => SampleType::Event(events[usize::from(id)]),
                    built_in => built_in,
                },
                ..*sample
            };
            if sample.sample_type == SampleType::AtPeak {
                peaks.entry((run, None)).or_default().push(moved);
            } else if sample.sample_type == SampleType::AtOwnPeak {
                peaks.entry((run, Some(threads[processes[sample.thread as usize] as usize]))).or_default().push(moved);
            } else if !other.meta.is_window() {
                // Its threads are its own, so no other profile has a total that this one could join.
                self.profile.samples.push(moved);
            } else {
                self.aggregator.add(&mut self.profile.samples, moved);
            }
        }
        import.extras();
        if self.aggregator.detail == Detail::TimesButCpu {
            self.placements.push(Placement {
                run,
                shift_ns,
                threads: threads.clone(),
                stacks: import.stacks,
                cpu: other.cpu.clone(),
            });
        }
        for (whose, peak) in peaks {
            let largest = self.peaks.entry(whose).or_default();
            if total(&peak) >= total(largest) {
                *largest = peak;
            }
        }
        for span in &other.spans {
            let name = self.span_names.id_of(&other.span_names[span.name as usize]);
            let (thread, start_ns) = (threads[span.thread as usize], shifted(span.start_ns, shift_ns));
            self.profile.spans.push(Span { thread, name, start_ns, ..*span });
        }
        let moved = |counter: &Counter| Counter { time_ns: shifted(counter.time_ns, shift_ns), ..*counter };
        self.runs[run].counters.extend(other.counters.iter().map(moved));
    }

    fn add_facts(&mut self, other: &Profile) {
        // A measure that only some of the profiles hold would be too low.
        let meta = &mut self.profile.meta;
        meta.has_waits &= other.meta.has_waits;
        meta.has_elapsed &= other.meta.has_elapsed;
        meta.has_tasks_and_holders &= other.meta.has_tasks_and_holders;
        meta.has_heap &= other.meta.has_heap;
        meta.has_heap_history &= other.meta.has_heap_history;
        meta.has_touched &= other.meta.has_touched;
        meta.lacks_cpu |= other.meta.lacks_cpu;
        meta.lacks_times |= other.meta.lacks_times;
        self.common_events.get_or_insert_with(|| other.events.clone()).retain(|event| other.events.contains(event));
        self.profile.summary.lost_samples =
            self.profile.summary.lost_samples.saturating_add(other.summary.lost_samples);
        self.profile.whole &= other.whole;
        let is_window = other.meta.is_window();
        other.findings.iter().for_each(|finding| self.findings.add(finding, is_window));
        other.names.findings.iter().for_each(|finding| self.findings_of_names.add(finding, is_window));
        other.span_names.iter().for_each(|name| _ = self.span_names.id_of(name));
    }

    fn run_of(&mut self, Profile { meta, summary, .. }: &Profile) -> usize {
        let span = meta.offset_ns..meta.offset_ns.saturating_add(summary.duration_ns);
        let index = match meta.recording_id {
            0 => self.runs.len(),
            id => *self.run_by_recording.entry(id).or_insert(self.runs.len()),
        };
        if index == self.runs.len() {
            let (counters, threads) = Default::default();
            self.runs.push(Open {
                meta: meta.clone(),
                span: span.clone(),
                covered_ns: 0,
                ready_ns: None,
                counters,
                threads,
            });
        }
        let run = &mut self.runs[index];
        if span.start < run.span.start {
            (run.meta, run.span.start) = (meta.clone(), span.start);
        }
        run.span.end = run.span.end.max(span.end);
        run.covered_ns = run.covered_ns.saturating_add(summary.duration_ns);
        run.ready_ns = run.ready_ns.into_iter().chain(summary.ready_ns).reduce(u64::saturating_add);
        index
    }

    fn thread(&mut self, run: usize, thread: &Thread, shift_ns: u64) -> ThreadId {
        let start_ns = thread.start_ns.saturating_add(shift_ns).saturating_sub(thread.age_ns);
        let end_ns = thread.end_ns.map(|end_ns| end_ns.saturating_add(shift_ns));
        let (new, open) = (self.profile.threads.len() as ThreadId, &mut self.runs[run]);
        let mut unjoined = (new, shift_ns);
        let (id, latest_ns) = match open.meta.recording_id {
            0 => &mut unjoined,
            _ => open.threads.entry((thread.pid, thread.tid, start_ns)).or_insert(unjoined),
        };
        let Some(known) = self.profile.threads.get_mut(*id as usize) else {
            self.profile.threads.push(Thread { start_ns, end_ns, age_ns: 0, ..thread.clone() });
            self.run_by_thread.push(run);
            return new;
        };
        // A thread that has just ended is in the next window too.
        known.end_ns = known.end_ns.into_iter().chain(end_ns).min();
        if shift_ns > *latest_ns {
            (*known, *latest_ns) = (Thread { start_ns, end_ns: known.end_ns, age_ns: 0, ..thread.clone() }, shift_ns);
        }
        *id
    }

    pub fn finish(mut self) -> Summed {
        self.profile.samples.extend(std::mem::take(&mut self.peaks).into_values().flatten());
        self.keep_common_events();
        self.count_from_each_start();
        let Self { mut profile, mut runs, run_by_thread, placements, .. } = self;
        self.tables.move_into(&mut profile);
        (profile.attributes, profile.span_names) = (self.attributes.items, self.span_names.items);
        (profile.findings, profile.names.findings) = (self.findings.finish(), self.findings_of_names.finish());
        let Meta { started_unix_ns, recording_id, offset_ns, .. } = runs[0].meta;
        profile.meta.started_unix_ns = started_unix_ns;
        (profile.meta.recording_id, profile.meta.offset_ns) =
            if runs.len() == 1 { (recording_id, offset_ns) } else { (0, 0) };
        if runs.iter().any(|run| run.covered_ns < run.span.end - run.span.start) {
            let message = "Some windows of the recording are not among these files. The wall time includes them.";
            profile.findings.push(Finding::new("windows-missing", message));
        }
        if runs.iter().any(|run| run.covered_ns > run.span.end - run.span.start) {
            let finding = Finding::new("windows-repeated", "Some windows were given twice, and count twice.");
            profile.findings.push(finding.with_fix("Give each file once."));
        }
        let close = |open: &mut Open| {
            let (first, duration_ns) = (profile.counters.len(), open.span.end - open.span.start);
            profile.counters.append(&mut open.counters);
            profile.summary.duration_ns = profile.summary.duration_ns.max(duration_ns);
            profile.summary.ready_ns = profile.summary.ready_ns.max(open.ready_ns);
            let Meta { rank, host, has_waits, .. } = std::mem::take(&mut open.meta);
            Run { rank, host, duration_ns, has_waits, counters: first..profile.counters.len() }
        };
        let runs = runs.iter_mut().map(close).collect();
        Summed { profile, runs, run_by_thread, placements }
    }

    fn keep_common_events(&mut self) {
        let kept = self.common_events.take().unwrap_or_default();
        let new_ids: Vec<_> = self.events.items.iter().map(|event| kept.iter().position(|one| one == event)).collect();
        self.profile.samples.retain_mut(|sample| {
            let SampleType::Event(id) = &mut sample.sample_type else { return true };
            let Some(new_id) = new_ids[usize::from(*id)] else { return false };
            *id = new_id as EventId;
            true
        });
        self.profile.events = kept;
    }

    /// The first window that was given need not be the first of its recording.
    fn count_from_each_start(&mut self) {
        let start_of = |thread: ThreadId| self.runs[self.run_by_thread[thread as usize]].span.start;
        for sample in &mut self.profile.samples {
            sample.time_ns = sample.time_ns.saturating_sub(start_of(sample.thread));
        }
        for span in &mut self.profile.spans {
            span.start_ns = span.start_ns.saturating_sub(start_of(span.thread));
        }
        for (thread, start_ns) in self.profile.threads.iter_mut().zip((0..).map(start_of)) {
            thread.age_ns = start_ns.saturating_sub(thread.start_ns);
            thread.start_ns = thread.start_ns.saturating_sub(start_ns);
            thread.end_ns = thread.end_ns.map(|end_ns| end_ns.saturating_sub(start_ns));
        }
        for placement in &mut self.placements {
            placement.shift_ns -= self.runs[placement.run].span.start;
        }
        for run in self.runs.iter_mut().filter(|run| run.meta.is_window()) {
            run.counters
                .iter_mut()
                .for_each(|counter| counter.time_ns = counter.time_ns.saturating_sub(run.span.start));
            run.counters.sort_by_key(|counter| counter.time_ns);
        }
    }
}
