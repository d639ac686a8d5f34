//! The one way from a snapshot to a stored stack, for CPU samples, waits and allocations alike.
//!
//! It keeps each process's address space as of the current event. The copied stack goes no further than here.

use crate::blame::Blame;
use crate::detect::Detector;
use crate::jit::Jit;
use crate::libraries::Libraries;
use crate::modules::Modules;
use crate::moment::Moment;
use crate::output::Output;
use crate::process::Process;
use crate::scheduler::LoadedScheduler;
use rustc_hash::FxHashMap;
use scoville_events::{Arch, CodeCopy, Command, Host, InterpreterId, Mapping, Origin, Snapshot, Wait, is_agent};
use scoville_profile::{
    Builder, Carry, EMPTY_STACK, Frame, Gap, Label, MAX_STACK_DEPTH, ModuleId, ModuleKind, Profile, StackId, WaitReason,
};
use scoville_unwind::{NativeFrame, Unwound};
use scoville_vm::RawFrame;

pub struct Stack {
    pub id: StackId,
    pub unwound: Unwound,
    /// Whether it passes through an interpreter whose frames were not read.
    pub lacks_scripts: bool,
    /// The library in which the thread was spinning.
    pub spins_in: Option<ModuleId>,
    /// Whether the thread was running scoville's code, so that the stack says nothing of the program.
    pub is_profilers: bool,
}

pub struct Stacks {
    arch: Arch,
    kernel_text: Option<u64>,
    pub modules: Modules,
    detector: Detector,
    blame: Blame,
    processes: FxHashMap<u32, Process>,
    interpreters_loaded: u32,
    /// Each thread's last stack, outermost first, with the id of each prefix. The next one mostly begins the same.
    recent: FxHashMap<u32, Vec<(Frame, StackId)>>,
}

impl Stacks {
    pub fn new(arch: Arch, kernel_text: Option<u64>, modules: Modules) -> Self {
        Self {
            arch,
            kernel_text,
            modules,
            detector: Detector::default(),
            blame: Blame::default(),
            processes: FxHashMap::default(),
            interpreters_loaded: 0,
            recent: FxHashMap::default(),
        }
    }

    pub fn libraries(&self) -> &Libraries {
        &self.detector.libraries
    }

    pub fn scheduler(&self, pid: u32) -> Option<&LoadedScheduler> {
        self.processes.get(&pid)?.scheduler.as_ref()
    }

    pub fn has_met_interpreter(&self) -> bool {
        self.detector.has_met_interpreter()
    }

    pub fn map(&mut self, at: Moment, mapping: Mapping, host: &dyn Host, builder: &mut Builder, out: &mut Vec<Output>) {
        let (pid, range) = (at.pid, mapping.range.clone());
        let process = self.processes.entry(pid).or_default();
        if mapping.is_fallback && process.space.at(range.start).is_some() {
            return;
        }
        if let scoville_events::Backing::Gone = mapping.backing {
            return process.space.unmap(&range);
        }
        if let Some(file) = crate::jit::dump_in(&mapping) {
            return process.jit.get_or_insert_default().follow_dump(at.tid, file, host, builder);
        }
        if let scoville_events::Backing::File { root, .. } = &mapping.backing {
            process.root.clone_from(root);
        }
        let Some((code, bias)) = self.modules.of_mapping(mapping, builder) else {
            process.copies.add_anonymous(&range);
            let anonymous = process.anonymous(builder);
            return process.space.map(range, 0, anonymous);
        };
        process.copies.add_binary(&code, bias);
        process.space.map(range.clone(), bias, code.clone());

        let contents = self.detector.contents(&code, builder);
        process.space.trusts_frame_pointers |= contents.keeps_frame_pointers;
        process.if_silent = process.if_silent.take().or_else(|| contents.if_silent.clone());
        out.extend(contents.runtimes.iter().map(|&runtime| Output::RuntimeLoaded { runtime, pid }));
        for binary in &contents.interpreters {
            let interpreter = InterpreterId(self.interpreters_loaded);
            if process.interpreters.add(interpreter, binary, bias) {
                if binary.interpreter.jit().is_some() {
                    process.space.bytecode_jits.push(binary.clone());
                }
                self.interpreters_loaded = self.interpreters_loaded.wrapping_add(1);
                let walker = Box::new(binary.interpreter.walker(bias));
                let inspector = Box::new(binary.interpreter.inspector());
                out.push(Output::Command(Command::ReadScripts {
                    pid,
                    mapped_ns: at.clock_ns,
                    interpreter,
                    walker,
                    inspector,
                }));
            }
        }
        if let (Some(scheduler), None) = (contents.scheduler.clone(), &process.scheduler) {
            process.scheduler = Some(LoadedScheduler { scheduler, module: code.module(), bias });
        }
        if let Some(subjects) = &contents.subjects
            && process.subjects.insert(code.module(), subjects.clone()).is_none()
        {
            let moved = |own: std::ops::Range<u64>| own.start.wrapping_add(bias)..own.end.wrapping_add(bias);
            process.space.watched.extend(subjects.functions().into_iter().map(moved));
        }
        // A file may be mapped for other reasons than to run it. Only the loader puts its code where it belongs.
        let first_code = code.image().and_then(|image| image.code_ranges().next());
        if !range.contains(&bias.wrapping_add(first_code.map_or(0, |code| code.start))) {
            return;
        }
        if let Some(descriptor) = contents.gdb_descriptor {
            process.jit.get_or_insert_default().follow_descriptor(at.tid, descriptor.wrapping_add(bias));
        }
        if let Some(registry) = contents.jit_registry {
            process.jit.get_or_insert_default().follow_registry(registry, bias);
        }
    }

    pub fn fork(&mut self, parent_pid: u32, pid: u32, builder: &mut Builder) {
        let copy = |parent: &Process| Process {
            space: parent.space.clone(),
            interpreters: parent.interpreters.forked(),
            copies: parent.copies.clone(),
            subjects: parent.subjects.clone(),
            root: parent.root.clone(),
            ..Process::default()
        };
        let parent = self.processes.get(&parent_pid);
        let mut child = parent.map(copy).unwrap_or_default();
        if let Some(parents) = parent.and_then(|parent| parent.anonymous.as_ref()) {
            let own = child.anonymous(builder);
            child.space.replace(parents, &own);
        }
        self.processes.insert(pid, child);
    }

    pub fn end_thread(&mut self, tid: u32) {
        self.recent.remove(&tid);
    }

    /// The process has ended, or runs another program.
    pub fn end_process(&mut self, pid: u32, host: &dyn Host, builder: &mut Builder) {
        if let Some(process) = self.processes.remove(&pid) {
            process.close(pid, &mut self.modules, host, builder);
        }
    }

    /// The recording is over.
    pub fn close(&mut self, host: &dyn Host, builder: &mut Builder) {
        self.modules.inputs.operands = std::mem::take(&mut self.blame).finish();
        for (pid, process) in self.processes.drain() {
            process.close(pid, &mut self.modules, host, builder);
        }
    }

    pub fn end_window(&mut self, host: &dyn Host, builder: &mut Builder) {
        self.modules.inputs.operands = std::mem::take(&mut self.blame).finish();
        for process in self.processes.values_mut() {
            let Some(jit) = &mut process.jit else { continue };
            if let Some(finding) = process.if_silent.as_ref().filter(|_| jit.is_silent()) {
                builder.add_finding(finding.clone());
            }
            jit.end_window(&mut self.modules, host, builder);
        }
    }

    /// A module stays if a live process has it, or if a stack that was carried before this does.
    pub fn carry(&mut self, carry: &mut Carry) {
        self.recent.clear();
        let mut codes = Vec::new();
        for process in self.processes.values_mut() {
            process.interpreters.end_window();
            carry.keys(&mut process.subjects, Carry::module);
            if let Some(loaded) = &mut process.scheduler {
                loaded.module = carry.module(loaded.module);
            }
            codes.extend(process.space.codes().chain(process.copies.codes()).chain(&process.anonymous).cloned());
            codes.extend(process.jit.iter().flat_map(Jit::codes).cloned());
        }
        self.modules.carry(codes, carry);
        self.detector.carry(carry);
    }

    /// Reads what every JIT has made, before its process can end.
    pub fn read_jits(&mut self, host: &dyn Host, builder: &mut Builder) {
        for jit in self.processes.values_mut().filter_map(|process| process.jit.as_mut()) {
            jit.read(host, builder);
        }
    }

    pub fn learn_code(&mut self, pid: u32, copy: &CodeCopy) {
        if let Some(process) = self.processes.get_mut(&pid) {
            process.interpreters.learn(copy);
        }
    }

    pub fn forget_code(&mut self, pid: u32, interpreter: InterpreterId) {
        if let Some(process) = self.processes.get_mut(&pid) {
            process.interpreters.forget(interpreter);
        }
    }

    pub fn script_frames(
        &mut self,
        pid: u32,
        frames: (InterpreterId, &[RawFrame]),
        builder: &mut Builder,
    ) -> Vec<Frame> {
        let Some(process) = self.processes.get_mut(&pid) else { return Vec::new() };
        process.add_functions(frames, Origin::Blocked, &mut self.modules, builder);
        process.interpreters.script_frames(frames.0, frames.1)
    }

    pub fn is_in_a_callback(&self, pid: u32, stack: StackId, profile: &Profile) -> bool {
        self.processes.get(&pid).is_some_and(|process| process.interpreters.is_in_a_callback(stack, profile))
    }

    pub fn wait_reason(&self, pid: u32, wait: &Wait, stack: &Stack, profile: &Profile) -> Option<WaitReason> {
        let Some(process) = self.processes.get(&pid) else { return wait.reason };
        process.interpreters.wait_reason(wait.reason, &stack.unwound, &wait.snapshot, profile)
    }

    pub fn build(&mut self, at: Moment, snapshot: &Snapshot, host: &dyn Host, builder: &mut Builder) -> Stack {
        let mut unknown = Process::default();
        let process = self.processes.get_mut(&at.pid).unwrap_or(&mut unknown);
        let mut unwound = process.unwind(self.arch, at, snapshot, &mut self.modules, host, builder);
        if is_on_the_agents_stack(snapshot, &unwound, builder.profile()) {
            let id = builder.stack([Frame::Label(Label::Profiler)]);
            return Stack { id, unwound: Unwound::default(), lacks_scripts: false, spins_in: None, is_profilers: true };
        }
        self.blame.correct(at, snapshot, &mut unwound, &process.space, builder.profile().meta.period_ns);
        if snapshot.origin == Origin::Allocation {
            leave_out_the_agent(&mut unwound.frames);
        }
        if snapshot.origin == Origin::OVERFLOW && snapshot.copy().is_none() {
            unwound.gap = Some(Gap::FaultNotSampled);
        }
        if snapshot.origin == Origin::File {
            doubt_the_caller_of_jit_code(&mut unwound.frames, builder.profile());
        }
        self.detector.libraries.cut_at_coroutine(&mut unwound);
        let has_no_code = unwound.frames.is_empty() && snapshot.later.is_none();
        let joined = process.interpreters.join(&mut unwound, snapshot, process.anonymous.is_some(), builder);
        let snapshot = joined.as_ref().unwrap_or(snapshot);
        for walk in &snapshot.scripts {
            let frames = walk.result.as_ref().map_or(&[][..], |stack| &stack.frames);
            process.add_functions((walk.interpreter, frames), snapshot.origin, &mut self.modules, builder);
        }
        process.interpreters.cut_to_scripts(&mut unwound, snapshot);
        let mut frames = process.interpreters.frames(&unwound, snapshot, builder);
        if !unwound.watched.is_empty() {
            crate::subjects::add(&mut frames, &process.subjects, (&unwound, snapshot), &*host.memory(at.tid), builder);
        }
        let lacks_scripts = frames.contains(&Frame::Gap(Gap::ScriptNotRead));
        let is_running = !matches!(snapshot.origin, Origin::Blocked | Origin::Allocation | Origin::Overflow { .. });
        let spinning = is_running.then(|| self.libraries().spinning(&frames, builder.profile())).flatten();
        if let Some((start, _)) = spinning {
            frames.insert(start, Frame::Label(Label::Spinning));
        }
        if !snapshot.kernel.is_empty() {
            self.add_kernel_frames(&mut frames, snapshot, builder);
        } else if has_no_code {
            frames.push(Frame::Label(Label::UnknownCode));
        }
        if snapshot.is_in_kernel && snapshot.kernel.is_empty() {
            frames.push(Frame::Label(Label::Kernel));
        }
        if frames.len() > MAX_STACK_DEPTH {
            frames.splice(..=frames.len() - MAX_STACK_DEPTH, [Frame::Gap(Gap::TooDeep)]);
        }
        let (id, spins_in) = (self.intern(at.tid, &frames, builder), spinning.map(|(_, module)| module));
        Stack { id, unwound, lacks_scripts, spins_in, is_profilers: false }
    }

    fn add_kernel_frames(&mut self, frames: &mut Vec<Frame>, snapshot: &Snapshot, builder: &mut Builder) {
        // During exec and exit a thread has no user code, and nothing is missing from its stack.
        if let [Frame::Gap(gap)] | [Frame::Gap(gap), Frame::Label(Label::UnknownCode)] = frames[..]
            && gap != Gap::NoCallGraph
        {
            frames.clear();
        }
        let Some(text) = self.kernel_text else { return frames.push(Frame::Label(Label::Kernel)) };
        if snapshot.lacks_kernel_callers && frames.last() != Some(&Frame::Gap(Gap::NoCallGraph)) {
            frames.push(Frame::Gap(Gap::NoCallGraph));
        }
        let module = self.modules.kernel(builder).module();
        for (depth, &address) in snapshot.kernel.iter().enumerate().rev() {
            frames
                .push(Frame::Native { module, address: address.wrapping_sub(text).wrapping_sub(u64::from(depth > 0)) });
        }
    }

    fn intern(&mut self, tid: u32, frames: &[Frame], builder: &mut Builder) -> StackId {
        let recent = self.recent.entry(tid).or_default();
        let shared = recent.iter().zip(frames).take_while(|((recent, _), frame)| recent == *frame).count();
        recent.truncate(shared);
        let mut stack = recent.last().map_or(EMPTY_STACK, |&(_, stack)| stack);
        for &frame in &frames[shared..] {
            stack = builder.child(stack, frame);
            recent.push((frame, stack));
        }
        stack
    }
}

/// A file has no copy of a JIT's code, so nothing shows whether the innermost function had set its frame up.
fn doubt_the_caller_of_jit_code(frames: &mut Vec<NativeFrame>, profile: &Profile) {
    if let [leaf, _, ..] = frames[..]
        && matches!(profile.module_kind(leaf.frame), Some(ModuleKind::Jit | ModuleKind::Anonymous))
    {
        frames.insert(1, NativeFrame { frame: Frame::Gap(Gap::JitCodeNotRecorded), ..leaf });
    }
}

/// An allocation's snapshot is taken inside the agent, which is no part of the program.
fn leave_out_the_agent(frames: &mut Vec<NativeFrame>) {
    let module_of = |native: &NativeFrame| match native.frame {
        Frame::Native { module, .. } => Some(module),
        _ => None,
    };
    let agent = frames.first().and_then(module_of);
    frames.drain(..frames.iter().take_while(|native| module_of(native) == agent).count());
}

/// The agent handles its signal on a stack of its own, from which perf's copy leads nowhere.
fn is_on_the_agents_stack(snapshot: &Snapshot, unwound: &Unwound, profile: &Profile) -> bool {
    /// The handler, and the signal's trampoline with the frame that it interrupted.
    const NEAR_THE_ROOT: usize = 3;
    let is_agents = |native: &NativeFrame| match native.frame {
        Frame::Native { module, .. } => is_agent(&profile.modules[module as usize]),
        _ => false,
    };
    matches!(snapshot.origin, Origin::Clock { .. } | Origin::Overflow { .. })
        && unwound.gap.is_some()
        && unwound.frames.iter().rev().take(NEAR_THE_ROOT).any(is_agents)
}
