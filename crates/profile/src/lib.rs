//! The profile: its data model and its file format.
//!
//! Internal to scoville: this API may change in any release. The file format does not.

mod aggregate;
mod builder;
mod carry;
pub mod chunk;
mod dump;
mod finding;
mod findings_of_sum;
mod frame;
pub mod held;
mod hot;
pub mod limits;
mod model;
mod names;
mod numbered;
mod observation;
mod packed;
pub mod phase;
mod reader;
mod sample;
pub mod secrets;
mod shared_tables;
mod sum;
pub mod text;
mod thin;
mod version1;
mod wire;
mod wire_facts;
mod writer;

pub use aggregate::Aggregator;
pub use builder::Builder;
pub use carry::Carry;
pub use chunk::{FORMAT_VERSION, MAX_CHUNK_BYTES};
pub use dump::{Dump, DumpedTask, DumpedThread};
pub use finding::{Finding, HEAP_INCOMPLETE, HEAP_STILL_IN_USE, HEAP_UNAVAILABLE, INCOMPLETE, TRY_TOUCHED};
pub use frame::{Frame, Gap, Label, Link};
pub use hot::*;
pub use limits::MAX_STACK_DEPTH;
pub use model::*;
pub use names::*;
pub use numbered::Numbered;
pub use observation::*;
pub use packed::Packed;
pub use reader::{ReadError, is_profile, jit_objects, observations, read};
pub use sample::*;
pub use sum::{Placement, Run, Sum, Summed};
pub use wire::Batch;
pub use writer::Writer;
