//! The events that every source produces.

use crate::{AwaitedLock, Faults, HeapEvent, InterpreterId, Mapping, Marks, Reading, Snapshot, Tasks, Wait};
use scoville_profile::{EventId, Finding, SampleType, State};
use scoville_vm::{Code, RawFrame, Text};

#[derive(Debug)]
pub struct Event {
    /// On the recording's clock. For a live recording, that is the monotonic clock.
    pub time_ns: u64,
    pub pid: u32,
    pub tid: u32,
    pub kind: EventKind,
}

impl Event {
    pub fn new(time_ns: u64, pid: u32, tid: u32, kind: EventKind) -> Self {
        Self { time_ns, pid, tid, kind }
    }

    /// For a notice or a finding that is about no thread and no moment.
    pub fn general(kind: EventKind) -> Self {
        Self::new(0, 0, 0, kind)
    }

    pub fn finding(finding: Finding) -> Self {
        Self::general(EventKind::Finding(finding.into()))
    }
}

#[derive(Debug)]
pub enum EventKind {
    Sample(Box<Sample>),
    /// This CPU's perf clock ticked, and another source's samples stand for that time.
    Tick {
        cpu: u32,
    },
    /// A finer clock samples this short thread, with this period. With none, it no longer does.
    FineClock(Option<u64>),
    /// The perf clock of every other thread has this period from now on.
    ClockPeriod(u64),
    /// What the kernel copied of an interpreter's frames, for the sample that follows. A source walks it.
    Copied(Vec<u8>),
    /// A source turns it into a sample.
    Reading(Box<Reading>),
    /// CPU time that no sample stands for.
    Unplaced {
        weight_ns: u64,
        cause: Unplaced,
    },
    /// A change of a thread's state. `cpu` is known where the kernel reported it.
    Switch {
        cpu: Option<u32>,
        state: State,
    },
    Wait(Box<Wait>),
    /// The lock that a blocked thread waits for has changed, or its holder has.
    AwaitedLock(Option<AwaitedLock>),
    /// The thread's latest [`Wait`] is over.
    Woke,
    /// The kernel tells that this thread has woken another.
    Wakes {
        tid: u32,
    },
    Tasks(Box<Tasks>),
    /// It comes before the first snapshot that has a frame of this code.
    Code(Box<CodeCopy>),
    /// The source has forgotten which code it has sent for this interpreter, and will send each again.
    ForgetCode(InterpreterId),
    /// Executable memory appeared.
    Map(Box<Mapping>),
    /// A new thread; with a `parent_pid` of another process, a fork.
    Start {
        parent_pid: u32,
        /// The thread that made it, or 0 where that was not seen.
        parent_tid: u32,
    },
    /// For a process that was running already: its parent, and whether it has run no program of its own.
    Parent {
        pid: u32,
        is_forked: bool,
    },
    /// The process now runs another program, and has none of its old mappings.
    Exec,
    Name(Vec<u8>),
    /// The process's command line, with a NUL after each word.
    Command(Vec<u8>),
    /// The process's rank in a parallel job.
    Rank(u32),
    /// Since the last such event, some thread has waited this long for a CPU.
    Queued {
        weight_ns: u64,
    },
    /// The name that a script gave the thread.
    ScriptName(Box<Text<Vec<u8>>>),
    Exit,
    Resident {
        /// Without the pages that count for another process.
        bytes: u64,
        /// Its private memory that no file backs.
        anonymous: u64,
        /// The most that it has had of shared memory with a name. Only a recording of the heap measures it.
        shared: u64,
    },
    /// Records were dropped: from this CPU's buffer, if it is known.
    Lost {
        cpu: Option<u32>,
        records: u64,
    },
    Heap(HeapEvent),
    /// A source turns these into the bytes of an [`Overflow`].
    Faults(Faults),
    Overflow(Box<Overflow>),
    /// A run of one thread's marks, which begins at the event's time.
    Marks(Marks),
    /// How many marks were dropped in the whole recording.
    LostMarks(u64),
    Finding(Box<Finding>),
    /// A line for the user to read now.
    Notice(String),
}

impl EventKind {
    pub fn cpu_sample(weight_ns: u64, snapshot: Snapshot) -> Self {
        let snapshot = Snapshot { is_late: true, ..snapshot };
        Self::Sample(Box::new(Sample { sampled: Sampled::Cpu, weight: weight_ns, snapshot }))
    }

    pub fn overflow(sample_type: SampleType, weight: u64, snapshot: Option<Snapshot>) -> Self {
        Self::Overflow(Box::new(Overflow { sample_type, weight, snapshot, has_twin: false }))
    }

    pub fn snapshot(&self) -> Option<&Snapshot> {
        match self {
            Self::Sample(sample) => Some(&sample.snapshot),
            Self::Wait(wait) => Some(&wait.snapshot),
            Self::Heap(HeapEvent::Allocated(allocation)) => Some(&allocation.snapshot),
            Self::Overflow(overflow) => overflow.snapshot.as_ref(),
            _ => None,
        }
    }

    /// About how much memory it holds.
    pub fn size(&self) -> usize {
        let marks = if let Self::Marks(marks) = self { size_of_val(&marks.marks[..]) + marks.names.len() } else { 0 };
        let later =
            self.snapshot().and_then(|snapshot| snapshot.later.as_ref()).map_or(0, |later| later.stack.bytes.len());
        size_of::<Event>()
            + marks
            + later
            + self.snapshot().and_then(Snapshot::copy).map_or(0, |(_, stack)| stack.size())
    }
}

#[derive(Debug)]
pub struct Sample {
    pub sampled: Sampled,
    /// Nanoseconds of CPU time, or a count of the event.
    pub weight: u64,
    pub snapshot: Snapshot,
}

/// So many events can be sampled beside the clock and page faults. Few CPUs have more counters to spare.
pub const MOST_COUNTERS: usize = 4;

/// A counter of page faults or of another event has come to the end of its period.
#[derive(Debug)]
pub struct Overflow {
    pub sample_type: SampleType,
    /// Bytes of page faults, or a count. It is 0 until a source knows what the snapshot stands for.
    pub weight: u64,
    pub snapshot: Option<Snapshot>,
    /// The thread has a counter of its own for this, whose samples have better stacks.
    pub has_twin: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sampled {
    Cpu,
    /// An entry in the profile's table of events.
    Event(EventId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unplaced {
    Kernel,
    Unsampled,
    /// The part of a period between a thread's last sample and its end, or a rest after a slow sample.
    AfterLastSample,
}

/// The bytes that name a code object, copied while it was known to be alive.
#[derive(Debug)]
pub struct CodeCopy {
    pub interpreter: InterpreterId,
    /// A frame that ran it.
    pub frame: RawFrame,
    pub code: Code<Vec<u8>>,
    /// The agent and scoville each send what their own snapshots need.
    pub is_from_agent: bool,
}
