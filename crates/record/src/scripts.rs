//! Notices interpreters among a process's binaries, and adds their frames to its stacks.

use crate::tracker::Tracker;
use rustc_hash::FxHashMap;
use scoville_binary::clues;
use scoville_capture::{Command, Session, Snapshot};
use scoville_machine::ScriptStack;
use scoville_profile::{Frame, Gap, Label, ModuleId, ModuleKind};
use scoville_stack::runtimes::{self, Runtime};
use scoville_stack::{Code, Merged, NativeFrame, Walk, merge};
use std::cell::OnceCell;
use std::ops::Range;
use std::rc::Rc;

/// With this many pauses and none of them readable, the layout is not the one that we know.
const FAILURES_TO_GIVE_UP: u32 = 50;

/// A binary that holds an interpreter.
pub struct Host {
    pub runtime: Box<dyn Runtime>,
    code: Rc<Code>,
    /// The parts of the function that runs scripts, once an address in it is known.
    loop_parts: OnceCell<Vec<Range<u64>>>,
}

/// The interpreter of one process.
#[derive(Clone)]
pub struct Script {
    pub host: Rc<Host>,
    bias: u64,
    failures: Option<u32>,
}

/// By module, whether it holds an interpreter.
pub type Scripts = FxHashMap<ModuleId, Option<Rc<Host>>>;

impl Host {
    /// Where a frame lies in this binary, if it does.
    fn address_of(&self, frame: &NativeFrame) -> Option<u64> {
        match frame.frame {
            Frame::Native { module, address } if module == self.code.module => Some(address),
            _ => None,
        }
    }

    pub fn is_in(&self, frame: &NativeFrame, functions: &[Range<u64>]) -> bool {
        self.address_of(frame).is_some_and(|address| functions.iter().any(|range| range.contains(&address)))
    }

    fn loop_parts(&self, seen_at: Option<u64>) -> &[Range<u64>] {
        if self.loop_parts.get().is_none()
            && let Some(address) = self.runtime.loop_address().or(seen_at)
            && let Some((image, tables)) = self.code.tables()
        {
            let _ = self.loop_parts.set(clues::function_parts(image, tables, address));
        }
        self.loop_parts.get().map_or(&[], |parts| parts)
    }

    /// Where the collector's frames begin: at the innermost run of the interpreter's own frames.
    fn start_of_collection(&self, merged: &[Merged]) -> Option<usize> {
        let is_own = |item: &Merged| matches!(item, Merged::Native(frame) if self.address_of(frame).is_some());
        let after_script = merged.iter().rposition(|item| matches!(item, Merged::Script(_)))? + 1;
        let native = &merged[after_script..];
        if native.iter().any(|item| matches!(item, Merged::Native(frame) if self.is_in(frame, self.runtime.unlocked())))
        {
            return None;
        }
        let last_own = native.iter().rposition(is_own)?;
        Some(after_script + native[..last_own].iter().rposition(|item| !is_own(item)).map_or(0, |other| other + 1))
    }
}

impl Tracker {
    pub fn look_for_interpreter(&mut self, pid: u32, code: &Rc<Code>, bias: u64, session: &Session) {
        let host = self.scripts.entry(code.module).or_insert_with(|| match runtimes::detect(code.image()?)? {
            Ok(runtime) => Some(Rc::new(Host { runtime, code: code.clone(), loop_parts: OnceCell::new() })),
            Err(name) => {
                self.writer.add_finding(runtimes::unknown_runtime(
                    &name,
                    self.writer.profile().modules[code.module as usize].name(),
                ));
                None
            }
        });
        if let Some((host, process)) =
            host.clone().zip(self.processes.get_mut(&pid).filter(|process| process.script.is_none()))
        {
            session.send(Command::ReadScripts { pid, interpreter: host.runtime.interpreter(bias) });
            process.script = Some(Script { host, bias, failures: Some(0) });
        }
    }

    /// The user-space frames of a snapshot, outermost first.
    pub fn with_script_frames(&mut self, pid: u32, walk: &Walk, snapshot: &Snapshot) -> Vec<Frame> {
        let Some(script) = self.processes.get_mut(&pid).and_then(|process| process.script.as_mut()) else {
            return walk
                .gap
                .map(Frame::Gap)
                .into_iter()
                .chain(walk.frames.iter().rev().map(|native| native.frame))
                .collect();
        };
        let (host, stack) = (script.host.clone(), snapshot.script.as_ref());
        let parts = host
            .loop_parts(stack.and_then(|stack| stack.loop_address).map(|address| address.wrapping_sub(script.bias)));
        let mut merged = merge(walk, stack, |frame| host.is_in(frame, parts));
        if let Some(start) = stack.filter(|stack| stack.is_collecting).and_then(|_| host.start_of_collection(&merged)) {
            merged.insert(start, Merged::Other(Frame::Label(Label::GarbageCollection)));
        }

        if snapshot.was_paused {
            let is_unread = merged.contains(&Merged::Other(Frame::Gap(Gap::ScriptNotRead)));
            let has_frames = stack.is_some_and(|stack| !stack.segments.is_empty());
            script.failures = script
                .failures
                .filter(|_| !has_frames)
                .map(|failures| failures + u32::from(stack.is_none() || is_unread));
        }
        if script.failures == Some(FAILURES_TO_GIVE_UP) {
            self.writer.add_finding(runtimes::unknown_runtime(
                &host.runtime.name(),
                self.writer.profile().modules[host.code.module as usize].name(),
            ));
        }

        let leaf_kind = walk.frames.first().and_then(|leaf| self.writer.profile().module_kind(leaf.frame));
        let is_in_jit = matches!(leaf_kind, Some(ModuleKind::Anonymous | ModuleKind::Jit));
        let stale = stack.and_then(ScriptStack::innermost).filter(|_| is_in_jit && !host.runtime.jit_keeps_lines());
        let mut last_function = None;
        let frame = |item| match item {
            Merged::Native(&NativeFrame { frame, .. }) | Merged::Other(frame) => frame,
            Merged::Script(frame) => {
                let address = std::sync::Arc::as_ptr(&frame.function);
                let known = last_function.filter(|&(last, _)| last == address);
                let (_, function) =
                    *last_function.insert(known.unwrap_or_else(|| (address, self.writer.script(&frame.function))));
                let is_stale = stale.is_some_and(|stale| std::ptr::eq(stale, frame));
                Frame::Script { function, line: if is_stale { 0 } else { frame.line } }
            }
        };
        merged.into_iter().map(frame).collect()
    }
}
