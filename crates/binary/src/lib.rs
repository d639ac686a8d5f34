//! Executables and libraries: symbols, lines, unwind tables and code.
//!
//! Addresses here are the file's own, before loading moved them.
//! Internal to scoville: this API may change in any release.

mod arm64_vdso;
mod bytes;
mod cfi;
mod debug_search;
#[cfg(target_os = "linux")]
mod debuginfod;
mod declaration;
pub mod disassemble;
mod dwarf;
mod epilogues;
mod folded;
mod frame_table;
mod image;
pub mod inspect;
pub mod kernel;
mod members;
pub mod pe;
mod relocate;
mod section;
mod shared_link;
pub mod sniff;
mod suffix;
mod symbols;
mod variables;

pub use cfi::{CfaRule, Expression, RegisterRule, UnwindRule, UnwindTables};
pub use debug_search::{DebugFiles, DebugSearch};
pub use dwarf::{DebugInfo, LineRow, SourceFrame, SourceFunction, Storage};
pub use epilogues::Epilogues;
pub use folded::{Definition, Folded};
pub use frame_table::{FrameTable, WayOut};
pub use image::{FileStamp, Image, ImageError};
pub use suffix::without_clone_suffix;
pub use symbols::{Symbol, Symbols};
pub use variables::Location;
