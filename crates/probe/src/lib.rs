//! The library that is loaded into a program for `--heap` and for named spans, and the reader of what it sends.
//!
//! `library/` is that library. It is compiled by `build.rs`, embedded here, and served from memory.
//! Internal to scoville: this API may change in any release.

#![allow(unsafe_code)]

#[cfg(target_os = "linux")]
mod keeper;
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
mod layout;
#[cfg_attr(not(target_os = "linux"), allow(dead_code))]
mod message;
#[cfg_attr(not(target_os = "linux"), path = "unsupported.rs")]
mod probe;
#[cfg(target_os = "linux")]
mod reader;

pub use message::{Allocation, Change, Mark, Marks, Message, MessageKind, Totals};
pub use probe::Probe;

/// What a process's list of mappings calls the library.
pub const LIBRARY_PATH: &str = "/memfd:scoville-probe";
