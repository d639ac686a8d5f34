//! Hands each event to the part that it concerns.

use crate::census::Censuses;
use crate::heap::{Coverage, Heap};
use crate::modules::Modules;
use crate::moment::Moment;
use crate::output::Output;
use crate::spans::Spans;
use crate::spinning::Spinning;
use crate::stacks::{Stack, Stacks};
use crate::steering::Steering;
use crate::store::Store;
use scoville_events::{Arch, Event, EventKind, HeapEvent, Host, NoHost, Origin, Sampled, Snapshot, Unplaced};
use scoville_profile::{
    Builder, Carry, EMPTY_STACK, Fact, Finding, Frame, Label, ModuleKind, Observation, SampleType, text,
};
use scoville_symbolize::Inputs;
use std::path::PathBuf;

/// A finding is made once, and holds for later windows too. Those about single processes must not pile up.
const MOST_LASTING_FINDINGS: usize = 64;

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

pub struct Pipeline {
    start_ns: u64,
    pub(crate) store: Store,
    pub(crate) censuses: Censuses,
    steering: Steering,
    spinning: Spinning,
    heap: Heap,
    coverage: Option<Coverage>,
    spans: Spans,
    outputs: Vec<Output>,
}

impl Pipeline {
    pub fn new(builder: Builder, setup: Setup) -> Self {
        let has_touched = builder.profile().meta.has_touched;
        let stacks = Stacks::new(setup.arch, setup.kernel_text, Modules::new(setup.debug_dirs, setup.is_same_boot));
        Self {
            start_ns: setup.start_ns,
            store: Store { builder, stacks, threads: Default::default(), lasting: Default::default() },
            censuses: Censuses::default(),
            steering: Steering::default(),
            spinning: Spinning::default(),
            heap: Heap::default(),
            coverage: (setup.counts_heap || has_touched).then(|| Coverage::new(setup.counts_heap, has_touched)),
            spans: Spans::default(),
            outputs: Vec::new(),
        }
    }

    pub fn builder(&mut self) -> &mut Builder {
        &mut self.store.builder
    }

    /// What symbolization would be given now.
    pub fn inputs(&self) -> &Inputs {
        &self.store.stacks.modules.inputs
    }

    /// How far the events have come.
    fn reached(&self) -> Moment {
        let time_ns = self.store.builder.reached_ns();
        Moment { clock_ns: self.start_ns + time_ns, time_ns, pid: 0, tid: 0 }
    }

    /// Takes the next events, which are in time order and run up to `until_ns`.
    pub fn consume(&mut self, events: Vec<Event>, until_ns: u64, host: &dyn Host, act: &mut dyn FnMut(Output)) {
        self.store.stacks.read_jits(host, &mut self.store.builder);
        self.censuses.take(self.reached(), &mut self.store, host);
        for event in events {
            self.handle(event, host);
            for output in self.outputs.drain(..) {
                if let (&Output::RuntimeLoaded { runtime, pid }, Some(coverage)) = (&output, &mut self.coverage) {
                    coverage.load(pid, runtime);
                }
                act(output);
            }
        }
        self.store.builder.reach(until_ns.saturating_sub(self.start_ns));
        self.heap.reach(self.reached(), host, &mut self.store.builder);
    }

    /// Returns the window that ends now. The next one holds only what is still in use.
    pub fn next_window(&mut self, host: &dyn Host) -> (Builder, Inputs) {
        let Store { builder, threads, stacks, lasting } = &mut self.store;
        let (end_ns, findings) = (builder.reached_ns(), builder.profile().findings.len());
        stacks.end_window(host, builder);
        std::mem::take(&mut self.spinning).finish(stacks.libraries(), builder);
        self.spans.split(end_ns, builder);
        if let Some(coverage) = &mut self.coverage {
            self.heap.end_window(coverage, builder);
            coverage.end_window(end_ns, builder);
        }
        let next = builder.next_window();
        let (ended, inputs) = (std::mem::replace(builder, next), stacks.modules.inputs.clone());
        for finding in &ended.profile().findings[findings.saturating_sub(MOST_LASTING_FINDINGS)..findings] {
            builder.add_finding(finding.clone());
        }
        let carry = &mut Carry::new(ended.profile(), builder);
        threads.carry(carry);
        self.spans.carry(carry);
        lasting.repeat(carry);
        self.heap.repeat(carry);
        // Only now is it known which modules are needed.
        stacks.carry(carry);
        (ended, inputs)
    }

    /// Returns the last window, with what its symbolization needs.
    pub fn finish(mut self) -> (Builder, Inputs) {
        let end_ns = self.store.builder.reached_ns();
        if let Some(mut coverage) = self.coverage {
            self.heap.finish(end_ns, &mut coverage, &mut self.store);
            coverage.finish(end_ns, &mut self.store.builder);
        }
        let Store { mut builder, mut stacks, .. } = self.store;
        stacks.close(&NoHost, &mut builder);
        self.spinning.finish(stacks.libraries(), &mut builder);
        self.spans.split(end_ns, &mut builder);
        if builder.profile().meta.is_imported() && stacks.has_met_interpreter() {
            let message = "perf does not record an interpreter's frames, so stacks have its native functions and no script lines.";
            builder.add_finding(Finding::new("script-frames-missing", message).with_fix("Record with scoville."));
        }
        let profile = builder.profile();
        if profile.meta.is_imported()
            && profile.modules_in_stacks().any(|module| module.kind() == ModuleKind::Anonymous)
        {
            let fix =
                "Have the JIT write a perf map, or a jitdump with `perf record -k mono`. Or record with scoville.";
            builder.add_finding(Finding::new("unnamed-jit-code", "Some of a JIT's code has no name.").with_fix(fix));
        }
        (builder, stacks.modules.inputs)
    }

    fn handle(&mut self, event: Event, host: &dyn Host) {
        let (pid, tid, store) = (event.pid, event.tid, &mut self.store);
        let at = Moment { clock_ns: event.time_ns, time_ns: event.time_ns.saturating_sub(self.start_ns), pid, tid };
        if let Some(coverage) = &mut self.coverage
            && let Some(bytes) = coverage.follow(&event, at.time_ns, &mut store.builder)
        {
            self.heap.grow(pid, bytes);
        }
        if event.kind.snapshot().is_some() {
            self.censuses.see(at, store);
        }
        let Store { builder, threads, stacks, .. } = store;
        match event.kind {
            EventKind::Sample(sample) => self.sample(at, &sample, host),
            EventKind::Unplaced { weight_ns, cause } => self.unplaced(at, SampleType::Cpu, weight_ns, cause),
            EventKind::Switch { state, .. } => store.observe_if_live(at, EMPTY_STACK, Fact::Switched(state)),
            EventKind::Wait(wait) => {
                let (stack, wait) = store.wait(at, &wait, host);
                store.observe_if_live(at, stack, Fact::Waiting(wait));
            }
            EventKind::AwaitedLock(lock) => {
                store.observe_if_live(at, EMPTY_STACK, Fact::LockChanged(lock.map(|lock| store.lock(lock))));
            }
            EventKind::Woke => store.observe_if_live(at, EMPTY_STACK, Fact::Woke),
            EventKind::Wakes { tid } => {
                if let Some((thread, waker)) = threads.live_id(tid).zip(threads.live_id(at.tid)) {
                    let fact = Fact::WokenBy(waker);
                    builder.observe(Observation { time_ns: at.time_ns, thread, stack: EMPTY_STACK, fact });
                }
            }
            EventKind::Tasks(tasks) => store.observe_coroutines(at, &tasks),
            EventKind::Code(copy) => stacks.learn_code(pid, &copy),
            EventKind::ForgetCode(interpreter) => stacks.forget_code(pid, interpreter),
            EventKind::Map(mapping) => stacks.map(at, *mapping, host, builder, &mut self.outputs),
            EventKind::Start { parent_pid, parent_tid } => {
                if threads.start(at, parent_pid, parent_tid, builder) && parent_pid != pid {
                    stacks.fork(parent_pid, pid, builder);
                }
            }
            EventKind::Parent { pid: parent_pid, is_forked } => threads.set_parent(pid, parent_pid, is_forked, builder),
            EventKind::Exec => {
                self.spans.close_thread(tid, at.time_ns, builder);
                threads.exec(at, builder);
                store.observe(at, EMPTY_STACK, Fact::Exec);
                self.end_program(at, host);
            }
            EventKind::Exit => self.exit(at, host),
            EventKind::Name(name) => threads.rename(at, text::from_bytes(&name), builder),
            EventKind::Command(line) => threads.set_command(pid, text::from_bytes(&line), builder),
            EventKind::Rank(rank) => {
                threads
                    .live_id(pid)
                    .into_iter()
                    .for_each(|id| builder.update_thread(id, |main| main.rank = Some(rank)));
            }
            EventKind::ScriptName(name) => {
                threads.name_by_script(tid, text::from_bytes(&scoville_runtimes::to_utf8(&name)), builder);
            }
            EventKind::Resident { bytes, .. } => threads.set_resident(at, bytes, builder),
            EventKind::Queued { weight_ns: weight } if tid != 0 => {
                let stack = builder.stack([Frame::Label(Label::Ready)]);
                store.observe_if_live(at, stack, Fact::Sampled { sample_type: SampleType::Ready, weight, count: 0 });
            }
            EventKind::Queued { weight_ns } => {
                let ready_ns = builder.summary_mut().ready_ns.get_or_insert(0);
                *ready_ns = ready_ns.saturating_add(weight_ns);
            }
            EventKind::Lost { records, .. } => {
                let summary = builder.summary_mut();
                summary.lost_samples = summary.lost_samples.saturating_add(records);
            }
            EventKind::Heap(event) => self.heap_event(at, event, host),
            EventKind::Overflow(overflow) => match &overflow.snapshot {
                Some(snapshot) => {
                    let fact = Fact::Sampled { sample_type: overflow.sample_type, weight: overflow.weight, count: 1 };
                    let stack = self.stack(at, snapshot, host).id;
                    self.store.observe(at, stack, fact);
                }
                None => self.unplaced(at, overflow.sample_type, overflow.weight, Unplaced::Unsampled),
            },
            EventKind::Marks(marks) => self.spans.add(tid, threads.id(at, builder), &marks, self.start_ns, builder),
            EventKind::LostMarks(count) => self.spans.lost_marks = count,
            EventKind::Finding(finding) => builder.add_finding(*finding),
            EventKind::Notice(line) => self.outputs.push(Output::Notice(line)),
            EventKind::Tick { .. }
            | EventKind::FineClock(_)
            | EventKind::ClockPeriod(_)
            | EventKind::Copied(_)
            | EventKind::Reading(_)
            | EventKind::Faults(_) => {}
        }
    }

    /// Also tells the sampler how the thread's next stacks would be better.
    fn stack(&mut self, at: Moment, snapshot: &Snapshot, host: &dyn Host) -> Stack {
        self.store.thread(at);
        let stack = self.store.stack(at, snapshot, host);
        if !stack.is_profilers && self.store.threads.live_id(at.tid).is_some() {
            self.steering.review(at, snapshot, &stack, &mut |command| self.outputs.push(Output::Command(command)));
        }
        stack
    }

    fn sample(&mut self, at: Moment, sample: &scoville_events::Sample, host: &dyn Host) {
        let (stack, weight) = (self.stack(at, &sample.snapshot, host), sample.weight);
        if sample.snapshot.origin == Origin::Pause && !self.store.builder.profile().meta.has_polled_states {
            self.store.observe_if_live(at, EMPTY_STACK, Fact::Paused);
        }
        if let Some(live) =
            self.store.threads.live(at.tid).filter(|_| !stack.is_profilers && !sample.snapshot.is_in_kernel)
        {
            live.last_stack = Some(stack.id);
        }
        let sample_type = match sample.sampled {
            Sampled::Cpu => SampleType::Cpu,
            Sampled::Event(id) => SampleType::Event(id),
        };
        if let Some(module) = stack.spins_in.filter(|_| sample_type == SampleType::Cpu) {
            self.spinning.add(module, weight);
        }
        self.store.observe(at, stack.id, Fact::Sampled { sample_type, weight, count: 1 });
    }

    fn unplaced(&mut self, at: Moment, sample_type: SampleType, weight: u64, cause: Unplaced) {
        let stack = match (cause, self.store.threads.live(at.tid).and_then(|thread| thread.last_stack)) {
            (Unplaced::AfterLastSample, Some(stack)) => stack,
            (Unplaced::Kernel, _) => self.store.builder.stack([Frame::Label(Label::Kernel)]),
            _ => self.store.builder.stack([Frame::Label(Label::Unsampled)]),
        };
        self.store.observe(at, stack, Fact::Sampled { sample_type, weight, count: 0 });
    }

    fn heap_event(&mut self, at: Moment, event: HeapEvent, host: &dyn Host) {
        match (event, &mut self.coverage) {
            (HeapEvent::Allocated(allocation), _) => {
                let stack = self.stack(at, &allocation.snapshot, host).id;
                self.heap.allocate(at, &allocation.change, stack, &mut self.store);
            }
            (HeapEvent::Released(change), _) => self.heap.release(at, &change, &mut self.store),
            (HeapEvent::Touched(change), _) => self.heap.touch(at, &change, &mut self.store),
            (HeapEvent::Totals(totals), Some(coverage)) => self.heap.update(at, *totals, coverage, &mut self.store),
            _ => {}
        }
    }

    fn exit(&mut self, at: Moment, host: &dyn Host) {
        let Store { builder, threads, stacks, .. } = &mut self.store;
        if threads.live_id(at.tid).is_none() {
            return;
        }
        self.spans.close_thread(at.tid, at.time_ns, builder);
        self.steering.forget(at.tid);
        stacks.end_thread(at.tid);
        let ends_process = threads.end(at, builder);
        self.store.observe(at, EMPTY_STACK, Fact::Exited { ends_process });
        if ends_process {
            self.end_program(at, host);
            self.coverage.iter_mut().for_each(|coverage| coverage.end_process(at.pid));
            self.outputs.push(Output::ProcessEnded(at.pid));
        }
    }

    /// The process has ended, or runs another program.
    fn end_program(&mut self, at: Moment, host: &dyn Host) {
        let pid = at.pid;
        self.heap.end_program(at, &mut self.store.builder);
        self.censuses.end_process(pid);
        self.store.lasting.coroutines.remove(&pid);
        self.store.stacks.end_process(pid, host, &mut self.store.builder);
    }
}
