//! The interpreters of one process: names their raw frames, and adds them to its native stacks.

use crate::detect::unknown_runtime;
use crate::interpreter_binary::InterpreterBinary;
use crate::later::{LaterReadings, Proved};
use rustc_hash::FxHashMap;
use scoville_events::{CodeCopy, InterpreterId, Origin, ScriptStack, Snapshot, UserStack};
use scoville_profile::{
    Builder, Finding, Frame, Gap, Label, ModuleKind, Profile, ScriptFunction, ScriptId, StackId, WaitReason,
};
use scoville_runtimes::Lines;
use scoville_unwind::{BytecodeJit, Interpreted, Merged, NativeFrame, Unwound, merge};
use scoville_vm::{Anchor, Fault, FrameKind, RawFrame, WalkError};
use std::rc::Rc;

/// After this many samples inside an interpreter, with none of them readable, the user is told why.
const FAILURES_TO_REPORT: u32 = 50;
/// And after this many without a line because of a JIT.
const UNPLACED_TO_REPORT: u32 = 20;
/// And after this much time whose native callees are not known, which is more than passes before the agent begins.
const UNJOINED_TO_REPORT_NS: u64 = 100_000_000;

struct NamedCode {
    fingerprint: u64,
    /// `None` for a helper of the interpreter's own, which is left out of stacks.
    function: Option<(ScriptFunction, Lines)>,
    /// Its function in the current window, once that has a frame of it. The code may be long gone from the process.
    id: Option<ScriptId>,
}

/// Whether an interpreter's frames have ever been read.
#[derive(Clone, Copy)]
enum Health {
    Proven,
    /// So many walks have failed so far. The error is the latest one.
    Failing(u32, Option<WalkError>),
}

/// One interpreter in one process.
struct Loaded {
    id: InterpreterId,
    binary: Rc<InterpreterBinary>,
    bias: u64,
    /// By code, owner, and whether the agent sent it.
    codes: FxHashMap<(u64, u64, bool), NamedCode>,
    health: Health,
    /// How many samples have had no line because of its JIT.
    unplaced: u32,
}

impl Loaded {
    fn walk_in<'a>(&self, snapshot: &'a Snapshot) -> Option<&'a Result<ScriptStack, WalkError>> {
        snapshot.scripts.iter().find(|walk| walk.interpreter == self.id).map(|walk| &walk.result)
    }

    fn stack_in<'a>(&self, snapshot: &'a Snapshot) -> Option<&'a ScriptStack> {
        self.walk_in(snapshot)?.as_ref().ok()
    }

    fn innermost_in<'a>(&self, snapshot: &'a Snapshot) -> Option<&'a RawFrame> {
        self.stack_in(snapshot)?.frames.iter().find(|frame| frame.kind != FrameKind::Empty)
    }

    fn frame(&self, raw: &RawFrame, origin: Origin) -> Option<Frame> {
        match self
            .codes
            .get(&(raw.code, raw.owner, origin.is_agent()))
            .filter(|code| code.fingerprint == raw.fingerprint)
        {
            Some(code) => {
                let (_, lines) = code.function.as_ref()?;
                Some(Frame::Script { function: code.id?, line: lines.at(raw.offset) })
            }
            None => Some(Frame::Gap(Gap::ScriptNotRead)),
        }
    }

    /// Hears of one walk of a sampled thread. `has_gap` is whether the merge found script frames missing.
    fn judge(
        &mut self,
        walk: &Result<ScriptStack, WalkError>,
        unwound: &Unwound,
        has_gap: bool,
        builder: &mut Builder,
    ) {
        let Health::Failing(count, earlier) = self.health else { return };
        let is_inside = unwound.frames.iter().any(|frame| self.binary.address_of(frame).is_some());
        let has_stack = !matches!(unwound.gap, Some(Gap::StackUnreadable | Gap::ScriptNotRead));
        let error = match walk {
            Ok(stack) if !stack.frames.is_empty() => return self.health = Health::Proven,
            Ok(_) if has_gap && is_inside => earlier,
            Err(error) if is_inside || !has_stack => Some(*error),
            _ => return,
        };
        self.health = Health::Failing(count.saturating_add(1), error);
        if count + 1 == FAILURES_TO_REPORT {
            builder.add_finding(self.finding(error, builder.profile()));
        }
    }

    /// Whether its JIT has left the innermost frame's position behind. An allocation or a collection needs that stored.
    fn has_lost_the_line(&mut self, unwound: &Unwound, snapshot: &Snapshot, builder: &mut Builder) -> bool {
        let is_lost = snapshot.origin != Origin::Allocation
            && self.innermost_in(snapshot).is_some_and(|innermost| innermost.kind == FrameKind::Bytecode)
            && !self.stack_in(snapshot).is_some_and(|stack| stack.state.is_collecting)
            && self.binary.is_position_stale(unwound, builder.profile());
        if is_lost {
            self.note_a_lost_line(builder);
        }
        is_lost
    }

    fn note_a_lost_line(&mut self, builder: &mut Builder) {
        self.unplaced = self.unplaced.saturating_add(1);
        if let Some(jit) = self.binary.interpreter.jit().filter(|_| self.unplaced == UNPLACED_TO_REPORT) {
            let fate =
                self.binary.interpreter.stand_in_line().map_or("has no line".into(), |it| format!("stands on {it}"));
            let message = format!(
                "{} stores a function's position only for a call, so the time in its own code {fate}.",
                jit.name
            );
            let fix = format!("{} to see those lines.", jit.how_to_switch_off);
            builder.add_finding(Finding::new("jit-lines-unknown", message).with_fix(fix));
        }
    }

    fn finding(&self, error: Option<WalkError>, profile: &Profile) -> Finding {
        let (interpreter, module) = (&self.binary.interpreter, profile.modules[self.binary.module() as usize].name());
        let Some(WalkError::Read(error)) = error else {
            return unknown_runtime(&interpreter.name(), interpreter.supported_builds(), module);
        };
        let message =
            format!("The frames of {} could not be read, so only native ones are shown: {error}.", interpreter.name());
        let fix = match error.fault {
            Fault::Refused(_) => "Run scoville as the program's owner, and allow it the process_vm_readv system call.",
            Fault::PastTheCopy => "The process has more threads than BPF can search. Give `--sampler pause`.",
            _ => interpreter.supported_builds(),
        };
        Finding::new("unreadable-runtime", message).in_module(module).with_fix(fix)
    }
}

fn calls_of_the_loop(stack: &ScriptStack) -> usize {
    stack.frames.iter().filter(|frame| matches!(frame.anchor, Some(Anchor::Loop | Anchor::Stack(_)))).count()
}

fn native_frames_missing(has_perf: bool) -> Finding {
    let message = match has_perf {
        true => {
            "Script frames were read from outside. A call into native code that lasts less than about 2 ms has no \
             frames of its own, and its time stands on the script's line."
        }
        false => "Script frames were read from outside, with no native frames. Their time stands on the script's line.",
    };
    Finding::new("native-frames-missing", message)
        .with_fix("Those need the agent in the program, or an attach with sudo.")
}

#[derive(Default)]
pub struct Interpreters {
    loaded: Vec<Loaded>,
    later: LaterReadings,
    unjoined_ns: u64,
}

impl Interpreters {
    /// False if the process has this binary already.
    pub fn add(&mut self, id: InterpreterId, binary: &Rc<InterpreterBinary>, bias: u64) -> bool {
        if self.loaded.iter().any(|loaded| Rc::ptr_eq(&loaded.binary, binary)) {
            return false;
        }
        let (codes, health) = (FxHashMap::default(), Health::Failing(0, None));
        self.loaded.push(Loaded { id, binary: binary.clone(), bias, codes, health, unplaced: 0 });
        true
    }

    /// The source sends each code object again for the child.
    pub fn forked(&self) -> Self {
        let copy = |loaded: &Loaded| Loaded { binary: loaded.binary.clone(), codes: FxHashMap::default(), ..*loaded };
        Self { loaded: self.loaded.iter().map(copy).collect(), ..Self::default() }
    }

    pub fn learn(&mut self, copy: &CodeCopy) {
        let Some(loaded) = self.loaded.iter_mut().find(|loaded| loaded.id == copy.interpreter) else { return };
        let CodeCopy { frame, code, .. } = copy;
        if frame.kind == FrameKind::Bytecode && code.native_address != 0 {
            loaded.binary.find_loop(code.native_address.wrapping_sub(loaded.bias));
        }
        let named = loaded.binary.interpreter.name_code(frame.kind, code, loaded.bias);
        let function = named.map(|named| (named.function, named.lines));
        loaded.codes.insert(
            (frame.code, frame.owner, copy.is_from_agent),
            NamedCode { fingerprint: frame.fingerprint, function, id: None },
        );
    }

    /// Adds the functions of these frames to the profile. Call it before they are named. Returns those that are new.
    pub fn add_functions(
        &mut self,
        (id, frames): (InterpreterId, &[RawFrame]),
        origin: Origin,
        builder: &mut Builder,
    ) -> Vec<ScriptId> {
        let Some(loaded) = self.loaded.iter_mut().find(|loaded| loaded.id == id) else { return Vec::new() };
        let add = |raw: &RawFrame| {
            let code = loaded.codes.get_mut(&(raw.code, raw.owner, origin.is_agent()))?;
            let (function, _) = code.function.as_ref().filter(|_| code.id.is_none())?;
            Some(*code.id.insert(builder.script(function)))
        };
        frames.iter().filter_map(add).collect()
    }

    pub fn end_window(&mut self) {
        self.loaded.iter_mut().flat_map(|loaded| loaded.codes.values_mut()).for_each(|code| code.id = None);
    }

    pub fn forget(&mut self, id: InterpreterId) {
        if let Some(loaded) = self.loaded.iter_mut().find(|loaded| loaded.id == id) {
            loaded.codes.retain(|&(.., is_from_agent), _| is_from_agent);
        }
    }

    /// Names frames that are on no thread's stack. They are given innermost first, and returned outermost first.
    pub fn script_frames(&self, id: InterpreterId, frames: &[RawFrame]) -> Vec<Frame> {
        let Some(loaded) = self.loaded.iter().find(|loaded| loaded.id == id) else { return Vec::new() };
        frames.iter().rev().filter_map(|raw| loaded.frame(raw, Origin::Blocked)).collect()
    }

    /// For script frames that were read later than the native stack: cuts that stack to what still stood then.
    /// Returns the snapshot to go on with, if that is another. `has_jit_code` is whether the process has made any.
    pub fn join(
        &mut self,
        unwound: &mut Unwound,
        snapshot: &Snapshot,
        has_jit_code: bool,
        builder: &mut Builder,
    ) -> Option<Snapshot> {
        let later = snapshot.later.as_ref()?;
        let mut read = self.loaded.iter().filter_map(|loaded| Some((loaded, loaded.stack_in(snapshot)?))).peekable();
        if read.peek().is_none() {
            if snapshot.copy().is_none() {
                unwound.gap = Some(Gap::ScriptNotRead);
            }
            return None;
        }
        let (mut depth, mut has_same_calls) = (usize::MAX, true);
        for (loaded, stack) in read {
            let (loops, calls) = (loaded.binary.loops(unwound), calls_of_the_loop(stack));
            has_same_calls &= loops.len() == calls || (unwound.gap.is_some() && loops.len() < calls);
            depth = depth.min(loops.last().map_or(usize::MAX, |index| unwound.frames.len() - 1 - index));
        }
        let proved = match has_same_calls && depth != usize::MAX {
            true => self.later.prove(snapshot, later, unwound, depth),
            false => Proved::Nothing,
        };
        match proved {
            Proved::All => return None,
            // A line gets events by chance, and not for as long as it runs. So a later reading says nothing.
            _ if matches!(snapshot.origin, Origin::Overflow { .. }) => {
                return Some(Snapshot { scripts: Vec::new(), ..snapshot.clone() });
            }
            Proved::From(depth) => _ = unwound.frames.drain(..depth),
            Proved::Nothing => *unwound = Unwound::default(),
        }
        unwound.watched.clear();
        let before_ns = self.unjoined_ns;
        self.unjoined_ns = before_ns.saturating_add(if proved == Proved::From(0) { 0 } else { later.weight_ns });
        if (before_ns..self.unjoined_ns).contains(&UNJOINED_TO_REPORT_NS) {
            builder.add_finding(native_frames_missing(snapshot.copy().is_some()));
        }
        let mut scripts = snapshot.scripts.clone();
        // Only the native frames could show that a JIT has stored the innermost position.
        for (walk, loaded) in scripts.iter_mut().zip(&mut self.loaded) {
            if let Ok(stack) = &mut walk.result
                && let Some(innermost) = stack.frames.iter_mut().find(|frame| frame.kind != FrameKind::Empty)
                && has_jit_code
                && loaded.binary.interpreter.jit().is_some()
            {
                innermost.offset = -1;
                loaded.note_a_lost_line(builder);
            }
        }
        Some(Snapshot { scripts, ..Snapshot::new(snapshot.origin, UserStack::Absent) })
    }

    /// Where only the innermost script frames were read, keeps only the native frames that run those.
    pub fn cut_to_scripts(&self, unwound: &mut Unwound, snapshot: &Snapshot) {
        for loaded in &self.loaded {
            let Some(stack) = loaded.stack_in(snapshot).filter(|stack| stack.is_cut) else { continue };
            // The outermost frames lack their anchor, and go before any native frame that is kept.
            let calls = calls_of_the_loop(stack);
            if let Some(&first_left_out) = loaded.binary.loops(unwound).iter().rev().nth(calls) {
                unwound.frames.truncate(unwound.frames.len() - first_left_out - 1);
            }
            unwound.gap = Some(Gap::TooDeep);
        }
    }

    /// The user-space frames of a snapshot, outermost first.
    pub fn frames(&mut self, unwound: &Unwound, snapshot: &Snapshot, builder: &mut Builder) -> Vec<Frame> {
        // Nobody has tried to read the script frames of another profiler's sample, so nothing is missing from its stack.
        if self.loaded.is_empty() || snapshot.origin == Origin::File {
            let native = unwound.frames.iter().rev().map(|native| native.frame);
            return unwound.gap.map(Frame::Gap).into_iter().chain(native).collect();
        }
        let merged = self.merge(unwound, snapshot);
        let has_gap = merged.contains(&Merged::Other(Frame::Gap(Gap::ScriptNotRead)));
        for loaded in &mut self.loaded {
            let Some(walk) = loaded.walk_in(snapshot) else { continue };
            if let Err(error) = walk {
                log::debug!("a walk of {} failed: {error}", loaded.binary.interpreter.name());
            }
            if matches!(snapshot.origin, Origin::Pause | Origin::Signal | Origin::Outside | Origin::Clock { .. }) {
                loaded.judge(walk, unwound, has_gap, builder);
            }
        }
        let lost: Vec<bool> =
            self.loaded.iter_mut().map(|one| one.has_lost_the_line(unwound, snapshot, builder)).collect();
        merged.into_iter().filter_map(|item| self.name(item, snapshot, &lost, builder.profile())).collect()
    }

    fn merge<'a>(&self, unwound: &'a Unwound, snapshot: &'a Snapshot) -> Vec<Merged<'a>> {
        let part = |loaded: &Loaded| Interpreted {
            frames: loaded.stack_in(snapshot).map(|stack| &stack.frames[..]),
            loops: loaded.binary.loops(unwound),
        };
        let mut merged = merge(unwound, &self.loaded.iter().map(part).collect::<Vec<_>>());
        for loaded in &self.loaded {
            if loaded.stack_in(snapshot).is_some_and(|stack| stack.state.is_collecting)
                && let Some(start) = loaded.binary.start_of_collection(&merged)
            {
                merged.insert(start, Merged::Other(Frame::Label(Label::GarbageCollection)));
            }
        }
        merged
    }

    /// `lost` says of each interpreter whether its innermost frame's line is unknown.
    fn name(&self, item: Merged, snapshot: &Snapshot, lost: &[bool], profile: &Profile) -> Option<Frame> {
        let (index, raw) = match item {
            Merged::Native(&NativeFrame { frame, is_bytecode: true, .. })
                if profile.module_kind(frame) == Some(ModuleKind::Anonymous) =>
            {
                return Some(Frame::Label(Label::CompiledBytecode));
            }
            Merged::Native(&NativeFrame { frame, .. }) | Merged::Other(frame) => return Some(frame),
            Merged::Script(index, raw) => (index, raw),
        };
        let loaded = &self.loaded[index];
        let has_stale_line =
            lost[index] && loaded.innermost_in(snapshot).is_some_and(|innermost| std::ptr::eq(innermost, raw));
        match loaded
            .frame(&RawFrame { offset: if has_stale_line { -1 } else { raw.offset }, ..*raw }, snapshot.origin)?
        {
            Frame::Script { function, .. } if has_stale_line && loaded.binary.interpreter.stand_in_line().is_none() => {
                Some(Frame::Script { function, line: 0 })
            }
            frame => Some(frame),
        }
    }

    pub fn is_in_a_callback(&self, stack: StackId, profile: &Profile) -> bool {
        profile.frames_of(stack).any(|id| {
            let Frame::Script { function, .. } = profile.frames[id as usize] else { return false };
            self.loaded
                .iter()
                .any(|loaded| loaded.binary.interpreter.runs_callbacks(&profile.scripts[function as usize]))
        })
    }

    /// What a blocked thread waits for, where an interpreter knows better than the system call.
    pub fn wait_reason(
        &self,
        by_call: Option<WaitReason>,
        unwound: &Unwound,
        snapshot: &Snapshot,
        profile: &Profile,
    ) -> Option<WaitReason> {
        /// A wait for an interpreter's lock is within this many frames of its system call.
        const NEAR_THE_CALL: usize = 8;
        for loaded in &self.loaded {
            let interpreter = &loaded.binary.interpreter;
            let mut innermost = unwound.frames.iter().take(NEAR_THE_CALL);
            if by_call == Some(WaitReason::Lock)
                && innermost.any(|frame| loaded.binary.is_in(frame, loaded.binary.lock_waiters()))
            {
                return Some(WaitReason::Interpreter);
            }
            if let Some(Frame::Script { function, .. }) =
                loaded.innermost_in(snapshot).and_then(|raw| loaded.frame(raw, snapshot.origin))
                && let Some(reason) = interpreter.wait_reason(&profile.scripts[function as usize].name)
            {
                return Some(reason);
            }
        }
        by_call
    }
}
