//! The profile: its data model and its file format.
//!
//! Internal to scoville: this API may change in any release. The file format does not.

pub mod chunk;
mod finding;
mod merge;
mod model;
mod names;
mod numbered;
mod reader;
pub mod text;
mod wire;
mod writer;

pub use chunk::{FORMAT_VERSION, MAX_CHUNK_BYTES};
pub use finding::Finding;
pub use model::*;
pub use names::*;
pub use numbered::Numbered;
pub use reader::{ReadError, is_profile, read};
pub use writer::Writer;
