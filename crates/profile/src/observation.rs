//! What a recording saw, with nothing inferred. The `join` crate turns these into samples.

use crate::{
    Aggregator, AttributesId, MAX_AMOUNT, NO_ATTRIBUTES, Profile, Sample, SampleType, StackId, ThreadId, WaitReason,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Observation {
    pub time_ns: u64,
    pub thread: ThreadId,
    /// A physical stack. It is empty for a fact that has none.
    pub stack: StackId,
    pub fact: Fact,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fact {
    /// An amount of CPU time, of an event or of page faults. A count of 0 is for one that was only accounted.
    Sampled {
        sample_type: SampleType,
        weight: u64,
        count: u32,
    },
    Switched(State),
    /// scoville itself has stopped the thread.
    Paused,
    /// Where the thread is blocked.
    Waiting(Wait),
    /// The lock that it waits for has changed, or the holder has.
    LockChanged(Option<Lock>),
    /// Its latest [`Fact::Waiting`] is over.
    Woke,
    /// The kernel tells that this other thread has woken it.
    WokenBy(ThreadId),
    Exited {
        ends_process: bool,
    },
    Exec,
    /// The thread's next stacks lie on this stack of a scheduler's.
    OnTask(TaskStack),
    /// One task of a census, with its stack if that could be read.
    Task(Task),
    /// Ends a census of the thread's process. The census began at this observation's time.
    TasksRead {
        took_ns: u64,
        /// Whether tasks may have both started and ended since the census before.
        has_missed_some: bool,
    },
    /// One task of an event loop, with its chain of awaits.
    Coroutine(Coroutine),
    /// Ends a reading of all the event loops of the thread's process.
    CoroutinesRead,
    /// The first of a group of blocks, which are allocated with this stack at about this time.
    Allocating {
        /// One for each process, and a new one after each exec.
        program: u64,
        group: u64,
        class: BlockClass,
        /// They were allocated in an earlier window.
        is_earlier: bool,
    },
    GroupChanged(GroupChange),
    HeapLevel(HeapLevel),
    /// The facts so far show all heaps at one moment: at the end of a step, or else at its highest total.
    HeapsStored {
        ends_step: bool,
    },
}

impl Fact {
    /// A census is stored as it is taken, ahead of earlier facts that are still on their way.
    pub fn may_be_stored_early(self) -> bool {
        matches!(self, Self::Task(_) | Self::TasksRead { .. })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Running,
    /// It could run, and has no CPU.
    Ready,
    Blocked,
    /// It switches between the others too often for each switch to be stored.
    Switching,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Wait {
    /// How long the thread had been off the CPU when it was read.
    pub waited_ns: u64,
    pub reason: Option<WaitReason>,
    /// Whether it waits as an event loop does.
    pub is_poll: bool,
    /// Whether its stack shows a call that locks a mutex.
    pub is_locking_a_mutex: bool,
    pub lock: Option<Lock>,
    pub source: WakeSource,
    /// The thread that it joins, or the main thread of the only process that can end it.
    pub peer: Option<ThreadId>,
    /// From the wait's start.
    pub timeout_ns: Option<u64>,
    /// With [`crate::WAIT_FOR`], or empty.
    pub target: AttributesId,
}

/// What can end a wait before its time-out, by its system call and its descriptors.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum WakeSource {
    #[default]
    Unknown,
    /// Another thread of its own process.
    Thread,
    /// A thread of any recorded process.
    Process,
    /// A device, or a process that is not recorded.
    Outside,
    /// A client, for whom a server waits.
    Client,
    /// Only a signal.
    Timer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lock {
    pub kind: LockKind,
    /// `None` while it changes hands, or if its holder is not proved or is no known thread.
    pub holder: Option<ThreadId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LockKind {
    /// An interpreter's global lock.
    Interpreter,
    /// A lock that a script made.
    Script,
    /// A futex that looks like a pthread mutex. Only the thread's stack can confirm that it is one.
    Mutex,
}

impl Wait {
    /// Whether it is for a lock that one thread at a time holds, and not for a condition or a semaphore.
    pub fn is_for_a_lock(&self) -> bool {
        self.is_locking_a_mutex || self.confirm(self.lock).is_some()
    }

    /// The lock, unless the stack shows that it is no mutex after all. An interpreter's may be known by the stack alone.
    pub fn confirm(&self, lock: Option<Lock>) -> Option<Lock> {
        let is_interpreters = self.reason == Some(WaitReason::Interpreter);
        let confirmed =
            lock.filter(|lock| lock.kind != LockKind::Mutex || (self.is_locking_a_mutex && !is_interpreters));
        confirmed.or(is_interpreters.then_some(Lock { kind: LockKind::Interpreter, holder: None }))
    }
}

/// Both numbers are 0 where they are not known.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct TaskStack {
    /// An address in the outermost frame. Tasks take turns at a stack, so only with the time does it tell the task.
    pub base: u64,
    /// The same for tasks that run the same function.
    pub entry: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Task {
    /// No other task of the process ever has it.
    pub id: u64,
    /// A task that waits for this one to end.
    pub waiter: Option<u64>,
    pub stack_start: u64,
    pub stack_size: u64,
    pub on: TaskStack,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Coroutine {
    pub id: u64,
    /// The task that waits for this one.
    pub parent: Option<u64>,
    pub is_running: bool,
    /// Whether the observation's thread is known to run its loop. Otherwise that is the main thread.
    pub has_thread: bool,
    /// Whether its loop runs until it is done.
    pub is_main: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum BlockClass {
    /// It stands for itself.
    Exact,
    /// It was picked by chance, and stands for other small blocks too.
    Estimate,
    /// It counts as far as it has been touched.
    Mapping,
    /// An object that was picked by chance, and whose end is never known.
    Transient,
}

/// This is how finely `--from` and `--to` can cut the heap.
pub const HEAP_STEP_NS: u64 = 50_000_000;

/// What a group holds has changed by this much.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct GroupChange {
    pub program: u64,
    pub group: u64,
    pub bytes: i64,
    pub blocks: i32,
    /// How much it has allocated meanwhile, freed or not.
    pub allocated_bytes: i64,
    pub allocated_blocks: i32,
}

impl GroupChange {
    pub fn add(&mut self, other: Self) {
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.blocks = self.blocks.saturating_add(other.blocks);
        self.allocated_bytes = self.allocated_bytes.saturating_add(other.allocated_bytes);
        self.allocated_blocks = self.allocated_blocks.saturating_add(other.allocated_blocks);
    }
}

/// The exact size of a program's heap, after the changes of its groups so far.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct HeapLevel {
    pub program: u64,
    pub bytes: u64,
    /// The bytes of small blocks, picked or not, that no earlier level has counted as allocated.
    pub small_allocated: u64,
    pub kind: LevelKind,
    /// Whether any of the program's records have been lost.
    pub has_lost_records: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LevelKind {
    Plain,
    /// The highest that the program has had in this window.
    OwnPeak,
    /// The program has ended, or the recording has.
    Last,
}

impl Profile {
    pub(crate) fn count(&mut self, observation: &Observation, totals: &mut Aggregator) {
        self.observation_count += 1;
        if let Some(total) = observation.total() {
            totals.add(&mut self.observed, total);
        }
    }
}

impl Observation {
    fn total(&self) -> Option<Sample> {
        let (sample_type, weight, count) = match self.fact {
            Fact::Sampled { sample_type, weight, count } => (sample_type, weight, count),
            Fact::Waiting(wait) if wait.reason != Some(WaitReason::Interpreter) => (SampleType::Blocked, 0, 1),
            Fact::Waiting(_) => (SampleType::Ready, 0, 1),
            Fact::Coroutine(_) if self.stack != crate::EMPTY_STACK => (SampleType::Awaiting, 0, 1),
            Fact::Allocating { .. } => (SampleType::Allocated, 0, 1),
            _ => return None,
        };
        Some(self.sample(sample_type, weight, count))
    }

    pub fn sample(&self, sample_type: SampleType, weight: u64, count: u32) -> Sample {
        let Self { time_ns, thread, stack, .. } = *self;
        Sample { time_ns, weight, thread, stack, count, sample_type, attributes: NO_ATTRIBUTES }
    }

    /// The other threads that it tells of.
    pub(crate) fn peers(&mut self) -> impl Iterator<Item = &mut ThreadId> {
        let (lock, peer) = match &mut self.fact {
            Fact::Waiting(Wait { lock, peer, .. }) => (lock.as_mut(), peer.as_mut()),
            Fact::LockChanged(lock) => (lock.as_mut(), None),
            Fact::WokenBy(waker) => (None, Some(waker)),
            _ => (None, None),
        };
        lock.and_then(|lock| lock.holder.as_mut()).into_iter().chain(peer)
    }

    /// Whether the profile defines all that it refers to.
    pub fn fits(mut self, profile: &Profile) -> bool {
        let (needs_stack, amount) = match self.fact {
            Fact::Sampled { sample_type, .. } if !profile.has_type(sample_type) => return false,
            Fact::Sampled { weight, .. } => (true, weight),
            Fact::Waiting(wait) if wait.target as usize >= profile.attributes.len() => return false,
            Fact::Waiting(wait) => (true, wait.timeout_ns.unwrap_or(0)),
            Fact::Allocating { .. } => (true, 0),
            Fact::TasksRead { took_ns, .. } => (false, took_ns),
            _ => (false, 0),
        };
        let last_thread = self.peers().map(|peer| *peer).max().unwrap_or(0).max(self.thread);
        (last_thread as usize) < profile.threads.len()
            && (self.stack as usize) < profile.stacks.len()
            && (self.stack != crate::EMPTY_STACK || !needs_stack)
            && self.time_ns.max(amount) < MAX_AMOUNT
    }
}
