//! From generated code and raw files back to what the user wrote.
//!
//! Internal to scoville: this API may change in any release.

mod counted;
pub mod cython;
pub mod julia;
pub mod nim;
pub mod own;
mod store;
mod text;

pub use store::{Located, SourceMap, Sources};
pub use text::SourceText;
