//! What the recorder asks of a CPython beside its stacks: its locks, its tasks and the names of its threads.

use super::offsets::TSTATE_INTERP;
use super::{Walker, asyncio, gil, holders, locks, names};
use crate::error::if_valid;
use crate::memory::Head;
use crate::{Allowance, Lock, Memory, Owner, RawFrame, Span, Task, Text, Thread, WalkError};

/// It checks what it remembers before each use, so a copy serves a forked child. The process need not be stopped.
#[derive(Clone, Copy, Debug, Default)]
pub struct Inspector {
    asyncio: asyncio::Lookups,
    threading: names::Lookups,
    searches: holders::Searches,
}

impl Inspector {
    /// The GIL of the thread's interpreter, or of the main one if the thread runs no frame. `None` if there is no GIL.
    pub fn lock(&mut self, walker: &Walker, thread: &Thread, memory: &dyn Memory) -> Result<Option<Lock>, WalkError> {
        gil::read(walker, thread, memory)
    }

    /// The holder of the `Lock` or `RLock` for which the thread is blocked on `futex`.
    ///
    /// A `Lock` records no owner, so its holder is known only while that is inside a `with` statement for it.
    pub fn lock_owner(
        &mut self,
        walker: &Walker,
        thread: &Thread,
        futex: Option<u64>,
        allowance: &mut Allowance,
        memory: &dyn Memory,
    ) -> Result<Option<Owner>, WalkError> {
        let Some(futex) = futex else { return Ok(None) };
        let Some(tstate) = if_valid(walker.find_tstate(thread, memory))?.flatten() else { return Ok(None) };
        let objects = walker.objects(memory);
        Ok(if_valid(locks::owner(&objects, &mut self.searches, tstate, futex, allowance))?.flatten())
    }

    /// Visits each asyncio task of the main interpreter that is not done, from 3.11 on. After an error some are
    /// missing, and so may be one that starts or ends during the call. Tasks that are written in Python are not seen.
    ///
    /// A chain that `slots` cannot hold loses its innermost frames. A task has no frames if its coroutine is not
    /// Python's own, or if it kept moving while it was read. Tasks that wait for each other are each other's parents.
    pub fn tasks(
        &mut self,
        walker: &Walker,
        memory: &dyn Memory,
        slots: &mut [RawFrame],
        visit: &mut dyn FnMut(Task),
    ) -> Result<(), WalkError> {
        if walker.offsets.minor < 11 {
            return Ok(());
        }
        let Some(interpreter) = interpreter_of(walker, &Thread::default(), memory)? else { return Ok(()) };
        asyncio::tasks(&walker.objects(memory), &mut self.asyncio, interpreter, slots, visit)
    }

    /// The name that `threading` has for a thread.
    pub fn thread_name(
        &mut self,
        walker: &Walker,
        thread: &Thread,
        memory: &dyn Memory,
    ) -> Result<Option<Text<Span>>, WalkError> {
        let Some(interpreter) = interpreter_of(walker, thread, memory)? else { return Ok(None) };
        names::read(&walker.objects(memory), &mut self.threading, interpreter, thread)
    }
}

/// The interpreter in which a thread runs a frame, or else the main one. `None` before it starts and after it ends.
pub fn interpreter_of(walker: &Walker, thread: &Thread, memory: &dyn Memory) -> Result<Option<u64>, WalkError> {
    let interpreters = Head::<16>::read(memory, walker.runtime.wrapping_add(walker.layout.interpreters_head), 16)?;
    let (newest, main) = (interpreters.field(0), interpreters.field(8));
    // A hint may be of the interpreter from which the thread has entered a newer one.
    if newest != main
        && thread.thread_pointer != 0
        && let Some(tstate) = walker.find_tstate(&Thread { hint: 0, ..*thread }, memory)?
    {
        return Ok(Some(memory.field(tstate, TSTATE_INTERP)?));
    }
    Ok((main != 0).then_some(main))
}
