//! CPython 3.9 to 3.14: from a thread to its frames.

mod code;
mod layout;
mod lines;
#[cfg(all(test, target_os = "linux"))]
mod replay;

use super::{Detection, MOST_LINKS, Runtime, word};
use layout::{Chain, Layout};
use rustc_hash::FxHashMap;
use scoville_binary::{Image, UnwindTables, clues};
use scoville_machine::{Anchor, Arch, Interpreter, Memory, ScriptFrame, ScriptStack, Segment, StoppedThread};
use std::ops::Range;

/// The owner of a marker frame: the C stack until 3.13, the interpreter from 3.14.
const FIRST_MARKER_OWNER: u8 = 3;
const LARGEST_STATE: u64 = 512;

struct Python {
    layout: Layout,
    runtime: u64,
    eval: Option<u64>,
    lock_waiters: Vec<Range<u64>>,
}

pub fn detect(image: &Image, tables: &dyn Fn() -> UnwindTables) -> Detection {
    // A program that embeds Python may export nothing.
    let find = |name| if image.has_section(".PyRuntime") { clues::symbol(image, name) } else { image.exported(name) };
    let eval = find("_PyEval_EvalFrameDefault")?;
    let version = find("Py_Version").and_then(|address| image.bytes_from(address)?.first_chunk::<4>().copied());
    let minor = match version {
        Some([_, _, minor, 3]) => minor,
        None if find("Py_NewRef").is_some() => 10,
        None if find("PyFrame_GetCode").is_some() => 9,
        _ => return Some(Err("CPython".to_owned())),
    };
    let python = || {
        let runtime = find("_PyRuntime")?;
        let layout = layout::of(minor, image.bytes_from(runtime).unwrap_or_default())?;
        let tables = tables();
        let mut lock_waiters =
            clues::functions_named(image, &["take_gil", "PyEval_RestoreThread", "PyEval_AcquireThread"]);
        // A stripped build does not name `take_gil`, but calls it from here.
        let called =
            find("PyEval_RestoreThread").into_iter().flat_map(|start| clues::local_callees(image, &tables, start));
        lock_waiters.extend(called.filter_map(|address| tables.function_at(address)));
        Some(Box::new(Python { layout, runtime, eval: Some(eval), lock_waiters }) as Box<dyn Runtime>)
    };
    Some(python().ok_or_else(|| format!("CPython 3.{minor}")))
}

impl Runtime for Python {
    fn name(&self) -> String {
        format!("CPython 3.{}", self.layout.minor)
    }

    fn interpreter(&self, bias: u64) -> Box<dyn Interpreter> {
        Reader::boxed(self.layout, self.runtime.wrapping_add(bias))
    }

    fn loop_address(&self) -> Option<u64> {
        self.eval
    }

    fn jit_keeps_lines(&self) -> bool {
        true
    }

    fn lock_waiters(&self) -> &[Range<u64>] {
        &self.lock_waiters
    }
}

struct Reader {
    layout: Layout,
    runtime: u64,
    /// By thread id: the state that it last had.
    states: FxHashMap<u32, u64>,
    codes: code::Codes,
}

/// The members of a linked list. A broken link or a cycle gives a last `None`.
fn linked(memory: &dyn Memory, first: Option<u64>, next: u64) -> impl Iterator<Item = Option<u64>> {
    let links = std::iter::successors(Some(first), move |&member| Some(word(memory, member?, next)));
    links
        .take_while(|&member| member != Some(0))
        .enumerate()
        .map(|(index, member)| member.filter(|_| index < MOST_LINKS))
        .take(MOST_LINKS + 1)
}

impl Interpreter for Reader {
    fn walk(&mut self, thread: StoppedThread, memory: &dyn Memory) -> Option<ScriptStack> {
        self.codes.begin_walk();
        let segments = match self.state_of(thread, memory)? {
            Some(state) => self.segments(memory, state)?,
            None => Vec::new(),
        };
        Some(ScriptStack { segments, ..ScriptStack::default() })
    }

    fn forked(&self) -> Box<dyn Interpreter> {
        Self::boxed(self.layout, self.runtime)
    }
}

impl Reader {
    fn boxed(layout: Layout, runtime: u64) -> Box<dyn Interpreter> {
        Box::new(Self { layout, runtime, states: FxHashMap::default(), codes: code::Codes::default() })
    }

    /// The thread's state, if it has one that is running a frame.
    fn state_of(&mut self, thread: StoppedThread, memory: &dyn Memory) -> Option<Option<u64>> {
        // Python names a thread by `pthread_self`, which is the thread pointer or lies just below it.
        let slack = if Arch::HOST == Arch::X86_64 { 0 } else { 4096 };
        let layout = &self.layout;
        let is_running_here = |state: u64| {
            let frame = || match layout.chain {
                Chain::Calls { previous, .. } => word(memory, word(memory, state, layout.top)?, previous),
                _ => word(memory, state, layout.top),
            };
            word(memory, state, layout.thread_id).is_some_and(|id| thread.thread_pointer.wrapping_sub(id) <= slack)
                && frame().is_some_and(|frame| frame != 0)
        };
        if let Some(&state) = self.states.get(&thread.tid).filter(|&&state| is_running_here(state)) {
            return Some(Some(state));
        }
        for interpreter in linked(memory, word(memory, self.runtime, layout.first_interpreter), layout.next_interpreter)
        {
            for state in linked(memory, word(memory, interpreter?, layout.first_thread), layout.next_thread) {
                if is_running_here(state?) {
                    self.states.insert(thread.tid, state?);
                    return Some(state);
                }
            }
        }
        Some(None)
    }

    fn segments(&mut self, memory: &dyn Memory, state: u64) -> Option<Vec<Segment>> {
        let top = word(memory, state, self.layout.top)?;
        let mut segments = Vec::new();
        match self.layout.chain {
            Chain::FramePerCall { calls } => {
                for frame in linked(memory, Some(top), self.layout.previous_frame) {
                    segments.push(Segment { frames: vec![self.frame(memory, frame?)?], anchor: Anchor::Loop });
                }
                // The last record lies within the thread's state, and its link is never set.
                let is_on_stack = |call: &Option<u64>| call.is_none_or(|call| call.wrapping_sub(state) > LARGEST_STATE);
                let calls: Vec<u64> = calls
                    .iter()
                    .flat_map(|&(first, previous)| linked(memory, word(memory, state, first), previous))
                    .take_while(is_on_stack)
                    .collect::<Option<_>>()?;
                // The innermost call may be ahead of its frame, or behind.
                for (segment, &call) in segments.iter_mut().rev().zip(calls.iter().rev()) {
                    segment.anchor = Anchor::Stack(call);
                }
            }
            Chain::Calls { current_frame, previous } => {
                let calls: Vec<u64> = linked(memory, Some(top), previous).collect::<Option<_>>()?;
                for (index, pair) in calls.windows(2).enumerate() {
                    let (first, end) = (word(memory, pair[0], current_frame)?, word(memory, pair[1], current_frame)?);
                    // A call links its record before it fills it in.
                    let frames = self
                        .frames_until(memory, first, |frame| frame == end, index == 0)
                        .or_else(|| (index == 0).then(Default::default))?
                        .0;
                    segments.push(Segment { frames, anchor: Anchor::Stack(pair[0]) });
                }
            }
            Chain::Markers => {
                let (layout, mut first) = (self.layout, top);
                while first != 0 && segments.len() < MOST_LINKS {
                    let (frames, marker) = self.frames_until(
                        memory,
                        first,
                        |frame| frame == 0 || is_marker(&layout, memory, frame),
                        first == top,
                    )?;
                    segments.push(Segment { frames, anchor: Anchor::Stack(marker) });
                    first = if marker == 0 { 0 } else { word(memory, marker, layout.previous_frame)? };
                }
            }
        }
        Some(segments)
    }

    /// The frames from `first` up to the one that `is_end`, and that one's address.
    fn frames_until(
        &mut self,
        memory: &dyn Memory,
        first: u64,
        is_end: impl Fn(u64) -> bool,
        is_innermost: bool,
    ) -> Option<(Vec<ScriptFrame>, u64)> {
        let (mut frames, mut address) = (Vec::new(), first);
        for _ in 0..MOST_LINKS {
            if is_end(address) {
                return Some((frames, address));
            }
            if !is_marker(&self.layout, memory, address) {
                match self.frame(memory, address) {
                    // 3.13 runs `__init__` under a helper frame, whose file has that name too.
                    Some(frame) if frame.function.file == b"__init__" => {}
                    Some(frame) => frames.push(frame),
                    // A frame that is being torn down is still linked.
                    None if is_innermost && address == first => {}
                    None => return None,
                }
            }
            address = word(memory, address, self.layout.previous_frame)?;
        }
        None
    }

    fn frame(&mut self, memory: &dyn Memory, frame: u64) -> Option<ScriptFrame> {
        let layout = &self.layout;
        // 3.14 keeps flags in the low bits.
        let address = word(memory, frame, layout.frame_code)? & !3;
        let position = frame.wrapping_add(layout.frame_position);
        let offset = match (layout.minor, layout.bytecode_copies) {
            (9, _) => i64::from(memory.u32_at(position)? as i32),
            (10, _) => i64::from(memory.u32_at(position)? as i32) * 2,
            (_, None) => memory.u64_at(position)?.wrapping_sub(address.wrapping_add(layout.code_bytecode)) as i64,
            (_, Some((index, copies))) => {
                let index = u64::from(memory.u32_at(frame.wrapping_add(index))?);
                memory.u64_at(position)?.wrapping_sub(word(memory, word(memory, address, copies)?, 8 + 8 * index)?)
                    as i64
            }
        };
        let code = self.codes.get(layout, memory, address)?;
        Some(ScriptFrame {
            line: code.lines.at(offset).unwrap_or(code.function.first_line),
            function: code.function.clone(),
        })
    }
}

fn is_marker(layout: &Layout, memory: &dyn Memory, frame: u64) -> bool {
    layout
        .frame_owner
        .and_then(|owner| memory.u8_at(frame.wrapping_add(owner)))
        .is_some_and(|owner| owner >= FIRST_MARKER_OWNER)
}
