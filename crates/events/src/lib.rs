//! What every source tells about a running program, and what its consumer may ask in return.
//!
//! This is the seam between the code that calls the operating system and the code that builds stacks.
//! Internal to scoville: this API may change in any release.

mod agent;
mod budget;
mod event;
mod fields;
mod heap;
mod hidden_option;
mod host;
mod mapping;
mod memory;
mod registers;
mod registry;
mod snapshot;
mod sorter;
mod source;
mod threads;
mod waits;

pub use agent::{AGENT_PATH, Mark, MarkKind, Marks, is_agent};
pub use budget::Budget;
pub use event::{CodeCopy, Event, EventKind, MOST_COUNTERS, Overflow, Sample, Sampled, Unplaced};
pub use fields::Fields;
pub use heap::{Allocation, Faults, HeapChange, HeapEvent, HeapTotals, SmallBlocks, heap_unavailable};
pub use hidden_option::HiddenOption;
pub use host::{Host, NoHost};
pub use mapping::{Backing, Content, Mapping, Root, is_jit_dump};
pub use memory::{Region, StackCopy, read_bytes};
pub use registers::{Arch, Registers};
pub use registry::{JitRegistry, KeptObject};
pub use scoville_profile::{BlockClass, LockKind, SampleType, State, WakeSource};
pub use scoville_vm::{Fault, Memory, ReadError};
pub use snapshot::{InterpreterId, Later, Origin, Reading, ScriptStack, ScriptWalk, Snapshot, UserStack};
pub use sorter::Sorter;
pub use source::{Command, Progress, Source};
pub use threads::ThreadTable;
pub use waits::{Awaited, AwaitedLock, Standing, Task, Tasks, Wait};
