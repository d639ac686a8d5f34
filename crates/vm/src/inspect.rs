//! What an interpreter knows of its threads and tasks. Only the recorder asks, so none of it is in a [`crate::Walker`].

use crate::{RawFrame, Span};

/// The global lock of one thread's interpreter, at one moment.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Lock {
    /// The `pthread_t` of the thread that holds it.
    pub holder: Option<u64>,
    /// Whether the interpreter lists this thread as waiting for it. `None` where it keeps no such list.
    pub is_awaited: Option<bool>,
    /// A thread that is blocked on a futex in here waits for the lock, and for nothing else. It may be empty.
    pub futexes: Span,
}

/// A task of an event loop.
#[derive(Clone, Copy, Debug)]
pub struct Task<'a> {
    pub address: u64,
    /// The task that waits for this one, where the runtime links the two.
    pub parent: Option<u64>,
    /// The `pthread_t` of the thread that runs its loop, if that is known.
    pub thread: Option<u64>,
    /// A task that is running has no frames here. They are on its thread's stack.
    pub is_running: bool,
    /// Its chain of awaits, innermost first. The last is its root function.
    pub frames: &'a [RawFrame],
}
