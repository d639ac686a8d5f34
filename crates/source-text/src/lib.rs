//! Finds source files, and reads them as lines.
//!
//! Internal to scoville: this API may change in any release.

mod scripts;
mod store;
mod text;

pub use scripts::ScriptFiles;
pub use store::{Located, SourceMap, Sources};
pub use text::{SourceText, decode};
