//! An interpreter's frames, which live on the heap and so are read while their thread stands still.

use crate::Memory;
use scoville_profile::ScriptFunction;
use std::sync::Arc;

#[derive(Clone, Copy, Debug)]
pub struct StoppedThread {
    pub tid: u32,
    /// The base of its thread-local storage.
    pub thread_pointer: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ScriptFrame {
    pub function: Arc<ScriptFunction>,
    /// 0 when unknown.
    pub line: u32,
}

/// Ties script frames to their place among the native ones.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Anchor {
    /// They are run by the native frame that holds this stack address.
    Stack(u64),
    /// They are run by one call of the interpreter's loop, found by counting.
    Loop,
    /// The frame stands for the native function that starts at this address.
    Function(u64),
}

/// Frames with no native frame between them, innermost first.
#[derive(Clone, Debug, PartialEq)]
pub struct Segment {
    pub frames: Vec<ScriptFrame>,
    pub anchor: Anchor,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ScriptStack {
    /// Innermost first.
    pub segments: Vec<Segment>,
    /// An address inside the interpreter's loop, from a runtime that may not name it.
    pub loop_address: Option<u64>,
    /// Whether some thread of the process is collecting garbage, from a runtime that says so.
    pub is_collecting: bool,
}

impl ScriptStack {
    pub fn innermost(&self) -> Option<&ScriptFrame> {
        self.segments.iter().flat_map(|segment| &segment.frames).next()
    }
}

/// Reads the stacks of one process.
pub trait Interpreter: Send {
    /// An empty stack means that the thread runs no script; `None` that it could not be read.
    fn walk(&mut self, thread: StoppedThread, memory: &dyn Memory) -> Option<ScriptStack>;

    /// A reader for a child that this process forked.
    fn forked(&self) -> Box<dyn Interpreter>;
}
