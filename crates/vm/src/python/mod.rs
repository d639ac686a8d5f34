//! CPython 3.9 to 3.15: from a thread to its `PyThreadState`, and from there to its frames.

mod asyncio;
mod awaits;
mod claims;
mod code;
mod debug_offsets;
mod dicts;
mod frames;
mod futures;
mod generated;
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
mod route;
mod stacks;
mod waiters;
mod with_blocks;

pub use inspector::Inspector;

use crate::error::if_valid;
use crate::list::List;
use crate::memory::Head;
use crate::{Code, Frames, Memory, RawFrame, Span, Split, Thread, VmState, WalkError};
use layout::{Chain, Layout};
use objects::Objects;
use offsets::Offsets;

#[derive(Clone, Copy, Debug)]
pub struct Walker {
    layout: Layout,
    offsets: Offsets,
    /// The address of `_PyRuntime`.
    runtime: u64,
}

impl Walker {
    /// `start` holds the first bytes of `_PyRuntime`.
    pub fn new(minor: u8, runtime: u64, start: &[u8]) -> Option<Self> {
        Some(Self { layout: Layout::of(minor, start)?, offsets: Offsets::of(minor, start)?, runtime })
    }

    /// For a process that has loaded the binary so far from its own addresses.
    pub fn moved(self, bias: u64) -> Self {
        Self { runtime: self.runtime.wrapping_add(bias), ..self }
    }

    fn objects<'a>(&'a self, memory: &'a dyn Memory) -> Objects<'a> {
        Objects::new(memory, &self.layout, self.offsets)
    }

    pub fn walk(&self, thread: &mut Thread, memory: &dyn Memory, frames: &mut Frames) -> Result<VmState, WalkError> {
        // `interpreters.main` follows `interpreters.head`, which is the newest.
        let interpreters = Head::<16>::read(memory, self.runtime.wrapping_add(self.layout.interpreters_head), 16)?;
        if interpreters.field(0) != interpreters.field(8) {
            self.walk_each_interpreter(thread, memory, frames)?;
        } else if let Some(tstate) = self.find_tstate(thread, memory)? {
            thread.hint = tstate;
            frames::walk(&self.layout, Split::none(memory), tstate, frames)?;
        }
        Ok(VmState::default())
    }

    /// A thread has a state in each interpreter that it has entered. Only the C stack tells their order.
    fn walk_each_interpreter(
        &self,
        thread: &Thread,
        memory: &dyn Memory,
        frames: &mut Frames,
    ) -> Result<(), WalkError> {
        let mut count = 0;
        self.search_tstates(thread, memory, |tstate| {
            count += 1;
            frames::walk(&self.layout, Split::none(memory), tstate, frames).map(|()| false)
        })?;
        if count > 1 { frames.sort_segments() } else { Ok(()) }
    }

    pub fn route(&self) -> crate::route::Route {
        route::of(&self.layout, self.runtime)
    }

    pub fn walk_copy(
        &self,
        thread: &Thread,
        tstates: &[u64],
        memory: Split,
        frames: &mut Frames,
    ) -> Result<VmState, WalkError> {
        let mut count = 0;
        for &tstate in tstates {
            if self.runs_on(tstate, thread, memory.moving)? {
                count += 1;
                frames::walk(&self.layout, memory, tstate, frames)?;
            }
        }
        if count > 1 {
            frames.sort_segments()?;
        }
        Ok(VmState::default())
    }

    pub fn describe(&self, frame: &RawFrame, memory: &dyn Memory) -> Result<Code<Span>, WalkError> {
        let mut code = code::describe(&self.layout, memory, frame.code)?;
        if frame.owner != 0 {
            code.line_index = generated::line_map(&self.objects(memory), frame.owner)?;
            code.class = generated::module_file(&self.objects(memory), frame.owner)?;
        }
        Ok(code)
    }

    /// The thread's `PyThreadState`, if it has one that is running a frame.
    fn find_tstate(&self, thread: &Thread, memory: &dyn Memory) -> Result<Option<u64>, WalkError> {
        if thread.hint != 0 && if_valid(self.runs_on(thread.hint, thread, memory))? == Some(true) {
            return Ok(Some(thread.hint));
        }
        self.search_tstates(thread, memory, |_| Ok(true))
    }

    /// Shows `is_wanted` each of the thread's states that is running a frame, until it wants one.
    fn search_tstates(
        &self,
        thread: &Thread,
        memory: &dyn Memory,
        mut is_wanted: impl FnMut(u64) -> Result<bool, WalkError>,
    ) -> Result<Option<u64>, WalkError> {
        let layout = &self.layout;
        let first = memory.field(self.runtime, layout.interpreters_head)?;
        let mut interpreters = List::new(memory, first, layout.interpreter_next);
        while let Some(interpreter) = interpreters.advance()? {
            let mut tstates = List::new(memory, memory.field(interpreter, layout.threads_head)?, layout.tstate_next);
            while let Some(tstate) = tstates.advance()? {
                if if_valid(self.runs_on(tstate, thread, memory))? == Some(true) && is_wanted(tstate)? {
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
            Chain::EntryFrames { current_frame, base_frame } => {
                let innermost = memory.field(tstate, current_frame)?;
                let base = base_frame.map_or(Ok(0), |base_frame| memory.field(tstate, base_frame))?;
                if innermost == base { 0 } else { innermost }
            }
        };
        Ok(innermost != 0)
    }
}

/// A thread's id is `pthread_self()`: on x86-64 the thread pointer, and on arm64 a little below it.
const ID_SLACK: u64 = if cfg!(target_arch = "aarch64") { 4096 } else { 0 };

fn has_id(thread: &Thread, id: u64) -> bool {
    (0..=ID_SLACK).contains(&thread.thread_pointer.wrapping_sub(id))
}
