//! A sample: a stack, a weight with its type and unit, and attributes.

use crate::{Profile, StackId, ThreadId};

/// An index into [`Profile::events`].
pub type EventId = u16;
/// An index into [`Profile::attributes`].
pub type AttributesId = u32;

pub const NO_ATTRIBUTES: AttributesId = 0;
/// Times and weights stay below this, so that they can be added to each other.
pub const MAX_AMOUNT: u64 = 1 << 60;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sample {
    /// Since the recording began.
    pub time_ns: u64,
    /// In the unit of its type.
    pub weight: u64,
    pub thread: ThreadId,
    pub stack: StackId,
    /// How many observations this entry stands for: 0 for an amount that was only accounted.
    pub count: u32,
    pub sample_type: SampleType,
    pub attributes: AttributesId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SampleType {
    Cpu,
    /// Time that a thread could have run, and had no CPU.
    Ready,
    /// Time off the CPU. Its [`WAIT`] attribute, if it has one, says what for.
    Blocked,
    /// Time that a task was suspended, on its chain of awaits.
    Awaiting,
    /// Time that another thread waited for a lock that this one held. Its [`WAIT`] attribute says which kind.
    Blocking,
    /// Time on the run's critical path, while its thread could run. It may have a [`PATH`] attribute.
    Elapsed,
    /// The same while its thread was blocked.
    ElapsedBlocked,
    Allocated,
    /// Held when the heaps of all processes together were at their largest.
    AtPeak,
    /// Held when the heap of its own process was at its largest.
    AtOwnPeak,
    NeverFreed,
    /// What a stack holds has grown by this much, or shrunk. [`crate::held`] adds them up.
    Gained,
    Released,
    /// Memory first touched, from page faults.
    Touched,
    /// A hardware counter, a tracepoint, or a sample type of another profiler.
    Event(EventId),
}

impl SampleType {
    /// Whether a sample of this type is a stretch of time that begins at its own time.
    pub fn lasts(self) -> bool {
        matches!(self, Self::Ready | Self::Blocked | Self::Awaiting | Self::Blocking) || self.is_elapsed()
    }

    pub fn is_elapsed(self) -> bool {
        matches!(self, Self::Elapsed | Self::ElapsedBlocked)
    }

    /// Whether its stack is that of a blocked thread.
    pub fn is_blocked(self) -> bool {
        matches!(self, Self::Blocked | Self::ElapsedBlocked)
    }

    /// Whether a recording has one at nearly every tick of its clock.
    pub fn is_dense(self) -> bool {
        matches!(self, Self::Cpu | Self::Elapsed)
    }

    /// Whether it means something only together with the other samples before it.
    pub fn is_change(self) -> bool {
        matches!(self, Self::Gained | Self::Released)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, prost::Enumeration)]
#[repr(i32)]
pub enum Unit {
    Count = 0,
    Nanoseconds = 1,
    Bytes = 2,
}

#[derive(Clone, PartialEq, Eq, Hash, prost::Message)]
pub struct EventType {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(enumeration = "Unit", tag = "2")]
    pub unit: i32,
}

/// What else is known of some samples. Each key occurs once.
#[derive(Clone, PartialEq, Eq, Hash, prost::Message)]
pub struct Attributes {
    #[prost(message, repeated, tag = "1")]
    pub entries: Vec<Attribute>,
}

#[derive(Clone, PartialEq, Eq, Hash, prost::Message)]
pub struct Attribute {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(string, tag = "2")]
    pub value: String,
}

/// The attribute that holds a [`WaitReason`]'s name.
pub const WAIT: &str = "wait";
/// The attribute that says what a wait is for, such as a file or a port.
pub const WAIT_FOR: &str = "for";
/// The attribute that holds a [`Company`]'s name.
pub const PATH: &str = "path";

/// How a thread on the critical path stood to the others. It has none while it simply worked beside them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Company {
    /// No other thread was working.
    Alone,
    /// It held a lock that the path was waiting for.
    Holder,
    /// The path could not be told, so it shared the time with other threads.
    Shared,
    /// It kept an event loop from the other tasks of that loop.
    InLoop,
    /// As [`Company::Alone`], while several other threads waited for work in a function that it was in, or one
    /// waited inside its lazy pipeline.
    Unhelped,
}

impl Company {
    pub const ALL: [Self; 5] = [Self::Alone, Self::Holder, Self::Shared, Self::InLoop, Self::Unhelped];

    pub fn name(self) -> &'static str {
        ["alone", "holder", "shared", "in a loop", "unhelped"][self as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum WaitReason {
    Lock,
    Sleep,
    Io,
    Child,
    /// An interpreter's global lock.
    Interpreter,
}

impl WaitReason {
    /// In the order of their numbers in a file.
    pub const ALL: [Self; 5] = [Self::Lock, Self::Sleep, Self::Io, Self::Child, Self::Interpreter];

    pub fn name(self) -> &'static str {
        match self {
            Self::Lock => "lock",
            Self::Sleep => "sleep",
            Self::Io => "I/O",
            Self::Child => "child",
            Self::Interpreter => "GIL/GVL",
        }
    }

    pub fn attributes(self) -> Attributes {
        Attributes { entries: vec![Attribute { key: WAIT.to_owned(), value: self.name().to_owned() }] }
    }
}

impl Profile {
    pub(crate) fn has_type(&self, sample_type: SampleType) -> bool {
        !matches!(sample_type, SampleType::Event(id) if usize::from(id) >= self.events.len())
    }

    pub fn unit_of(&self, sample_type: SampleType) -> Unit {
        match sample_type {
            SampleType::Cpu | SampleType::Ready | SampleType::Blocked => Unit::Nanoseconds,
            SampleType::Awaiting | SampleType::Blocking => Unit::Nanoseconds,
            SampleType::Elapsed | SampleType::ElapsedBlocked => Unit::Nanoseconds,
            SampleType::Allocated | SampleType::AtPeak | SampleType::AtOwnPeak | SampleType::NeverFreed => Unit::Bytes,
            SampleType::Gained | SampleType::Released | SampleType::Touched => Unit::Bytes,
            SampleType::Event(id) => self.events[usize::from(id)].unit(),
        }
    }

    pub fn attribute(&self, attributes: AttributesId, key: &str) -> Option<&str> {
        let entries = &self.attributes[attributes as usize].entries;
        entries.iter().find(|entry| entry.key == key).map(|entry| &*entry.value)
    }
}
