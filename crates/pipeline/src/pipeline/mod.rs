//! Hands each event to the part that it concerns.

mod dump;
mod memory;
mod waits;
mod window;

use crate::heap::{Coverage, Entry, Heap};
use crate::holders::{Holders, Sighting};
use crate::modules::Modules;
use crate::off_cpu::OffCpu;
use crate::pools::Pools;
use crate::scheduled::Scheduled;
use crate::spans::Spans;
use crate::spinning::Spinning;
use crate::stacks::{Moment, Stack, Stacks};
use crate::steering::Steering;
use crate::tasks::Tasks;
use crate::threads::Threads;
use scoville_events::{Arch, Command, Event, EventKind, Host, NoHost, Origin, Sampled, Snapshot, Unplaced};
use scoville_profile::{Builder, Finding, Frame, Label, ModuleKind, NO_ATTRIBUTES, Sample, SampleType, StackId, text};
use scoville_symbolize::Inputs;
use std::path::PathBuf;

pub struct Setup {
    pub arch: Arch,
    /// On the events' clock.
    pub start_ns: u64,
    pub debug_dirs: Vec<PathBuf>,
    /// Whether the agent was asked to count allocations.
    pub counts_heap: bool,
    /// Whether the events come from the kernel that is running now.
    pub is_same_boot: bool,
    /// Where that kernel's code begins. Without it, no frame of the kernel's is kept.
    pub kernel_text: Option<u64>,
}

/// What the pipeline has learnt that its caller should act on.
#[derive(Debug)]
pub enum Output {
    Command(Command),
    Notice(String),
    /// With its index among the runtimes.
    RuntimeLoaded {
        runtime: usize,
        pid: u32,
    },
    ProcessEnded(u32),
}

pub struct Pipeline {
    pub builder: Builder,
    start_ns: u64,
    threads: Threads,
    stacks: Stacks,
    steering: Steering,
    off_cpu: OffCpu,
    holders: Holders,
    tasks: Tasks,
    pools: Pools,
    scheduled: Scheduled,
    spinning: Spinning,
    heap: Option<Heap>,
    coverage: Option<Coverage>,
    spans: Spans,
    outputs: Vec<Output>,
}

impl Pipeline {
    pub fn new(builder: Builder, setup: Setup) -> Self {
        let has_touched = builder.profile().meta.has_touched;
        Self {
            builder,
            start_ns: setup.start_ns,
            threads: Threads::default(),
            stacks: Stacks::new(setup.arch, setup.kernel_text, Modules::new(setup.debug_dirs, setup.is_same_boot)),
            steering: Steering::default(),
            off_cpu: OffCpu::default(),
            holders: Holders::default(),
            tasks: Tasks::default(),
            pools: Pools::default(),
            scheduled: Scheduled::default(),
            spinning: Spinning::default(),
            heap: setup.counts_heap.then(Heap::default),
            coverage: (setup.counts_heap || has_touched).then(|| Coverage::new(setup.counts_heap, has_touched)),
            spans: Spans::default(),
            outputs: Vec::new(),
        }
    }

    /// Takes the next events, which are in time order and run up to `until_ns`.
    pub fn consume(&mut self, events: Vec<Event>, until_ns: u64, host: &dyn Host, act: &mut dyn FnMut(Output)) {
        self.stacks.read_jits(host, &mut self.builder);
        let reached_ns = self.builder.reached_ns();
        self.scheduled.count(self.start_ns + reached_ns, reached_ns, &mut self.stacks, host, &mut self.builder);
        for event in events {
            self.handle(event, host);
            for output in self.outputs.drain(..) {
                if let (&Output::RuntimeLoaded { runtime, pid }, Some(coverage)) = (&output, &mut self.coverage) {
                    coverage.load(pid, runtime);
                }
                act(output);
            }
        }
        self.pools.release(until_ns.saturating_sub(self.start_ns), self.stacks.libraries(), &mut self.builder);
        self.scheduled.release(until_ns.saturating_sub(self.start_ns), &self.stacks.modules.inputs, &mut self.builder);
        self.advance_heap(until_ns.saturating_sub(self.start_ns), host);
        self.builder.reach(until_ns.saturating_sub(self.start_ns));
    }

    /// What symbolization needs besides the profile.
    pub fn inputs(&self) -> &Inputs {
        &self.stacks.modules.inputs
    }

    /// Ends whatever outlasts the recording.
    pub fn finish(mut self) -> (Builder, Inputs) {
        let end_ns = self.builder.reached_ns();
        let waiting = self.off_cpu.threads().into_iter();
        let ends: Vec<_> =
            waiting.map(|(pid, tid)| Moment { clock_ns: self.start_ns + end_ns, time_ns: end_ns, pid, tid }).collect();
        // A holder's own wait says where it stands, so that ends last.
        ends.iter().for_each(|&at| self.end_lock_wait(at));
        ends.iter().for_each(|&at| self.end_wait(at));
        self.tasks.close(end_ns, &mut self.builder);
        self.pools.release(u64::MAX, self.stacks.libraries(), &mut self.builder);
        self.scheduled.release(u64::MAX, &self.stacks.modules.inputs, &mut self.builder);
        self.advance_heap(end_ns, &NoHost);
        self.stacks.close(&NoHost, &mut self.builder);
        self.spinning.finish(self.stacks.libraries(), &mut self.builder);
        self.spans.split(end_ns, &mut self.builder);
        if let Some(mut coverage) = self.coverage {
            if let Some(heap) = self.heap {
                heap.finish(end_ns, |pid| self.threads.is_running(pid), &mut coverage, &mut self.builder);
            }
            coverage.finish(end_ns, &mut self.builder);
        }
        if self.builder.profile().meta.is_imported() && self.stacks.has_met_interpreter() {
            let message = "perf does not record an interpreter's frames, so stacks have its native functions and no script lines.";
            self.builder.add_finding(Finding::new("script-frames-missing", message).with_fix("Record with scoville."));
        }
        let profile = self.builder.profile();
        if profile.meta.is_imported()
            && profile.modules_in_stacks().any(|module| module.kind() == ModuleKind::Anonymous)
        {
            let fix =
                "Have the JIT write a perf map, or a jitdump with `perf record -k mono`. Or record with scoville.";
            self.builder
                .add_finding(Finding::new("unnamed-jit-code", "Some of a JIT's code has no name.").with_fix(fix));
        }
        (self.builder, self.stacks.modules.inputs)
    }

    fn handle(&mut self, event: Event, host: &dyn Host) {
        let Event { pid, tid, .. } = event;
        let at = Moment { clock_ns: event.time_ns, time_ns: event.time_ns.saturating_sub(self.start_ns), pid, tid };
        if let Some(coverage) = &mut self.coverage
            && let Some(bytes) = coverage.follow(&event, at.time_ns, &mut self.builder)
        {
            self.enter(at, Entry::Grown(bytes));
        }
        let builder = &mut self.builder;
        match event.kind {
            EventKind::Sample(sample) => self.sample(at, &sample, host),
            EventKind::Unplaced { weight_ns, cause } => self.unplaced(at, weight_ns, cause),
            EventKind::Switch { state, .. } => self.switch(at, state),
            EventKind::Wait(wait) => self.wait(at, &wait, host),
            EventKind::AwaitedLock(lock) => self.change_lock(at, lock),
            EventKind::Woke => self.pools.woke(at),
            EventKind::Tasks(tasks) => self.update_tasks(at, &tasks),
            EventKind::Code(copy) => self.stacks.learn_code(pid, &copy),
            EventKind::ForgetCode(interpreter) => self.stacks.forget_code(pid, interpreter),
            EventKind::Map(mapping) => self.stacks.map(at, *mapping, host, builder, &mut self.outputs),
            EventKind::Start { parent_pid, parent_tid } => {
                if self.threads.start(at, parent_pid, parent_tid, builder) {
                    self.pools.start(at, Some(parent_tid).filter(|&creator| creator != 0));
                    if parent_pid != pid {
                        self.stacks.fork(parent_pid, pid, builder);
                    }
                }
            }
            EventKind::Exec => {
                self.spans.close_thread(tid, at.time_ns, builder);
                self.threads.exec(at, builder);
                self.tasks.end_process(pid, at.time_ns, builder);
                self.pools.exec(at, self.stacks.libraries(), builder);
                self.scheduled.end_process(pid, &self.stacks.modules.inputs, builder);
                self.stacks.end_process(pid, host, builder);
                self.enter(at, Entry::Exec);
            }
            EventKind::Name(name) => self.threads.rename(at, text::from_bytes(&name), builder),
            EventKind::Command(line) => self.threads.set_command(pid, text::from_bytes(&line), builder),
            EventKind::Queued { weight_ns } => {
                let ready_ns = builder.summary_mut().ready_ns.get_or_insert(0);
                *ready_ns = ready_ns.saturating_add(weight_ns);
            }
            EventKind::ScriptName(name) => {
                self.threads.name_by_script(tid, text::from_bytes(&scoville_runtimes::to_utf8(&name)), builder);
            }
            EventKind::Exit => self.exit(at, host),
            EventKind::Resident { bytes, .. } => self.threads.set_resident(at, bytes, builder),
            EventKind::Lost { records, .. } => {
                let summary = builder.summary_mut();
                summary.lost_samples = summary.lost_samples.saturating_add(records);
            }
            EventKind::Heap(event) => _ = self.heap_event(at, event, host),
            EventKind::Touch(touch) => self.touch(at, &touch, host),
            EventKind::Marks(marks) => {
                let thread = self.threads.id(at, builder);
                self.spans.add(tid, thread, &marks, self.start_ns, builder);
            }
            EventKind::LostMarks(count) => self.spans.lost_marks = count,
            EventKind::Finding(finding) => builder.add_finding(*finding),
            EventKind::Notice(line) => self.outputs.push(Output::Notice(line)),
            EventKind::Tick { .. }
            | EventKind::FineClock(_)
            | EventKind::Copied(_)
            | EventKind::Reading(_)
            | EventKind::Faults(_) => {}
        }
    }

    fn sample(&mut self, at: Moment, sample: &scoville_events::Sample, host: &dyn Host) {
        let thread = self.threads.id(at, &mut self.builder);
        let stack = self.stacks.build(at, &sample.snapshot, host, &mut self.builder);
        if sample.snapshot.origin == Origin::Pause {
            self.off_cpu.note_pause(at.tid);
        }
        if let Some(live) = self.threads.live(at.tid).filter(|_| !stack.is_profilers) {
            if !sample.snapshot.is_in_kernel {
                (live.last_stack, live.last_sample_ns) = (Some(stack.id), at.time_ns);
            }
            self.review(at, &sample.snapshot, &stack);
            // Without its script frames a stack says less than the thread's other samples do.
            if !stack.lacks_scripts {
                self.see(at, stack.id, None);
                // Polling learns late that a wait is over. Until it does, the time is still that wait's.
                let stack = self.off_cpu.place(at.tid).map_or(stack.id, |place| place.stack);
                self.holders.see(at.tid, Sighting { thread, stack, time_ns: at.time_ns }, &mut self.builder);
            }
        }
        let sample_type = match sample.sampled {
            Sampled::Cpu => SampleType::Cpu,
            Sampled::Event(id) => SampleType::Event(id),
        };
        self.scheduled.see(at, sample_type, &stack, &self.stacks);
        if let Some(module) = stack.spins_in.filter(|_| sample_type == SampleType::Cpu) {
            self.spinning.add(module, sample.weight);
        }
        let (time_ns, weight, stack) = (at.time_ns, sample.weight, stack.id);
        let sample = Sample { time_ns, weight, thread, stack, count: 1, sample_type, attributes: NO_ATTRIBUTES };
        self.add(at, sample);
    }

    fn review(&mut self, at: Moment, snapshot: &Snapshot, stack: &Stack) {
        self.steering.review(at, snapshot, stack, &mut |command| self.outputs.push(Output::Command(command)));
    }

    /// Adds a sample under whoever launched its work.
    fn add(&mut self, at: Moment, sample: Sample) {
        if let Some(sample) = self.scheduled.add(at, sample, &mut self.builder) {
            self.pools.add(at, sample, &mut self.builder);
        }
    }

    /// Tells the pools where a thread is, with the start of its wait if it is blocked.
    fn see(&mut self, at: Moment, stack: StackId, since_ns: Option<u64>) {
        if self.pools.see(at, stack, since_ns, self.stacks.libraries(), &self.builder) {
            self.outputs.push(Output::Command(Command::WatchLaunchers { pid: at.pid, worker: at.tid }));
        }
    }

    fn unplaced(&mut self, at: Moment, weight: u64, cause: Unplaced) {
        let thread = self.threads.id(at, &mut self.builder);
        let stack = match (cause, self.threads.live(at.tid).and_then(|thread| thread.last_stack)) {
            (Unplaced::AfterLastSample, Some(stack)) => stack,
            (Unplaced::Kernel, _) => self.builder.stack([Frame::Label(Label::Kernel)]),
            _ => self.builder.stack([Frame::Label(Label::Unsampled)]),
        };
        let (time_ns, sample_type) = (at.time_ns, SampleType::Cpu);
        let sample = Sample { time_ns, weight, thread, stack, count: 0, sample_type, attributes: NO_ATTRIBUTES };
        self.add(at, sample);
    }

    fn exit(&mut self, at: Moment, host: &dyn Host) {
        self.end_wait(at);
        let builder = &mut self.builder;
        self.spans.close_thread(at.tid, at.time_ns, builder);
        self.pools.end_thread(at);
        self.scheduled.end_thread(at.tid);
        self.steering.forget(at.tid);
        self.stacks.end_thread(at.tid);
        if self.threads.end(at, builder) {
            self.tasks.end_process(at.pid, at.time_ns, builder);
            self.scheduled.end_process(at.pid, &self.stacks.modules.inputs, builder);
            self.stacks.end_process(at.pid, host, builder);
            if let Some(coverage) = &mut self.coverage {
                coverage.end_process(at.pid);
            }
            self.outputs.push(Output::ProcessEnded(at.pid));
        }
    }
}
