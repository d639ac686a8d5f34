//! CPython 3.9 to 3.14: from a thread to its `PyThreadState`, and from there to its frames.

mod asyncio;
mod awaits;
mod claims;
mod code;
mod debug_offsets;
mod dicts;
mod frames;
mod futures;
mod gil;
mod holders;
mod inspector;
mod layout;
mod llist;
mod locks;
mod memo;
mod names;
mod objects;
mod offsets;
mod roles;
mod stacks;
mod waiters;
mod with_blocks;

pub use inspector::Inspector;
pub use layout::Layout;

use crate::error::if_valid;
use crate::list::List;
use crate::{Code, Frames, Memory, RawFrame, Span, Thread, VmState, WalkError};
use layout::Chain;

#[derive(Clone, Copy, Debug)]
pub struct Walker {
    layout: Layout,
    /// The address of `_PyRuntime`.
    runtime: u64,
}

impl Walker {
    pub fn new(layout: Layout, runtime: u64) -> Self {
        Self { layout, runtime }
    }

    pub fn walk(&self, thread: &mut Thread, memory: &dyn Memory, frames: &mut Frames) -> Result<VmState, WalkError> {
        if let Some(tstate) = self.find_tstate(thread, memory)? {
            thread.hint = tstate;
            frames::walk(&self.layout, memory, tstate, frames)?;
        }
        Ok(VmState::default())
    }

    pub fn describe(&self, frame: &RawFrame, memory: &dyn Memory) -> Result<Code<Span>, WalkError> {
        code::describe(&self.layout, memory, frame.code)
    }

    /// The thread's `PyThreadState`, if it has one that is running a frame.
    fn find_tstate(&self, thread: &Thread, memory: &dyn Memory) -> Result<Option<u64>, WalkError> {
        let layout = &self.layout;
        let is_wanted = |tstate| Ok::<_, WalkError>(if_valid(self.runs_on(tstate, thread, memory))? == Some(true));
        if thread.hint != 0 && is_wanted(thread.hint)? {
            return Ok(Some(thread.hint));
        }
        let first = memory.field(self.runtime, layout.interpreters_head)?;
        let mut interpreters = List::new(memory, first, layout.interpreter_next);
        while let Some(interpreter) = interpreters.advance()? {
            let mut tstates = List::new(memory, memory.field(interpreter, layout.threads_head)?, layout.tstate_next);
            while let Some(tstate) = tstates.advance()? {
                if is_wanted(tstate)? {
                    return Ok(Some(tstate));
                }
            }
        }
        Ok(None)
    }

    fn runs_on(&self, tstate: u64, thread: &Thread, memory: &dyn Memory) -> Result<bool, WalkError> {
        if !has_id(thread, memory.field(tstate, self.layout.tstate_thread_id)?) {
            return Ok(false);
        }
        let innermost = match self.layout.chain {
            Chain::FrameObjects { frame } | Chain::FrameObjectsAndCFrames { frame, .. } => {
                memory.field(tstate, frame)?
            }
            // Only the root `_PyCFrame` has none before it.
            Chain::CFrames { cframe, cframe_previous, .. } => {
                memory.field(memory.field(tstate, cframe)?, cframe_previous)?
            }
            Chain::EntryFrames { current_frame } => memory.field(tstate, current_frame)?,
        };
        Ok(innermost != 0)
    }
}

/// A thread's id is `pthread_self()`: on x86-64 the thread pointer, and on arm64 a little below it.
fn has_id(thread: &Thread, id: u64) -> bool {
    const SLACK: u64 = if cfg!(target_arch = "aarch64") { 4096 } else { 0 };
    (0..=SLACK).contains(&thread.thread_pointer.wrapping_sub(id))
}
