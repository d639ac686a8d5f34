//! What an interpreter knows of its threads and tasks. Only the recorder asks, so none of it is in a [`crate::Walker`].

use crate::{Memory, RawFrame, Span, Text, Thread, WalkError, Walker, python, ruby};

/// It goes with the [`Walker`] of the same interpreter, which must have been attached. A copy serves a forked child.
#[derive(Clone, Copy, Debug)]
#[allow(clippy::large_enum_variant, reason = "this crate cannot allocate")]
pub enum Inspector {
    Python(python::Inspector),
    Ruby(ruby::Inspector),
}

impl Inspector {
    /// Whether a thread can come to wait for the global lock without waking.
    pub fn queues_for_lock(&self) -> bool {
        matches!(self, Self::Ruby(_))
    }

    /// `None` where the thread's interpreter has no global lock, or it cannot be read.
    pub fn lock(&mut self, walker: &Walker, thread: &Thread, memory: &dyn Memory) -> Result<Option<Lock>, WalkError> {
        match (self, walker) {
            (Self::Python(inspector), Walker::Python(walker)) => inspector.lock(walker, thread, memory),
            (Self::Ruby(inspector), Walker::Ruby(walker)) => inspector.lock(walker, thread, memory),
            _ => Ok(None),
        }
    }

    /// The holder of the script's lock for which `thread` waits. `None` if it waits for no such lock.
    /// `thread` is blocked, and `futex` is the address that it is blocked on, if its system call is `futex`.
    pub fn lock_owner(
        &mut self,
        walker: &Walker,
        thread: &Thread,
        futex: Option<u64>,
        allowance: &mut Allowance,
        memory: &dyn Memory,
    ) -> Result<Option<Owner>, WalkError> {
        match (self, walker) {
            (Self::Python(inspector), Walker::Python(walker)) => {
                inspector.lock_owner(walker, thread, futex, allowance, memory)
            }
            (Self::Ruby(inspector), Walker::Ruby(walker)) => inspector.lock_owner(walker, thread, memory),
            _ => Ok(None),
        }
    }

    pub fn thread_name(
        &mut self,
        walker: &Walker,
        thread: &Thread,
        memory: &dyn Memory,
    ) -> Result<Option<Text<Span>>, WalkError> {
        match (self, walker) {
            (Self::Python(inspector), Walker::Python(walker)) => inspector.thread_name(walker, thread, memory),
            (Self::Ruby(inspector), Walker::Ruby(walker)) => inspector.thread_name(walker, thread, memory),
            _ => Ok(None),
        }
    }

    /// Visits each task that is not done. `slots` is room for the frames of one.
    pub fn tasks(
        &mut self,
        walker: &Walker,
        memory: &dyn Memory,
        slots: &mut [RawFrame],
        visit: &mut dyn FnMut(Task),
    ) -> Result<(), WalkError> {
        match (self, walker) {
            (Self::Python(inspector), Walker::Python(walker)) => inspector.tasks(walker, memory, slots, visit),
            _ => Ok(()),
        }
    }
}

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

/// Who holds a lock that a script made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    /// Its `pthread_t`.
    Thread(u64),
    /// The lock is changing hands, or nothing proves who has it. A later look may tell.
    Unknown,
}

/// Bounds the searches for the holders of locks that record none.
#[derive(Clone, Copy, Debug, Default)]
pub struct Allowance {
    /// By any clock that does not go back.
    pub now_ns: u64,
    /// How many more threads and frames may be read. A search that has begun may take it below 0.
    pub steps: i64,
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
    /// Whether its loop runs until it is done.
    pub is_main: bool,
    /// Its chain of awaits, innermost first. The last is its root function.
    pub frames: &'a [RawFrame],
}
