//! An interpreter's frames, which live on the heap and so are read while their thread stands still.

use crate::Memory;
use scoville_profile::ScriptFunction;
use std::sync::Arc;

#[derive(Clone, Copy, Debug)]
pub struct StoppedThread {
    pub tid: u32,
    /// The base of its thread-local storage, where the sampler can see it.
    pub thread_pointer: Option<u64>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ScriptFrame {
    pub function: Arc<ScriptFunction>,
    /// 0 when unknown.
    pub line: u32,
}

/// The frames that one native call into the interpreter is running, innermost first.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Segment {
    pub frames: Vec<ScriptFrame>,
    /// An address inside that call's native frame, where the interpreter keeps one.
    pub stack_address: Option<u64>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ScriptStack {
    /// Innermost first.
    pub segments: Vec<Segment>,
}

/// Reads the stacks of one process.
pub trait Interpreter: Send {
    /// An empty stack means that the thread runs no script; `None` that it could not be read.
    fn walk(&mut self, thread: StoppedThread, memory: &dyn Memory) -> Option<ScriptStack>;

    /// A reader for a child that this process forked.
    fn forked(&self) -> Box<dyn Interpreter>;
}
